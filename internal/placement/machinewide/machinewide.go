// Package machinewide keeps an embedded cluster's leases of real GPUs apart from those of
// the machine's other servers, with which it shares no ledger. Each GPU has two locks:
//
//	lease lock   the server's, from the choice of the GPU until the ledger has no lease on it
//	task lock    the container's, from its start until its last process has ended
//
// The first makes two servers that choose at the same instant choose differently. The
// second outlives the server. A GPU is foreign while another cluster has either. It is also
// unusable while the task lock of this cluster outlasts the lease by more than a moment.
package machinewide

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// probePeriod is how often foreign locks are checked. Nothing announces their end.
	probePeriod = 100 * time.Millisecond
	// settlePeriod bounds how long a lock outlasts a lease whose end is not signalled,
	// as that of an intent is not.
	settlePeriod = time.Second
	// dyingTime is how long a task ordinarily outlasts its lease. Its GPU counts as free
	// meanwhile, and the next task waits for it in its container.
	dyingTime = 2 * time.Second
)

// GPUs are the real GPUs of a server's nodes.
type GPUs struct {
	cluster gpulock.Cluster
	// devices are by node and index. GPUs that are only declared come after them.
	devices map[string][]gpulock.Device
	ledger  ledger.Ledger
	log     logrus.FieldLogger
	// unsettled has a value when the locks may differ from the ledger.
	unsettled chan struct{}

	mu    sync.Mutex
	locks map[gpulock.Device]*leaseLock
	// foreign are the locks that others were seen to have, and whose end jobs may await.
	foreign map[gpulock.Name]bool
	// unleased is when each device's last lease ended.
	unleased map[gpulock.Device]time.Time
}

type leaseLock struct {
	*gpulock.Lock
	// writers counts those who have yet to write their lease, and written is when the last did.
	writers int
	written time.Time
}

// New returns GPUs that free no lock until Run is called.
func New(cluster gpulock.Cluster, devices map[string][]gpulock.Device, leases ledger.Ledger, log logrus.FieldLogger) *GPUs {
	return &GPUs{
		cluster: cluster, devices: devices, ledger: leases, log: log, unsettled: make(chan struct{}, 1),
		locks: map[gpulock.Device]*leaseLock{}, foreign: map[gpulock.Name]bool{}, unleased: map[gpulock.Device]time.Time{},
	}
}

// ForeignHolds lists, by node, the GPUs that other servers' jobs, or the leftovers of tasks, have now.
func (g *GPUs) ForeignHolds() map[string][]protocol.ForeignHold {
	g.mu.Lock()
	defer g.mu.Unlock()
	holders := g.foreignHolders(slices.Concat(slices.Collect(maps.Values(g.devices))...))
	holds := map[string][]protocol.ForeignHold{}
	for node, devices := range g.devices {
		for index, device := range devices {
			if holder, held := holders[device]; held {
				holds[node] = append(holds[node], protocol.ForeignHold{
					GPU: index, User: holder.User(), PID: holder.PID, Leftover: holder.Cluster == g.cluster,
				})
			}
		}
	}
	return holds
}

// foreignHolders names a device's task if it has started, and otherwise its server.
func (g *GPUs) foreignHolders(devices []gpulock.Device) map[gpulock.Device]gpulock.Holder {
	var names []gpulock.Name
	for _, device := range devices {
		// In this order, a hold that passes from a server to its task is seen in one of them.
		if g.locks[device] == nil {
			names = append(names, device.LeaseLock())
		}
		names = append(names, device.TaskLock())
	}
	all, holders := gpulock.Holders(names...), map[gpulock.Device]gpulock.Holder{}
	for _, device := range devices {
		if holder, held := all[device.LeaseLock()]; held {
			holders[device] = holder
			g.foreign[device.LeaseLock()] = true
		}
		expected := g.locks[device] != nil || time.Since(g.unleased[device]) < dyingTime
		if holder, held := all[device.TaskLock()]; held && (holder.Cluster != g.cluster || !expected) {
			holders[device] = holder
			g.foreign[device.TaskLock()] = true
		}
	}
	return holders
}

// Reserve keeps other servers off the GPUs of all the leases, or of none: it returns
// gpulock.ErrHeld if any is foreign. The caller then writes the leases to the ledger, and
// calls written whether or not that succeeds.
func (g *GPUs) Reserve(leases ...ledger.Lease) (written func(), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	devices := g.devicesOf(leases)
	if err := g.lockAll(devices); err != nil {
		return nil, err
	}
	var locks []*leaseLock
	for _, device := range devices {
		g.locks[device].writers++
		locks = append(locks, g.locks[device])
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, lock := range locks {
			lock.writers--
			lock.written = time.Now()
			pace.Nudge(g.unsettled)
		}
	}, nil
}

// devicesOf sorts them alike on every server, so that of two that want the same, one gets all.
func (g *GPUs) devicesOf(leases []ledger.Lease) (devices []gpulock.Device) {
	for _, lease := range leases {
		present := g.devices[lease.Node]
		for _, index := range (lease.GPUs & framework.FirstGPUs(len(present))).Indexes() {
			devices = append(devices, present[index])
		}
	}
	slices.Sort(devices)
	return slices.Compact(devices)
}

func (g *GPUs) lockAll(devices []gpulock.Device) error {
	var added []gpulock.Device
	for _, device := range devices {
		if g.locks[device] != nil {
			continue
		}
		lock, err := device.LeaseLock().TryLock(g.cluster)
		if err != nil {
			g.unlock(added...)
			return err
		}
		g.locks[device] = &leaseLock{Lock: lock}
		added = append(added, device)
	}
	// The task of a server that has died has only its own lock.
	if len(g.foreignHolders(devices)) > 0 {
		g.unlock(added...)
		return gpulock.ErrHeld
	}
	return nil
}

func (g *GPUs) unlock(devices ...gpulock.Device) {
	for _, device := range devices {
		g.locks[device].Release()
		delete(g.locks, device)
	}
}

// Run keeps the locks in step with the ledger, and wakes waiting jobs when another server
// frees a GPU. It frees all locks when ctx ends.
func (g *GPUs) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { g.awaitForeignEnds(ctx) })
	// The watch also fires when it is set, so a restarted server locks what it had leased.
	freed := g.ledger.WatchFreed(ctx)
	for ctx.Err() == nil {
		var again <-chan time.Time
		if !g.settle(ctx) {
			again = time.After(settlePeriod)
		}
		select {
		case <-ctx.Done():
		case <-freed:
		case <-g.unsettled:
		case <-again:
		}
	}
	running.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unlock(slices.Collect(maps.Keys(g.locks))...)
}

// settle locks exactly what the ledger has leased, and reports whether that is nothing.
func (g *GPUs) settle(ctx context.Context) (idle bool) {
	began := time.Now()
	machines, err := g.ledger.Machines(ctx)
	if err != nil {
		g.log.WithError(err).Debug("Cannot read which GPUs are leased")
		return false
	}
	var leases []ledger.Lease
	for _, machine := range machines {
		machine.DropExpired(began)
		leases = append(leases, machine.Leases...)
	}
	leased := g.devicesOf(leases)

	g.mu.Lock()
	defer g.mu.Unlock()
	for device, lock := range g.locks {
		if lock.writers == 0 && lock.written.Before(began) && !slices.Contains(leased, device) {
			g.unlock(device)
			g.unleased[device] = time.Now()
		}
	}
	for _, device := range leased {
		if g.locks[device] != nil {
			continue
		}
		// If another server took the GPU while this one was down, the task will find it so, and move.
		if err := g.lockAll([]gpulock.Device{device}); err != nil && !errors.Is(err, gpulock.ErrHeld) {
			g.log.WithError(err).Warnf("Cannot lock %s", device)
		}
	}
	return len(g.locks) == 0 && len(leased) == 0
}

func (g *GPUs) awaitForeignEnds(ctx context.Context) {
	due := false
	for pace.Sleep(ctx, probePeriod) == nil {
		due = g.forgetEnded() || due
		if due {
			due = g.ledger.SignalFreed(ctx) != nil
		}
	}
}

// forgetEnded reports whether any foreign lock has been freed since the last call.
func (g *GPUs) forgetEnded() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := len(g.foreign)
	maps.DeleteFunc(g.foreign, func(name gpulock.Name, _ bool) bool { return !name.Held() })
	return len(g.foreign) < before
}
