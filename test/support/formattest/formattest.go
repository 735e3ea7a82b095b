// Package formattest guards the JSON that outlives a build: what is stored, and
// what an old AM or executor exchanges with a new server.
package formattest

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

const listFile = "testdata/fields.txt"

var addFields = flag.Bool("add-fields", false, "add new fields to "+listFile)

// Keep fails unless the values' types have just the fields in testdata/fields.txt.
// The flag -add-fields adds to that list. Nothing takes from it.
func Keep(t *testing.T, values map[string]any) {
	t.Helper()
	text, err := os.ReadFile(listFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	listed := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	var present []string
	for name, value := range values {
		present = append(present, fields(name, reflect.TypeOf(value), nil)...)
	}
	for _, field := range without(listed, present) {
		t.Errorf("%s is gone, but earlier builds write and read it", field)
	}
	added := without(present, listed)
	switch {
	case len(added) == 0:
	case *addFields:
		lines := slices.Sorted(slices.Values(append(listed, added...)))
		must.Succeed(t, errors.Join(os.MkdirAll("testdata", 0o755), os.WriteFile(listFile, []byte(strings.Join(lines, "\n")+"\n"), 0o644)))
	default:
		t.Errorf("earlier builds lack %q. If nothing breaks without them, run this test with -add-fields", added)
	}
}

func without(all, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(field string) bool { return slices.Contains(unwanted, field) })
}

// fields lists the path and type of each value in a type's JSON.
func fields(path string, t reflect.Type, within []reflect.Type) []string {
	switch pointer := reflect.PointerTo(t); {
	case t.Kind() == reflect.Pointer:
		return fields(path, t.Elem(), within)
	case slices.Contains(within, t), pointer.Implements(reflect.TypeFor[json.Marshaler]()), pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{path + " " + t.String()}
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return fields(path+"[]", t.Elem(), within)
	case t.Kind() == reflect.Map:
		return fields(path+"{}", t.Elem(), within)
	case t.Kind() != reflect.Struct:
		return []string{path + " " + t.Kind().String()}
	}
	var all []string
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			all = append(all, fields(path, field.Type, append(within, t))...)
		case field.IsExported() && name != "-":
			all = append(all, fields(path+"."+cmp.Or(name, field.Name), field.Type, append(within, t))...)
		}
	}
	return all
}
