package update

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

// paths lists a struct's fields, down to those that have a rule or can be divided no further.
func paths(rules map[string]need, prefix string, of reflect.Type) (all []string) {
	for field := range of.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if rules[prefix+key] == 0 && field.Type.Kind() == reflect.Struct {
			all = append(all, paths(rules, prefix+key+".", field.Type)...)
		} else {
			all = append(all, prefix+key)
		}
	}
	slices.Sort(all)
	return all
}

// A field with no rule could be edited, accepted and never take effect.
func TestEveryFieldHasARule(t *testing.T) {
	must.Equal(t, "the job's fields", slices.Sorted(maps.Keys(jobFields)), paths(jobFields, "", reflect.TypeFor[framework.Descriptor]()))
	must.Equal(t, "a role's fields", slices.Sorted(maps.Keys(roleFields)), paths(roleFields, "", reflect.TypeFor[framework.TaskRole]()))
}

// AMs and the service store fingerprints. If a release summed up the same descriptor
// differently, every running task would be taken for outdated.
func TestFingerprintsOutliveABuild(t *testing.T) {
	descriptor, role := framework.NewDescriptor(), framework.NewTaskRole(1, "train")
	must.Equal(t, "a role's", Fingerprint(&descriptor, role), "ca9c63b8c1bd")
	must.Equal(t, "an application's", ApplicationFingerprint(&descriptor), "ec4c7990f928")
}
