// Package benchkit holds what the benchmarks share.
package benchkit

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Median is the middle value, or the mean of the two in the middle.
func Median(values []float64) float64 {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

// CPUTime is what this process has used so far.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// SomeOf parses a flag that narrows a list to some of its names.
func SomeOf(list *[]string) func(string) error {
	allowed := *list
	return func(text string) error {
		*list = strings.Split(text, ",")
		for _, name := range *list {
			if !slices.Contains(allowed, name) {
				return fmt.Errorf("%q is not one of %s", name, strings.Join(allowed, ", "))
			}
		}
		return nil
	}
}

// LoadAverage is that of the last minute.
func LoadAverage() (load float64) {
	text, _ := os.ReadFile("/proc/loadavg") // It is only a note beside the figures.
	_, _ = fmt.Sscan(string(text), &load)
	return load
}
