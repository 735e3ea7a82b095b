package job

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/yarn"
)

// ask follows one request for a container, from its setup to the lease.
type ask struct {
	task *task
	// shape is what the task needed when the ask was begun.
	shape string
	// sent are the ids under which the RM has been asked: for one host, and then
	// perhaps for many. A grant under either will do.
	sent []int64
	// pending is the id that the allocator is setting up, or 0.
	pending    int64
	placement  *Placement
	incomplete bool
	// demand and provisional say that the last Proposal had a Demand, and a Recheck.
	demand, provisional bool
	// rechecks counts the calls of recheckAfter, of which only the last takes effect.
	rechecks int
	grant    *yarn.Container
	refusals int
}

// askTracker follows all of the job's asks.
type askTracker struct {
	lastID int64
	// open finds an ask by any of its ids, and granted by its container.
	open    map[int64]*ask
	granted map[string]*ask
	// widen are the unanswered asks to judge again in the next batch.
	widen []*ask
	// placing says that a batch is with the allocator. There is one at a time, so
	// that each sees the asks of the one before.
	placing bool
	// incomplete counts the asks that freed capacity could add hosts to.
	incomplete int
	// watching is the last answer of awaitsCapacity.
	watching bool
	// reasons say, by role, why tasks wait.
	reasons map[string]string
	nodes   nodeWatch
	room    roomWatch
}

// requestPlacement hands the allocator the tasks that need an ask, lowest index first.
func (j *Job) requestPlacement() {
	roles := j.admitted(j.plan.Roles)
	if j.asks.placing || len(j.asks.widen) == 0 && j.tasks.Count(placeable, roles...) == 0 {
		return
	}
	batch := &AskBatch{Constraints: j.constraints(), Waited: j.waited()}
	batch.Whole = j.gangParts(j.admitted(j.plan.Gang.Barrier))
	if batch.Gang {
		j.retryDeferred() // The missing members are judged together.
	}
	for _, a := range j.asks.widen {
		if a.isUnanswered() && a.pending == 0 {
			a.placement = nil
			batch.Widen = append(batch.Widen, j.prepareAsk(a))
		}
	}
	batch.Asking = j.askingParts(func(a *ask) bool { return a.pending == 0 })
	batch.Hosts = j.hostsByRole()
	batch.Closed, batch.LastResort = j.refusingNodes()
	waiting := slices.Collect(j.tasks.In(placeable, roles...))
	slices.SortStableFunc(waiting, func(a, b *task) int { return a.TaskIndex - b.TaskIndex })
	for _, t := range waiting {
		t.Detail.ask = &ask{task: t, shape: j.shape(t)}
		j.tasks.Reindex(t)
		batch.New = append(batch.New, j.prepareAsk(t.Detail.ask))
	}
	j.asks.widen = nil
	j.asks.placing = true
	j.asks.room.grantedMeanwhile = false
	j.asks.room.freedMeanwhile = false
	j.ready.Allocator.Asks = batch
}

// askingParts lists the tasks whose unanswered asks match.
func (j *Job) askingParts(match func(*ask) bool) (parts []GangPart) {
	for _, role := range j.plan.Roles {
		var part GangPart
		for t := range j.tasks.In(asking, role) {
			if !match(t.Detail.ask) {
				continue
			}
			if part.Tasks == 0 {
				part.TaskRequest = j.taskRequest(t, 0)
			}
			part.Tasks++
		}
		if part.Tasks > 0 {
			parts = append(parts, part)
		}
	}
	return parts
}

func (a *ask) assignTo(t *task) {
	a.task = t
	t.Detail.ask = a
}

// isCurrent is false once the ask has been withdrawn or fulfilled.
func (a *ask) isCurrent() bool { return a.task.Detail.ask == a }

func (a *ask) isUnanswered() bool { return a.isCurrent() && a.grant == nil }

func (j *Job) prepareAsk(a *ask) TaskRequest {
	j.asks.lastID++
	a.pending = j.asks.lastID
	j.asks.open[a.pending] = a
	return j.taskRequest(a.task, a.pending)
}

func (j *Job) taskRequest(t *task, askID int64) TaskRequest {
	descriptor := j.descriptorOf(t)
	role, service := descriptor.TaskRoles[t.TaskRoleName], j.service(t)
	return TaskRequest{
		Ask:         askID,
		Role:        t.TaskRoleName,
		Index:       t.TaskIndex,
		RoleSize:    role.TaskNumber + role.SpareTaskNumber,
		Version:     t.TaskServiceStatus.ServiceVersion,
		Resource:    service.Resource,
		Label:       descriptor.NodeLabel(role),
		GPUType:     descriptor.GPUType(role),
		Rendezvous:  j.plan.Ports(t.TaskRoleName, t.TaskIndex, service.ProcessCount()),
		SamePort:    role.Platform.SamePortAllocation,
		SharedPorts: j.sharedPorts(t),
		Avoid:       t.Detail.Avoid,
	}
}

// sharedPorts are the ports that a task must have to match its live siblings.
func (j *Job) sharedPorts(t *task) framework.PortSet {
	shared, defs := j.state.Roles[t.TaskRoleName].SharedPorts, j.service(t).Resource.PortDefinitions
	if !PortsSuit(shared, defs) || j.tasks.Count(allocated, t.TaskRoleName) == 0 {
		return framework.PortSet{}
	}
	return shared
}

// PortsSuit reports whether ports that were chosen earlier still meet the definitions.
func PortsSuit(ports framework.PortSet, defs framework.PortDefinitions) bool {
	return ports.Len() == defs.Fixed().Len()+defs.DynamicCount() && defs.Fixed().Without(ports).IsZero()
}

// shape sums up what a container for the task must be like.
func (j *Job) shape(t *task) string {
	request := j.taskRequest(t, 0)
	r := request.Resource
	shape := fmt.Sprint(r.CPUNumber, r.MemoryMB, r.GPUNumber, uint64(r.GPUAttribute), r.PortDefinitions.Fixed(),
		r.PortDefinitions.DynamicCount(), request.Rendezvous > 0, []string{ptr.Value(request.Label), ptr.Value(request.GPUType)}, j.descriptorOf(t).ContainerRuntimeEnv(j.service(t)))
	// Shapes are stored and compared as text. A new part is appended only where it
	// applies, so that the shapes which earlier releases stored still match.
	if request.Rendezvous > 1 {
		shape += fmt.Sprint(" rendezvous ", request.Rendezvous)
	}
	return shape
}

func (j *Job) constraints() Constraints {
	c := Constraints{Gang: len(j.plan.Gang.Barrier) > 0, AntiAffinity: j.descriptor.Platform.AntiaffinityAllocation}
	c.Descriptor = j.descriptor
	c.AllowedGPUs = j.descriptor.AllowedGPUs()
	c.Submitted = j.submitted
	c.Underway = !j.state.StartedAt.IsZero()
	c.Sweep = j.isSweep()
	c.Starved = j.isStarved()
	for _, role := range j.descriptor.TaskRoles {
		c.WantsGPUs = c.WantsGPUs || role.TaskService.Resource.GPUNumber > 0
	}
	return c
}

// hostsByRole lists where the job's tasks are or are about to be.
func (j *Job) hostsByRole() map[string][]string {
	hosts := map[string][]string{}
	for t := range j.tasks.In(allocated|asking, j.plan.Roles...) {
		if t.Detail.Allocation != nil {
			hosts[t.TaskRoleName] = append(hosts[t.TaskRoleName], t.Detail.Allocation.Host)
		} else if placement := t.Detail.ask.placement; placement != nil {
			hosts[t.TaskRoleName] = append(hosts[t.TaskRoleName], placement.Host)
		}
	}
	if j.descriptor.Platform.AntiaffinityAllocation {
		for _, spare := range j.heldSpares() {
			hosts[spare.TaskRoleName] = append(hosts[spare.TaskRoleName], spare.Detail.Allocation.Host)
		}
	}
	return hosts
}

func (proposals AsksProposed) applyTo(j *Job) {
	j.asks.placing = false
	var refusal Proposal
	for _, p := range proposals {
		a := j.asks.open[p.Ask]
		if a == nil || a.grant != nil {
			continue
		}
		if j.asks.room.grantedMeanwhile && !p.Viable && len(a.sent) > 0 {
			// The snapshot may have shown that grant, and so the allocator has counted it twice.
			j.keepAsk(a, firstDeferral)
			continue
		}
		t := a.task
		j.asks.reasons[t.TaskRoleName] = p.Reason
		switch {
		case p.Contested:
			j.withdraw(t)
		case !p.Viable:
			j.deferAsk(t)
			if p.Recheck > 0 {
				j.retryWithin(p.Recheck)
			}
		case p.Demand && a.demand:
			j.keepAsk(a, p.Recheck) // A new ask would lose what YARN has set aside for this one.
		default:
			j.sendAsk(a, p)
		}
		if p.Gang != 0 {
			refusal = p
		}
	}
	if refusal.Gang != 0 && !j.asks.room.grantedMeanwhile {
		j.gangRefused(refusal)
	}
	if j.asks.room.freedMeanwhile {
		j.retryDeferred()
	}
	if j.asks.nodes.reopenedMeanwhile {
		j.nodeReopened()
	}
}

// submitAsk has the RM asked as proposed, in place of any earlier time.
func (j *Job) submitAsk(a *ask, p Proposal) {
	request := j.taskRequest(a.task, p.Ask)
	j.ready.Allocate.Cancel = append(j.ready.Allocate.Cancel, a.sent...)
	j.ready.Allocate.Asks = append(j.ready.Allocate.Asks, yarn.Ask{ID: p.Ask, Resource: request.Amount(), Hosts: p.Hosts, Label: request.Label})
	a.sent = append(a.sent, p.Ask)
	a.pending = 0
	a.placement = p.Placement
	if a.task.TaskState == framework.TaskWaiting {
		j.tasks.Transition(a.task, framework.ContainerRequested)
	}
}

func (j *Job) sendAsk(a *ask, p Proposal) {
	j.submitAsk(a, p)
	a.provisional = p.Recheck > 0
	j.setDemand(a, p.Demand)
	j.wait.refusal = gangRefusal{}
	if p.Incomplete && !a.incomplete {
		a.incomplete = true
		j.asks.incomplete++
	}
	if p.Placement != nil {
		j.recheckAfter(a, j.Settings.WidenAfter)
		return
	}
	if a.provisional {
		j.recheckAfter(a, p.Recheck)
	}
	j.after(j.between(j.Settings.RequestMinTimeout, j.Settings.RequestMaxTimeout), func() {
		if a.isUnanswered() {
			j.withdraw(a.task)
		}
	})
}

// keepAsk leaves an ask with the RM as it is.
func (j *Job) keepAsk(a *ask, recheck time.Duration) {
	delete(j.asks.open, a.pending)
	a.pending = 0
	j.recheckAfter(a, recheck)
}

// recheckAfter has the allocator judge an ask again, if it is still unanswered by then.
func (j *Job) recheckAfter(a *ask, delay time.Duration) {
	a.rechecks++
	mine := a.rechecks
	j.after(delay, func() {
		if a.rechecks == mine && a.isUnanswered() {
			j.asks.widen = append(j.asks.widen, a)
		}
	})
}

func (j *Job) setDemand(a *ask, demand bool) {
	j.wait.postOutdated = j.wait.postOutdated || demand != a.demand
	j.wait.demanded = j.wait.demanded || demand
	a.demand = demand
}

// withdraw takes back a task's ask, and any grant that it has had.
func (j *Job) withdraw(t *task) {
	a := t.Detail.ask
	if a == nil {
		return
	}
	if a.grant != nil {
		j.release(a.grant.ID)
	} else {
		j.ready.Allocate.Cancel = append(j.ready.Allocate.Cancel, a.sent...)
	}
	j.closeAsk(a)
	if t.TaskState == framework.ContainerRequested {
		j.tasks.Transition(t, framework.TaskWaiting)
	}
	j.tasks.Reindex(t)
}

func (j *Job) closeAsk(a *ask) {
	for _, id := range a.sent {
		delete(j.asks.open, id)
	}
	delete(j.asks.open, a.pending)
	if a.grant != nil {
		delete(j.asks.granted, a.grant.ID)
	}
	if a.incomplete {
		j.asks.incomplete--
	}
	j.setDemand(a, false)
	a.task.Detail.ask = nil
}

func (j *Job) askRefused(refusal yarn.Refusal) {
	a := j.asks.open[refusal.AskID]
	if a == nil {
		return
	}
	if isSpare(a.task) {
		j.spareFailed(a.task, "YARN refuses it: "+refusal.Reason)
		return
	}
	role := a.task.TaskRoleName
	reason := "YARN refuses the request: " + refusal.Reason
	if j.asks.reasons[role] != "" {
		reason = j.asks.reasons[role] + ". " + reason
	}
	j.asks.reasons[role] = reason
	j.deferAsk(a.task)
	// YARN's maximum container shrinks when nodes are lost, so it may refuse what it
	// once granted. A job that has run therefore waits, and only a new one fails.
	if j.state.StartedAt.IsZero() {
		j.end(j.exit(framework.ExitAMRMHeartbeatYARNException, "Role "+role+": "+reason))
	}
}

// explainWait puts the reason for the first role that waits in the status.
func (j *Job) explainWait() {
	reason := ""
	for _, role := range j.plan.Roles {
		waiting := j.tasks.Count(unallocated, role)
		if waiting == 0 {
			delete(j.asks.reasons, role)
			continue
		}
		why := j.asks.reasons[role]
		if !j.state.Roles[role].Admitted {
			why = "role " + j.awaitedRole(role) + " is not ready"
		}
		if why != "" && reason == "" {
			reason = fmt.Sprintf("%s: %d of %d tasks wait: %s", role, waiting, j.size(role), why)
		}
	}
	if j.descriptor.AllowedGPUs() != nil && strings.Contains(reason, "GPU") {
		reason += "; only the GPUs in its caller's CUDA_VISIBLE_DEVICES count"
	}
	if reason != j.status.WaitingReason {
		j.status.WaitingReason = reason
		j.changed = true
	}
}
