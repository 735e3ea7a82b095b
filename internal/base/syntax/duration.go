package syntax

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/lazy"
)

const (
	day  = 24 * time.Hour
	week = 7 * day

	// maxDurationBytes bounds the arithmetic, which is exact.
	maxDurationBytes = 200
)

var (
	errNotATime   = errors.New("must be a time such as 90 (seconds), 30s, 90min, 1h30, 7 days, 01:30:00 or 1-12:00:00")
	errTooLong    = errors.New("must be shorter than 292 years")
	errCalendar   = errors.New("months and years have no fixed length; write days, as in 30d")
	errComma      = errors.New("a comma could mark a fraction or thousands; write 1.5 or 1500")
	errPastSixty  = errors.New("minutes and seconds after a colon must be below 60")
	errTwoNumbers = errors.New("two numbers have only a space between them; give each its unit, as in 1h 30m")
)

type timeUnit struct {
	length time.Duration
	// next is the unit of a bare number that follows, as in 1h30. Zero allows none.
	next  time.Duration
	names []string
}

var timeUnits = []timeUnit{
	{week, day, []string{"w", "wk", "wks", "week", "weeks"}},
	{day, time.Hour, []string{"d", "day", "days"}},
	{time.Hour, time.Minute, []string{"h", "hr", "hrs", "hour", "hours"}},
	{time.Minute, time.Second, []string{"m", "min", "mins", "minute", "minutes"}},
	{time.Second, 0, []string{"s", "sec", "secs", "second", "seconds"}},
	{time.Millisecond, 0, []string{"ms", "msec", "msecs", "millis", "millisecond", "milliseconds"}},
	{time.Microsecond, 0, []string{"us", "\u00b5s", "\u03bcs", "microsecond", "microseconds"}},
	{time.Nanosecond, 0, []string{"ns", "nanosecond", "nanoseconds"}},
}

var calendarUnits = []string{"mo", "mon", "month", "months", "y", "yr", "yrs", "year", "years"}

var (
	thousandsPattern    = lazy.Regexp(`^\d{1,3}(?: \d{3})+(?:$|[^\d:])`)
	spacedDigitsPattern = lazy.Regexp(`[\d._] [\d._]`)
	digitCommaPattern   = lazy.Regexp(`\d,\d`)
	twoFieldPattern     = lazy.Regexp(`^(\d+):(\d\d?)$`)
	// The days come before a dash in Slurm, and before "days," in Python.
	clockPattern    = lazy.Regexp(`^(?:(\d+)(?:-| ?d(?:ays?)?,? ?))?(\d+):(\d\d?)(?::(\d\d?(?:\.\d+)?))?$`)
	dayHoursPattern = lazy.Regexp(`^(\d+)-(\d+)$`)
	isoPattern      = lazy.Regexp(`^p((?:[\d.]+[ymwd])*)(?:t((?:[\d.]+[hms])+))?$`)
	joinerPattern   = lazy.Regexp(`(\pL)(?:,? and |, ?)([\d.])`)
	termPattern     = lazy.Regexp(`^((?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,3})?)(\pL*)`)
)

// ParseDuration reads a time as people and other tools write one: bare seconds,
// numbers with units (1h30, 1d 12h, 7 days), a clock's form (01:30:00), Slurm's
// (1-12:00:00, 2-12) or ISO 8601's (PT90M). It may have a sign. An error completes
// the sentence `X is "text", but ...`.
//
// The libraries for this each read one of these families, and none reads 1h30.
func ParseDuration(text string) (time.Duration, error) {
	words := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if len(words) > maxDurationBytes {
		return 0, errNotATime
	}
	words, negative := strings.CutPrefix(words, "-")
	if !negative {
		words = strings.TrimPrefix(words, "+")
	}
	terms, err := asTerms(strings.TrimSpace(words))
	if err != nil {
		return 0, err
	}
	total, err := sumTerms(terms)
	if negative {
		return -total, err
	}
	return total, err
}

// asTerms rewrites any form as numbers and units with nothing between them.
func asTerms(words string) (string, error) {
	if fields := twoFieldPattern().FindStringSubmatch(words); fields != nil {
		return "", fmt.Errorf("could be minutes:seconds, as in Slurm, or hours:minutes; write %sm%ss or %[1]sh%[2]sm", fields[1], fields[2])
	}
	if strings.Count(words, ":") == 3 { // PBS's days:hours:minutes:seconds
		words = strings.Replace(words, ":", "-", 1)
	}
	if fields := clockPattern().FindStringSubmatch(words); fields != nil {
		return clockTerms(fields[1], fields[2], fields[3], fields[4])
	}
	if fields := dayHoursPattern().FindStringSubmatch(words); fields != nil {
		return clockTerms(fields[1], fields[2], "", "")
	}
	if fields := isoPattern().FindStringSubmatch(words); fields != nil {
		// Before ISO 8601's T, an M is months.
		return strings.ReplaceAll(fields[1], "m", "mo") + fields[2], nil
	}
	grouped := thousandsPattern().FindString(words)
	words = strings.ReplaceAll(grouped, " ", "") + words[len(grouped):]
	switch {
	case digitCommaPattern().MatchString(words):
		return "", errComma
	case spacedDigitsPattern().MatchString(words):
		return "", errTwoNumbers
	}
	return strings.ReplaceAll(joinerPattern().ReplaceAllString(words, "$1$2"), " ", ""), nil
}

// clockTerms takes digits, or nothing, for each field. Hours may pass 24, as in 0-48:00:00.
func clockTerms(days, hours, minutes, seconds string) (string, error) {
	for _, field := range []string{minutes, seconds} {
		whole, _, _ := strings.Cut(field, ".")
		if len(whole) == 2 && whole >= "60" {
			return "", errPastSixty
		}
	}
	return fmt.Sprintf("0%sd%sh0%sm0%ss", days, hours, minutes, seconds), nil
}

func sumTerms(terms string) (time.Duration, error) {
	if terms == "" {
		return 0, errNotATime
	}
	total := new(big.Rat)
	bareUnit := time.Second
	for terms != "" {
		term := termPattern().FindStringSubmatch(terms)
		if term == nil {
			return 0, errNotATime
		}
		terms = terms[len(term[0]):]
		unit, err := findUnit(term[2])
		if term[2] == "" && terms == "" && bareUnit != 0 {
			unit.length = bareUnit
		} else if err != nil {
			return 0, err
		}
		count, ok := new(big.Rat).SetString(strings.ReplaceAll(term[1], "_", ""))
		if !ok {
			return 0, errNotATime
		}
		total.Add(total, count.Mul(count, big.NewRat(int64(unit.length), 1)))
		bareUnit = unit.next
	}
	nanoseconds := new(big.Int).Quo(total.Num(), total.Denom())
	if !nanoseconds.IsInt64() {
		return 0, errTooLong
	}
	return time.Duration(nanoseconds.Int64()), nil
}

func findUnit(name string) (timeUnit, error) {
	for _, unit := range timeUnits {
		if slices.Contains(unit.names, name) {
			return unit, nil
		}
	}
	if slices.Contains(calendarUnits, name) {
		return timeUnit{}, errCalendar
	}
	return timeUnit{}, errNotATime
}
