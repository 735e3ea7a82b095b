package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/contain"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// topologyAge is how long the nodes' topologies are reused. They hardly change.
const topologyAge = 10 * time.Second

// Cluster is what a Builder needs of the ResourceManager.
type Cluster interface {
	Nodes(ctx context.Context, states ...yarn.NodeState) ([]yarn.Node, error)
	Scheduler(ctx context.Context) (yarn.Scheduler, error)
}

// Builder reads a fresh snapshot for every call.
type Builder struct {
	Cluster Cluster
	Store   *zkstore.Store
	// Detected is what the embedded cluster knows of its nodes, by host. The
	// ClusterConfiguration overrides it field by field.
	Detected map[string]framework.NodeConfiguration
	// ForeignHolds, unless nil, gives the GPUs that other servers have, by host.
	ForeignHolds func() map[string][]protocol.ForeignHold
	// Log is logrus's standard logger if it is nil.
	Log logrus.FieldLogger

	queues   lastGood[yarn.Scheduler]
	launcher lastGood[framework.LauncherRequest]
	weights  weights

	mu           sync.Mutex
	topologies   map[string]string
	topologiesAt time.Time
}

// parts are the reads that make up a snapshot.
type parts struct {
	nodes       []yarn.Node
	launcher    framework.LauncherRequest
	machines    map[string]ledger.Machine
	quarantines []ledger.Quarantine
	topologies  map[string]string
}

// Snapshot reads the RM and the store. It fails if any read is lost, since placement
// would otherwise ignore what that read says. A panic fails only this snapshot.
func (b *Builder) Snapshot(ctx context.Context) (snapshot *Snapshot, err error) {
	log := cmp.Or[logrus.FieldLogger](b.Log, logrus.StandardLogger())
	err = contain.Run(ctx, log, func(ctx context.Context) (err error) {
		snapshot, err = b.build(ctx, log)
		return err
	})
	return snapshot, err
}

func (b *Builder) build(ctx context.Context, log logrus.FieldLogger) (*Snapshot, error) {
	var read parts
	snapshot, records := &Snapshot{Taken: time.Now()}, ledger.New(b.Store.Ledger())
	group, ctx := contain.NewGroup(ctx)
	group.Go(func() (err error) { read.nodes, err = b.Cluster.Nodes(ctx); return })
	group.Go(func() (err error) { read.machines, err = records.Machines(ctx); return })
	group.Go(func() (err error) { read.quarantines, err = records.Quarantines(ctx, snapshot.Taken); return })
	group.Go(func() (err error) { read.topologies, err = b.recentTopologies(ctx, records); return })
	group.Go(func() (err error) { snapshot.PendingJobs, err = records.PendingJobs(ctx, snapshot.Taken); return })
	group.Go(func() (err error) { snapshot.Borrowers, err = records.Borrowers(ctx); return })
	group.Go(func() (err error) { snapshot.Demand, err = records.Demand(ctx); return })
	group.Go(func() (err error) { snapshot.Queues, err = b.readQueues(ctx, log); return })
	group.Go(func() (err error) { read.launcher, err = b.readLauncher(ctx, log); return })
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("read the cluster's nodes: %w", err)
	}
	b.join(snapshot, read)
	if b.ForeignHolds != nil {
		snapshot = snapshot.WithForeignHolds(b.ForeignHolds())
	}
	return snapshot, nil
}

// readQueues bears with an RM that answers, but not with queues that can be understood.
// That may last, and must not stop all placement.
func (b *Builder) readQueues(ctx context.Context, log logrus.FieldLogger) (yarn.Scheduler, error) {
	queues, err := b.Cluster.Scheduler(ctx)
	if err != nil && (errors.Is(err, yarn.ErrUnreachable) || ctx.Err() != nil) {
		return queues, err
	}
	b.weights.complete(&queues, time.Now())
	return b.queues.update(log, "queues", queues, err), nil
}

// readLauncher likewise bears with a ClusterConfiguration that was written by hand, and is invalid.
func (b *Builder) readLauncher(ctx context.Context, log logrus.FieldLogger) (framework.LauncherRequest, error) {
	request, err := b.Store.LauncherRequest(ctx)
	if err != nil && !errors.Is(err, zkstore.ErrInvalidLauncherRequest) {
		return request, err
	}
	return b.launcher.update(log, "ClusterConfiguration", request, err), nil
}

func (b *Builder) recentTopologies(ctx context.Context, records ledger.Ledger) (map[string]string, error) {
	b.mu.Lock()
	topologies, age := b.topologies, time.Since(b.topologiesAt)
	b.mu.Unlock()
	if len(topologies) > 0 && age < topologyAge {
		return topologies, nil
	}
	topologies, err := records.Topologies(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.topologies = topologies
	b.topologiesAt = time.Now()
	return topologies, err
}

func (b *Builder) join(snapshot *Snapshot, read parts) {
	configured := map[string]framework.NodeConfiguration{}
	for host, config := range read.launcher.ClusterConfiguration.Nodes {
		if config != nil {
			configured[strings.ToLower(host)] = *config
		}
	}
	numbers := map[string]int{"": 0}
	for _, report := range latestByHost(read.nodes) {
		config, detected := configured[strings.ToLower(report.Host)], b.Detected[report.Host]
		node := Node{
			Node:       report,
			GPUType:    ptr.Value(cmp.Or(config.GPUType, detected.GPUType)),
			GPUs:       min(ptr.Or(config.GPUNumber, int(report.Total.GPUs)), framework.MaxGPUs),
			PortRanges: framework.PortsIn(config.PortRanges...),
		}
		text := cmp.Or(config.GPUTopology, detected.GPUTopology, read.topologies[report.Host])
		if _, known := numbers[text]; !known {
			snapshot.Topologies = append(snapshot.Topologies, text)
			numbers[text] = len(snapshot.Topologies)
		}
		node.Topology = numbers[text]
		snapshot.Nodes = append(snapshot.Nodes, node)
		if report.State == yarn.NodeRunning {
			snapshot.LargestNode = combine(snapshot.LargestNode, report.Total, func(a, b int64) int64 { return max(a, b) })
		}
	}
	for _, machine := range read.machines {
		for _, lease := range machine.Leases {
			if node, found := snapshot.Node(lease.Node); found && !lease.Expired(snapshot.Taken) {
				node.Leases = append(node.Leases, lease)
			}
		}
	}
	for _, quarantine := range read.quarantines {
		if quarantine.Lapsed {
			snapshot.Lapsed = append(snapshot.Lapsed, quarantine)
		} else if node, found := snapshot.Node(quarantine.Node); found {
			node.Quarantines = append(node.Quarantines, quarantine)
		}
	}
}

// latestByHost keeps one report for each host. A NodeManager that restarts on
// another port leaves its former self in the list, as LOST or SHUTDOWN.
func latestByHost(reports []yarn.Node) []yarn.Node {
	byHost := map[string]yarn.Node{}
	for _, report := range reports {
		if byHost[report.Host].State != yarn.NodeRunning {
			byHost[report.Host] = report
		}
	}
	return slices.SortedFunc(maps.Values(byHost), func(a, b yarn.Node) int { return strings.Compare(a.Host, b.Host) })
}
