package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/syntax"
)

// maxSmallBodyBytes bounds a body that is parsed without waiting for call.parsing.
const maxSmallBodyBytes = 64 << 10

// decodeStrictly reads one of Heddle's own small bodies, a JSON object, into a struct. It
// refuses unknown keys even under --launcher-compat: no old client sends these bodies,
// and a misspelt key would widen a quarantine or make a token last for ever.
func (c *call) decodeStrictly(into any, example string) error {
	body, err := c.readBody()
	if err != nil {
		return err
	}
	if len(body) > maxSmallBodyBytes {
		return tooLarge.errorf("the body is larger than this route's limit of %d bytes", maxSmallBodyBytes)
	}
	if err := decodeFields(body, reflect.ValueOf(into).Elem()); err != nil {
		return badRequest.errorf("%.500v; the body has the form %s", err, example)
	}
	return nil
}

func decodeFields(body []byte, target reflect.Value) error {
	parsed, err := syntax.Parse(body, syntax.JSON, nil)
	if err != nil {
		return err
	}
	if parsed.Root == nil || parsed.Root.Kind != syntax.Map {
		return errors.New("the body is not an object")
	}
	names := make([]string, target.NumField())
	for i := range names {
		names[i], _, _ = strings.Cut(target.Type().Field(i).Tag.Get("json"), ",")
	}
	for _, member := range parsed.Root.Members {
		problem := framework.Problem{Line: member.Line, Path: shorten(member.Key, 80)}
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, member.Key) })
		switch {
		case strings.HasPrefix(member.Key, "x-"):
		case i < 0:
			problem.Message = fmt.Sprintf("is an unknown key, whose value is %s", member.Value)
			if nearest := syntax.Nearest(member.Key, names); nearest != "" {
				problem.Message += " (did you mean " + nearest + "?)"
			}
		default:
			problem.Message = setField(target.Field(i), member.Value)
		}
		if problem.Message != "" {
			return framework.Problems{problem}
		}
	}
	return nil
}

// setField returns what is wrong with the value, or "".
func setField(field reflect.Value, value *syntax.Node) string {
	text, _ := json.Marshal(plainValue(value)) // What was parsed as JSON encodes again.
	err := json.Unmarshal(text, field.Addr().Interface())
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil:
		return ""
	case !isMismatch:
		return err.Error()
	}
	wanted := cmp.Or(wantedOfKind[mismatch.Type.Kind()], "a whole number")
	if field.Kind() == reflect.Slice && mismatch.Type != field.Type() {
		return fmt.Sprintf("has the %.80s, but each item must be %s", mismatch.Value, wanted)
	}
	return fmt.Sprintf("is %s, but must be %s", value, wanted)
}

var wantedOfKind = map[reflect.Kind]string{reflect.String: "text", reflect.Bool: "true or false", reflect.Slice: "a list"}

// plainValue is a value for encoding/json, which would not take 2.0 for a whole number.
func plainValue(node *syntax.Node) any {
	switch node.Kind {
	case syntax.Bool:
		return node.Text == "true"
	case syntax.String:
		return node.Text
	case syntax.Number:
		const exactBelow = 1 << 53
		number, err := strconv.ParseFloat(node.Text, 64)
		if err == nil && number == math.Trunc(number) && math.Abs(number) < exactBelow {
			return int64(number)
		}
		return json.Number(node.Text)
	case syntax.List:
		items := make([]any, len(node.Items))
		for i, item := range node.Items {
			items[i] = plainValue(item)
		}
		return items
	case syntax.Map:
		members := map[string]any{}
		for _, member := range node.Members {
			members[member.Key] = plainValue(member.Value)
		}
		return members
	}
	return nil
}
