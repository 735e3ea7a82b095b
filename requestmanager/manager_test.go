package requestmanager

import (
	"maps"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

func TestAPullReportsWhatChanged(t *testing.T) {
	must := func(err error) {
		t.Helper()
		must.Succeed(t, err)
	}
	ctx := t.Context()
	store, err := zkstore.Open(ctx, storetest.NewMemory().Connect())
	must(err)
	put := func(version int, sizes map[string]int) {
		descriptor := framework.NewDescriptor()
		descriptor.Version = version
		descriptor.TaskRoles = map[string]*framework.TaskRole{}
		for role, size := range sizes {
			descriptor.TaskRoles[role] = framework.NewTaskRole(size, "true")
		}
		must(store.PutRequest(ctx, "job", func(*framework.Request) (framework.Request, error) {
			return framework.Request{FrameworkName: "job", Descriptor: descriptor, LaunchClientType: "CLI"}, nil
		}))
	}
	put(1, map[string]int{"a": 1, "b": 2})
	stored, err := store.Request(ctx, "job")
	must(err)
	m := New(store, Framework{Name: "job", UID: stored.UID, Version: 1}, logrus.New())

	for _, step := range []struct {
		name       string
		do         func()
		sizes      map[string]int
		migrations int
		withdrawn  string
	}{
		{name: "the first pull", do: func() {}, sizes: map[string]int{"a": 1, "b": 2}},
		{name: "nothing", do: func() {}},
		{name: "scaling", do: func() { put(1, map[string]int{"a": 1, "b": 5}) }, sizes: map[string]int{"b": 5}},
		{name: "a role for another", do: func() { put(1, map[string]int{"b": 5, "c": 1}) }, sizes: map[string]int{"a": 0, "c": 1}},
		{name: "a migration", do: func() { must(store.PutMigration(ctx, "job", "container", framework.Migration{})) }, migrations: 1},
		{name: "the same migration", do: func() {}},
		{name: "a new version", do: func() { put(2, map[string]int{"b": 1}) }, withdrawn: "version 2 was requested"},
	} {
		step.do()
		change, changed, err := m.Pull(ctx)
		must(err)
		if want := len(step.sizes)+step.migrations+len(step.withdrawn) > 0; changed != want ||
			!maps.Equal(change.TaskNumbers, step.sizes) || len(change.Migrations) != step.migrations || change.Withdrawn != step.withdrawn {
			t.Errorf("%s: changed is %t, with %+v", step.name, changed, change)
		}
	}
}
