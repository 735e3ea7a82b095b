package framework

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/heddle/heddle/internal/base/syntax"
)

// scalar reads a value with FrameworkLauncher's coercions.
func (r *reader) scalar(at place, target reflect.Value, rule *rule) {
	switch {
	case rule.enum != nil:
		r.enum(at, target, rule)
	case target.Kind() == reflect.String:
		r.text(at, target, rule)
	case target.Kind() == reflect.Bool:
		r.boolean(at, target)
	case rule.seconds:
		r.seconds(at, target, rule)
	case target.CanFloat():
		r.fraction(at, target, rule)
	default:
		r.integer(at, target, rule)
	}
}

func (r *reader) text(at place, target reflect.Value, rule *rule) {
	if !at.node.IsScalar() {
		r.mismatch(at, "text")
		return
	}
	text := at.node.Text
	target.SetString(text)
	r.checkKeysInText(at)
	switch {
	case rule.freeText:
		if length := utf8.RuneCountInString(text); length > maxFreeTextLength {
			r.fail(Invalid, at, "has %d characters, but may have at most %d", length, maxFreeTextLength)
		}
	case strings.ContainsRune(text, 0):
		r.fail(Invalid, at, "must not hold a NUL byte")
	case len(text) > maxArgumentBytes:
		r.fail(Invalid, at, "has %d bytes, but may have at most %d", len(text), maxArgumentBytes)
	case rule.pattern != nil && !rule.pattern.MatchString(text):
		r.fail(Invalid, at, "is %s, but must be %s", at.node, rule.pattern.wanted)
	}
}

func (r *reader) enum(at place, target reflect.Value, rule *rule) {
	if !at.node.IsScalar() || at.node.Kind == syntax.Bool {
		r.mismatch(at, oneOf(rule.enum))
		return
	}
	text := at.node.Text
	if ordinal, err := strconv.Atoi(text); err == nil && at.node.Kind == syntax.Number && !rule.extension && ordinal >= 0 && ordinal < len(rule.enum) {
		text = rule.enum[ordinal]
	}
	i := slices.IndexFunc(rule.enum, func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(text)) })
	switch {
	case i < 0:
		r.fail(UnknownEnum, at, "is %s, but must be %s", at.node, oneOf(rule.enum))
		return
	case rule.enum[i] == text:
	case r.lenient || rule.extension:
		r.warn(at, "%s is read as %s", at.node, rule.enum[i])
	default:
		r.fail(UnknownEnum, at, "is %s, but must be written %s", at.node, rule.enum[i])
	}
	target.SetString(rule.enum[i])
}

func oneOf(names []string) string {
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

func (r *reader) boolean(at place, target reflect.Value) {
	word := strings.ToLower(strings.TrimSpace(at.node.Text))
	number, err := strconv.ParseInt(word, 10, 64)
	yamlWords := at.node.Plain || r.lenient
	switch {
	case at.node.Kind == syntax.Number && err == nil:
		target.SetBool(number != 0)
	case word == "true", yamlWords && (word == "yes" || word == "on" || word == "y" || word == "1"):
		target.SetBool(true)
	case word == "false", yamlWords && (word == "no" || word == "off" || word == "n" || word == "0"):
		target.SetBool(false)
	default:
		r.mismatch(at, "true or false")
	}
}

func (r *reader) fraction(at place, target reflect.Value, rule *rule) {
	number, err := strconv.ParseFloat(strings.TrimSpace(at.node.Text), 64)
	switch {
	case err != nil || math.IsNaN(number):
		r.mismatch(at, "a number")
	case number < float64(rule.bounds.least) || number > float64(rule.bounds.most):
		r.fail(Invalid, at, "is %s, but must be %s", at.node, rule.bounds)
	default:
		target.SetFloat(number)
	}
}

// integer reads an int as Java's 32-bit one, and wider types as its long.
func (r *reader) integer(at place, target reflect.Value, rule *rule) {
	number, err := r.wholeNumber(at, rule)
	bits := 64
	if target.Kind() == reflect.Int {
		bits = 32
	}
	overflows := errors.Is(err, strconv.ErrRange) || err == nil && bits == 32 && number != int64(int32(number))
	switch {
	case overflows && rule.seconds:
		r.tooManySeconds(at)
	case overflows:
		r.fail(WrongType, at, "is %s, which does not fit in %d bits", at.node, bits)
	case errors.Is(err, errFraction) && rule.megabytes:
		r.mismatch(at, "a whole number of MB, or have a unit, as in 1.5Gi")
	case err != nil && rule.megabytes:
		r.mismatch(at, "a number of MB below 2^31, or a size such as 512Mi or 8Gi")
	case err != nil:
		r.mismatch(at, "a whole number")
	case rule.bounds != nil && (number < rule.bounds.least || number > rule.bounds.most):
		r.fail(Invalid, at, "is %s, but must be %s", at.node, rule.bounds)
	case target.CanUint():
		target.SetUint(uint64(number))
	default:
		target.SetInt(number)
	}
}

var errFraction = errors.New("the number has a fraction")

func (r *reader) wholeNumber(at place, rule *rule) (int64, error) {
	text := strings.TrimSpace(at.node.Text)
	if at.node.Kind != syntax.Number {
		number, err := strconv.ParseInt(text, 10, 64)
		if errors.Is(err, strconv.ErrSyntax) && rule.megabytes {
			megabytes, err := ParseMemoryMB(text)
			return int64(megabytes), err
		}
		return number, err
	}
	number, err := syntax.ParseInteger(text)
	if err == nil || !strings.ContainsAny(text, ".eE") {
		return number, err
	}
	exact, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	switch {
	case err != nil:
		return 0, err
	case math.Abs(exact) >= math.MaxInt64:
		return 0, strconv.ErrRange
	case exact == math.Trunc(exact):
	case !r.strict:
		r.warn(at, "%s is cut to %d", at.node, int64(exact))
	case !rule.seconds:
		return 0, errFraction
	default: // A time is no count: 2.5 is read as 2.5s is.
		exact = math.Copysign(math.Ceil(math.Abs(exact)), exact)
		r.warn(at, "%s is rounded up to %ds", at.node, int64(exact))
	}
	return int64(exact), nil
}
