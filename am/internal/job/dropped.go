package job

import (
	"maps"
	"slices"

	"github.com/heddle/heddle/framework"
)

// maxSavedDropped bounds the job's record. If the AM dies while more tasks than
// that are stopping, its successor ends the rest without their grace period.
const maxSavedDropped = 256

// dropAll disposes of tasks that were scaled away. Those that had started get their
// grace period, but are no longer in any status.
func (j *Job) dropAll(tasks []*task) {
	for _, t := range tasks {
		j.withdraw(t)
		if !hasStarted(t) {
			j.deallocate(t)
			continue
		}
		j.dropped[name(t)] = t
		j.stop(t, stopOrder{Code: framework.ExitScaledDown, Grace: j.grace(t)})
	}
}

// forgetDropped is called when the run of a task that was scaled away has ended.
func (j *Job) forgetDropped(t *task) {
	j.deallocate(t)
	delete(j.dropped, name(t))
	j.delaySuccessor(t, false)
	// While more tasks are stopping than the record lists, a save for each would be
	// wasted. If it still lists this one, the next AM only waits for its container.
	j.changed = j.changed || len(j.dropped) < maxSavedDropped
}

func (j *Job) droppedToSave() (saved []savedTask) {
	names := slices.Sorted(maps.Keys(j.dropped))
	for _, name := range names[:min(len(names), maxSavedDropped)] {
		saved = append(saved, savedTask{j.dropped[name].TaskStatus, j.dropped[name].Detail})
	}
	return saved
}

// restoreDropped goes on stopping the tasks that the last attempt scaled away.
func (j *Job) restoreDropped() {
	for _, saved := range j.state.Dropped {
		t := &task{TaskStatus: saved.Status, Detail: saved.Detail}
		if j.containers.owners[t.Detail.Allocation.Container.ID] != nil {
			continue // A large save was cut short, and left it in its role.
		}
		j.dropped[name(t)] = t
		j.delaySuccessor(t, true)
		j.inheritAllocation(t)
		j.beginSaving(t)
		j.awaitReconnect(t)
		j.awaitStop(t)
		j.gatherOrder(t)
	}
	j.state.Dropped = nil
}

// delaySuccessor holds back, or lets go, the task that now has a dropped one's name.
func (j *Job) delaySuccessor(t *task, delayed bool) {
	if successor := j.tasks.Task(t.TaskRoleName, t.TaskIndex); successor != nil {
		successor.Detail.delayed = delayed
		j.tasks.Reindex(successor)
	}
}
