package capacity

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/runtimes"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// Outcome is where a role's tasks would go, and why the rest would wait.
type Outcome struct {
	Role string
	// Placed are the role's first tasks.
	Placed  []selection.Placement
	Waiting int
	Reason  string
	// Never says that waiting cannot help.
	Never bool
	// Unsure says that the tasks may start all the same, since the reason rests on a guess.
	Unsure bool
}

// noJob is older than every job, and so gives way to none.
var noJob = ledger.PendingJob{}

func noLease(ledger.Lease) bool { return false }

// dryRun is the placement of one framework.
type dryRun struct {
	*Snapshot
	tenant     Tenant
	master     Containers
	roles      []dryRole
	options    selection.Options
	neighbours Neighbours
	job        ledger.PendingJob
}

type dryRole struct {
	name string
	Member
	// asked is the size of a task before the request has rounded it.
	asked  yarn.Resource
	inGang bool
	// allowed is how many tasks YARN's limits allow now, and limit what keeps back the rest.
	allowed int
	limit   Obstacle
}

func membersOf(roles []dryRole) (gang Gang) {
	for _, role := range roles {
		gang = append(gang, role.Member)
	}
	return gang
}

func containersOf(roles []dryRole) (all []Containers) {
	for _, role := range roles {
		all = append(all, Containers{Label: role.Request.Label, Each: role.asked, Count: role.Tasks})
	}
	return all
}

// DryRun places a framework's AM and tasks as if it were submitted now, and changes nothing.
func DryRun(snapshot *Snapshot, descriptor *framework.Descriptor, settings protocol.Settings) []Outcome {
	d := newDryRun(snapshot.Within(descriptor.AllowedGPUs()), descriptor, settings)
	d.applyLimits()
	outcomes := d.placeWithMaster()
	ofGang := d.obstacleTo(slices.DeleteFunc(slices.Clone(d.roles), func(role dryRole) bool { return !role.inGang || role.Tasks == 0 })...)
	for i, role := range d.roles {
		var found Outcome
		switch {
		case outcomes[i].Never || role.Tasks == 0:
		case role.inGang:
			found = ofGang
		case len(outcomes[i].Placed) == 0:
			role.Tasks = 1
			found = d.obstacleTo(role)
		}
		if found.Reason != "" {
			outcomes[i] = Outcome{Role: role.name, Waiting: d.roles[i].Tasks, Reason: found.Reason, Never: found.Never, Unsure: found.Unsure}
		}
	}
	return outcomes
}

func newDryRun(snapshot *Snapshot, descriptor *framework.Descriptor, settings protocol.Settings) *dryRun {
	plan, tenant, apart := runtimes.NewPlan(descriptor), snapshot.TenantOf(descriptor), descriptor.Platform.AntiaffinityAllocation
	d := &dryRun{
		Snapshot: snapshot, tenant: tenant, master: snapshot.MasterOf(descriptor, tenant.Queue), options: snapshot.Options(settings),
		neighbours: Neighbours{Gang: len(plan.Gang.Barrier) > 0, AntiAffinity: apart},
		job:        ledger.PendingJob{Queue: tenant.Queue, User: tenant.User, Submitted: math.MaxInt64, Small: IsSmall(descriptor)},
	}
	for name, role := range descriptor.TaskRoles {
		d.job.WantsGPUs = d.job.WantsGPUs || role.TaskService.Resource.GPUNumber > 0
		d.neighbours.Remaining += plan.Sizes(name, role).Least
	}
	for _, name := range plan.Roles {
		role := descriptor.TaskRoles[name]
		resource, tasks := role.TaskService.Resource, plan.Sizes(name, role).Least
		request := snapshot.Request(resource, snapshot.Label(descriptor.NodeLabel(role), tenant.Queue), descriptor.GPUType(role))
		request.NoGPUNodes = !d.job.WantsGPUs && !settings.AllowCPUJobOnGPUNode
		request.Waiting = tasks
		d.roles = append(d.roles, dryRole{
			name: name, inGang: plan.Gang.Barrier.Has(name),
			Member: Member{Request: request, Tasks: tasks, SamePort: role.Platform.SamePortAllocation, Alone: apart},
			asked:  Amount(resource, 1),
		})
	}
	return d
}

// applyLimits grants the AM, and then the roles in the order that gets the most.
func (d *dryRun) applyLimits() {
	budget := d.Budget()
	ofMaster := cmp.Or(budget.MasterObstacle(d.tenant, d.master), d.keptQueue())
	budget.ChargeMaster(d.tenant, d.master)
	want := containersOf(d.roles)
	for _, i := range d.GrantOrder(want) {
		role := &d.roles[i]
		role.limit = ofMaster
		if !ofMaster.Blocks() {
			role.allowed, role.limit = budget.Headroom(d.tenant, want[i])
			budget.Charge(d.tenant, Containers{Label: want[i].Label, Each: want[i].Each, Count: role.allowed})
		}
	}
}

// keptQueue is the reservation that keeps a new job out of its queue, if there is one.
func (d *dryRun) keptQueue() Obstacle {
	keeper, kept := d.QueueKeptFor(d.job)
	if !kept {
		return Obstacle{}
	}
	return obstacle(QueueMaximum, d.tenant.Queue, "queue %s is kept for %s", d.tenant.Queue, keeper.NameFor(d.job))
}

// placeWithMaster says that the tasks fit only if they do wherever YARN starts the AM.
func (d *dryRun) placeWithMaster() []Outcome {
	nodes := d.ViewOf(d.job).SelectionNodes(noLease)
	if takesNoNode(d.master) || len(nodes) == 0 {
		return d.placeOn(nodes)
	}
	best, worst := d.masterHosts(nodes, d.master, membersOf(d.roles))
	if best < 0 {
		return d.allWait(nodes, fmt.Sprintf("no node has room for its ApplicationMaster of %d MB", d.spaceFor(d.master).memoryMB))
	}
	outcomes := d.placeOn(d.withMasterOn(nodes, best))
	if best == worst || slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Waiting > 0 }) {
		return outcomes
	}
	outcomes = d.placeOn(d.withMasterOn(nodes, worst))
	for i, o := range outcomes {
		if o.Waiting > 0 {
			outcomes[i].Reason = fmt.Sprintf("if YARN starts its ApplicationMaster on %s, as it may, %s", nodes[worst].Name, o.Reason)
			outcomes[i].Unsure = true
		}
	}
	return outcomes
}

func (d *dryRun) withMasterOn(nodes []selection.Node, host int) []selection.Node {
	nodes, need := slices.Clone(nodes), d.spaceFor(d.master)
	nodes[host].FreeMemoryMB -= need.memoryMB
	nodes[host].FreeMilliCPU -= need.milliCPU
	return nodes
}

// allWait keeps only the outcomes that say that a task could never start.
func (d *dryRun) allWait(nodes []selection.Node, reason string) []Outcome {
	outcomes := d.placeOn(nodes)
	for i, o := range outcomes {
		if !o.Never && d.roles[i].Tasks > 0 {
			outcomes[i] = Outcome{Role: o.Role, Waiting: d.roles[i].Tasks, Reason: reason}
		}
	}
	return outcomes
}

func (d *dryRun) placeOn(nodes []selection.Node) (outcomes []Outcome) {
	manager, neighbours := selection.New(nodes, d.options), d.neighbours
	for i := range d.roles {
		outcomes = append(outcomes, d.place(&d.roles[i], manager, &neighbours))
	}
	return outcomes
}

// place stops at the first task that the nodes or YARN's limits have no room for.
func (d *dryRun) place(role *dryRole, manager *selection.SelectionManager, neighbours *Neighbours) Outcome {
	outcome := Outcome{Role: role.name, Waiting: role.Tasks}
	for ; outcome.Waiting > 0; outcome.Waiting-- {
		placement, err := manager.SelectSingleNode(neighbours.Apply(role.Request))
		noFit, isNoFit := errors.AsType[*selection.NoFitError](err)
		switch limited := len(outcome.Placed) >= role.allowed; {
		case isNoFit && noFit.Never:
			outcome.Reason = err.Error()
			outcome.Never = true
		case limited && (err == nil || role.limit.Limit != ClusterFull):
			outcome.Reason = role.limit.Reason
			outcome.Unsure = role.limit.Unsure
		case err != nil:
			outcome.Reason = d.ExplainNoFit(role.Request, err)
		}
		if outcome.Reason != "" {
			manager.Release(placement)
			break
		}
		outcome.Placed = append(outcome.Placed, placement)
		neighbours.Add(placement.Node)
	}
	return outcome
}

// obstacleTo says why the tasks of these roles could not run together with the AM, even
// if nothing else ran. Its Reason is "" if they could.
func (d *dryRun) obstacleTo(roles ...dryRole) Outcome {
	gang, want := membersOf(roles), containersOf(roles)
	if len(gang) == 0 {
		return Outcome{}
	}
	if ceiling := d.Ceiling(d.tenant, d.master, want...); ceiling.Blocks() {
		return Outcome{Reason: ceiling.Reason, Never: true}
	}
	if why := gang.TooFewNodes(d.ManagerFor(noJob, d.options)); why != "" {
		quarantines := d.QuarantinesInTheWay(gang, d.options)
		return Outcome{Reason: cmp.Or(quarantines, why), Never: quarantines == ""}
	}
	if why := d.CrowdedOut(gang, d.master, d.options); why != "" {
		return Outcome{Reason: why, Never: true}
	}
	if ceiling := d.ceilingIn(d.tenant, d.master, want); ceiling.Blocks() {
		return Outcome{Reason: "it can start only if YARN's rules send it to another queue, since " + ceiling.Reason, Unsure: true}
	}
	return Outcome{}
}
