package job

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/protocol"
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

// sign is text in stderr that points at a task's GPUs, or at its whole node.
type sign struct {
	// text has only the words that the admin's pattern spells out. So it is the same
	// whatever the time, the pid or the device, and it tells nothing else of the job.
	text string
	node bool
	// quote is all that the pattern matched, and excerpt that with its surroundings.
	quote, excerpt string
}

// key is equal for signs that are the same text.
func (s sign) key() string { return strings.ToLower(s.text) }

// faultPattern is one of the settings' expressions for a faulty GPU or node.
type faultPattern struct {
	*regexp.Regexp
	node bool
	// words are those that the expression spells out, in lower case.
	words []string
}

// faultPatterns are in the order in which they are tried on a line.
type faultPatterns []faultPattern

func compileFaultPatterns(settings protocol.Settings, log logrus.FieldLogger) (patterns faultPatterns) {
	for i, expression := range slices.Concat(settings.NodeFaults, settings.GPUFaults) {
		compiled, err := regexp.Compile(expression)
		if err != nil {
			log.WithError(err).Warn("Ignoring a fault pattern")
			continue
		}
		words := word.FindAllString(strings.ToLower(regexpSyntax.ReplaceAllString(expression, " ")), -1)
		patterns = append(patterns, faultPattern{Regexp: compiled, node: i < len(settings.NodeFaults), words: words})
	}
	return patterns
}

// find returns the different signs in stderr, at most one from a line. A task with no
// GPU can only be passing on what another has said of one, so it has no sign of those.
func (patterns faultPatterns) find(stderr string, hasGPUs bool) (signs []sign) {
	for line := range strings.Lines(stderr) {
		at := slices.IndexFunc(patterns, func(p faultPattern) bool { return (p.node || hasGPUs) && p.MatchString(line) })
		if at < 0 {
			continue
		}
		found := patterns[at].signIn(line)
		if len(signs) < maxSigns && !slices.ContainsFunc(signs, func(s sign) bool { return s.key() == found.key() }) {
			signs = append(signs, found)
		}
	}
	return signs
}

func (p faultPattern) signIn(line string) sign {
	cut := func(from, to int) string {
		return strings.TrimSpace(strings.ToValidUTF8(line[from:min(to, from+maxQuoteBytes)], ""))
	}
	at := p.FindStringIndex(line)
	found := sign{node: p.node, quote: cut(at[0], at[1]), excerpt: cut(max(0, at[0]-maxQuoteBytes/2), len(line))}
	// A number in brackets, such as a device's address, may be in the pattern by chance.
	text := wordOrAside.ReplaceAllStringFunc(found.quote, func(part string) string {
		if slices.Contains(p.words, strings.ToLower(part)) {
			return part
		}
		return ellipsis
	})
	found.text = ellipsisRun.ReplaceAllString(text, ellipsis)
	if !word.MatchString(found.text) {
		found.text = p.String()
	}
	return found
}
