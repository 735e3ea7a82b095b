// Package statusmanager keeps an application's tasks: their state machine, the
// indexes over them, and the account of which ones are still to be saved.
//
//	TASK_WAITING ◄──► CONTAINER_REQUESTED ──► CONTAINER_ALLOCATED ──► CONTAINER_LAUNCHED
//	     ▲                                        ▲      │                    │
//	     │ retry in a new container      in place │      │                    ▼
//	     └─────────────── CONTAINER_COMPLETED ────┘◄─────┴─────────── CONTAINER_RUNNING
//	                              │
//	                              ▼
//	                        TASK_COMPLETED ──► CONTAINER_COMPLETED, when its gang restarts
//
// It does no I/O, and is used from one goroutine.
package statusmanager

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/heddle/heddle/framework"
)

// Task is a task's public status, and the detail D that its owner keeps with it.
// After changing one, call Update or Reindex.
type Task[D any] struct {
	framework.TaskStatus
	Detail D

	classes Class
}

// Class is a set of groups that tasks are indexed by, one bit for each. The
// owner gives them their meaning.
type Class uint32

const classCount = 32

// StatusManager holds the tasks of every role.
type StatusManager[D any] struct {
	classify func(*Task[D]) Class
	roles    map[string]*role[D]
	resized  bool
}

type role[D any] struct {
	tasks   []*Task[D]
	classes [classCount]indexSet
	unsaved indexSet
}

// New returns a manager with no roles, which indexes tasks by classify.
func New[D any](classify func(*Task[D]) Class) *StatusManager[D] {
	return &StatusManager[D]{classify: classify, roles: map[string]*role[D]{}}
}

// Restore adds a saved task at the end of its role.
func (m *StatusManager[D]) Restore(task *Task[D]) {
	r := m.role(task.TaskRoleName)
	r.tasks = append(r.tasks, task)
	m.Reindex(task)
}

// Resize appends tasks made by create, or drops those of highest index and
// returns them.
func (m *StatusManager[D]) Resize(name string, size int, create func(index int) *Task[D]) []*Task[D] {
	_, known := m.roles[name]
	r := m.role(name)
	m.resized = m.resized || !known || size != len(r.tasks)
	for index := len(r.tasks); index < size; index++ {
		r.tasks = append(r.tasks, create(index))
		m.Update(r.tasks[index])
	}
	dropped := slices.Clone(r.tasks[size:])
	for _, task := range dropped {
		r.index(task, 0)
		r.unsaved.put(task.TaskIndex, false)
	}
	r.tasks = slices.Delete(r.tasks, size, len(r.tasks))
	return dropped
}

// RemoveRole drops a role and returns its tasks.
func (m *StatusManager[D]) RemoveRole(name string) []*Task[D] {
	dropped := m.Resize(name, 0, nil)
	delete(m.roles, name)
	m.resized = true
	return dropped
}

var successors = map[framework.TaskState][]framework.TaskState{
	framework.TaskWaiting:        {framework.ContainerRequested},
	framework.ContainerRequested: {framework.TaskWaiting, framework.ContainerAllocated},
	framework.ContainerAllocated: {framework.ContainerLaunched, framework.ContainerCompleted},
	framework.ContainerLaunched:  {framework.ContainerRunning, framework.ContainerCompleted},
	framework.ContainerRunning:   {framework.ContainerCompleted},
	framework.ContainerCompleted: {framework.TaskWaiting, framework.ContainerAllocated, framework.TaskCompleted},
	framework.TaskCompleted:      {framework.ContainerCompleted},
}

// Transition moves a task to its next state. A move that the diagram lacks is a
// bug in the caller, and panics before it can be saved.
func (m *StatusManager[D]) Transition(task *Task[D], to framework.TaskState) {
	if !slices.Contains(successors[task.TaskState], to) {
		panic(fmt.Sprintf("task %s/%d cannot go from %s to %s", task.TaskRoleName, task.TaskIndex, task.TaskState, to))
	}
	task.TaskState = to
	m.Update(task)
}

// Update notes a change that must be saved.
func (m *StatusManager[D]) Update(task *Task[D]) {
	if m.Holds(task) {
		m.roles[task.TaskRoleName].unsaved.put(task.TaskIndex, true)
		m.Reindex(task)
	}
}

// Reindex notes a change that need not outlive this process.
func (m *StatusManager[D]) Reindex(task *Task[D]) {
	if m.Holds(task) {
		m.roles[task.TaskRoleName].index(task, m.classify(task))
	}
}

// Holds reports whether the task is still one of the manager's.
func (m *StatusManager[D]) Holds(task *Task[D]) bool {
	return m.Task(task.TaskRoleName, task.TaskIndex) == task
}

// Task returns a task, or nil.
func (m *StatusManager[D]) Task(role string, index int) *Task[D] {
	if tasks := m.Tasks(role); index >= 0 && index < len(tasks) {
		return tasks[index]
	}
	return nil
}

// Tasks returns a role's tasks by index. The slice is the manager's own.
func (m *StatusManager[D]) Tasks(role string) []*Task[D] {
	if r := m.roles[role]; r != nil {
		return r.tasks
	}
	return nil
}

// Roles lists the roles by name.
func (m *StatusManager[D]) Roles() []string { return slices.Sorted(maps.Keys(m.roles)) }

// Count is the number of tasks of the roles in a class, or the sum of those
// numbers for several classes. It does not depend on the number of tasks.
func (m *StatusManager[D]) Count(classes Class, roles ...string) int {
	count := 0
	for _, name := range roles {
		if r := m.roles[name]; r != nil {
			for bit := range classes.bits() {
				count += r.classes[bit].count
			}
		}
	}
	return count
}

// In yields the tasks in each of the classes, role by role and lowest index
// first. The loop may change the tasks.
func (m *StatusManager[D]) In(classes Class, roles ...string) iter.Seq[*Task[D]] {
	return func(yield func(*Task[D]) bool) {
		for _, name := range roles {
			r := m.roles[name]
			if r == nil {
				continue
			}
			for bit := range classes.bits() {
				for index := range r.classes[bit].all() {
					if !yield(r.tasks[index]) {
						return
					}
				}
			}
		}
	}
}

// Changes is what has to be saved.
type Changes[D any] struct {
	// Sizes holds the size of every role if any changed, and is otherwise nil.
	Sizes map[string]int
	Tasks []*Task[D]
}

// TakeChanges returns what changed since the last call. A task that changed
// many times is in it once.
func (m *StatusManager[D]) TakeChanges() Changes[D] {
	var changes Changes[D]
	if m.resized {
		changes.Sizes = map[string]int{}
		m.resized = false
	}
	for _, name := range m.Roles() {
		r := m.roles[name]
		if changes.Sizes != nil {
			changes.Sizes[name] = len(r.tasks)
		}
		for index := range r.unsaved.all() {
			changes.Tasks = append(changes.Tasks, r.tasks[index])
			r.unsaved.put(index, false)
		}
	}
	return changes
}

func (m *StatusManager[D]) role(name string) *role[D] {
	if m.roles[name] == nil {
		m.roles[name] = &role[D]{}
	}
	return m.roles[name]
}

func (r *role[D]) index(task *Task[D], classes Class) {
	for bit := range (task.classes ^ classes).bits() {
		r.classes[bit].put(task.TaskIndex, classes&(1<<bit) != 0)
	}
	task.classes = classes
}
