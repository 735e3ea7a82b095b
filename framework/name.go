package framework

import (
	"fmt"
	"regexp"

	"github.com/heddle/heddle/internal/base/lazy"
)

// pattern is a rule for text, with the words that explain it.
type pattern struct {
	compiled func() *regexp.Regexp
	wanted   string
}

// newPattern compiles on first use. A counted repeat takes much memory, which
// every task would otherwise pay for in its executor and keeper.
func newPattern(expression, wanted string) *pattern {
	return &pattern{lazy.Regexp(expression), wanted}
}

func (p *pattern) MatchString(text string) bool { return p.compiled().MatchString(text) }

func (p *pattern) String() string { return p.compiled().String() }

var (
	namePattern     = newPattern(`^[A-Za-z0-9._~-]{1,256}$`, "1 to 256 letters, digits and - . _ ~")
	variablePattern = newPattern(`^[A-Za-z_][A-Za-z0-9_.-]*$`, "letters, digits and _ . - with a letter or _ first")
	gpuTypePattern  = newPattern(`^[^,\s]{1,256}$`, "1 to 256 characters with no space or comma")
	gpuTypesPattern = newPattern(`^\S{1,256}$`, "1 to 256 characters with no space, such as V100,A100")
	hashPattern     = newPattern(`^[0-9a-f]{64}$`, "a SHA-256 in lower-case hex")
	nonEmptyPattern = newPattern(`[\s\S]`, "at least one character")
)

func (p *pattern) check(text, noun string) error {
	if !p.MatchString(text) {
		return fmt.Errorf("%.300q is not a valid %s: use %s", text, noun, p.wanted)
	}
	return nil
}

// CheckName says why a text cannot name a framework, role, user or port label.
func CheckName(name string) error { return namePattern.check(name, "name") }

// CheckVariable says why a task's environment cannot hold a variable.
func CheckVariable(name, value string) error {
	if len(name)+len(value) > maxArgumentBytes {
		return fmt.Errorf("the value has %d bytes, and Linux passes on at most %d", len(value), maxArgumentBytes)
	}
	return variablePattern.check(name, "variable name")
}

// maxArgumentBytes is just under Linux's limit on one argument or variable.
const maxArgumentBytes = 128<<10 - 2
