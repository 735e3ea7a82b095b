package api

import (
	"sync"

	"github.com/heddle/heddle/framework"
)

// quota bounds the sum of taskNumber over the frameworks that have not ended. Writes under
// way count too, so that concurrent ones cannot pass the limit together.
type quota struct {
	limit  int
	stored func() int

	mutex   sync.Mutex
	claimed int
}

// claim holds room in the quota for one write. The caller ends it once the write has
// failed, or shows in the stored number.
type claim struct {
	quota *quota
	tasks int
}

func (q *quota) begin() *claim { return &claim{quota: q} }

// add replaces the claim's earlier number, since a write may be tried again. A
// write that adds no task always passes: it may be the way back under the limit.
func (c *claim) add(tasks int) error {
	q := c.quota
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.claimed -= c.tasks
	c.tasks = 0
	if tasks <= 0 {
		return nil
	}
	if total := q.stored() + q.claimed + tasks; total > q.limit {
		return throttled.errorf("this would make %d tasks in all jobs that have not ended; the limit is %d", total, q.limit)
	}
	q.claimed += tasks
	c.tasks = tasks
	return nil
}

func (c *claim) end() { _ = c.add(0) }

// addedTasks is by how much a job's next descriptor raises the sum. An ended job counts for
// nothing, unless a new version starts it again.
func (v *view) addedTasks(next *framework.Descriptor) int {
	previous := &v.Request.Descriptor
	switch {
	case v.Status.FrameworkState != framework.FrameworkCompleted:
		return taskCount(next) - taskCount(previous)
	case next.Version == previous.Version:
		return 0
	}
	return taskCount(next)
}

// hasEnded goes by the index, as the sum does.
func (a *API) hasEnded(name string) bool {
	summary, _ := a.index.Summary(name)
	return summary.FrameworkState == framework.FrameworkCompleted
}

func taskCount(descriptor *framework.Descriptor) (count int) {
	for _, role := range descriptor.TaskRoles {
		count += role.TaskNumber + role.SpareTaskNumber
	}
	return count
}
