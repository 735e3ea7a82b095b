package cli

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	shell "mvdan.cc/sh/v3/syntax"

	"github.com/heddle/heddle/internal/base/lazy"
)

// Every user sees a job's name, and only its owner the command. So a name is taken from
// nothing but a program or its script, and where that is in doubt it says less.

var (
	plainPath  = lazy.Regexp(`^[\pL\pN_./~+][\pL\pN_./~+-]*$`)
	scriptPath = lazy.Regexp(`\.(py|sh)$`)
	assignment = lazy.Regexp(`^\w+=`)
	// An interpreter runs its first argument that is no option, and a launcher the first that is a script.
	interpreter = lazy.Regexp(`^(python[\d.]*|(ba|da|z)?sh)$`)
	launchers   = []string{"torchrun", "deepspeed", "accelerate", "fabric", "horovodrun", "mpirun", "mpiexec", "uv", "poetry", "conda", "pixi"}
	// switches are those programs' options that are known to take no value.
	switches = []string{"-u", "-O", "-e", "-x", "-ex", "-eu", "-eux", "-l", "--standalone", "--multi_gpu", "--cpu", "--no-capture-output"}
	// wrappers run the command that follows, and preambles only prepare for the next.
	wrappers  = []string{"env", "exec", "nohup", "nice", "time"}
	preambles = []string{"cd", "source", ".", "set", "unset", "export", "ulimit", "umask", "mkdir"}
)

// commandName is the script's name, or else the program's, made unique.
func commandName(command []string) string {
	script, program := namesIn(commandLine(command))
	return withRandomEnd(nameOfFile(cmp.Or(script, program)))
}

// namesIn returns the first script that a command line runs, and its first program.
func namesIn(line string) (script, program string) {
	file, err := shell.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return "", ""
	}
	shell.Walk(file, func(node shell.Node) bool {
		switch node := node.(type) {
		case *shell.CallExpr:
			ownScript, ownProgram := namesOf(literals(node.Args))
			script = cmp.Or(script, ownScript)
			program = cmp.Or(program, ownProgram)
			return false
		case *shell.Word: // A command in a word only makes a value.
			return false
		}
		return true
	})
	return script, program
}

// namesOf is namesIn for the words of one simple command.
func namesOf(words []string) (script, program string) {
	for len(words) > 0 && (slices.Contains(wrappers, filepath.Base(words[0])) || assignment().MatchString(words[0])) {
		words = words[1:]
	}
	if len(words) == 0 || !plainPath().MatchString(words[0]) || slices.Contains(preambles, words[0]) {
		return "", ""
	}
	program, arguments := filepath.Base(words[0]), words[1:]
	switch {
	case scriptPath().MatchString(program):
		return program, program
	case slices.Contains(launchers, program):
		return launchedScript(arguments), program
	case !interpreter().MatchString(program):
		return "", program
	}
	for len(arguments) > 1 && slices.Contains(switches, arguments[0]) {
		arguments = arguments[1:]
	}
	switch {
	case len(arguments) > 0 && isScript(arguments[0]):
		script = arguments[0]
	case len(arguments) > 1 && arguments[0] == "-c" && strings.HasSuffix(program, "sh"):
		script, _ = namesIn(arguments[1])
	case len(arguments) > 1 && arguments[0] == "-m" && strings.HasPrefix(arguments[1], "torch.distributed."):
		script = launchedScript(arguments[2:])
	}
	return script, program
}

// launchedScript gives up at a script that may be the value of an option.
func launchedScript(arguments []string) string {
	at := slices.IndexFunc(arguments, isScript)
	if at < 0 {
		return ""
	}
	if at > 0 {
		before := arguments[at-1]
		if strings.HasPrefix(before, "-") && !strings.Contains(before, "=") && !slices.Contains(switches, before) {
			return ""
		}
	}
	return arguments[at]
}

func isScript(word string) bool {
	return plainPath().MatchString(word) && scriptPath().MatchString(word)
}

// literals returns words without their quotes, and with $ for whatever the shell would expand.
func literals(words []*shell.Word) (texts []string) {
	for _, word := range words {
		texts = append(texts, literal(word.Parts))
	}
	return texts
}

func literal(parts []shell.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *shell.Lit:
			text.WriteString(part.Value)
		case *shell.SglQuoted:
			text.WriteString(part.Value)
		case *shell.DblQuoted:
			text.WriteString(literal(part.Parts))
		default:
			text.WriteString("$")
		}
	}
	return text.String()
}
