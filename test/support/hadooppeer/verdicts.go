package hadooppeer

import (
	_ "embed" // for verdicts.txt
	"fmt"
	"strconv"
	"strings"
)

//go:embed verdicts.txt
var verdicts string

// Verdict is a small allocation file and whether Hadoop loads it.
type Verdict struct {
	File  []byte
	Loads bool
}

// Verdicts returns the files of verdicts.txt.
func Verdicts() ([]Verdict, error) {
	frames := map[string]string{
		"file":  "%s",
		"top":   "<allocations>%s</allocations>",
		"queue": `<allocations><queue name="a">%s</queue><queue name="z"/></allocations>`,
		"rules": "<allocations><queuePlacementPolicy>%s</queuePlacementPolicy></allocations>",
	}
	var all []Verdict
	for line := range strings.Lines(verdicts) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		verdict, rest, _ := strings.Cut(line, " ")
		frame, text, _ := strings.Cut(strings.TrimSpace(rest), " ")
		var err error
		if frame == "file" {
			text, err = strconv.Unquote(text)
		}
		if err != nil || frames[frame] == "" || verdict != "ok" && verdict != "bad" {
			return nil, fmt.Errorf("verdicts.txt: cannot read %q", line)
		}
		all = append(all, Verdict{File: fmt.Appendf(nil, frames[frame], text), Loads: verdict == "ok"})
	}
	return all, nil
}
