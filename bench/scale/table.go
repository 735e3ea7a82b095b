//go:build linux

package main

import (
	"fmt"
	"strings"

	"github.com/heddle/heddle/bench/internal/benchkit"
)

const misses = "misses"

// table gives the medians in Markdown, for the manual.
func (s *scenario) table(runs [][][]figure) string {
	var text strings.Builder
	text.WriteString("| |")
	for _, size := range s.sizes {
		fmt.Fprintf(&text, " %d %s |", size, s.name)
	}
	text.WriteString(" Growth |\n|" + strings.Repeat(" --- |", len(s.sizes)+2) + "\n")
	for row, f := range runs[0][0] {
		fmt.Fprintf(&text, "| %s |", f.Name)
		var medians []float64
		for i := range runs {
			medians = append(medians, median(runs[i], row))
			fmt.Fprintf(&text, " %s |", rounded(medians[i]))
		}
		fmt.Fprintf(&text, " %s |\n", growth(medians, f.Limit))
	}
	return text.String()
}

func median(runs [][]figure, row int) float64 {
	var values []float64
	for _, figures := range runs {
		values = append(values, figures[row].Value)
	}
	return benchkit.Median(values)
}

func growth(medians []float64, limit float64) string {
	if len(medians) < 2 || medians[0] == 0 {
		return ""
	}
	switch ratio := medians[1] / medians[0]; {
	case limit == 0:
		return rounded(ratio)
	case ratio <= limit:
		return fmt.Sprintf("%s (≤ %g)", rounded(ratio), limit)
	default:
		return fmt.Sprintf("%s (%s ≤ %g)", rounded(ratio), misses, limit)
	}
}

func rounded(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
