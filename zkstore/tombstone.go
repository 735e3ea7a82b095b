package zkstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/outputs"
)

// Trace is whose a run is, and where its outputs are. It outlasts the run, as its tombstone.
type Trace struct {
	Name string `json:"-"`
	Run  int    `json:"-"`
	// Deleted is also true of a run that has expired.
	Deleted bool `json:"-"`
	// Live says that its application may be running, as it may for a while after a deletion.
	Live bool `json:"-"`

	UID  string `json:"uid"`
	User string `json:"user"`
	// Outputs is nil if the run has had no place, or ForgetOutputs has been called.
	Outputs *outputs.Place `json:"outputs,omitempty"`
	// BuriedAt is when the tombstone was made, in epoch milliseconds.
	BuriedAt int64 `json:"buriedAt"`
}

func traceOf(name string, record *Record) Trace {
	return Trace{Name: name, Run: record.Run(), UID: record.UID, User: ptr.Value(record.Request).Descriptor.User.Name, Outputs: record.Outputs}
}

// Trace finds NAME or NAME@N, be it the latest run, an earlier one or a deleted one. A
// deleted NAME means its last run. It returns ErrNotFound if nothing is known.
func (s *Store) Trace(ctx context.Context, text string) (Trace, error) {
	name, run := framework.SplitRun(text)
	latest, err := s.Snapshot(ctx, name, nil)
	if err != nil {
		return Trace{}, err
	}
	trace, err := s.traceRun(ctx, &latest, run)
	if err != nil {
		return Trace{}, fmt.Errorf("find framework %s: %w", text, err)
	}
	if record := latest.Record; record != nil && record.UID == trace.UID {
		trace.Live = record.Live()
	}
	return trace, nil
}

func (s *Store) traceRun(ctx context.Context, latest *Snapshot, run int) (Trace, error) {
	name := latest.Name
	if latest.UID != "" && (run == 0 || run == latest.Run) {
		trace := Trace{Name: name, Run: latest.Run, UID: latest.UID}
		if record := latest.Record; record != nil && record.UID == latest.UID {
			trace = traceOf(name, record)
		}
		if latest.Request != nil {
			trace.User = latest.Request.Descriptor.User.Name
		}
		return trace, nil
	}
	if run == 0 {
		run = latest.Run - 1
	}
	var kept Record
	if _, err := s.read(ctx, runPath(framework.RunName(name, run)), &kept); !errors.Is(err, ErrNotFound) {
		return traceOf(name, &kept), err
	}
	trace, _, err := s.tombstone(ctx, name, run)
	if errors.Is(err, ErrNotFound) && latest.Record != nil && latest.Record.Run() == run {
		// The run has been deleted, and is still ending.
		trace = traceOf(name, latest.Record)
		trace.Deleted = true
		return trace, nil
	}
	return trace, err
}

// ResumedPlace returns the outputs that a request goes on with, if the service has yet to
// adopt it. Another user's are never given.
func (s *Store) ResumedPlace(ctx context.Context, snapshot *Snapshot) (*outputs.Place, error) {
	request := snapshot.Request
	if request == nil || request.ResumedRun == 0 || snapshot.Record != nil && snapshot.Record.UID == snapshot.UID {
		return nil, nil
	}
	trace, err := s.Trace(ctx, framework.RunName(snapshot.Name, request.ResumedRun))
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	if trace.User != request.Descriptor.User.Name {
		return nil, nil
	}
	return trace.Outputs, nil
}

func (s *Store) tombstone(ctx context.Context, name string, run int) (Trace, Stat, error) {
	trace := Trace{Name: name, Run: run, Deleted: true}
	stat, err := s.read(ctx, tombstonePath(name, run), &trace)
	return trace, stat, err
}

// tombstoneOps returns no writes if the run has its tombstone.
func (s *Store) tombstoneOps(ctx context.Context, name string, record *Record) ([]Op, error) {
	path := tombstonePath(name, record.Run())
	if _, _, err := s.backend.Get(ctx, path, nil); !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	trace := traceOf(name, record)
	trace.BuriedAt = time.Now().UnixMilli()
	ops, err := s.useNumberOps(ctx, name, trace.Run)
	return append(ops, createOp(path, encodePlain(trace))), err
}

func (l *Leader) bury(ctx context.Context, name string, record *Record) error {
	ops, err := l.store.tombstoneOps(ctx, name, record)
	if err != nil || len(ops) == 0 {
		return err
	}
	return l.store.commit(ctx, l.fence, ops, nil)
}

// ForgetOutputs notes that the outputs of a deleted run are gone. It leaves any other run as it is.
func (s *Store) ForgetOutputs(ctx context.Context, trace Trace) error {
	return retryOnConflict(ctx, func() error {
		stored, stat, err := s.tombstone(ctx, trace.Name, trace.Run)
		if err != nil || stored.UID != trace.UID {
			return ignoreNotFound(err)
		}
		stored.Outputs = nil
		return s.commit(ctx, fence{}, []Op{setOp(tombstonePath(trace.Name, trace.Run), encodePlain(stored), stat.Version)}, nil)
	})
}

// UsedNames lists the names that have had a run replaced or deleted.
func (s *Store) UsedNames(ctx context.Context) ([]string, error) {
	names, _, err := s.names(ctx, namesPath, nil)
	return names, ignoreNotFound(err)
}

// DropTombstones removes the tombstones of a name that were made before cutoff and that needless
// accepts. With the last of them the name's numbers start again, unless it still has runs.
func (l *Leader) DropTombstones(ctx context.Context, name string, cutoff time.Time, needless func(Trace) bool, hasRuns bool) error {
	s := l.store
	var used numbering
	stat, err := s.read(ctx, namePath(name), &used)
	if errors.Is(err, ErrDamaged) {
		return nil
	} else if err != nil {
		return ignoreNotFound(err)
	}
	runs, _, err := s.backend.Children(ctx, namePath(name), nil)
	if err != nil {
		return ignoreNotFound(err)
	}
	var ops []Op
	for _, node := range runs {
		run, _ := strconv.Atoi(node) // Any other node is not found.
		trace, stat, err := s.tombstone(ctx, name, run)
		if err == nil && trace.BuriedAt < cutoff.UnixMilli() && needless(trace) {
			ops = append(ops, deleteOp(tombstonePath(name, run), stat.Version))
		} else if ignoreNotFound(err) != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
	}
	if len(ops) == len(runs) && !hasRuns && used.Since < cutoff.UnixMilli() {
		ops = append(ops, deleteOp(namePath(name), stat.Version))
	}
	for _, batch := range batches(ops) {
		// A write that is refused has met a newer one, and is left to the next call.
		if err := s.commit(ctx, l.fence, batch, nil); err != nil && failedOp(err) < 0 {
			return err
		}
	}
	return nil
}
