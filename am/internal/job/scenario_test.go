package job_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

var update = flag.Bool("update", false, "rewrite the scenarios with what the job now does")

// A step is a line "> COMMAND", the lines "| TEXT" of its descriptor if it has one,
// and the indented lines of what the job then decides, each with its time in seconds.
// Other lines are comments. driver.do lists the commands.
var step = regexp.MustCompile(`(?m)^> (.*)\n((?:\|.*\n)*)(?:  .*\n)*`)

// TestScenarios plays each file in testdata/scenarios. After a change of behaviour,
// run it with -update and review the diff.
func TestScenarios(t *testing.T) {
	files := must.Get(filepath.Glob("testdata/scenarios/*.txt"))(t)
	if len(files) == 0 {
		t.Fatal("there are no scenarios")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, d := string(must.Get(os.ReadFile(file))(t)), newDriver(t)
			got := step.ReplaceAllStringFunc(want, func(text string) string {
				match := step.FindStringSubmatch(text)
				descriptor := strings.ReplaceAll("\n"+match[2], "\n| ", "\n")
				return "> " + match[1] + "\n" + match[2] + d.play(match[1], descriptor)
			})
			if *update {
				must.Succeed(t, os.WriteFile(file, []byte(got), 0o644))
				return
			}
			must.Equal(t, "the transcript", strings.Split(got, "\n"), strings.Split(want, "\n"))
		})
	}
}
