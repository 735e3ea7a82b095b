package statusmanager

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/framework"
)

// The detail of these tasks is their classes.
func newManager() *StatusManager[Class] {
	return New(func(task *Task[Class]) Class { return task.Detail })
}

func create(index int) *Task[Class] {
	return &Task[Class]{TaskStatus: framework.TaskStatus{TaskRoleName: "role", TaskIndex: index, TaskState: framework.TaskWaiting}}
}

func TestTheIndexesAgreeWithAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, unsaved := newManager(), map[*Task[Class]]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"resize": func(t *rapid.T) {
				m.Resize("role", rapid.IntRange(0, 150).Draw(t, "size"), func(index int) *Task[Class] {
					task := create(index)
					unsaved[task] = true
					return task
				})
			},
			"change": func(t *rapid.T) {
				if task := m.Task("role", rapid.IntRange(0, 150).Draw(t, "index")); task != nil {
					task.Detail = Class(rapid.IntRange(0, 7).Draw(t, "classes"))
					unsaved[task] = true
					m.Update(task)
				}
			},
			"save": func(t *rapid.T) {
				want := slices.DeleteFunc(slices.Clone(m.Tasks("role")), func(task *Task[Class]) bool { return !unsaved[task] })
				if got := m.TakeChanges().Tasks; !slices.Equal(got, want) {
					t.Fatalf("%d tasks are to be saved, want %d", len(got), len(want))
				}
				clear(unsaved)
			},
			"": func(t *rapid.T) {
				for _, class := range []Class{1, 2, 4} {
					want := slices.DeleteFunc(slices.Clone(m.Tasks("role")), func(task *Task[Class]) bool { return task.Detail&class == 0 })
					if got := slices.Collect(m.In(class, "role")); !slices.Equal(got, want) || m.Count(class, "role") != len(want) {
						t.Fatalf("class %d lists %d tasks and counts %d, want %d", class, len(got), m.Count(class, "role"), len(want))
					}
				}
			},
		})
	})
}

func TestAMoveThatTheDiagramLacksPanics(t *testing.T) {
	m := newManager()
	m.Resize("role", 1, create)
	defer func() {
		if recover() == nil || m.Task("role", 0).TaskState != framework.TaskWaiting {
			t.Error("a waiting task went straight to running")
		}
	}()
	m.Transition(m.Task("role", 0), framework.ContainerRunning)
}
