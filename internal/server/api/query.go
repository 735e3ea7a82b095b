package api

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/syntax"
)

// parameter is a key that a route's query may have.
type parameter struct {
	key, meaning string
	// schema and check state the same rule, to readers and to the server.
	schema object
	check  func(value string) error
}

func textParameter(key, meaning string) parameter {
	return parameter{key, meaning, object{"type": "string"}, func(string) error { return nil }}
}

func nameParameter(key, meaning string) parameter {
	return parameter{key, meaning, object{"type": "string"}, framework.CheckName}
}

func numberParameter(key string, lowest int64, meaning string) parameter {
	return parameter{key, meaning, object{"type": "integer", "minimum": lowest}, func(value string) error {
		if number, err := strconv.ParseInt(value, 10, 64); err != nil || number < lowest || number > maxNumber {
			return fmt.Errorf("%.100q is not a whole number from %d to %d", value, lowest, maxNumber)
		}
		return nil
	}}
}

// maxNumber is the largest integer that JavaScript holds. Sums of such cannot overflow.
const maxNumber = math.MaxInt64 >> 10

func choiceParameter[S ~string](key string, choices []S, meaning string) parameter {
	return parameter{key, meaning, object{"type": "string", "enum": choices}, func(value string) error {
		return checkChoice(value, choices)
	}}
}

// listOf makes a parameter take several values, separated by commas.
func listOf(one parameter) parameter {
	return parameter{one.key, one.meaning, object{"type": "array", "items": one.schema}, func(values string) error {
		for value := range strings.SplitSeq(values, ",") {
			if err := one.check(value); err != nil {
				return err
			}
		}
		return nil
	}}
}

func checkChoice[S ~string](value string, choices []S) error {
	if !slices.Contains(choices, S(value)) {
		return fmt.Errorf("%.100q is not one of %s", value, choices)
	}
	return nil
}

// query holds a request's parameters, which have passed their checks.
type query map[string]string

func (c *call) parseQuery() error {
	values, err := url.ParseQuery(c.request.URL.RawQuery)
	if err != nil {
		return badRequest.errorf("the query is malformed: %v", err)
	}
	c.query = query{}
	known := []string{}
	for _, parameter := range c.route.query {
		known = append(known, parameter.key)
		given, present := values[parameter.key]
		if !present {
			continue
		}
		value := given[0]
		if parameter.schema["type"] == "array" {
			value = strings.Join(given, ",")
		}
		if err := parameter.check(value); err != nil {
			return badRequest.errorf("query parameter %s: %v", parameter.key, err)
		}
		c.query[parameter.key] = value
		delete(values, parameter.key)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if err := c.unknownParameter(key, known); err != nil {
			return err
		}
	}
	return nil
}

// unknownParameter refuses a write that would do something else than was asked.
// FrameworkLauncher's routes ignored any parameter, and containers' read their own.
func (c *call) unknownParameter(key string, known []string) error {
	writes := c.route.method != http.MethodGet
	switch nearest := syntax.Nearest(key, known); {
	case writes && c.route.inherited && syntax.Fold(key) == syntax.Fold(dryRunParameter.key):
		return badRequest.errorf("query parameter %.100q: this route has no dry run, so nothing was done; POST %s/Submit?DryRun=true tries a descriptor", key, frameworkPath)
	case !writes || c.route.inherited || c.route.access == containers:
		c.warn("query parameter %.100q is ignored; this route takes %s", key, known)
		return nil
	case nearest != "":
		return badRequest.errorf("query parameter %.100q is unknown; did you mean %s?", key, nearest)
	}
	return badRequest.errorf("query parameter %.100q is unknown; this route takes %s", key, cmp.Or(strings.Join(known, ", "), "none"))
}

func (q query) number(key string, fallback int) int {
	if number, err := strconv.Atoi(q[key]); err == nil {
		return number
	}
	return fallback
}

func (q query) list(key string) []string {
	return strings.FieldsFunc(q[key], func(r rune) bool { return r == ',' })
}

// selects reports whether a parameter is absent or has the value.
func (q query) selects(key, value string) bool {
	wanted, present := q[key]
	return !present || wanted == value
}
