// Package ledger is what all AMs share in the store: the leases of GPUs and
// ports, which stock YARN does not track, the quarantines, the pending jobs with
// their reservations, and the containers that jobs have borrowed. A lease has these states:
//
//	        Intend           Hold            Release, Sweep
//	(none) ───────► intent ───────► held ─────────────────► (none)
//	   ▲              │
//	   └──────────────┘ expires, or yields to a Hold
//
// An intent is made with the ask to YARN, and only steers other AMs away. A lease
// is held from the grant until the container is given back, and outlives its AM.
// Held leases never overlap: each machine has one record, changed by
// compare-and-set.
package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heddle/heddle/zkstore"
)

// The ledger's folders, and the keys of those that hold one record each.
const (
	machinesFolder    = "Machines"
	pendingJobsFolder = "Waiters"
	borrowersFolder   = "Borrowers"
	topologiesFolder  = "Topologies"
	freedFolder       = "Freed"
	clusterFolder     = "Cluster"

	quarantinesKey = "Quarantines"
	demandKey      = "Demand"
)

// Ledger gives the store's ledger records their meaning.
type Ledger struct {
	records zkstore.Table
}

// New returns the ledger in the given records, whose fence its writes pass.
func New(records zkstore.Table) Ledger { return Ledger{records} }

// SignalFreed wakes the AMs that wait for capacity.
func (l Ledger) SignalFreed(ctx context.Context) error { return l.records.Touch(ctx, freedFolder) }

// WatchFreed signals freed capacity until ctx ends.
func (l Ledger) WatchFreed(ctx context.Context) <-chan struct{} {
	return l.records.WatchFolder(ctx, freedFolder)
}

// Sweep removes the leases and pending jobs that have expired, or whose applications have
// ended, and the loans and untested quarantines that such an application has left.
func (l Ledger) Sweep(ctx context.Context, now time.Time, ended func(applicationID string) bool) error {
	dead := func(lease Lease) bool { return lease.Expired(now) || ended(lease.Application) }
	freed, err := l.ReleaseWhere(ctx, dead)
	if err != nil {
		return err
	}
	if err := l.sweepBorrowers(ctx, ended); err != nil {
		return err
	}
	pending, err := readAll[PendingJob](ctx, l, pendingJobsFolder)
	if err != nil {
		return err
	}
	for _, application := range slices.Sorted(maps.Keys(pending)) {
		if ended(application) || pending[application].Expires.Before(now) {
			if _, err := l.RemovePendingJob(ctx, application); err != nil {
				return err
			}
			freed = true
		}
	}
	lifted, err := l.reviseQuarantines(ctx, func(q *Quarantine) (keep bool) { return q.OnTrialIn == "" || !ended(q.OnTrialIn) })
	if !freed && !lifted {
		return err
	}
	return errors.Join(err, l.SignalFreed(ctx))
}

// ReleaseWhere removes the leases that match, from every machine, and reports
// whether there were any.
func (l Ledger) ReleaseWhere(ctx context.Context, match func(Lease) bool) (bool, error) {
	machines, err := l.Machines(ctx)
	if err != nil {
		return false, err
	}
	released := false
	for _, name := range slices.Sorted(maps.Keys(machines)) {
		if !slices.ContainsFunc(machines[name].Leases, match) {
			continue
		}
		released = true
		if err := l.UpdateMachine(ctx, name, func(m *Machine) { m.Leases = slices.DeleteFunc(m.Leases, match) }); err != nil {
			return false, err
		}
	}
	return released, nil
}

// update changes one record by compare-and-set, calling change again whenever
// another writer was quicker. A record that becomes empty is deleted, and one
// that does not change is not written.
func update[T any](ctx context.Context, l Ledger, folder, key string, change func(*T) (empty bool)) error {
	for {
		value, entry, err := read[T](ctx, l, folder, key)
		if err != nil {
			return err
		}
		var data []byte
		if empty := change(&value); !empty {
			data, err = json.Marshal(value)
			if err != nil {
				return err
			}
		}
		if bytes.Equal(data, entry.Data) {
			return nil
		}
		entry.Data = data
		_, err = l.records.Commit(ctx, entry)
		if err == nil {
			return nil
		}
		if !errors.Is(err, zkstore.ErrConflict) {
			return fmt.Errorf("write ledger record %s/%s: %w", folder, key, err)
		}
	}
}

func read[T any](ctx context.Context, l Ledger, folder, key string) (value T, entry zkstore.Entry, err error) {
	entry, err = l.records.Get(ctx, folder, key)
	if err != nil {
		return value, entry, fmt.Errorf("read ledger record %s/%s: %w", folder, key, err)
	}
	value, err = decode[T](entry)
	return value, entry, err
}

func readAll[T any](ctx context.Context, l Ledger, folder string) (map[string]T, error) {
	entries, err := l.records.ReadAll(ctx, folder)
	if err != nil {
		return nil, fmt.Errorf("read ledger folder %s: %w", folder, err)
	}
	values := make(map[string]T, len(entries))
	for _, entry := range entries {
		values[entry.Key], err = decode[T](entry)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

func decode[T any](entry zkstore.Entry) (value T, err error) {
	if entry.Data == nil {
		return value, nil
	}
	if err := json.Unmarshal(entry.Data, &value); err != nil {
		return value, fmt.Errorf("%w: ledger record %s/%s: %w", zkstore.ErrDamaged, entry.Folder, entry.Key, err)
	}
	return value, nil
}
