package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

var (
	listedCommand = regexp.MustCompile(`(?m)^heddle (.*)$`)
	shownCommand  = regexp.MustCompile(`(?m)^\$ heddle (.*)\n(.*)$`)
	link          = regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation   = regexp.MustCompile(`[^\w -]`)
)

func TestTheQueuesPage(t *testing.T) {
	t.Parallel()
	page := readPage(t, "docs/reference/queues.md")
	file := filepath.Join(t.TempDir(), "fair-scheduler.xml")
	must.Succeed(t, os.WriteFile(file, []byte(blocksOf(page, "xml")[0]), 0o644))
	server := harness.Start(t, harness.Embedded, harness.Options{Flags: []string{"--fair-scheduler", file}})
	job := server.Submit("students", `
		platformSpecificParameters: {queue: students}
		taskRoles: {worker: {taskNumber: 3, taskService: {entryPoint: exec sleep 600, resource: {cpuNumber: 1, memoryMB: 256, gpuNumber: 1}}}}`)
	job.AwaitRunning(2)
	must.Eventually(t, "the limit that holds the third task", func() bool {
		return strings.Contains(job.Snapshot().Status.WaitingReason, "maximum of 2 GPUs")
	})

	want := map[string]string{
		"validate": `is valid`,
		"simulate": `(?s)root.product .* 6GiB/3/2 .*root.research .* 12GiB/6/4 .*root.students .* 6GiB/3/2 +0\n`,
		"queues":   `root.students +drf +512MiB/2/2 `,
		"why":      `root.students uses \d of its maximum of 2 GPUs`,
	}
	for _, row := range listedCommand.FindAllStringSubmatch(page, -1) {
		args := strings.Fields(strings.NewReplacer("fair-scheduler.xml", file, "NAME", job.Name).Replace(row[1]))
		if args[0] == "serve" { // The harness has run it.
			continue
		}
		if output := server.Output(args...); !regexp.MustCompile(want[args[0]]).MatchString(output) {
			t.Errorf("heddle %s printed:\n%s", row[1], output)
		}
		delete(want, args[0])
	}
	must.Match(t, "what the page no longer shows", want, nil)
}

func TestThePlacementPageShowsRealOutput(t *testing.T) {
	topology := shareddata.Path(t, "gpu-topology", "dgx1-v100-cube-mesh-8gpu.txt")
	box, shown := harness.NewSandbox(t), shownCommand.FindAllStringSubmatch(readPage(t, "docs/guide/placement.md"), -1)
	for _, example := range shown {
		args := strings.Fields(example[1])
		args[slices.Index(args, "dgx1.txt")] = topology
		must.Equal(t, "heddle "+example[1], strings.TrimSpace(box.Output(args...)), example[2])
	}
	if len(shown) == 0 {
		t.Error("found no example")
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	for _, page := range allPages(t) {
		for _, match := range link.FindAllStringSubmatch(proseOf(t, page), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if !strings.Contains(match[1], "://") {
				checkLink(t, page, target, match[2])
			}
		}
	}
}

// Comments, messages and example files name pages by their path in the repository.
func TestPagesThatTheSourceNamesExist(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		shareddata.Missing(t, err.Error())
	}
	// With --no-index this also works in an unpacked archive, and still skips what git ignores.
	grep := exec.Command("git", "grep", "--no-index", "--exclude-standard", "-I", "--only-matching", "--no-line-number", "--no-color",
		"--extended-regexp", `docs/[a-zA-Z0-9_/-]+\.md(#[a-z0-9_-]+)?`)
	grep.Dir = repository
	found := must.Get(grep.Output())(t)
	for line := range strings.Lines(string(found)) {
		file, mention, _ := strings.Cut(strings.TrimSpace(line), ":")
		page, anchor, _ := strings.Cut(mention, "#")
		checkLink(t, file, page, anchor)
	}
}

func TestTheReadmeIndexesEveryPage(t *testing.T) {
	readme := readPage(t, "README.md")
	for _, page := range allPages(t) {
		if page != "README.md" && !strings.Contains(readme, "]("+page+")") {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}

func TestTheReadmeNamesTheGoVersion(t *testing.T) {
	version := regexp.MustCompile(`(?m)^go (\S+)$`).FindStringSubmatch(readPage(t, "go.mod"))[1]
	if want := "Go " + version + " or later"; !strings.Contains(readPage(t, "README.md"), want) {
		t.Errorf("README.md should say %q, as go.mod does", want)
	}
}

func checkLink(t *testing.T, origin, target, anchor string) {
	t.Helper()
	if _, err := os.Stat(repository + target); err != nil {
		t.Errorf("%s: %v", origin, err)
	} else if anchor != "" && !slices.Contains(anchorsOf(proseOf(t, target)), anchor) {
		t.Errorf("%s: %s has no heading for #%s", origin, target, anchor)
	}
}

func proseOf(t *testing.T, page string) string { return fence.ReplaceAllString(readPage(t, page), "") }

func anchorsOf(text string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}
