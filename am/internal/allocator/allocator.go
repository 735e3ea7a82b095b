package allocator

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/mailbox"
	"github.com/heddle/heddle/am/internal/persist"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

const (
	// ledgerWriters is how many machines' records are changed at once.
	ledgerWriters = 32
	// demandDelay spreads the AMs' writes to the one record of demand.
	demandDelay = 2 * time.Second
)

// Config is what an Allocator works with.
type Config struct {
	Master       protocol.MasterConfig
	Application  string
	Registration yarn.Registration
	Ledger       ledger.Ledger
	Source       capacity.Source
	// Resolve gives the address of a node.
	Resolve func(ctx context.Context, host string) (ip string, err error)
	Random  *rand.Rand
	// Events receives the answers for the job.
	Events *mailbox.Mailbox[job.Event]
	Log    logrus.FieldLogger
}

// Allocator does the job's chores that need the cluster's nodes or the ledger:
//
//	setup.go     the ask for each task, and its intent
//	claims.go    the leases of granted containers
//	standing.go  notices to other jobs, and quarantines
type Allocator struct {
	Config
	outbox *mailbox.Mailbox[job.AllocatorWork]

	// last is the latest snapshot, and lastAt when it came by this machine's clock.
	last   *capacity.Snapshot
	lastAt time.Time
	// sharedPorts are the ports last chosen for each same-port role.
	sharedPorts map[string]framework.PortSet
	// observed counts each role's tasks that are part of the cluster's demand, and
	// unshared is what the ledger has yet to hear of them.
	observed map[string]int
	unshared selection.Demand
	shareAt  time.Time
}

// New returns an allocator that does nothing until Run is called.
func New(config Config) *Allocator {
	return &Allocator{
		Config: config, outbox: mailbox.New[job.AllocatorWork](),
		sharedPorts: map[string]framework.PortSet{}, observed: map[string]int{},
	}
}

// Submit queues work, and never blocks.
func (p *Allocator) Submit(work job.AllocatorWork) { p.outbox.Put(work) }

// Run does the work that is submitted, until ctx ends or the store refuses for good.
func (p *Allocator) Run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-p.outbox.Ready:
		}
		if err := p.do(ctx, merge(p.outbox.Take())); err != nil {
			return err
		}
		if !p.shareAt.IsZero() && !time.Now().Before(p.shareAt) {
			p.bestEffort(ctx, "share the demand", p.Ledger.AddDemand(ctx, p.unshared))
			p.unshared = selection.Demand{}
			p.shareAt = time.Time{}
		}
	}
}

// merge joins chores that have queued up. That is safe since each waits for the
// answer to any that it depends on, and the job has one placement at a time. Only a
// free does not wait, so a change of ports may find its lease gone.
func merge(batches []job.AllocatorWork) job.AllocatorWork {
	all := job.AllocatorWork{Topologies: map[string]string{}}
	for _, c := range batches {
		all.Quarantines, all.Frees = append(all.Quarantines, c.Quarantines...), append(all.Frees, c.Frees...)
		all.Replacements, all.Claims = append(all.Replacements, c.Replacements...), append(all.Claims, c.Claims...)
		maps.Copy(all.Topologies, c.Topologies)
		if c.Inherited != nil {
			all.Inherited = c.Inherited
		}
		if c.Asks != nil {
			all.Asks = c.Asks
		}
		if c.Pending != nil {
			all.Pending = c.Pending
		}
	}
	return all
}

func (p *Allocator) do(ctx context.Context, c job.AllocatorWork) error {
	if err := p.dropLeftovers(ctx, c.Inherited); err != nil {
		return err
	}
	for _, q := range c.Quarantines {
		p.bestEffort(ctx, "quarantine "+q.Host, p.quarantine(ctx, q))
	}
	if err := p.free(ctx, c.Frees); err != nil {
		return err
	}
	for host, text := range c.Topologies {
		p.bestEffort(ctx, "record the topology of "+host, p.Ledger.SetTopology(ctx, host, text))
	}
	if err := p.replacePorts(ctx, c.Replacements); err != nil {
		return err
	}
	if err := p.lease(ctx, c.Claims); err != nil {
		return err
	}
	if c.Asks != nil {
		p.Events.Put(p.place(ctx, c.Asks))
	}
	if c.Pending != nil {
		p.bestEffort(ctx, "tell other jobs of the wait", p.post(ctx, c.Pending))
	}
	return nil
}

// bestEffort logs the failure of a step that only steers placement.
func (p *Allocator) bestEffort(ctx context.Context, step string, err error) {
	if err != nil && ctx.Err() == nil {
		p.Log.WithError(err).Warn("Could not " + step)
	}
}

// snapshot returns the last snapshot if it is younger than maxAge, and otherwise
// a new one. If none can be had, it returns the last, if any, with the error.
func (p *Allocator) snapshot(ctx context.Context, maxAge time.Duration) (*capacity.Snapshot, error) {
	if p.last != nil && time.Since(p.lastAt) < maxAge {
		return p.last, nil
	}
	snapshot, err := p.Source.Snapshot(ctx)
	if err == nil {
		p.last = snapshot
		p.lastAt = time.Now()
	}
	return p.last, err
}

// waiter is this job as the others see it.
func (p *Allocator) waiter(c job.Constraints) ledger.PendingJob {
	return ledger.PendingJob{
		Application: p.Application, Framework: p.Master.Framework, Queue: p.Registration.Queue,
		Submitted: c.Submitted, Gang: c.Gang, WantsGPUs: c.WantsGPUs,
	}
}

// view closes the nodes that older jobs keep, except to a gang that has run: it
// might hold what they wait for, while it waits for a node that they keep.
func (p *Allocator) view(snapshot *capacity.Snapshot, c job.Constraints) *capacity.View {
	if c.Gang && c.Underway {
		c.Submitted = 0
	}
	return snapshot.Within(c.AllowedGPUs).ViewOf(p.waiter(c))
}

func (p *Allocator) options(snapshot *capacity.Snapshot) selection.Options {
	options := snapshot.Options(p.Master.Settings)
	options.Rand = p.Random
	return options
}

// request is what the selector is asked for a need, apart from its neighbours.
func (p *Allocator) request(snapshot *capacity.Snapshot, n job.TaskRequest, c job.Constraints) selection.Request {
	request := capacity.Request(n.Resource, snapshot.Label(n.Label, p.Registration.Queue), snapshot.GPUType(n.GPUType, p.Master.Settings))
	request.NoGPUNodes = !c.WantsGPUs && !p.Master.Settings.AllowCPUJobOnGPUNode
	request.DynamicPorts += n.Rendezvous
	return request
}

// updateMachines changes the record of each machine that has work, several at once.
func updateMachines[T any](ctx context.Context, p *Allocator, work map[string][]T, change func(*ledger.Machine, []T)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(ledgerWriters)
	for _, name := range slices.Sorted(maps.Keys(work)) {
		group.Go(func() error {
			return persist.Retry(ctx, p.Log, "write the leases of "+name, func() error {
				return p.Ledger.UpdateMachine(ctx, name, func(m *ledger.Machine) {
					m.DropExpired(time.Now())
					change(m, work[name])
				})
			})
		})
	}
	return group.Wait()
}
