package zkstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/outputs"
)

const (
	// MaxFrameworkAttempts is how many finished attempts a Record keeps.
	MaxFrameworkAttempts = 32

	maxApplicationDiagnosticsBytes = 64 << 10
	maxAttemptDiagnosticsBytes     = 2 << 10
	maxMessageBytes                = 4 << 10
	maxHangReportBytes             = 8 << 10
	maxSpareMessageBytes           = 256
)

// Record is what the service knows about one life of a framework's name.
type Record struct {
	UID string `json:"uid"`
	// Attempt numbers the framework's applications. It only rises.
	Attempt int              `json:"attempt"`
	Status  framework.Status `json:"status"`
	// Request is the last valid request, or nil if there has been none. While an
	// old version is being ended, it is already the new version's.
	Request *framework.Request `json:"request,omitempty"`
	// History holds the latest finished attempts, oldest first.
	History []FrameworkAttempt `json:"history,omitempty"`
	// Outputs is nil until the service has chosen the place.
	Outputs *outputs.Place `json:"outputs,omitempty"`
	// Packed is set once the run has ended and been packed. Saving the record without it
	// unpacks the run, for a new attempt.
	Packed *Packed `json:"packed,omitempty"`
	// Private is the service's own.
	Private json.RawMessage `json:"private,omitempty"`
}

// FrameworkAttempt is the record of one finished application.
type FrameworkAttempt struct {
	Attempt            int     `json:"frameworkAttempt"`
	FrameworkVersion   int     `json:"frameworkVersion"`
	ApplicationID      *string `json:"applicationId"`
	TrackingURL        *string `json:"applicationTrackingUrl"`
	LaunchedTimestamp  *int64  `json:"applicationLaunchedTimestamp"`
	CompletedTimestamp *int64  `json:"applicationCompletedTimestamp"`
	// MasterLogURL leads to the log of the application's last AM.
	MasterLogURL string `json:"masterLogUrl,omitempty"`
	framework.ApplicationExit
}

// Live reports whether the record's application may be running, which is when
// its AM may claim the framework and write.
func (r *Record) Live() bool {
	switch r.Status.FrameworkState {
	case framework.ApplicationCreated, framework.ApplicationLaunched, framework.ApplicationWaiting, framework.ApplicationRunning:
		return true
	}
	return false
}

// Record returns ErrNotFound until the service has seen the framework. After a
// deletion it may be that of an earlier life: compare its UID with the request's.
func (s *Store) Record(ctx context.Context, name string) (Record, error) {
	var record Record
	if _, err := s.read(ctx, recordPath(name), &record); err != nil {
		return Record{}, fmt.Errorf("read the status of framework %s: %w", name, err)
	}
	return record, nil
}

// RecordNames lists the frameworks that have a Record.
func (s *Store) RecordNames(ctx context.Context) ([]string, error) {
	names, _, err := s.names(ctx, statusesPath, nil)
	return names, err
}

// SaveRecord writes a framework's record and marks the framework active. In the
// same step, a record that becomes Live lets that attempt's AMs in, one that
// ceases to be fences them for good, and a new attempt starts with no job status
// and no tasks. Long texts and the history are cut to their bounds.
//
// A record of another life must be removed first.
func (l *Leader) SaveRecord(ctx context.Context, name string, record Record) error {
	data, err := encodeRecord(record)
	if err == nil {
		err = retryOnConflict(ctx, func() error { return l.writeRecord(ctx, name, &record, data) })
	}
	if err != nil {
		return fmt.Errorf("save the status of framework %s: %w", name, err)
	}
	return nil
}

func (l *Leader) writeRecord(ctx context.Context, name string, record *Record, data []byte) error {
	s, path := l.store, recordPath(name)
	noJob := encodePlain(Job{UID: record.UID, Attempt: record.Attempt})
	var old Record
	stat, err := s.read(ctx, path, &old)
	ops := []Op{setOp(path, data, stat.Version)}
	switch {
	case errors.Is(err, ErrNotFound):
		ops = []Op{
			createOp(path, data), createOp(jobPath(name), noJob), createOp(revisionPath(name), nil),
			createOp(tasksPath(name), nil), createOp(historyPath(name), nil),
		}
	case err != nil:
		return err
	case old.UID != record.UID || old.Attempt > record.Attempt || reopens(&old, record):
		if err := l.Confirm(ctx); err != nil {
			return err
		}
		return fmt.Errorf("%w: it is at attempt %d of life %s, in state %s", ErrConflict, old.Attempt, old.UID, old.Status.FrameworkState)
	case old.Packed != nil && record.Packed == nil && old.Attempt == record.Attempt:
		return fmt.Errorf("%w: it has been packed", ErrConflict)
	case old.Packed != nil && record.Packed == nil:
		job, err := l.unpackOps(ctx, name, &old, noJob)
		if err != nil {
			return err
		}
		ops = append(ops, job...)
	case old.Attempt != record.Attempt:
		// With no role sizes the old shards count for nothing, and the next AM clears them.
		job, err := s.successorJob(ctx, name, record)
		if err != nil {
			return err
		}
		ops = append(ops, setOp(jobPath(name), job, AnyVersion), setOp(revisionPath(name), nil, AnyVersion))
	}
	gate, err := s.gateOps(ctx, name, &old, record)
	if err != nil {
		return err
	}
	mark, err := s.upsertOp(ctx, markPath(name), nil)
	if err != nil {
		return err
	}
	err = s.commit(ctx, l.fence, ownedBy(record.UID, slices.Concat(ops, gate, []Op{mark})), s.holds(ctx, path, data))
	if opErr, ok := errors.AsType[*OpError](err); ok && opErr.Path != path && opErr.Path != mark.Path {
		// Nobody else creates or deletes these nodes, so trying again would not help.
		return damaged(opErr.Path, opErr.Err)
	}
	return err
}

// reopens reports whether saving next would let in the AMs of an ended attempt.
func reopens(old, next *Record) bool {
	return next.Live() && old.Attempt == next.Attempt && !old.Live() && old.Status.FrameworkState != framework.FrameworkWaiting
}

// gateOps returns the writes that close the gate of an attempt that is no longer live,
// and open that of one that has become so. See gatePath.
func (s *Store) gateOps(ctx context.Context, name string, old, next *Record) ([]Op, error) {
	if old.Live() && next.Live() && old.Attempt == next.Attempt {
		return nil, nil
	}
	var ops []Op
	if old.Live() {
		for _, path := range []string{gatePath(name, old.UID, old.Attempt), pulsePath(name)} {
			if _, _, err := s.backend.Get(ctx, path, nil); err == nil {
				ops = append(ops, deleteOp(path, AnyVersion))
			} else if !errors.Is(err, ErrNotFound) {
				return nil, err
			}
		}
	}
	if next.Live() {
		unclaimed := encodePlain(gateRecord{})
		ops = append(ops, createOp(gatePath(name, next.UID, next.Attempt), unclaimed), createOp(pulsePath(name), nil))
	}
	return ops, nil
}

func (r Record) bounded() Record {
	if r.shelved() {
		r.Status.ApplicationExit = boundedExit(r.Status.ApplicationExit, shelvedDiagnosticsBytes)
		r.History = nil
		r.Status.HangReport = ""
		r.Status.Goodput = r.Status.Goodput.Brief()
	}
	r.Status.ApplicationExit = boundedExit(r.Status.ApplicationExit, maxApplicationDiagnosticsBytes)
	r.Status.WaitingReason = clip(r.Status.WaitingReason, maxMessageBytes)
	r.Status.RestartReason = clip(r.Status.RestartReason, maxMessageBytes)
	r.Status.HangReport = clip(r.Status.HangReport, maxHangReportBytes)
	r.Status.RequestError = clip(r.Status.RequestError, maxMessageBytes)
	r.History = slices.Clone(r.History[max(0, len(r.History)-MaxFrameworkAttempts):])
	for i := range r.History {
		r.History[i].ApplicationExit = boundedExit(r.History[i].ApplicationExit, maxAttemptDiagnosticsBytes)
	}
	return r
}

func boundedExit(exit framework.ApplicationExit, diagnosticsBytes int) framework.ApplicationExit {
	exit.ExitDiagnostics = clipped(exit.ExitDiagnostics, diagnosticsBytes)
	exit.ExitDescription = clipped(exit.ExitDescription, min(diagnosticsBytes, maxMessageBytes))
	exit.TriggerMessage = clipped(exit.TriggerMessage, min(diagnosticsBytes, maxMessageBytes))
	return exit
}

// RemoveRecord deletes a framework's record, tasks and history. The record goes
// last, so a removal that is cut short is found and can be repeated.
func (l *Leader) RemoveRecord(ctx context.Context, name string) error {
	s, path := l.store, recordPath(name)
	err := retryOnConflict(ctx, func() error {
		if _, _, err := s.backend.Get(ctx, path, nil); err != nil {
			return ignoreNotFound(err)
		}
		ops, err := s.descendants(ctx, path)
		if err != nil {
			return err
		}
		mark, err := s.upsertOp(ctx, markPath(name), nil)
		if err != nil {
			return err
		}
		all := batches(append(ops, deleteOp(path, AnyVersion)))
		all[len(all)-1] = append(all[len(all)-1], mark)
		for _, batch := range all {
			if err := s.commit(ctx, l.fence, batch, nil); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("remove the status of framework %s: %w", name, err)
	}
	return nil
}
