package job

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// Ready is what the job has decided. Save must be in the store before anything else
// is acted on. Then the AM may die at any point, and its successor finds nothing
// done that the store does not explain.
type Ready struct {
	Save zkstore.Update

	// Orders are for executors, by container. One with no Version disowns its container.
	Orders map[string]protocol.Order
	Peers  *protocol.PeerFiles
	// RollCall asks every executor to report afresh. StartedAt, unless zero, is when the job
	// started, for executors to tell the next AM.
	RollCall  bool
	StartedAt time.Time
	// Probes are the containers whose executors alone are to report afresh.
	Probes []string
	// ReadStacks are for the executors of tasks that seem to hang.
	ReadStacks []StacksRequest
	// Savers must come before Orders, so that no run begins unknown to those who save outputs.
	Savers protocol.Savers
	// Launches must come after Orders, so that no executor finds itself unknown.
	Launches []Launch

	// Allocate is for the RM. AwaitsGrants says that some ask is unanswered, and
	// Finish, once set, ends the application.
	Allocate     yarn.AllocateRequest
	AwaitsGrants bool
	Finish       *framework.ApplicationExit

	Allocator AllocatorWork
	// AwaitsCapacity says whether the job wants CapacityFreed events.
	AwaitsCapacity bool
	// ServedMigrations are the migration requests that may be deleted, by container.
	ServedMigrations []string
}

// Launch is a container in which to start an executor.
type Launch struct {
	Container yarn.Container
	// EnforceMemory is false for a task whose size nobody chose.
	EnforceMemory bool
	// RuntimeEnv selects a container runtime. No other variable of the user's is shown to YARN.
	RuntimeEnv map[string]string
}

// SavesNothing reports whether the rest may be acted on at once.
func (r *Ready) SavesNothing() bool {
	return r.Save.Job == nil && r.Save.RoleSizes == nil && len(r.Save.Tasks) == 0 && len(r.Save.History) == 0
}

// Ready returns what the job has decided since the last call. It must not be called
// again until that has been saved, though Step may be.
func (j *Job) Ready(now time.Time) Ready {
	j.gatherChanges()
	j.gatherPeers()
	ready := j.ready
	// If a container was taken and given up since the last save, the store never
	// learns of it. So it must not be launched.
	ready.Launches = slices.DeleteFunc(ready.Launches, func(l Launch) bool {
		return j.containers.owners[l.Container.ID] == nil && j.plugging(l.Container.ID) == nil
	})
	ready.StartedAt = j.knownStart()
	ready.Savers.Torn = j.state.OutputsTorn
	ready.Allocate.Progress = j.progress()
	ready.AwaitsCapacity = j.awaitsCapacity()
	ready.AwaitsGrants = j.tasks.Count(asking, j.plan.Roles...) > 0 || j.anyPool((*sparePool).isAsking)
	j.ready = Ready{}
	j.stalls.saveEnded()
	if !ready.SavesNothing() {
		j.stalls.saveBegan(now)
	}
	return ready
}

// gatherChanges copies what has changed into the next Ready, which is then safe to
// hand to another goroutine. A task that changed many times is written once.
func (j *Job) gatherChanges() {
	j.gatherSpares()
	changes, save := j.tasks.TakeChanges(), &j.ready.Save
	save.RoleSizes = changes.Sizes
	j.countExtraGPUs()
	if j.changed {
		status, state := j.status, j.state
		status.Roles = maps.Clone(status.Roles)
		state.Dropped = j.droppedToSave()
		state.Spares = j.sparesToSave()
		save.Job = &status
		save.JobPrivate = encode(state)
		if len(j.lasting.Suspicions) > 0 {
			save.JobLasting = encode(j.lasting)
		}
		j.changed = false
	}
	for _, t := range changes.Tasks {
		save.Tasks = append(save.Tasks, zkstore.Task{Status: t.TaskStatus, Private: encode(t.Detail)})
		j.gatherOrder(t)
	}
}

func encode(state any) json.RawMessage {
	text, err := json.Marshal(state)
	if err != nil {
		panic(fmt.Sprintf("the AM's state failed to marshal: %v", err))
	}
	return text
}
