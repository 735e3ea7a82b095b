package allocfile

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/yarn"
)

// The positions of the resource types in a Limit.
const (
	memory = iota
	vcores
	gpus
	typeCount
)

var typeNames = []string{memory: "memory-mb", vcores: "vcores", gpus: "yarn.io/gpu"}

// Limit is an amount of resources, given outright or as percentages of the cluster.
type Limit struct {
	isPercent bool
	values    [typeCount]int64
	percents  [typeCount]float64
	// omitsGPUs marks the spellings that give 0 GPUs without saying so.
	omitsGPUs bool
}

var unlimited = Limit{values: [typeCount]int64{math.MaxInt64, math.MaxInt64, math.MaxInt64}}

// Of returns the amount in a cluster of the given size.
func (l Limit) Of(cluster yarn.Resource) yarn.Resource {
	if !l.isPercent {
		return yarn.Resource{MemoryMB: l.values[memory], VCores: l.values[vcores], GPUs: l.values[gpus]}
	}
	return yarn.Resource{
		MemoryMB: percentOf(cluster.MemoryMB, l.percents[memory]),
		VCores:   percentOf(cluster.VCores, l.percents[vcores]),
		GPUs:     percentOf(cluster.GPUs, l.percents[gpus]),
	}
}

func percentOf(total int64, percent float64) int64 {
	if total == 0 {
		return 0
	}
	if part := float64(total) * (percent / 100); part < math.MaxInt64 {
		return int64(part)
	}
	return math.MaxInt64
}

// parseLimit reads any spelling of a resource. In the absolute new style, the
// types that the text does not name keep their value in unnamed.
func parseLimit(text string, unnamed Limit) (Limit, error) {
	switch {
	case strings.Contains(text, "="):
		return parseNewStyle(text, unnamed)
	case strings.Contains(text, "%"):
		return parseOldPercentages(strings.ToLower(text))
	default:
		return parseOldStyle(strings.ToLower(text))
	}
}

// split drops trailing empty parts, as Java's String.split does.
func split(text, separator string) []string {
	return strings.Split(strings.TrimRight(text, separator), separator)
}

func parseNewStyle(text string, limit Limit) (Limit, error) {
	if strings.Contains(text, "%") {
		limit = Limit{isPercent: true, percents: [typeCount]float64{100, 100, 100}}
	}
	for _, pair := range split(text, ",") {
		parts := split(pair, "=")
		if len(parts) != 2 {
			return Limit{}, errors.New("want NAME=VALUE pairs between commas, such as memory-mb=1024, vcores=2")
		}
		name, value := trim(parts[0]), trim(parts[1])
		index := slices.Index(typeNames, name)
		if index < 0 {
			return Limit{}, fmt.Errorf("unknown resource %q; want %s", clip(name), strings.Join(typeNames, ", "))
		}
		var err error
		if limit.isPercent {
			limit.percents[index], err = parsePercent(value, "")
		} else {
			limit.values[index], err = parseAmount(value, name)
		}
		if err != nil {
			return Limit{}, err
		}
	}
	return limit, nil
}

func parseAmount(text, name string) (int64, error) {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < 0 {
		return 0, fmt.Errorf("want %s as a whole number from 0, without a unit", name)
	}
	return value, nil
}

var percentage = lazy.Regexp(`^(-?\d+(?:\.\d*)?)\s*%\s*(.*)$`)

func parsePercent(text, unit string) (float64, error) {
	match := percentage().FindStringSubmatch(text)
	if match == nil || match[2] != unit {
		return 0, errors.New(`want "50%", "50% memory, 25% cpu" or "memory-mb=50%, vcores=25%"`)
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	if value < 0 {
		return 0, errors.New("a percentage cannot be negative")
	}
	return value, nil
}

func parseOldPercentages(text string) (Limit, error) {
	parts := split(text, ",")
	if len(parts) == 1 {
		all, err := parsePercent(trim(parts[0]), "")
		return Limit{isPercent: true, percents: [typeCount]float64{all, all, all}}, err
	}
	limit := Limit{isPercent: true, omitsGPUs: true}
	for index, unit := range []string{memory: "memory", vcores: "cpu"} {
		var err error
		limit.percents[index], err = parsePercent(partWith(parts, unit), unit)
		if err != nil {
			return Limit{}, err
		}
	}
	return limit, nil
}

var (
	// Unless one comma divides them, the parts are whatever looks like a number and a unit.
	spacedPart = lazy.Regexp(`-?\d+(?:\.\d*)?\s*[a-z]+\s*`)
	oldAmount  = lazy.Regexp(`^(-?\d+)(?:\.\d*)?\s*(.*)`)
	// plainOldStyle is two whole amounts and nothing else.
	plainOldStyle = lazy.Regexp(`(?i)^(\d+(\.0*)?\s*(mb|vcores)[\s,]*){2}$`)
)

func parseOldStyle(text string) (Limit, error) {
	parts := split(text, ",")
	if len(parts) != 2 {
		parts = spacedPart().FindAllString(text, -1)
	}
	if len(parts) > 2 {
		return Limit{}, errors.New(`this spelling takes only mb and vcores; for more, write "memory-mb=1024, vcores=2, yarn.io/gpu=1"`)
	}
	limit := Limit{omitsGPUs: true}
	for index, unit := range []string{memory: "mb", vcores: "vcores"} {
		match := oldAmount().FindStringSubmatch(partWith(parts, unit))
		if match == nil || !strings.HasPrefix(match[2], unit) {
			return Limit{}, fmt.Errorf(`no amount in %s; want "1024 mb, 2 vcores", "50%%" or "memory-mb=1024, vcores=2"`, unit)
		}
		value, err := strconv.ParseInt(match[1], 10, 32)
		if err != nil || value < 0 {
			return Limit{}, fmt.Errorf("want from 0 to 2147483647 %s", unit)
		}
		limit.values[index] = value
	}
	return limit, nil
}

// partWith returns the first part that mentions a unit, or "".
func partWith(parts []string, unit string) string {
	for _, part := range parts {
		if strings.Contains(part, unit) {
			return trim(part)
		}
	}
	return ""
}
