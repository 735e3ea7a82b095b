package allocfile

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/lazy"
)

// Numbers follow Java's grammar, so that a file loads here exactly if it loads
// on Hadoop.
var javaFloat = lazy.Regexp(`^[+-]?(?:NaN|Infinity|` +
	`((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|0[xX](?:[[:xdigit:]]+\.?[[:xdigit:]]*|\.[[:xdigit:]]+)[pP][+-]?\d+)[fFdD]?)$`)

// trim removes what Java's String.trim does.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' })
}

// parseFloat reads NaN as 0, since nothing can be ordered by it.
func parseFloat(text string) (float32, error) {
	match := javaFloat().FindStringSubmatch(text)
	if match == nil {
		return 0, errors.New("want a number, such as 0.5")
	}
	if strings.HasSuffix(text, "NaN") {
		return 0, nil
	}
	value := math.Inf(1)
	if digits := match[1]; digits != "" {
		// The only possible error is overflow, which gives infinity as in Java.
		value, _ = strconv.ParseFloat(digits, 64)
	}
	if text[0] == '-' {
		value = -value
	}
	return float32(value), nil
}

func (p *parser) fraction(e *element) func(string) (float32, error) { return p.clamped(e, 0) }

// amShare keeps a negative value, because -1 lifts the limit.
func (p *parser) amShare(e *element) func(string) (float32, error) {
	return p.clamped(e, -math.MaxFloat32)
}

// clamped returns the parser for a number from least to 1.
func (p *parser) clamped(e *element, least float32) func(string) (float32, error) {
	return func(text string) (float32, error) {
		value, err := parseFloat(text)
		within := max(least, min(value, 1))
		if within != value {
			p.warnf(e.line, "<%s> %q is read as %g; want a fraction, such as 0.5", e.tag, clip(text), within)
		}
		return within, err
	}
}

func parseCount(text string) (int, error) {
	value, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, errors.New("want a whole number up to 2147483647")
	}
	return int(value), nil
}

func parseSeconds(text string) (time.Duration, error) {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("want a whole number of seconds")
	}
	if value > int64(Never/time.Second) {
		return Never, nil
	}
	return time.Duration(max(value, 0)) * time.Second, nil
}
