package framework

import (
	"strconv"
	"strings"
)

// RunName returns NAME@N, which names one run of a job.
func RunName(name string, run int) string { return name + "@" + strconv.Itoa(run) }

// SplitRun reverses RunName. Any other text is returned whole, with run 0.
func SplitRun(text string) (name string, run int) {
	name, number, _ := strings.Cut(text, "@")
	run, err := strconv.Atoi(number)
	if err != nil || run < 1 || RunName(name, run) != text {
		return text, 0
	}
	return name, run
}
