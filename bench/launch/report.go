//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle/heddle/bench/internal/benchkit"
)

const (
	start8  = "start8"
	start48 = "start48"
	kill    = "kill"
	gang    = "gang"
	scale   = "scale"
	memory  = "memory"
)

// row is a line of the table, with its targets.
type row struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	Unit  string `json:"unit"`
	// Heddle should be PeerTarget times below the better peer's figure in PeerRow,
	// and at most BareTarget times the bare AM's, unless that is 0.
	PeerRow    string  `json:"peerRow"`
	PeerTarget float64 `json:"peerTarget"`
	BareTarget float64 `json:"bareTarget,omitempty"`
}

var rows = []row{
	{start8, "Start 8 tasks", "s", start8, 4, 1.25},
	{start48, "Start 48 tasks", "s", start48, 3.5, 1.25},
	{kill, "Restart a killed task", "s", kill, 40, 0},
	// No peer restarts a gang in place: its user would start the job again.
	{gang, "Restart a gang of 48", "s", start48, 20, 0},
	{scale, "Scale 8 to 9", "s", scale, 2.5, 1.25},
	{memory, "AM memory, 48 tasks", "MiB", memory, 5, 0},
}

func rowNames() (names []string) {
	for _, r := range rows {
		names = append(names, r.Name)
	}
	return names
}

// samples are by row and contender, in the order measured.
type samples map[string]map[string][]float64

func (s samples) add(row, contender string, value float64) {
	if s[row] == nil {
		s[row] = map[string][]float64{}
	}
	s[row][contender] = append(s[row][contender], value)
}

type summary struct {
	Median  float64   `json:"median"`
	Min     float64   `json:"min"`
	Max     float64   `json:"max"`
	Samples []float64 `json:"samples"`
}

func summarise(values []float64) summary {
	return summary{Median: benchkit.Median(values), Min: slices.Min(values), Max: slices.Max(values), Samples: values}
}

type result struct {
	row
	Contenders map[string]summary `json:"contenders"`
	// PeerRatio is the better peer's median over Heddle's, and BareRatio Heddle's
	// over the bare AM's. Each is 0 unless both sides were measured.
	PeerRatio float64 `json:"peerRatio,omitempty"`
	BareRatio float64 `json:"bareRatio,omitempty"`
}

type conditions struct {
	Hadoop       string `json:"hadoop"`
	Architecture string `json:"architecture"`
	Cores        int    `json:"cores"`
	// The load averages over a minute include the benchmark's own work.
	LoadBefore float64 `json:"loadBefore"`
	LoadAfter  float64 `json:"loadAfter"`
}

type report struct {
	conditions
	Results []result `json:"results"`
}

func newReport(c conditions, s samples) report {
	r := report{conditions: c}
	for _, row := range rows {
		if len(s[row.Name]) > 0 {
			r.Results = append(r.Results, s.judge(row))
		}
	}
	return r
}

func (s samples) judge(row row) result {
	r := result{row: row, Contenders: map[string]summary{}}
	for name, values := range s[row.Name] {
		r.Contenders[name] = summarise(values)
	}
	own, measured := r.Contenders[heddleName]
	if !measured {
		return r
	}
	for name, values := range s[row.PeerRow] {
		if ratio := summarise(values).Median / own.Median; isPeer(name) && (r.PeerRatio == 0 || ratio < r.PeerRatio) {
			r.PeerRatio = ratio
		}
	}
	if floor, measured := r.Contenders[bareName]; measured && row.BareTarget > 0 {
		r.BareRatio = own.Median / floor.Median
	}
	return r
}

var titles = map[string]string{heddleName: "Heddle", bareName: "Bare AM", skeinName: "Skein", yarnServiceName: "YARN Service"}

// table is in Markdown, for the manual.
func (r report) table() string {
	lines := []string{"Work", "---"}
	for _, name := range contenderNames {
		lines[0] += " | " + titles[name]
	}
	lines[0] += " | Better peer ÷ Heddle | Heddle ÷ bare AM"
	lines[1] += strings.Repeat(" | ---", len(contenderNames)+2)
	for _, result := range r.Results {
		cells := []string{result.Title + " (" + result.Unit + ")"}
		for _, name := range contenderNames {
			cells = append(cells, result.Contenders[name].String())
		}
		lines = append(lines, strings.Join(append(cells,
			verdict(result.PeerRatio, "≥", result.PeerTarget, result.PeerRatio >= result.PeerTarget),
			verdict(result.BareRatio, "≤", result.BareTarget, result.BareRatio <= result.BareTarget)), " | "))
	}
	return "| " + strings.Join(lines, " |\n| ") + " |\n"
}

func (s summary) String() string {
	if len(s.Samples) == 0 {
		return ""
	}
	return fmt.Sprintf("%.3g (%.3g–%.3g)", s.Median, s.Min, s.Max)
}

const misses = "misses"

func verdict(ratio float64, sign string, target float64, met bool) string {
	switch {
	case ratio == 0:
		return ""
	case met:
		return fmt.Sprintf("%.3g (%s %g)", ratio, sign, target)
	}
	return fmt.Sprintf("%.3g (%s %s %g)", ratio, misses, sign, target)
}

func (r report) publish(out io.Writer, dir string) error {
	fmt.Fprintf(out, "\n%s\nMedians, with the least and the greatest; targets follow the ratios.\nHadoop %s on %d cores (%s), load %.1f before and %.1f after. Chart and samples: %s\n",
		r.table(), r.Hadoop, r.Cores, r.Architecture, r.LoadBefore, r.LoadAfter, dir)
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "launch.json"), append(data, '\n'), 0o644),
		os.WriteFile(filepath.Join(dir, "launch.svg"), []byte(r.chart()), 0o644))
}
