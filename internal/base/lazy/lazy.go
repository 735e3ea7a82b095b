// Package lazy puts work off from a program's start. The binary starts twice in
// every container, and needs next to none of its patterns there.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles an expression at its first use.
func Regexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
