// Package allocator finds room for a job's tasks. It does the job's AllocatorWork on a
// goroutine of its own, and answers with events.
//
//	setup.go       setupContainerRequest: a node for each task, and an intent on its GPUs
//	headroom.go    tasks that there is no room for, and when YARN is shown them all the same
//	gang.go        gangs, which ask for all that they lack or for nothing
//	wide.go        asks that name every host that could serve
//	sameport.go    roles whose tasks all have the same ports
//	spares.go      asks for spares, which are made only where there is room
//	loans.go       containers that the job has borrowed, and those of other jobs that it needs
//	review.go      nodes that have come, or changed, since the asks were made
//	addresses.go   the granted nodes' names are resolved, all at once
//	claims.go      leases: GPUs and ports are held at the grant, and freed after use
//	foreign.go     GPUs that other servers on a machine have
//	isolation.go   GPUs that a NodeManager has chosen in place of the leased ones
//	pending.go     what other jobs are told of this one's wait
//	quarantine.go  hardware that the job suspects, and what becomes of that
//
// Package selection makes the choices, and package ledger records them.
package allocator

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/mailbox"
	"github.com/heddle/heddle/am/internal/persist"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/contain"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

const (
	// ledgerWriters is how many machines' records are changed at once.
	ledgerWriters = 32
	// demandDelay spreads out the AMs' writes to the record of demand, which they share.
	demandDelay = 2 * time.Second
)

// Config is what an Allocator works with.
type Config struct {
	Master       protocol.MasterConfig
	Application  string
	Registration yarn.Registration
	Ledger       ledger.Ledger
	Source       capacity.Source
	// Hardware is nil unless the AM runs on the machine that has the GPUs.
	Hardware Hardware
	// Resolve gives the address of a node.
	Resolve func(ctx context.Context, host string) (ip string, err error)
	Random  *rand.Rand
	// Events receives the answers for the job.
	Events *mailbox.Mailbox[job.Event]
	Log    logrus.FieldLogger
}

// Allocator serves one job.
type Allocator struct {
	Config
	outbox *mailbox.Mailbox[job.AllocatorWork]

	// last is the latest snapshot. lastAt is when it came by this machine's clock, or
	// zero if it is known to be outdated.
	last   *capacity.Snapshot
	lastAt time.Time
	// serverAhead is by how much the clock of the server that built it is ahead of this machine's.
	serverAhead time.Duration
	known       clusterState
	// unaddressed are the claims whose nodes are among the lookups, which are under way.
	unaddressed []job.Claim
	lookups     map[string]*lookup
	// taken are the GPUs that executors found held, and until when they are passed over.
	taken map[job.TakenGPU]time.Time
	// borrows says that the job itself has listed loans.
	borrows bool
	// sharedPorts are the ports last chosen for each same-port role.
	sharedPorts map[string]framework.PortSet
	// The cluster keeps a record of what tasks ask for, by which placement avoids
	// fragments. observed counts each role's tasks that are in it, and unshared is what
	// is to be added to it at shareAt.
	observed map[string]int
	unshared selection.Demand
	shareAt  time.Time
}

// New returns an allocator that does nothing until Run is called.
func New(config Config) *Allocator {
	return &Allocator{
		Config: config, outbox: mailbox.New[job.AllocatorWork](), lookups: map[string]*lookup{},
		sharedPorts: map[string]framework.PortSet{}, observed: map[string]int{}, taken: map[job.TakenGPU]time.Time{},
	}
}

// Submit queues work, and never blocks.
func (a *Allocator) Submit(work job.AllocatorWork) { a.outbox.Put(work) }

// Run does the work that is submitted, until ctx ends or the store refuses for good.
func (a *Allocator) Run(ctx context.Context) error {
	return a.outbox.Each(ctx, func(batches []job.AllocatorWork) error {
		if err := a.do(ctx, merge(batches)); err != nil {
			return err
		}
		if !a.shareAt.IsZero() && !time.Now().Before(a.shareAt) {
			a.bestEffort(ctx, "share the demand", a.Ledger.AddDemand(ctx, a.unshared))
			a.unshared = selection.Demand{}
			a.shareAt = time.Time{}
		}
		return nil
	})
}

// merge joins work that has queued up. That reorders it, which is safe because the job
// waits for an answer before it submits what depends on it. A free has no answer, so
// a change of ports may find that its lease is gone.
func merge(batches []job.AllocatorWork) job.AllocatorWork {
	all := job.AllocatorWork{Topologies: map[string]string{}}
	for _, c := range batches {
		all.Quarantines = append(all.Quarantines, c.Quarantines...)
		all.Verdicts = append(all.Verdicts, c.Verdicts...)
		all.TakenGPUs = append(all.TakenGPUs, c.TakenGPUs...)
		all.LeasesToFree = append(all.LeasesToFree, c.LeasesToFree...)
		all.Isolated = append(all.Isolated, c.Isolated...)
		all.Replacements = append(all.Replacements, c.Replacements...)
		all.Claims = append(all.Claims, c.Claims...)
		maps.Copy(all.Topologies, c.Topologies)
		if c.Inherited != nil {
			all.Inherited = c.Inherited
		}
		all.Review = all.Review || c.Review
		all.Asks = cmp.Or(c.Asks, all.Asks)
		all.Spares = cmp.Or(c.Spares, all.Spares)
		all.Pending = cmp.Or(c.Pending, all.Pending)
		all.Shortfall = cmp.Or(c.Shortfall, all.Shortfall)
		all.Borrowing = cmp.Or(c.Borrowing, all.Borrowing)
	}
	return all
}

func (a *Allocator) do(ctx context.Context, c job.AllocatorWork) error {
	if err := a.dropLeftovers(ctx, c.Inherited); err != nil {
		return err
	}
	for _, q := range c.Quarantines {
		step := "quarantine " + q.Host
		a.bestEffort(ctx, step, persist.Retry(ctx, a.Log, step, func() error { return a.quarantine(ctx, q) }))
	}
	if err := a.record(ctx, c.Verdicts); err != nil {
		return err
	}
	a.noteTaken(c.TakenGPUs)
	if err := a.free(ctx, c.LeasesToFree); err != nil {
		return err
	}
	if err := a.correct(ctx, c.Isolated); err != nil {
		return err
	}
	for host, text := range c.Topologies {
		a.bestEffort(ctx, "record the topology of "+host, a.Ledger.SetTopology(ctx, host, text))
	}
	if err := a.replacePorts(ctx, c.Replacements); err != nil {
		return err
	}
	if err := a.lease(ctx, c.Claims); err != nil {
		return err
	}
	if c.Review {
		a.Events.Put(a.review(ctx))
	}
	if c.Asks != nil {
		a.Events.Put(a.place(ctx, c.Asks))
	}
	if c.Spares != nil {
		a.Events.Put(a.placeSpares(ctx, c.Spares))
	}
	if c.Pending != nil {
		a.bestEffort(ctx, "tell other jobs of the wait", a.post(ctx, c.Pending))
	}
	if c.Shortfall != nil {
		a.bestEffort(ctx, "recall borrowed containers", a.recallLoans(ctx, c.Shortfall))
	}
	if c.Borrowing != nil {
		a.bestEffort(ctx, "list the borrowed containers", a.listLoans(ctx, c.Borrowing))
	}
	return nil
}

// bestEffort logs the failure of a step that only steers placement.
func (a *Allocator) bestEffort(ctx context.Context, step string, err error) {
	if err != nil && ctx.Err() == nil {
		a.Log.WithError(err).Warn("Could not " + step)
	}
}

// snapshot returns the last snapshot if it is younger than maxAge, and otherwise
// a new one. If none can be had, it returns the last, if any, with the error.
func (a *Allocator) snapshot(ctx context.Context, maxAge time.Duration) (*capacity.Snapshot, error) {
	if a.last != nil && time.Since(a.lastAt) < maxAge {
		return a.last, nil
	}
	snapshot, err := a.Source.Snapshot(ctx)
	if err == nil {
		a.last = a.withTaken(snapshot.For(a.Application))
		a.lastAt = time.Now()
		a.serverAhead = snapshot.Taken.Sub(a.lastAt)
	}
	return a.last, err
}

// ledgerTime is the server's time. All expiries in the ledger go by it, since the
// clocks of the AMs' machines may differ by more than a record's life.
func (a *Allocator) ledgerTime() time.Time { return time.Now().Add(a.serverAhead) }

// outdate makes the next call of snapshot fetch a new one.
func (a *Allocator) outdate() { a.lastAt = time.Time{} }

// pendingJob is this job as other jobs see it while it waits.
func (a *Allocator) pendingJob(c job.Constraints) ledger.PendingJob {
	return ledger.PendingJob{
		Application: a.Application, Framework: a.Master.Framework, Queue: a.Registration.Queue, User: a.tenant(c).User,
		Submitted: c.Submitted, Gang: c.Gang, WantsGPUs: c.WantsGPUs,
		Small: c.Descriptor != nil && capacity.IsSmall(c.Descriptor), Sweep: c.Sweep, Starved: c.Starved,
	}
}

func (a *Allocator) tenant(c job.Constraints) capacity.Tenant {
	return capacity.Tenant{Queue: a.Registration.Queue, User: ptr.Value(c.Descriptor).User.Name}
}

// containers are what YARN counts for some of the job's tasks.
func (a *Allocator) containers(snapshot *capacity.Snapshot, parts ...job.GangPart) []capacity.Containers {
	all := make([]capacity.Containers, len(parts))
	for i, part := range parts {
		all[i] = capacity.Containers{Label: snapshot.Label(part.Label, a.Registration.Queue), Each: part.Amount(), Count: part.Tasks}
	}
	return all
}

// ceiling is the limit that would keep the job from holding these tasks at once, even if nothing else ran.
func (a *Allocator) ceiling(snapshot *capacity.Snapshot, c job.Constraints, parts ...job.GangPart) capacity.Obstacle {
	return snapshot.Ceiling(a.tenant(c), a.master(snapshot, c), a.containers(snapshot, parts...)...)
}

func (a *Allocator) master(snapshot *capacity.Snapshot, c job.Constraints) capacity.Containers {
	return snapshot.MasterOf(new(ptr.Value(c.Descriptor)), a.Registration.Queue)
}

// view is the cluster without the nodes that older jobs have reserved.
func (a *Allocator) view(snapshot *capacity.Snapshot, c job.Constraints) *capacity.View {
	return snapshot.Within(c.AllowedGPUs).ViewOf(a.yielding(c))
}

// yielding is the job as far as it gives way to others. A gang that has run ignores
// reservations: it may hold what those jobs wait for, and then neither would ever start.
func (a *Allocator) yielding(c job.Constraints) ledger.PendingJob {
	if c.Gang && c.Underway {
		c.Submitted = 0
	}
	return a.pendingJob(c)
}

func (a *Allocator) options(snapshot *capacity.Snapshot) selection.Options {
	options := snapshot.Options(a.Master.Settings)
	options.Rand = a.Random
	return options
}

// request is what the selector is asked for a task, leaving aside the job's other tasks.
func (a *Allocator) request(snapshot *capacity.Snapshot, task job.TaskRequest, c job.Constraints) selection.Request {
	request := snapshot.Request(task.Resource, snapshot.Label(task.Label, a.Registration.Queue), snapshot.GPUType(task.GPUType, a.Master.Settings))
	request.NoGPUNodes = !c.WantsGPUs && !a.Master.Settings.AllowCPUJobOnGPUNode
	request.DynamicPorts += task.Rendezvous
	return request
}

// updateMachines changes the record of each machine that has work, several at once.
func updateMachines[T any](ctx context.Context, a *Allocator, work map[string][]T, change func(*ledger.Machine, []T)) error {
	group, ctx := contain.NewGroup(ctx)
	group.SetLimit(ledgerWriters)
	for _, name := range slices.Sorted(maps.Keys(work)) {
		group.Go(func() error {
			return persist.Retry(ctx, a.Log, "write the leases of "+name, func() error {
				return a.Ledger.UpdateMachine(ctx, name, func(m *ledger.Machine) {
					m.DropExpired(a.ledgerTime())
					change(m, work[name])
				})
			})
		})
	}
	return group.Wait()
}
