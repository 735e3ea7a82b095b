// Package signs finds the text in a task's stderr that points at a broken GPU or node. An
// executor watches for it as the task writes (watch.go), and the AM decides what it proves.
package signs

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
)

const (
	// maxSigns bounds the signs that are taken from one run's stderr.
	maxSigns      = 8
	maxQuoteBytes = 200
	ellipsis      = "…"
)

var (
	// regexpSyntax is the parts of an expression whose letters and digits are not text.
	regexpSyntax = regexp.MustCompile(`\\.|\[[^\]]*\]|\{[^}]*\}|\(\?[a-zA-Z-]*[:)]`)
	word         = regexp.MustCompile(`[\pL\pN_]+`)
	wordOrAside  = regexp.MustCompile(`\([^)]*\)|[\pL\pN_]+`)
	ellipsisRun  = regexp.MustCompile(ellipsis + `(?:[^\pL\pN_]*` + ellipsis + `)+`)
)

// Sign is text in stderr that points at a task's GPUs, or at its whole node.
type Sign struct {
	// Text has only the words that the admin's pattern spells out. So it is the same
	// whatever the time, the pid or the device, and it tells nothing else of the job.
	Text string
	// Node says that it points at the whole node.
	Node bool
	// Quote is all that the pattern matched, and Excerpt that with its surroundings.
	Quote, Excerpt string
}

// Key is equal for signs that are the same text.
func (s Sign) Key() string { return strings.ToLower(s.Text) }

// pattern is one of the settings' expressions for a faulty GPU or node.
type pattern struct {
	*regexp.Regexp
	node bool
	// words are those that the expression spells out, in lower case.
	words []string
	// clues, unless nil, are texts in lower case of which every match has one.
	clues []string
}

// Patterns are in the order in which they are tried on a line.
type Patterns []pattern

// Compile leaves out, with a warning, any expression that is not valid.
func Compile(nodeFaults, gpuFaults []string, log logrus.FieldLogger) (patterns Patterns) {
	for i, expression := range slices.Concat(nodeFaults, gpuFaults) {
		compiled, err := regexp.Compile(expression)
		if err != nil {
			log.WithError(err).Warn("Ignoring a fault pattern")
			continue
		}
		words := word.FindAllString(strings.ToLower(regexpSyntax.ReplaceAllString(expression, " ")), -1)
		patterns = append(patterns, pattern{Regexp: compiled, node: i < len(nodeFaults), words: words, clues: cluesOf(expression)})
	}
	return patterns
}

// Find returns the different signs in stderr, at most one from a line. A task with no
// GPU can only be passing on what another has said of one, so it has no sign of those.
func (patterns Patterns) Find(stderr string, hasGPUs bool) []Sign {
	return patterns.add(nil, stderr, hasGPUs)
}

// add appends the signs in stderr that are not yet among those given.
func (patterns Patterns) add(signs []Sign, stderr string, hasGPUs bool) []Sign {
	lower := strings.ToLower(stderr)
	patterns = slices.DeleteFunc(slices.Clone(patterns), func(p pattern) bool { return !p.node && !hasGPUs || !p.mayMatch(lower) })
	if len(patterns) == 0 {
		return signs
	}
	for line := range strings.Lines(stderr) {
		lower := strings.ToLower(line)
		at := slices.IndexFunc(patterns, func(p pattern) bool { return p.mayMatch(lower) && p.MatchString(line) })
		if at < 0 {
			continue
		}
		found := patterns[at].signIn(line)
		if len(signs) < maxSigns && !slices.ContainsFunc(signs, func(s Sign) bool { return s.Key() == found.Key() }) {
			signs = append(signs, found)
		}
	}
	return signs
}

func (p pattern) signIn(line string) Sign {
	cut := func(from, to int) string {
		return strings.TrimSpace(strings.ToValidUTF8(line[from:min(to, from+maxQuoteBytes)], ""))
	}
	at := p.FindStringIndex(line)
	found := Sign{Node: p.node, Quote: cut(at[0], at[1]), Excerpt: cut(max(0, at[0]-maxQuoteBytes/2), len(line))}
	// A number in brackets, such as a device's address, may be in the pattern by chance.
	text := wordOrAside.ReplaceAllStringFunc(found.Quote, func(part string) string {
		if slices.Contains(p.words, strings.ToLower(part)) {
			return part
		}
		return ellipsis
	})
	found.Text = ellipsisRun.ReplaceAllString(text, ellipsis)
	if !word.MatchString(found.Text) {
		found.Text = p.String()
	}
	return found
}
