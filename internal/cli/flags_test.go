package cli

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// pflag's own integer flags read a leading zero as octal.
func TestNoFlagReadsALeadingZeroAsOctal(t *testing.T) {
	tens := 0
	for _, command := range allCommands(newRoot()) {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Set("010") != nil {
				return
			}
			switch strings.Trim(flag.Value.String(), "[]") {
			case "8":
				t.Errorf("%s --%s reads 010 as eight; declare it with numberFlag", command.CommandPath(), flag.Name)
			case "10":
				tens++
			}
		})
	}
	if tens == 0 {
		t.Error("no flag read 010 as ten")
	}
}
