package framework

import (
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/syntax"
)

// timePattern lets an editor catch a word where a time belongs. Decode is the judge of the rest.
const timePattern = `^ *[0-9.Pp]`

// seconds reads a time into a field of whole seconds. A fraction is rounded up. Only a
// reader that is not strict cuts a bare number, as FrameworkLauncher did, and even it rounds
// up a fraction such as 0.5 in an extension.
func (r *reader) seconds(at place, target reflect.Value, rule *rule) {
	if at.node.Kind == syntax.Number && (!rule.extension || !strings.HasPrefix(strings.TrimPrefix(at.node.Text, "0"), ".")) {
		r.integer(at, target, rule)
		return
	}
	span, err := syntax.ParseDuration(at.node.Text)
	if err != nil {
		r.fail(WrongType, at, "is %s, but %v", at.node, err)
		return
	}
	seconds := int64(span / time.Second)
	// A short limit that was rounded down would become 0, which is no limit.
	fraction := span % time.Second
	if fraction > 0 {
		seconds++
	} else if fraction < 0 {
		seconds--
	}
	switch {
	case seconds > math.MaxInt32 || seconds < math.MinInt32:
		r.tooManySeconds(at)
		return
	case rule.bounds != nil && seconds < rule.bounds.least:
		r.fail(Invalid, at, "is %s, but must be %s", at.node, rule.bounds)
		return
	case fraction != 0:
		r.warn(at, "%s is rounded up to %ds", at.node, seconds)
	}
	target.SetInt(seconds)
}

func (r *reader) tooManySeconds(at place) {
	r.fail(WrongType, at, "is %s, but must be at most %d seconds, which is 68 years", at.node, math.MaxInt32)
}
