package syntax

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/heddle/heddle/internal/base/lazy"
)

// yamlFault is text that is not YAML. Its line is where that showed, or where the
// enclosing block began, which need not be where the mistake is.
type yamlFault struct {
	line    int
	problem string
}

func (f yamlFault) Error() string { return f.problem }

var yamlErrorPattern = lazy.Regexp(`(?s)^yaml: (?:line (\d+): )?(.*)`)

func libraryFault(err error) yamlFault {
	match := yamlErrorPattern().FindStringSubmatch(err.Error())
	if match == nil {
		return yamlFault{problem: err.Error()}
	}
	line, _ := strconv.Atoi(match[1]) // no line gives 0
	return yamlFault{line, match[2]}
}

// mayBeIndentation reports whether a wrongly indented line can cause the fault.
func (f yamlFault) mayBeIndentation() bool {
	problems := []string{
		"did not find expected key", "did not find expected '-'", "did not find expected <document start>", "could not find expected ':'",
		"not allowed in this context", "tab character", "cannot start any token", foldedItemProblem,
	}
	return slices.ContainsFunc(problems, func(problem string) bool { return strings.Contains(f.problem, problem) })
}

const tabAdvice = "is indented with a tab or a no-break space, but YAML needs plain spaces"

// pasteMistakes are the marks of text that was pasted, which the library's messages do not name.
var pasteMistakes = []struct{ pattern, advice string }{
	{"^```", "is a Markdown code fence; remove it"},
	{`^ *//`, "is a // comment, which neither JSON nor YAML has"},
	{"^ *[\t\u00a0][ \t\u00a0]*[^\\s#]", tabAdvice},
	{":\u00a0", "has a no-break space after a colon, but YAML needs a plain one"},
}

func explainYAML(text []byte, fault yamlFault, countProblems ProblemCounter) *Error {
	lines := splitLines(text)
	if fault.mayBeIndentation() {
		fault.line = failingLine(lines, fault)
	}
	line, advice := findPasteMistake(lines, fault.line)
	if fault.mayBeIndentation() && (advice == "" || advice == tabAdvice) {
		repair, found := findRepair(lines, fault.line, countProblems)
		if found {
			return &Error{repair.index + 1, "not valid YAML: " + repair.describe(lines)}
		}
	}
	explained := &Error{fault.line, "not valid YAML: " + fault.problem}
	switch {
	case advice != "":
		explained.Message += fmt.Sprintf("; line %d %s", line, advice)
	case strings.Contains(fault.problem, "mapping values are not allowed"):
		explained.Message += `; check the indentation, and put quotes around a value that holds ": "`
	case strings.Contains(fault.problem, "did not find expected key"):
		explained.Message += "; check the indentation and the quotes"
	}
	return explained
}

func splitLines(text []byte) []string {
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
}

// findPasteMistake looks at the failing line first, since a script in an earlier
// block of text may rightly hold tabs.
func findPasteMistake(lines []string, failing int) (line int, advice string) {
	for _, mistake := range pasteMistakes {
		pattern := regexp.MustCompile(mistake.pattern)
		for i, text := range lines {
			if (line == 0 || i+1 == failing) && pattern.MatchString(text) {
				line = i + 1
				advice = mistake.advice
			}
		}
	}
	return line, advice
}

// failingLine is the line at which the library gave up. Its own message names the
// start of the enclosing block, so this finds the shortest start of the text that
// fails in the same way.
func failingLine(lines []string, fault yamlFault) int {
	if fault.problem == foldedItemProblem {
		return fault.line
	}
	last := sort.Search(len(lines)-1, func(last int) bool {
		decoder := newYAMLDecoder(joinLines(lines[:last+1]))
		for {
			err := decoder.Decode(new(yaml.Node))
			if err != nil {
				return !errors.Is(err, io.EOF) && libraryFault(err) == fault
			}
		}
	})
	return last + 1
}

func joinLines(lines []string) []byte { return []byte(strings.Join(lines, "\n") + "\n") }
