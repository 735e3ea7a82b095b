package framework

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/syntax"
)

// maxProblems bounds the problems, and the warnings, of one document.
const maxProblems = 100

// reader fills Go values from a syntax tree, as their shapes direct. It never
// stops at a problem, so that a user sees them all at once.
type reader struct {
	// lenient allows the spellings that FrameworkLauncher's JSON did not.
	lenient bool
	// strict refuses what FrameworkLauncher dropped: unknown and repeated keys, and fractions.
	strict bool
	// counting is set when only the number of problems matters, and not their hints.
	counting           bool
	problems, warnings []Problem
	// misspelt holds the paths of the fields for which an unknown key has been blamed.
	misspelt []string
	// enclosing holds the objects that are being read, outermost first.
	enclosing []openObject
}

type openObject struct {
	path  string
	shape *shape
}

// place is a value and where it is. The node is nil if the value is omitted.
type place struct {
	node *syntax.Node
	path string
	line int
}

func (p place) member(m syntax.Member) place {
	switch {
	case !namePattern.MatchString(m.Key):
		return place{m.Value, fmt.Sprintf("%s[%.80q]", p.path, m.Key), m.Line}
	case p.path == "":
		return place{m.Value, m.Key, m.Line}
	}
	return place{m.Value, p.path + "." + m.Key, m.Line}
}

func (p place) item(index int) place {
	if p.node == nil || p.node.Kind != syntax.List || index >= len(p.node.Items) {
		return p
	}
	item := p.node.Items[index]
	return place{item, fmt.Sprintf("%s[%d]", p.path, index), item.Line}
}

// key finds a member for a message. One that is omitted gets its parent's line.
func (p place) key(key string) place {
	found := syntax.Member{Key: key, Line: p.line}
	if p.node != nil {
		for _, member := range p.node.Members {
			if member.Key == key || found.Value == nil && strings.EqualFold(member.Key, key) {
				found = syntax.Member{Key: key, Line: member.Line, Value: member.Value}
			}
		}
	}
	return p.member(found)
}

func (r *reader) fail(kind ProblemKind, at place, format string, args ...any) {
	r.problems = record(r.problems, kind, at, format, args)
}

func (r *reader) warn(at place, format string, args ...any) {
	r.warnings = record(r.warnings, Warning, at, format, args)
}

func (r *reader) mismatch(at place, wanted string) {
	r.fail(WrongType, at, "is %s, but must be %s", at.node, wanted)
}

func record(list []Problem, kind ProblemKind, at place, format string, args []any) []Problem {
	switch {
	case len(list) < maxProblems:
		return append(list, Problem{kind, at.path, at.line, fmt.Sprintf(format, args...)})
	case len(list) == maxProblems:
		return append(list, Problem{Kind: kind, Message: fmt.Sprintf("there are more; only the first %d are listed", maxProblems)})
	}
	return list
}

// selfReader is a type whose form in a document is not that of its Go type.
type selfReader interface {
	read(r *reader, at place)
}

// checker is a struct with rules that span its fields. A field that could not be
// read still holds its default.
type checker interface {
	check(r *reader, at place)
}

func (r *reader) value(at place, target reflect.Value, rule *rule) {
	if at.node.Kind == syntax.Null {
		if rule.nullable {
			target.SetZero()
		} else {
			r.fail(Invalid, at, "must not be null")
		}
		return
	}
	switch custom := target.Addr().Interface().(type) {
	case selfReader:
		custom.read(r, at)
		return
	case *[]PortRange:
		*custom = r.portRanges(at)
		return
	}
	switch target.Kind() {
	case reflect.Pointer:
		r.pointer(at, target, rule)
	case reflect.Struct:
		r.object(at, target)
	case reflect.Map:
		r.mapping(at, target, rule)
	case reflect.Slice:
		r.list(at, target, rule)
	default:
		r.scalar(at, target, rule)
	}
}

func (r *reader) pointer(at place, target reflect.Value, rule *rule) {
	pointee := reflect.New(target.Type().Elem())
	if pointee.Elem().CanInt() && at.node.Kind == syntax.String && at.node.Text == "" {
		target.SetZero() // FrameworkLauncher read "" as a null number
		return
	}
	target.Set(pointee)
	r.value(at, pointee.Elem(), rule)
}

func (r *reader) object(at place, target reflect.Value) {
	shape := shapes[target.Type()]
	if shape.defaults != nil {
		target.Set(reflect.ValueOf(shape.defaults()))
	}
	if at.node.Kind != syntax.Map {
		r.mismatch(at, "an object with keys such as "+shape.fields[0].name)
		return
	}
	given := r.knownMembers(at, shape)
	r.enclosing = append(r.enclosing, openObject{at.path, shape})
	defer func() { r.enclosing = r.enclosing[:len(r.enclosing)-1] }()
	for i := range shape.fields {
		field := &shape.fields[i]
		member, ok := given[field.name]
		switch {
		case ok && !field.countsAsOmitted(member.Value):
			r.field(at.member(member), target.Field(field.index), field)
		case field.required && !slices.Contains(r.misspelt, at.key(field.name).path):
			r.fail(Invalid, at.key(field.name), "is required")
		}
	}
	if rules, ok := target.Addr().Interface().(checker); ok {
		rules.check(r, at)
	}
}

func (r *reader) field(at place, target reflect.Value, field *field) {
	before := target.Interface()
	r.value(at, target, &field.rule)
	if field.ignored && target.Interface() != before {
		r.warn(at, "has no effect")
	}
	// JSON output omits an empty extension, so it has to decode to what an omitted one does.
	if kind := target.Kind(); field.extension && (kind == reflect.Map || kind == reflect.Slice) && target.Len() == 0 {
		target.SetZero()
	}
}

// knownMembers finds the member for each field, under the field's own spelling.
func (r *reader) knownMembers(at place, shape *shape) map[string]syntax.Member {
	members := r.distinctMembers(at)
	given := make(map[string]syntax.Member, len(shape.fields))
	for _, member := range members {
		if slices.Contains(shape.names, member.Key) {
			given[member.Key] = member
		}
	}
	for _, member := range members {
		i := slices.IndexFunc(shape.names, func(name string) bool { return strings.EqualFold(name, member.Key) })
		if i < 0 {
			r.unknownKey(at, member, shape)
			continue
		}
		switch name := shape.names[i]; {
		case name == member.Key:
		case given[name].Value != nil && r.strict:
			r.fail(Invalid, at.member(member), "is %s, but %s is there too; remove one", member.Value, name)
		case given[name].Value != nil:
			r.warn(at.member(member), "is ignored, since %s is there too", name)
		default:
			r.warn(at.member(member), "is read as %s", name)
			member.Key = name
			given[name] = member
		}
	}
	return given
}

// distinctMembers keeps the last value of a repeated key, at the first one's position.
func (r *reader) distinctMembers(at place) []syntax.Member {
	members := make([]syntax.Member, 0, len(at.node.Members))
	position := make(map[string]int, len(at.node.Members))
	for _, member := range at.node.Members {
		if i, repeated := position[member.Key]; repeated {
			if r.strict {
				r.fail(Invalid, at.member(member), "is repeated, and is on line %d too; remove or rename one", members[i].Line)
			} else {
				r.warn(at.member(member), "is repeated, so the value on line %d is ignored", members[i].Line)
			}
			members[i] = member
			continue
		}
		position[member.Key] = len(members)
		members = append(members, member)
	}
	return members
}

// entries lists the members of an object whose keys the user chooses.
func (r *reader) entries(at place, keys *pattern) []syntax.Member {
	if at.node.Kind != syntax.Map {
		r.mismatch(at, "an object of names and values")
		return nil
	}
	members := r.distinctMembers(at)
	for _, member := range members {
		if err := keys.check(member.Key, "name"); err != nil {
			r.fail(Invalid, at.member(member), "%v", err)
		}
	}
	return members
}

func (r *reader) mapping(at place, target reflect.Value, rule *rule) {
	target.Set(reflect.MakeMap(target.Type()))
	for _, member := range r.entries(at, rule.keys) {
		value := reflect.New(target.Type().Elem()).Elem()
		if value.Kind() == reflect.String {
			r.checkKeyAsVariable(at.member(member), member.Key)
		}
		if member.Value.Plain && value.Kind() == reflect.String {
			// As a variable's value, YAML's null, ~ or nothing is just that text.
			member.Value = &syntax.Node{Kind: syntax.String, Text: member.Value.Text}
		}
		r.value(at.member(member), value, rule.element())
		target.SetMapIndex(reflect.ValueOf(member.Key), value)
	}
	if rule.required && at.node.Kind == syntax.Map && target.Len() == 0 {
		r.fail(Invalid, at, "must not be empty")
	}
}

func (r *reader) list(at place, target reflect.Value, rule *rule) {
	length := len(at.node.Items)
	if at.node.Kind != syntax.List {
		length = 1
		if !at.node.IsScalar() || !r.lenient && !rule.extension {
			r.mismatch(at, "a list")
			return
		}
	}
	target.Set(reflect.MakeSlice(target.Type(), length, length))
	for i := range length {
		r.value(at.item(i), target.Index(i), rule.element())
	}
}
