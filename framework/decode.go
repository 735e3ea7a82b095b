package framework

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/heddle/heddle/internal/base/syntax"
)

// MaxDocumentBytes is the size of the largest document that Decode reads.
const MaxDocumentBytes = syntax.MaxBytes

// Format is the syntax of a document.
type Format int

// The formats. JSON keeps every refusal of FrameworkLauncher's. The others also
// take an enum's name in any case, and one value in place of a list of one.
const (
	AnyFormat = Format(syntax.Any)
	JSON      = Format(syntax.JSON)
	YAML      = Format(syntax.YAML)
)

// Document is a type that users write.
type Document interface {
	Descriptor | Request | ExecutionTypeRequest | TaskNumberRequest | ProgressOverride | Migration |
		LauncherRequest | ClusterConfiguration | ACLConfiguration | DataDeploymentRequest | ExitSpecFile
}

// Decode reads a document as FrameworkLauncher did, fills in its defaults and
// validates it. The error, if any, is a Problems. Warnings come either way.
// What json.Marshal makes of the result decodes to the same value.
//
// An unknown key is ignored and a fraction is cut, each with a warning. That suits
// what is already stored; for what a user has just written, call DecodeStrict.
func Decode[T Document](data []byte, format Format) (document T, warnings []Problem, err error) {
	return decode[T](data, format, reader{})
}

// DecodeStrict is Decode, but refuses an unknown or repeated key and a fractional count,
// as a server does unless it has --launcher-compat. Keys that start with x- are ignored.
func DecodeStrict[T Document](data []byte, format Format) (document T, warnings []Problem, err error) {
	return decode[T](data, format, reader{strict: true})
}

func decode[T Document](data []byte, format Format, r reader) (document T, warnings []Problem, err error) {
	parsed, err := syntax.Parse(data, syntax.Format(format), countProblems[T])
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return document, nil, Problems{{Kind: Malformed, Line: fault.Line, Message: fault.Message}}
	}
	if parsed.Root == nil || parsed.Root.Kind == syntax.Null {
		return document, nil, Problems{{Kind: Invalid, Message: "the document is empty"}}
	}

	r.lenient = format != JSON
	r.value(place{node: parsed.Root, line: parsed.Root.Line}, reflect.ValueOf(&document).Elem(), &rule{})
	if parsed.Misindented != nil {
		r.warn(place{line: parsed.Misindented.Line}, "%s", parsed.Misindented.Message)
	}
	if parsed.TrailingLine > 0 {
		r.warn(place{line: parsed.TrailingLine}, "the text after the closing brace is ignored")
	}
	if len(r.problems) > 0 {
		return *new(T), inLineOrder(r.warnings), Problems(inLineOrder(r.problems))
	}
	return document, inLineOrder(r.warnings), nil
}

// countProblems lets the parser judge which of several indentations a user meant.
func countProblems[T Document](root *syntax.Node) int {
	r := reader{lenient: true, counting: true}
	r.value(place{node: root}, reflect.ValueOf(new(T)).Elem(), &rule{})
	return len(r.problems) + len(r.warnings)
}

// inLineOrder sorts problems by line. The note that a list was cut short has no line, and
// stays last.
func inLineOrder(problems []Problem) []Problem {
	slices.SortStableFunc(problems[:min(len(problems), maxProblems)], func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return problems
}
