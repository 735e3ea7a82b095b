package configs

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

// reading is what a reader made of a file, and every message that it gave.
type reading struct {
	result   any
	messages string
}

func readDescriptor(_ *testing.T, text string) reading {
	descriptor, warnings, err := framework.Decode[framework.Descriptor]([]byte(text), framework.AnyFormat)
	messages := framework.Problems(warnings).Error()
	if err != nil {
		messages += "\n" + err.Error()
	}
	return reading{descriptor, messages}
}

func readConfig(t *testing.T, text string) reading {
	config, notes, err := loadText(t, "c.yaml", text, "--fair-scheduler=/queues.xml")
	if err != nil {
		notes = append(notes, err.Error())
	}
	return reading{config, strings.Join(notes, "\n")}
}

// slips lists the wrong margins that a line might be given.
func slips(indent int) []string {
	margins := []string{"\t", "\t" + strings.Repeat(" ", indent), strings.Repeat(" ", indent) + "\t"}
	for _, shift := range []int{-4, -3, -2, -1, 1, 2, 3, 4} {
		if indent+shift >= 0 {
			margins = append(margins, strings.Repeat(" ", indent+shift))
		}
	}
	return margins
}

// checkSlips moves each line in turn. Unless that changes nothing, a message must name the line.
func checkSlips(t *testing.T, text string, read func(*testing.T, string) reading) {
	clean := read(t, text)
	must.Equal(t, "messages for the clean file", clean.messages, "")
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		content := strings.TrimLeft(line, " ")
		if content == "" || content[0] == '#' {
			continue
		}
		namesLine := regexp.MustCompile(fmt.Sprintf(`(?m)(^line |yaml: line |yaml:)%d:`, i+1))
		for _, margin := range slips(len(line) - len(content)) {
			moved := slices.Clone(lines)
			moved[i] = margin + content
			got := read(t, strings.Join(moved, "\n"))
			// A script's own lines may be indented in any way.
			harmless := got.messages == "" && (reflect.DeepEqual(got.result, clean.result) || !strings.ContainsAny(content, ":-"))
			if !harmless && !namesLine.MatchString(got.messages) {
				t.Errorf("line %d as %q gives: %s", i+1, moved[i], got.messages)
			}
		}
	}
}

func TestAWronglyIndentedLineIsNamed(t *testing.T) {
	jobs, _ := filepath.Glob("../examples/*/job.yaml")
	readers := map[string]func(*testing.T, string) reading{
		"heddle.yaml": readConfig, "hadoop.yaml": readConfig, "testdata/nested.yaml": readConfig,
	}
	for _, name := range append(jobs, "../examples/hello.yaml", "../framework/testdata/additions.yaml", "testdata/job.yaml") {
		readers[name] = readDescriptor
	}
	for name, read := range readers {
		t.Run(name, func(t *testing.T) { checkSlips(t, string(must.Get(os.ReadFile(name))(t)), read) })
	}
}
