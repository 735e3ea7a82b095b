//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/bench/internal/benchkit"
)

// report is all that has been measured.
type report struct {
	Conditions string `json:"conditions"`
	// Samples are by a name such as "rank/python/hadoop/warm".
	Samples map[string][]float64 `json:"samples"`
	Missed  int                  `json:"missedTargets"`
	tables  []*table
}

type table struct {
	title string
	// lines begin with the headings.
	lines [][]string
	notes []string
}

func (r *report) newTable(title string, headings ...string) *table {
	t := &table{title: title, lines: [][]string{headings}}
	r.tables = append(r.tables, t)
	return t
}

func (t *table) add(cells ...string) { t.lines = append(t.lines, cells) }

func (r *report) keep(samples []float64, name ...string) {
	if r.Samples == nil {
		r.Samples = map[string][]float64{}
	}
	r.Samples[strings.Join(name, "/")] = samples
}

// judge puts a figure beside its target.
func (r *report) judge(figure string, holds bool, target string) string {
	if holds {
		return fmt.Sprintf("%s (holds: %s)", figure, target)
	}
	r.Missed++
	return fmt.Sprintf("%s (**misses** %s)", figure, target)
}

func (r *report) verdict() error {
	if r.Missed > 0 {
		return fmt.Errorf("targets missed: %d", r.Missed)
	}
	return nil
}

func (r *report) markdown() string {
	var text strings.Builder
	fmt.Fprintln(&text, r.Conditions)
	for _, t := range r.tables {
		fmt.Fprintf(&text, "\n%s\n\n", t.title)
		for i, cells := range t.lines {
			fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
			if i == 0 {
				fmt.Fprintf(&text, "%s|\n", strings.Repeat("|---", len(cells)))
			}
		}
		if len(t.notes) > 0 {
			fmt.Fprintf(&text, "\n- %s\n", strings.Join(t.notes, "\n- "))
		}
	}
	return text.String()
}

func (r *report) publish(to io.Writer, folder string) error {
	_, unprinted := io.WriteString(to, r.markdown())
	samples, err := json.MarshalIndent(r, "", "  ")
	return errors.Join(unprinted, err, os.MkdirAll(folder, 0o755),
		os.WriteFile(filepath.Join(folder, "recovery.md"), []byte(r.markdown()), 0o644),
		os.WriteFile(filepath.Join(folder, "recovery.json"), samples, 0o644))
}

// figure has three significant digits, and no exponent.
func figure(value float64) string {
	decimals := 2 - int(math.Floor(math.Log10(max(math.Abs(value), 0.1))))
	return strconv.FormatFloat(value, 'f', max(decimals, 0), 64)
}

// spread is a median, with the range.
func spread(samples []float64) string {
	if len(samples) == 1 {
		return figure(samples[0])
	}
	return fmt.Sprintf("%s (%s–%s)", figure(benchkit.Median(samples)), figure(slices.Min(samples)), figure(slices.Max(samples)))
}

// meanWithin returns the mean of at least two samples, and half the width of its 95% confidence interval.
func meanWithin(samples []float64) (mean, margin float64) {
	// Student's t, by degrees of freedom. Beyond the table, it is within 1% of that formula.
	quantiles := []float64{12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26}
	n, squares := float64(len(samples)), 0.0
	quantile := 1.96 + 2.7/(n-1)
	if len(samples)-2 < len(quantiles) {
		quantile = quantiles[len(samples)-2]
	}
	for _, sample := range samples {
		mean += sample / n
	}
	for _, sample := range samples {
		squares += (sample - mean) * (sample - mean)
	}
	return mean, quantile * math.Sqrt(squares/(n-1)/n)
}
