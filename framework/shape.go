package framework

import (
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/heddle/heddle/internal/base/syntax"
)

// rule is what a field's Go type does not say. Decode and Schema both follow it.
type rule struct {
	doc string
	// required fields may not be omitted, nor a required map be empty.
	required bool
	// nullable is implied by a pointer. nullOmits makes null take the default.
	nullable, nullOmits bool
	// extension marks a field that FrameworkLauncher lacks. It is implied by omitempty.
	extension bool
	// ignored fields are stored, and draw a warning unless they hold the default.
	ignored bool

	enum      []string // in ordinal order
	bounds    *bounds
	megabytes bool
	seconds   bool
	pattern   *pattern
	freeText  bool // any characters, up to maxFreeTextLength

	keys            *pattern
	nullableEntries bool
}

const maxFreeTextLength = 1024

func (r *rule) element() *rule { return &rule{nullable: r.nullableEntries, keys: r.keys} }

func (r *rule) countsAsOmitted(value *syntax.Node) bool {
	switch {
	case value.Kind == syntax.Null:
		return r.extension || r.nullOmits || value.IsBlank() && !r.nullable
	case value.Kind == syntax.String && value.Text == "":
		return r.extension
	}
	return false
}

func names[T ~string](values ...T) (names []string) {
	for _, value := range values {
		names = append(names, string(value))
	}
	return names
}

type bounds struct{ least, most int64 }

func atLeast(least int64) *bounds       { return &bounds{least, math.MaxInt64} }
func between(least, most int64) *bounds { return &bounds{least, most} }

func (b *bounds) String() string {
	if b.most == math.MaxInt64 {
		return fmt.Sprintf("at least %d", b.least)
	}
	return fmt.Sprintf("from %d to %d", b.least, b.most)
}

// shape is a struct as documents spell it.
type shape struct {
	fields []field
	names  []string
	// defaults, if set, returns a new value of the struct to start from.
	defaults func() any
}

type field struct {
	name   string
	index  int
	goType reflect.Type
	rule
}

type rules map[string]rule

// shapes holds every struct that Decode may meet. It is filled at start-up.
var shapes = map[reflect.Type]*shape{}

// describe pairs T's fields with their rules, which must match one for one.
func describe[T any](defaults func() T, rules rules) {
	goType := reflect.TypeFor[T]()
	described := &shape{}
	if defaults != nil {
		described.defaults = func() any { return defaults() }
	}
	for i := range goType.NumField() {
		member := goType.Field(i)
		name, option, _ := strings.Cut(member.Tag.Get("json"), ",")
		if name == "-" {
			continue
		}
		rule, ok := rules[name]
		if !ok {
			panic(fmt.Sprintf("framework: %v.%s has no rule", goType, member.Name))
		}
		rule.extension = option == "omitempty"
		rule.nullable = rule.nullable || member.Type.Kind() == reflect.Pointer
		described.fields = append(described.fields, field{name, i, member.Type, rule})
		described.names = append(described.names, name)
	}
	if len(described.fields) != len(rules) {
		panic(fmt.Sprintf("framework: %v has a rule for no field", goType))
	}
	shapes[goType] = described
}
