package selection

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/lazy"
)

// maxTopologyBytes is many times the size of a matrix of 64 GPUs and 64 adapters.
const maxTopologyBytes = 1 << 20

const knownLinks = "NV1 to NV99, PIX, PXB, PHB, NODE, SYS or SOC"

var (
	// Colour and underline codes, also as they look once a terminal, a log or
	// an editor has spelt out or dropped the escape character.
	terminalCode = lazy.Regexp(`(?i)(\\x1b|\\u001b|\\033|#033|\\e|<0x1b>|esc)?\[[0-9;]*m|\x1b\(B|\x1b\[[0-9;?]*[a-z]`)
	htmlTag      = lazy.Regexp(`</?[a-z][a-z0-9]*( [^<>\n]*)?/?>`)
	// A cell is a name or a list of numbers. Everything else (spaces of any
	// kind, table borders, quotes, markup) only separates cells.
	cellPattern = lazy.Regexp(`GPU ?[0-9]+\b|[A-Z][A-Z0-9/#]*|[0-9][0-9,-]*`)
	// Line ends of every system, spacing as JSON and web pages spell it, and Markdown's underscores.
	pasteDamage = strings.NewReplacer("\r\n", "\n", "\r", "\n", `\n`, "\n", `\r`, "", `\t`, "\t", "&nbsp;", " ", "_", " ")
)

// cell is one word of the pasted text, in upper case.
type cell struct {
	text string
	line int
}

// matrixRow is a GPU's name and the cells after it, up to the next GPU's name.
type matrixRow struct {
	line  int
	cells []cell
}

// ParseTopology reads the output of `nvidia-smi topo -m`, of at most 1 MiB and
// 64 GPUs. It reads words, not columns, so spacing, terminal codes, table
// borders, surrounding text and lost line breaks make no difference, and the
// header, the adapters and the legend may be left out.
func ParseTopology(text string) (*Topology, error) {
	if len(text) > maxTopologyBytes {
		return nil, fmt.Errorf("GPU topology: %d bytes is over the limit of %d", len(text), maxTopologyBytes)
	}
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("GPU topology: the text has NUL bytes, so it is not UTF-8; save it as UTF-8")
	}
	topology, err := readMatrix(splitCells(text))
	if err != nil {
		return nil, fmt.Errorf("GPU topology: %w", err)
	}
	return topology, nil
}

func splitCells(text string) []cell {
	text = terminalCode().ReplaceAllString(text, "")
	text = htmlTag().ReplaceAllString(text, " ")
	var cells []cell
	for i, line := range strings.Split(strings.ToUpper(pasteDamage.Replace(text)), "\n") {
		for _, word := range cellPattern().FindAllString(line, -1) {
			cells = append(cells, cell{text: word, line: i + 1})
		}
	}
	return cells
}

func readMatrix(cells []cell) (*Topology, error) {
	rows, err := findRows(cells)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errors.New("found no row such as \"GPU0  X  NV2  SYS\"; give the output of `nvidia-smi topo -m`")
	}
	size := headerSize(cells)
	for gpu := range rows {
		size = max(size, gpu+1)
	}
	links, affinities := make([][]int, size), make([]string, size)
	for gpu := range size {
		row, ok := rows[gpu]
		if !ok {
			return nil, fmt.Errorf("the matrix has %d GPUs but no row of links (X, %s) for GPU%d", size, knownLinks, gpu)
		}
		links[gpu], err = row.links(gpu, size)
		if err != nil {
			return nil, err
		}
		affinities[gpu] = row.affinity()
		if err := checkSymmetry(links, rows, gpu); err != nil {
			return nil, err
		}
	}
	return newTopology(links, affinities), nil
}

// findRows tells a row from the header and from prose by its first cell, which is a link.
func findRows(cells []cell) (map[int]matrixRow, error) {
	rows := map[int]matrixRow{}
	for i, c := range cells {
		gpu, ok := c.gpu()
		if !ok || i+1 == len(cells) || !cells[i+1].inMatrix() {
			continue
		}
		if gpu >= framework.MaxGPUs {
			return nil, fmt.Errorf("line %d: %s is past the limit of %d GPUs on a node", c.line, c.text, framework.MaxGPUs)
		}
		row := matrixRow{line: c.line, cells: cells[i+1:]}
		if end := slices.IndexFunc(row.cells, func(c cell) bool { _, ok := c.gpu(); return ok }); end >= 0 {
			row.cells = row.cells[:end]
		}
		first, seen := rows[gpu]
		if !seen {
			rows[gpu] = row
		} else if !slices.EqualFunc(first.linkCells(), row.linkCells(), func(a, b cell) bool { return a.text == b.text }) {
			return nil, fmt.Errorf("line %d: the row of GPU%d differs from the one on line %d; give one machine's matrix", c.line, gpu, first.line)
		}
	}
	return rows, nil
}

// headerSize is the length of the longest run GPU0, GPU1, … It shows up a
// paste that lost its last rows.
func headerSize(cells []cell) int {
	longest, run := 0, 0
	for _, c := range cells {
		switch gpu, ok := c.gpu(); {
		case ok && gpu == run:
			run++
		case ok && gpu == 0:
			run = 1
		default:
			run = 0
		}
		longest = max(longest, run)
	}
	return longest
}

func checkSymmetry(links [][]int, rows map[int]matrixRow, gpu int) error {
	for other := range gpu {
		if links[gpu][other] != links[other][gpu] {
			here, there := rows[gpu].cells[other], rows[other].cells[gpu]
			return fmt.Errorf("line %d: GPU%d to GPU%d is %s, but line %d gives the way back as %s",
				here.line, gpu, other, here.text, there.line, there.text)
		}
	}
	return nil
}

// links returns the scores of the row's first size cells; adapters follow those.
func (r matrixRow) links(gpu, size int) ([]int, error) {
	scores := make([]int, size)
	for other := range size {
		if other == len(r.cells) {
			return nil, fmt.Errorf("line %d: the row of GPU%d ends after %d of its %d links", r.line, gpu, other, size)
		}
		c := r.cells[other]
		score, isLink := c.link()
		switch {
		case other == gpu && c.text != "X":
			return nil, fmt.Errorf("line %d: GPU%d to itself is %.20q, want X", c.line, gpu, c.text)
		case other != gpu && !isLink:
			return nil, fmt.Errorf("line %d: GPU%d to GPU%d is %.20q, want %s", c.line, gpu, other, c.text, knownLinks)
		}
		scores[other] = score
	}
	return scores, nil
}

func (r matrixRow) linkCells() []cell {
	if end := slices.IndexFunc(r.cells, func(c cell) bool { return !c.inMatrix() }); end >= 0 {
		return r.cells[:end]
	}
	return r.cells
}

// affinity names the GPU's NUMA node: by the NUMA Affinity column or, from
// older drivers, by the CPU Affinity column before it.
func (r matrixRow) affinity() string {
	links := r.linkCells()
	rest := r.cells[len(links):]
	name := ""
	for _, c := range rest[:min(2, len(rest))] {
		if c.line != links[len(links)-1].line || c.text[0] > '9' {
			break
		}
		name = strings.TrimRight(c.text, ",")
	}
	return name
}

func (c cell) gpu() (index int, ok bool) { return numberAfter(c.text, "GPU") }

func (c cell) link() (score int, ok bool) {
	if lanes, ok := numberAfter(c.text, "NV"); ok && lanes >= 1 && lanes <= 99 {
		return lanes * scoreNVLink, true
	}
	score, ok = pcieScores[c.text]
	return score, ok
}

func (c cell) inMatrix() bool {
	_, ok := c.link()
	return ok || c.text == "X"
}

func numberAfter(text, prefix string) (int, bool) {
	digits, ok := strings.CutPrefix(text, prefix)
	if !ok {
		return 0, false
	}
	number, err := strconv.Atoi(strings.TrimPrefix(digits, " "))
	return number, err == nil
}
