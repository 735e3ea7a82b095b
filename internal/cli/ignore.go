package cli

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/git-pkgs/gitignore"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/base/text"
)

// ignoreFile lists, in a folder that is shipped, the patterns of what stays behind.
const ignoreFile = ".heddleignore"

// readPatterns adds the patterns of a file, if there is one, for the names under dir.
func readPatterns(matcher *gitignore.Matcher, file, dir string) error {
	content, err := text.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := text.Check(content); err != nil {
		return invalid("%s: %w", file, err)
	}
	lines := strings.Split(string(content), "\n")
	if len(lines) == 1 && strings.Contains(strings.TrimRight(lines[0], "\r"), "\r") {
		// git would read it as one pattern that matches nothing, and everything would be shipped.
		return invalid("%s: its lines end in CR alone; save it with LF or CRLF", file)
	}
	for i, line := range lines {
		lines[i] = plainPattern(strings.TrimSuffix(line, "\r"))
	}
	// The library drops one CR from the end of each line. Giving it one to drop keeps
	// a CR that belongs to the pattern.
	matcher.AddPatternsWithSource([]byte(strings.Join(lines, "\r\n")), dir, file)
	return nil
}

var (
	// patternToken is an escape, a class in brackets, or one character.
	patternToken = lazy.Regexp(`(?s)\\.|\[[!^]?\]?(?:\[:\w*:\]|\\.|[^\]\\])*\]|.`)
	// classToken is a named class, or a character and perhaps the end of its range.
	classToken = lazy.Regexp(`(?s)\[:\w*:\]|(\\.|.)(?:-(\\.|.))?`)
)

// plainPattern respells the few patterns that the library reads otherwise than git:
// those with an escaped slash, a backslash at the end, or a class that holds a
// slash or a backward range.
func plainPattern(line string) string {
	if strings.HasPrefix(line, "#") {
		return ""
	}
	pattern, negated := strings.CutPrefix(line, "!")
	tokens := patternToken().FindAllString(pattern, -1)
	for len(tokens) > 0 && tokens[len(tokens)-1] == " " {
		tokens = tokens[:len(tokens)-1]
	}
	if len(tokens) == 0 || tokens[0] == `\/` || tokens[len(tokens)-1] == `\/` || tokens[len(tokens)-1] == `\` {
		return "" // It matches nothing.
	}
	// Any slash but the last ties a pattern to its folder, even one in a class.
	anchored := strings.Contains(strings.TrimSuffix(strings.Join(tokens, ""), "/"), "/")
	for i, token := range tokens {
		switch {
		case token == `\/` && i >= 2 && tokens[i-1] == "*" && tokens[i-2] == "*" && isWholeName(tokens[:i]):
			tokens[i] = "/*/" // Before such a slash, ** stands for at least one folder.
		case token == `\/`:
			tokens[i] = "/"
		case token[0] == '[' && len(token) > 2:
			tokens[i] = plainClass(token)
		}
	}
	pattern = strings.Join(tokens, "")
	if anchored && pattern[0] != '/' {
		pattern = "/" + pattern
	}
	if negated {
		return "!" + pattern
	}
	return pattern
}

// isWholeName reports whether the stars at the end follow a slash, or nothing.
func isWholeName(tokens []string) bool {
	before := strings.TrimRight(strings.Join(tokens, ""), "*")
	return before == "" || strings.HasSuffix(before, "/")
}

func plainClass(class string) string {
	start := 1
	if class[1] == '!' || class[1] == '^' {
		start = 2
	}
	members := classToken().ReplaceAllStringFunc(class[start:len(class)-1], func(member string) string {
		ends := classToken().FindStringSubmatch(member)
		low, high := strings.TrimPrefix(ends[1], `\`), strings.TrimPrefix(ends[2], `\`)
		// No name holds a slash or a NUL, so one can stand for the other.
		switch {
		case low == "/" && high <= "/":
			return "\x00-\x00"
		case len(low) == 1 && len(high) == 1 && high < low:
			return ends[1] + "-" + ends[1] // git matches the first before it sees the range.
		case low == "/":
			return "0-" + ends[2]
		case high == "/":
			return ends[1] + "-."
		}
		return member
	})
	return class[:start] + members + "]"
}
