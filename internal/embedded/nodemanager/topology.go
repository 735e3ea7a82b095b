package nodemanager

import (
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
)

var (
	terminalCode = lazy.Regexp("\x1b?\\[[0-9;]*m")
	gpuLabel     = lazy.Regexp(`^GPU\d+$`)
	firstCell    = lazy.Regexp(`^\s*(\S+)`)
)

// Topology is the machine's `nvidia-smi topo -m` as a node with only the given
// GPUs would print it: their rows and columns, numbered from 0. It is empty if
// the machine's matrix lacks one of them. The indexes must ascend.
func (m Machine) Topology(indexes []int) string {
	lines := strings.Split(terminalCode().ReplaceAllString(strings.ReplaceAll(m.topology, "\r", ""), ""), "\n")
	header := slices.IndexFunc(lines, func(line string) bool { return len(gpuColumns(line)) > 0 })
	if header < 0 || len(indexes) == 0 {
		return ""
	}
	columns := gpuColumns(lines[header])
	var kept []int
	renamed, labels := map[string]string{}, []string{""}
	for local, index := range indexes {
		label := "GPU" + strconv.Itoa(index)
		column := slices.Index(columns, label)
		if column < 0 {
			return ""
		}
		kept = append(kept, column)
		renamed[label] = "GPU" + strconv.Itoa(local)
		labels = append(labels, renamed[label])
	}

	_, tail := cutCells(lines[header], len(columns))
	out := []string{strings.Join(labels, "\t") + tail}
	for i := header + 1; i < len(lines); i++ {
		cells, tail := cutCells(lines[i], 1+len(columns))
		if len(cells) <= len(columns) || strings.HasSuffix(cells[0], ":") {
			return strings.Join(append(out, lines[i:]...), "\n") // The legends follow.
		}
		row := []string{cells[0]}
		if gpuLabel().MatchString(cells[0]) {
			row[0] = renamed[cells[0]]
			if row[0] == "" {
				continue
			}
		}
		for _, column := range kept {
			row = append(row, cells[1+column])
		}
		out = append(out, strings.Join(row, "\t")+tail)
	}
	return strings.Join(out, "\n")
}

// gpuColumns returns the GPU labels that a line starts with.
func gpuColumns(line string) []string {
	cells := strings.Fields(line)
	if end := slices.IndexFunc(cells, func(cell string) bool { return !gpuLabel().MatchString(cell) }); end >= 0 {
		return cells[:end]
	}
	return cells
}

// cutCells takes up to n cells off a line, and returns the rest as it stands.
func cutCells(line string, n int) (cells []string, tail string) {
	for len(cells) < n {
		match := firstCell().FindStringSubmatch(line)
		if match == nil {
			break
		}
		cells = append(cells, match[1])
		line = line[len(match[0]):]
	}
	return cells, line
}
