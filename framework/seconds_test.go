package framework

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestEveryFieldOfSecondsTakesATime(t *testing.T) {
	for goType, shape := range shapes {
		for _, field := range shape.fields {
			named := strings.HasSuffix(field.name, "Sec") || strings.HasSuffix(field.name, "Seconds")
			if named != field.seconds {
				t.Errorf("%v.%s: the name and the rule disagree on whether it is a time", goType, field.name)
			}
		}
	}
}

func TestTimesAreStoredAsWholeSeconds(t *testing.T) {
	for _, path := range []string{
		"maxRunTimeSec", "SERVICE.stopGraceSec", "ROLE.rollingUpdate.timeoutSec", "PLATFORM.taskServiceHealthCheck.delaySeconds",
	} {
		descriptor := decoded[Descriptor](t, descriptorWith(path, `"1h30"`), JSON)
		must.Equal(t, path, jsonAt(t, descriptor, path), "5400")
	}
}

// YAML 1.1 would read 1:30 as 90 and 010 as 8.
func TestTimesInYAML(t *testing.T) {
	const text = "maxRunTimeSec: %s\ntaskRoles: {w: {taskNumber: 1, taskService: {entryPoint: x}}}"
	for value, want := range map[string]string{
		"01:30:00":   "5400",
		"1:30:00":    "5400",
		"0.5":        "1 line 1: maxRunTimeSec: 0.5 is rounded up to 1s",
		"1-00:00:00": "86400",
		"2-12":       "216000",
		"7 days":     "604800",
		"010":        "10",
		"090":        "90",
		`"010"`:      "10",
		"0x10":       "16",
		"2.9":        "2 line 1: maxRunTimeSec: 2.9 is cut to 2",
		"200ms":      `1 line 1: maxRunTimeSec: "200ms" is rounded up to 1s`,
		"1:30":       `line 1: maxRunTimeSec: is "1:30", but could be minutes:seconds, as in Slurm, or hours:minutes; write 1m30s or 1h30m`,
		"-200ms":     `line 1: maxRunTimeSec: is "-200ms", but must be at least 0`,
		"25000d":     `line 1: maxRunTimeSec: is "25000d", but must be at most 2147483647 seconds, which is 68 years`,
		"[1h]":       `line 1: maxRunTimeSec: is a list, but must be a time such as 90 (seconds), 30s, 90min, 1h30, 7 days, 01:30:00 or 1-12:00:00`,
	} {
		descriptor, warnings, err := Decode[Descriptor](fmt.Appendf(nil, text, value), YAML)
		got := strings.TrimSpace(fmt.Sprintf("%d %s", descriptor.MaxRunTimeSec, Problems(warnings).Error()))
		if err != nil {
			got = err.Error()
		}
		must.Equal(t, value, got, want)
	}
}
