// Package lazy compiles regular expressions on first use, and not at start-up. The
// binary starts twice in every container, and uses almost none of them there.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles an expression at its first use.
func Regexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
