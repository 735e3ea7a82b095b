package syntax

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
)

// A YAML parser often fails some lines after a wrongly indented one: if a block's
// first key is too deep, it is the second that does not fit. So the mistake is
// found by moving one line at a time, and seeing which move gives the best document.

// One search parses at most maxRepairBytes, or else makes minRepairAttempts.
const (
	maxRepairBytes    = 1 << 20
	minRepairAttempts = 4
)

var (
	// entryPattern matches a line that starts a key, a list item or a document.
	entryPattern = lazy.Regexp(`^(?:-|---|(?:"[^"]*"|'[^']*'|[^\s"'{\[][^\s]*?) *:)(?:\s|$)`)
	// blockTextPattern matches a line after which the deeper ones are text, as in `entryPoint: |`.
	blockTextPattern = lazy.Regexp(`(?:^-|:) +[|>][-+\d]*\s*(?:#.*)?$`)
	dashesPattern    = lazy.Regexp(`^(?:- +)*`)
)

// contentLine is a line that is neither blank nor a comment.
type contentLine struct {
	index  int
	indent int
	text   string
}

func contentLines(lines []string) []contentLine {
	var content []contentLine
	for i, line := range lines {
		text := strings.TrimLeft(line, " \t\u00a0")
		if text != "" && text[0] != '#' {
			content = append(content, contentLine{i, len(line) - len(text), text})
		}
	}
	return content
}

// keyColumn is where the line's key starts, after the dashes of any lists.
func (l contentLine) keyColumn() int { return l.indent + len(dashesPattern().FindString(l.text)) }

// repair gives one line another indentation.
type repair struct {
	index, indent int
	// root is the document that results, and flaws counts what is odd about it.
	root  *Node
	flaws int
	// distance is by how many spaces the line moves.
	distance int
}

func (r repair) isBetterThan(other repair) bool {
	return cmp.Or(cmp.Compare(r.flaws, other.flaws), cmp.Compare(r.distance, other.distance)) < 0
}

func (r repair) describe(lines []string) string {
	text := strings.TrimLeft(lines[r.index], " \t\u00a0")
	margin := strings.TrimSuffix(lines[r.index], text)
	if strings.Trim(margin, " ") != "" {
		return fmt.Sprintf("line %d %s, probably %d", r.index+1, tabAdvice, r.indent)
	}
	return fmt.Sprintf("the indentation of %.40q is %d, but should probably be %d spaces", text, len(margin), r.indent)
}

// findRepair looks for the one line whose indentation made the text fail at the given line.
func findRepair(lines []string, failing int, countProblems ProblemCounter) (repair, bool) {
	content := contentLines(lines)
	search := repairSearch{countProblems: countProblems, step: usualStep(content)}
	movable := candidateLines(content, failing)
	best, found := search.best(lines, movable)
	if found || failing >= len(lines) {
		return best, found
	}
	// A later line may be wrong too, which no single move would mend.
	return search.best(lines[:failing], movable)
}

// findEmptiedKey explains a text that is valid YAML but does not suit its reader.
// A key that is as deep as its own contents is left empty, and they go to its parent.
func findEmptiedKey(lines []string, root *Node, countProblems ProblemCounter) *Error {
	empty := emptyKeyLines(root)
	if len(empty) == 0 {
		return nil
	}
	before := countProblems(root)
	if before == 0 {
		return nil
	}
	content := contentLines(lines)
	var movable []int
	for at, line := range content {
		if empty[line.index+1] {
			movable = append(movable, at)
		}
	}
	search := repairSearch{countProblems: countProblems, step: usualStep(content)}
	best, found := search.best(lines, movable)
	if !found || countProblems(best.root) >= before || emptyKeyLines(best.root)[best.index+1] {
		return nil
	}
	return &Error{best.index + 1, "nothing is beneath this key; " + best.describe(lines)}
}

type repairSearch struct {
	countProblems ProblemCounter
	step          int
	// One converter reads every attempt, so that its limits hold for all of them together.
	converter yamlConverter
}

// best tries the given content lines in order, for as long as the text's size allows.
func (s *repairSearch) best(lines []string, movable []int) (best repair, found bool) {
	content := contentLines(lines)
	attempts := max(maxRepairBytes/len(joinLines(lines)), minRepairAttempts)
	for _, at := range movable {
		for _, indent := range s.likelyIndents(content, at) {
			if attempts == 0 {
				return best, found
			}
			attempts--
			tried, parses := s.try(lines, content[at], indent)
			if parses && (!found || tried.isBetterThan(best)) {
				best = tried
				found = true
			}
		}
	}
	return best, found
}

// candidateLines lists the lines up to the failing one, by their position in content.
// First come that line and those that enclose the one before it, since a long text
// leaves no time to try them all.
func candidateLines(content []contentLine, failing int) []int {
	last, _ := slices.BinarySearchFunc(content, failing, func(l contentLine, index int) int { return cmp.Compare(l.index, index) })
	last--
	if last < 0 || !isMovable(content, last) {
		return nil
	}
	first := append([]int{last}, enclosing(content, last)...)
	const maxOthers = 200
	all := slices.Clone(first)
	for at := last; at >= max(last-maxOthers, 0); at-- {
		if !slices.Contains(first, at) {
			all = append(all, at)
		}
	}
	return slices.DeleteFunc(all, func(at int) bool { return !isMovable(content, at) })
}

// enclosing lists the line before the given one, and then each line that it is nested in.
func enclosing(content []contentLine, at int) []int {
	var chain []int
	for before := at - 1; before >= 0 && len(chain) < maxDepth; before-- {
		if len(chain) == 0 || content[before].indent < content[chain[len(chain)-1]].indent {
			chain = append(chain, before)
		}
	}
	return chain
}

// isMovable leaves out a line such as `memoryMB 256`. Moved deeper it would parse,
// as more of the value above, but what it lacks is a colon.
func isMovable(content []contentLine, at int) bool {
	return entryPattern().MatchString(content[at].text) || slices.ContainsFunc(enclosing(content, at), func(before int) bool {
		return blockTextPattern().MatchString(content[before].text)
	})
}

// likelyIndents lines a line up with its neighbours, or puts it one step from them.
func (s *repairSearch) likelyIndents(content []contentLine, at int) []int {
	indents := []int{0}
	for _, before := range enclosing(content, at) {
		indents = append(indents, content[before].indent, content[before].keyColumn())
	}
	if at > 0 {
		indents = append(indents, content[at-1].keyColumn()+s.step)
	}
	if at+1 < len(content) {
		indents = append(indents, content[at+1].indent, max(content[at+1].indent-s.step, 0))
	}
	slices.Sort(indents)
	return slices.Compact(indents)
}

func (s *repairSearch) try(lines []string, line contentLine, indent int) (tried repair, parses bool) {
	moved := slices.Clone(lines)
	moved[line.index] = strings.Repeat(" ", indent) + line.text
	document, err := s.converter.document(joinLines(moved))
	if err != nil || document.Root == nil {
		return repair{}, false
	}
	root := document.Root
	flaws := s.countProblems(root) + s.oddSteps(contentLines(moved)) + len(emptyKeyLines(root))
	// Almost any line parses once it is deep enough to join a block of text.
	if entryPattern().MatchString(line.text) && isInBlockText(root, line.index+1) {
		flaws += 2
	}
	return repair{line.index, indent, root, flaws, max(indent-line.indent, line.indent-indent)}, true
}

// steps lists by how much each line is deeper than the one before, if it is.
func steps(content []contentLine) []int {
	var found []int
	for at := 1; at < len(content); at++ {
		step := content[at].indent - content[at-1].keyColumn()
		if step > 0 {
			found = append(found, step)
		}
	}
	return found
}

// usualStep is the text's commonest step, or 2 if none is commoner than that.
func usualStep(content []contentLine) int {
	usual := 2
	counts := map[int]int{usual: 1}
	for _, step := range steps(content) {
		counts[step]++
		if counts[step] > counts[usual] {
			usual = step
		}
	}
	return usual
}

func (s *repairSearch) oddSteps(content []contentLine) int {
	return len(slices.DeleteFunc(steps(content), func(step int) bool { return step == s.step }))
}

// emptyKeyLines finds the keys that have nothing beneath them.
func emptyKeyLines(root *Node) map[int]bool {
	lines := map[int]bool{}
	walk(root, func(node *Node) {
		for _, member := range node.Members {
			if member.Value.IsBlank() {
				lines[member.Line] = true
			}
		}
	})
	return lines
}

func isInBlockText(root *Node, line int) (inside bool) {
	walk(root, func(node *Node) {
		inside = inside || node.Line < line && line <= node.Line+len(node.BlockLines)
	})
	return inside
}

func walk(node *Node, visit func(*Node)) {
	visit(node)
	for _, item := range node.Items {
		walk(item, visit)
	}
	for _, member := range node.Members {
		walk(member.Value, visit)
	}
}
