package job

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// A spare is a container that no task has yet. Its executor prepares a run that never starts, so
// its sources are fetched and its standbys warm. An elastic role gathers the containers for its
// growth as spares too.
//
//	spareasks.go ──► spare ──► takeover.go: a task that has no container gets it
//	                   │
//	                   └─────► released: it has failed, is recalled, or is one too many
//
// A spare is a task with a negative index. That lets it use the code for asks, leases and
// orders, while no role counts it.

// sparePool is one role's spares.
type sparePool struct {
	// all are the oldest first. Each has an ask or a container.
	all []*task
	// askAt is when more may be asked for, and pause the last wait before that.
	askAt time.Time
	pause time.Duration
	// lacksRoom says that the last batch was refused, in whole or in part.
	lacksRoom bool
	// heldOffUntil keeps the role out of the room that it has just been made to give up.
	heldOffUntil time.Time
	// A task keeps failing on doubtedHost. Until doubtedUntil it has a spare elsewhere to move to.
	doubtedHost  string
	doubtedUntil time.Time
}

// spares are the pools, by role.
type spares struct {
	pools     map[string]*sparePool
	lastIndex int
	// shunned are the hosts that get no spare, each until when.
	shunned map[string]time.Time
}

func isSpare(t *task) bool { return t.TaskIndex < 0 }

func (j *Job) pool(role string) *sparePool {
	if j.spares.pools[role] == nil {
		j.spares.pools[role] = &sparePool{}
	}
	return j.spares.pools[role]
}

// held are the spares that have containers.
func (p *sparePool) held() []*task {
	return slices.DeleteFunc(slices.Clone(p.all), func(s *task) bool { return s.Detail.Allocation == nil })
}

func (p *sparePool) isAsking() bool {
	return slices.ContainsFunc(p.all, func(s *task) bool { return s.Detail.ask != nil })
}

func (j *Job) anyPool(matches func(*sparePool) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(j.spares.pools)), matches)
}

func (j *Job) heldSpares() (held []*task) {
	for _, role := range slices.Sorted(maps.Keys(j.spares.pools)) {
		held = append(held, j.spares.pools[role].held()...)
	}
	return held
}

// holders are the job's spares, and those tasks of the roles that have containers.
func (j *Job) holders(roles ...string) []*task {
	return slices.AppendSeq(j.heldSpares(), j.tasks.In(allocated, roles...))
}

func (j *Job) newSpare(role string) *task {
	j.spares.lastIndex--
	spare, pool := j.newTask(role, j.spares.lastIndex), j.pool(role)
	pool.all = append(pool.all, spare)
	return spare
}

func (j *Job) dropSpare(spare *task) {
	j.withdraw(spare)
	j.changed = j.changed || spare.Detail.Allocation != nil
	j.deallocate(spare)
	pool := j.pool(spare.TaskRoleName)
	pool.all = slices.DeleteFunc(pool.all, func(s *task) bool { return s == spare })
}

func (j *Job) dropSpares(role string) {
	for _, spare := range slices.Clone(j.pool(role).all) {
		j.dropSpare(spare)
	}
	delete(j.spares.pools, role)
}

// spareFailed gives up a spare. That costs no retry, so the next one is asked for after a pause.
func (j *Job) spareFailed(spare *task, why string) {
	j.logFor(spare).Info("Giving up a spare: " + why)
	j.putOffAsking(j.pool(spare.TaskRoleName), j.Settings.RetryMaxDelay)
	j.dropSpare(spare)
}

// spareReported takes the report of a spare's executor on its present run.
func (j *Job) spareReported(spare *task, report protocol.Report) {
	if exit := report.Exit; exit != nil {
		j.shun(spare.Detail.Allocation.Host, shortShun)
		j.spareFailed(spare, fmt.Sprintf("%s. %s", exit.Cause, exit.Message))
		return
	}
	j.noteStandby(spare, report.Standby)
	if report.Phase == protocol.Prepared && !spare.Detail.prepared {
		spare.Detail.prepared = true
		j.pool(spare.TaskRoleName).pause = 0
	}
}

// longestWarmUp bounds the wait for a spare's standbys.
const longestWarmUp = 30 * time.Second

// isWarm reports whether a task would start in a spare as soon as it ever will.
func (j *Job) isWarm(spare *task) bool {
	if !spare.Detail.prepared {
		return false
	}
	warming := j.descriptor.RestartsWarm() && !spare.Warmth.StandbyReady && spare.Warmth.NoStandby == ""
	return !warming || j.due(spare.Detail.Allocation.grantedAt.Add(longestWarmUp))
}

// sparesToKeep is how many spares a role keeps for lost tasks.
func (j *Job) sparesToKeep(role string) int {
	if j.tasks.Count(succeeded|failed, role) == j.size(role) {
		return 0
	}
	number := j.descriptor.TaskRoles[role].SpareTaskNumber
	if pool := j.spares.pools[role]; number == 0 && pool != nil && !j.due(pool.doubtedUntil) {
		return 1
	}
	return number
}

// usefulSpares is how many of so many spares a role could grow with, or would keep.
func (j *Job) usefulSpares(role string, count int) int {
	growth := j.growthWith(role, count)
	return growth + min(count-growth, j.sparesToKeep(role))
}

// trimSpares gives up the spares that are of no use, the youngest first.
func (j *Job) trimSpares() {
	for _, role := range slices.Sorted(maps.Keys(j.spares.pools)) {
		pool := j.spares.pools[role]
		for _, spare := range slices.Clone(pool.all) {
			switch d := &spare.Detail; {
			case d.ask == nil && d.Allocation == nil: // Its grant could not be used.
				j.spareFailed(spare, "it got no lease")
			case d.ask != nil && !j.wait.since.IsZero(): // The job's tasks go first.
				j.dropSpare(spare)
			case spare.TaskServiceStatus.ServiceVersion != j.wantedVersion(role):
				j.updateSpare(spare)
			}
		}
		for useful := j.usefulSpares(role, len(pool.all)); len(pool.all) > useful; {
			j.dropSpare(pool.all[len(pool.all)-1])
		}
	}
}

// updateSpare prepares a spare afresh after an edit, if its container still suits.
func (j *Job) updateSpare(spare *task) {
	version := j.wantedVersion(spare.TaskRoleName)
	outdated := spare.TaskServiceStatus.ServiceVersion != version
	spare.TaskServiceStatus.ServiceVersion = version
	switch alloc := spare.Detail.Allocation; {
	case alloc == nil || alloc.Shape != j.shape(spare):
		j.dropSpare(spare)
	case outdated && spare.Detail.Want != "":
		spare.Detail.prepared = false
		j.resetStatus(spare, spare.Run+1)
	}
}

// spareSpec is the run that a spare prepares: that of the role's next task, without outputs.
func (j *Job) spareSpec(spare *task) *protocol.Spec {
	next := *spare
	next.TaskIndex = j.size(spare.TaskRoleName)
	spec := j.spec(&next)
	spec.Spare = true
	spec.Standby = j.standbySpec(spare)
	spec.OutputDir = ""
	spec.Mirror = nil
	spec.WorkFilesBytes = 0
	return spec
}

// gatherSpares adds the spares' orders to the next Ready, and shows the spares in the status.
// They are saved with the job's own record.
func (j *Job) gatherSpares() {
	var shown []framework.Spare
	for _, spare := range j.heldSpares() {
		alloc := spare.Detail.Allocation
		ordered := alloc.ordered
		j.gatherOrder(spare)
		j.changed = j.changed || alloc.ordered != ordered
		shown = append(shown, framework.Spare{
			TaskRoleName: spare.TaskRoleName, ContainerID: alloc.Container.ID, Host: alloc.Host, GPUs: alloc.GPUs,
			Ready: spare.Detail.prepared, Warmth: spare.Warmth,
		})
	}
	j.changed = j.changed || !slices.Equal(shown, j.status.Spares)
	j.status.Spares = shown
}

func (j *Job) sparesToSave() (saved []savedTask) {
	for _, spare := range j.heldSpares() {
		saved = append(saved, savedTask{spare.TaskStatus, spare.Detail})
	}
	return saved
}

// restoreSpares takes over those of the last attempt.
func (j *Job) restoreSpares() {
	for _, saved := range j.state.Spares {
		spare, pool := &task{TaskStatus: saved.Status, Detail: saved.Detail}, j.pool(saved.Status.TaskRoleName)
		pool.all = append(pool.all, spare)
		j.spares.lastIndex = min(j.spares.lastIndex, spare.TaskIndex)
		j.inheritAllocation(spare)
	}
	j.state.Spares = nil
}
