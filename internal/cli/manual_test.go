package cli

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

var rewrite = flag.Bool("update", false, "rewrite the generated parts of the manual")

const repository = "../../"

func readPage(t *testing.T, page string) string {
	text := must.Get(os.ReadFile(repository + page))(t)
	return string(text)
}

// allPages lists the manual, the README and the changelog, by their paths in the repository.
func allPages(t *testing.T) (pages []string) {
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		matches := must.Get(fs.Glob(os.DirFS(repository), pattern))(t)
		pages = append(pages, matches...)
	}
	return pages
}

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func blocksOf(text string, languages ...string) (blocks []string) {
	for _, match := range fence.FindAllStringSubmatch(text, -1) {
		if slices.Contains(languages, match[1]) {
			blocks = append(blocks, match[2])
		}
	}
	return blocks
}

func newRoot() *cobra.Command { return (&app{console: newConsole(os.Stdout, os.Stderr)}).rootCommand() }

func allCommands(parent *cobra.Command) (all []*cobra.Command) {
	for _, command := range parent.Commands() {
		all = append(append(all, command), allCommands(command)...)
	}
	return all
}

var (
	invocation = regexp.MustCompile(`(?m)(?:^\s*(?:\$ )?|\$\(|&& |\| )(?:(?:bin/)?heddle|go run \./cmd/heddle) ((?:'[^']*'|"[^"]*"|[^\n'"|&>)#;])*)`)
	shellToken = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
)

// checkCommandLines parses each heddle command in a script as the program would, and returns their number.
func checkCommandLines(t *testing.T, origin, script string) int {
	script = strings.ReplaceAll(script, "$(heddle", "NAME\nheddle")
	lines := invocation.FindAllStringSubmatch(strings.ReplaceAll(script, "\\\n", " "), -1)
	for _, line := range lines {
		root := newRoot()
		root.InitDefaultCompletionCmd()
		command, args, err := root.Find(shellToken.FindAllString(line[1], -1))
		if err == nil {
			command.InitDefaultHelpFlag()
			err = command.ParseFlags(args)
		}
		if err == nil && !slices.Contains(args, "--help") {
			err = command.ValidateArgs(command.Flags().Args())
		}
		if err != nil {
			t.Errorf("%s: heddle %s: %v", origin, line[1], err)
		}
	}
	return len(lines)
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	for _, command := range allCommands(newRoot()) {
		if checkCommandLines(t, command.CommandPath(), command.Example) == 0 {
			t.Errorf("%s has no example", command.CommandPath())
		}
	}
}

func TestTheManualsCommandsAndDescriptorsAreValid(t *testing.T) {
	commands, descriptors := 0, 0
	for _, page := range allPages(t) {
		text := readPage(t, page)
		commands += checkCommandLines(t, page, strings.Join(blocksOf(text, "sh", "bash", "console"), "\n"))
		for _, block := range blocksOf(text, "yaml") {
			if !strings.Contains("\n"+block, "\ntaskRoles:") {
				continue
			}
			descriptors++
			if _, warnings, err := framework.Decode[framework.Descriptor]([]byte(block), framework.AnyFormat); err != nil || len(warnings) > 0 {
				t.Errorf("%s: %v %v in\n%s", page, err, warnings, block)
			}
		}
	}
	if commands < 20 || descriptors < 2 {
		t.Errorf("found only %d commands and %d descriptors", commands, descriptors)
	}
}

var savedAs = regexp.MustCompile(`\A# (\S+\.yaml)\n`)

// follow does what a page says: it saves the files that name themselves, and runs the lines that are wanted.
func follow(t *testing.T, box *harness.Sandbox, text string, wanted func(line string) bool) string {
	must.Succeed(t, os.CopyFS(filepath.Join(box.Dir, "examples"), os.DirFS(repository+"examples")))
	for _, block := range blocksOf(text, "yaml") {
		if name := savedAs.FindStringSubmatch(block); name != nil {
			box.WriteFile(name[1], block)
		}
	}
	lines := strings.Split(strings.ReplaceAll(strings.Join(blocksOf(text, "sh"), ""), "\\\n", " "), "\n")
	script := strings.Join(slices.DeleteFunc(lines, func(line string) bool { return !wanted(line) }), "\n")
	shell := exec.Command("bash", "-exo", "pipefail", "-c", strings.ReplaceAll(script, "go run ./cmd/heddle", "heddle"))
	shell.Dir = box.Dir
	shell.Env = withHeddleOnPath(t, box)
	output, err := shell.CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("hello from worker 1")) {
		t.Fatalf("%v:\n%s", err, output)
	}
	return string(output)
}

// isCommand leaves out installing, which test/install covers, and serving, which never returns.
func isCommand(line string) bool {
	return (strings.HasPrefix(line, "heddle ") || strings.HasPrefix(line, "go run ./cmd/heddle ")) && !strings.Contains(line, "heddle serve")
}

func TestQuickStart(t *testing.T) {
	follow(t, localSandbox(t), readPage(t, "docs/guide/quickstart.md"), isCommand)
}

func TestReadmesFirstJob(t *testing.T) {
	if _, err := os.Stat(repository + "README.md"); err != nil {
		shareddata.Missing(t, err.Error())
	}
	follow(t, localSandbox(t), readPage(t, "README.md"), func(line string) bool { return isCommand(line) && strings.Contains(line, "hello") })
}

func TestDeployingOnHadoop(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Hadoop, harness.Options{})
	page := strings.NewReplacer("http://rm:8088", server.Cluster.RMURLs()[0], "zk1:2181,zk2:2181,zk3:2181", server.Cluster.ZooKeeperHosts()[0]).
		Replace(readPage(t, "docs/operations/hadoop.md"))
	output := follow(t, server.Sandbox, page, func(line string) bool { return isCommand(line) && !strings.Contains(line, "token") })
	if !regexp.MustCompile(`(?m)^ok +container .*\nok +logs `).MatchString(output) {
		t.Errorf("the doctor's trial job is missing:\n%s", output)
	}
}

// checkGenerated compares the end of a page, from a heading on, with what the program says.
func checkGenerated(t *testing.T, page, heading, want string) {
	written, generated, _ := strings.Cut(readPage(t, page), heading)
	if *rewrite {
		must.Succeed(t, os.WriteFile(repository+page, []byte(written+heading+want), 0o644))
	} else if generated != want {
		t.Errorf("%s is stale; run: go test ./internal/cli -run Reference -update", page)
	}
}

func TestCommandReference(t *testing.T) {
	common := &cobra.Command{}
	new(app).addServerFlags(common)
	commands := allCommands(newRoot())
	flagsOf := func(name string) *pflag.FlagSet {
		return commands[slices.IndexFunc(commands, func(command *cobra.Command) bool { return command.Name() == name })].Flags()
	}
	// A flag that several commands take is described once. The others only name it.
	borrowed := map[string]struct {
		flags *pflag.FlagSet
		intro string
	}{
		"submit": {flagsOf("run"), "As for [run](#heddle-run)"},
		"serve":  {flagsOf("serve"), "[Settings](configuration.md)"},
		"doctor": {flagsOf("serve"), "[Settings](configuration.md)"},
	}

	var text strings.Builder
	for _, command := range commands {
		usage := strings.TrimSuffix(command.UseLine(), " [flags]")
		fmt.Fprintf(&text, "\n### %s\n\n%s.\n", command.CommandPath(), command.Short)
		if usage != command.CommandPath() {
			fmt.Fprintf(&text, "Usage: `%s`\n", usage)
		}
		var rows, named []string
		elsewhere := borrowed[command.Name()]
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			switch {
			case common.Flags().Lookup(flag.Name) != nil:
			case elsewhere.flags != nil && elsewhere.flags.Lookup(flag.Name) != nil:
				named = append(named, "--"+flag.Name)
			default:
				rows = append(rows, flagRow(flag))
			}
		})
		if len(rows) > 0 {
			text.WriteString("\n| Flag | Meaning |\n|---|---|\n" + strings.Join(rows, ""))
		}
		if len(named) > 0 {
			fmt.Fprintf(&text, "\n%s: %s.\n", elsewhere.intro, codeList(named))
		}
	}
	checkGenerated(t, "docs/reference/cli.md", "## Commands\n", text.String())
}

func flagRow(flag *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(flag)
	if !slices.Contains([]string{"", "0", "false", "[]"}, flag.DefValue) {
		usage += " (default " + flag.DefValue + ")"
	}
	names := strings.TrimPrefix(fmt.Sprintf("-%s, --%s %s", flag.Shorthand, flag.Name, value), "-, ")
	inCell := strings.NewReplacer("|", `\|`).Replace
	return fmt.Sprintf("| `%s` | %s |\n", inCell(strings.TrimSpace(names)), inCell(usage))
}

func codeList(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }

// schema is as much of JSON Schema as the reference shows.
type schema struct {
	Description          string
	Default              json.RawMessage
	Enum                 []any
	Required             []string
	Properties           map[string]schema
	AdditionalProperties json.RawMessage
}

func (s schema) tables(text *strings.Builder, path string) {
	var each schema
	if json.Unmarshal(s.AdditionalProperties, &each) == nil {
		each.tables(text, path+".NAME")
	}
	if len(s.Properties) == 0 {
		return
	}
	title := "`" + strings.TrimPrefix(path, ".") + "`"
	fmt.Fprintf(text, "\n### %s\n\n| Field | Default | Meaning |\n|---|---|---|\n", strings.Replace(title, "``", "Top level", 1))
	names := slices.Sorted(maps.Keys(s.Properties))
	var inert []string
	for _, name := range names {
		field, standard := s.Properties[name], ""
		if field.Description == "Stored, but has no effect." {
			inert = append(inert, name)
			continue
		}
		if slices.Contains(s.Required, name) {
			standard = "required"
		} else if len(field.Default) > 0 && !bytes.ContainsAny(field.Default, "{\n") {
			standard = "`" + string(field.Default) + "`"
		}
		if choices := slices.DeleteFunc(field.Enum, func(choice any) bool { return choice == nil }); len(choices) > 0 {
			field.Description += " One of " + strings.ReplaceAll(strings.Trim(fmt.Sprint(choices), "[]"), " ", ", ") + "."
		}
		fmt.Fprintf(text, "| `%s` | %s | %s |\n", name, standard, field.Description)
	}
	if len(inert) > 0 {
		fmt.Fprintf(text, "\nThese have no effect: %s.\n", codeList(inert))
	}
	for _, name := range names {
		if name != "amResource" && name != "taskRetryPolicy" { // They have the fields of resource and retryPolicy.
			s.Properties[name].tables(text, path+"."+name)
		}
	}
}

func TestDescriptorReference(t *testing.T) {
	var root schema
	must.Succeed(t, json.Unmarshal(framework.Schema(), &root))
	var text strings.Builder
	text.WriteString("\n`amResource` has the fields of `resource`, and `taskRetryPolicy` those of `retryPolicy`.\n")
	root.tables(&text, "")
	checkGenerated(t, "docs/reference/descriptor.md", "## Fields\n", text.String())
}
