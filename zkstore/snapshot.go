package zkstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/heddle/heddle/framework"
)

// Snapshot is what the store holds about a name, less tasks and their history.
// The parts are read one after another, not at one instant.
type Snapshot struct {
	Name string
	// Active is set by every write that Heddle makes to the request or the record,
	// until the leader retires the name. Only active names are worth watching.
	Active bool
	// UID is the request's, and is empty if there is no request.
	UID string
	// Run is the request's number among the runs of the name. With no request it is the
	// number that the next will have.
	Run int
	// RequestStat orders the request's creation and last write among all writes.
	RequestStat Stat
	// Request is nil if there is no request or, with Invalid set, a bad one.
	Request *framework.Request
	Invalid *InvalidRequestError
	// Record is nil until the service has seen the request.
	Record *Record
	// Job is nil unless the record is Live.
	Job *Job

	mark, record, pulse Stat
}

// Stamp is enough of a Snapshot to tell whether it is out of date.
type Stamp struct{ mark, request, pulse int64 }

// Stamp covers the Job only if the snapshot was read with a watcher.
func (s *Snapshot) Stamp() Stamp {
	return Stamp{mark: s.mark.Modified, request: s.RequestStat.Modified, pulse: s.pulse.Modified}
}

// Changed reports whether a name has changed since its stamp. It decodes nothing,
// and so costs a poll far less than a Snapshot.
func (s *Store) Changed(ctx context.Context, name string, since Stamp) (bool, error) {
	paths, stamps := []string{markPath(name), requestPath(name)}, []int64{since.mark, since.request, since.pulse}
	if IsEarlierRun(name) {
		paths[1] = runPath(name)
	}
	if since.pulse != 0 {
		paths = append(paths, pulsePath(name))
	}
	for i, path := range paths {
		_, stat, err := s.backend.Get(ctx, path, nil)
		if ignoreNotFound(err) != nil {
			return false, err
		}
		if stat.Modified != stamps[i] {
			return true, nil
		}
	}
	return false, nil
}

// Snapshot reads a name, which need not exist. If the name is active and the
// watcher is not nil, the watcher is woken once when Heddle next changes any
// part. A request that another client writes does not wake it.
func (s *Store) Snapshot(ctx context.Context, name string, watcher *Watcher) (Snapshot, error) {
	_, mark, err := s.backend.Get(ctx, markPath(name), watcher)
	if ignoreNotFound(err) != nil {
		return Snapshot{}, fmt.Errorf("read framework %s: %w", name, err)
	}
	snapshot := Snapshot{Name: name, Active: err == nil, mark: mark}
	if IsEarlierRun(name) {
		err = s.readEarlierRun(ctx, &snapshot)
		return snapshot, err
	}

	// The record comes before the request, so that it is never the newer of the two.
	var record Record
	snapshot.record, err = s.read(ctx, recordPath(name), &record)
	if err == nil {
		snapshot.Record = &record
	} else if !errors.Is(err, ErrNotFound) {
		return Snapshot{}, fmt.Errorf("read the status of framework %s: %w", name, err)
	}

	request, stat, err := s.readRequest(ctx, name)
	snapshot.RequestStat = stat
	switch {
	case err == nil:
		snapshot.UID = request.UID
		snapshot.Request = &request.Request
	case errors.As(err, &snapshot.Invalid):
		snapshot.UID = snapshot.Invalid.UID
	case !errors.Is(err, ErrNotFound):
		return Snapshot{}, err
	}

	snapshot.Run, err = s.runOf(ctx, &snapshot)
	if err != nil {
		return Snapshot{}, err
	}
	if snapshot.UID != "" && snapshot.UID != record.UID {
		// If the request has gone since it was read, the number is that of its successor.
		if _, now, err := s.backend.Get(ctx, requestPath(name), nil); ignoreNotFound(err) != nil {
			return Snapshot{}, err
		} else if now.Created != stat.Created {
			return s.Snapshot(ctx, name, watcher)
		}
	}
	if !record.Live() {
		return snapshot, nil
	}
	if watcher != nil {
		_, snapshot.pulse, err = s.backend.Get(ctx, pulsePath(name), watcher)
		if ignoreNotFound(err) != nil {
			return Snapshot{}, err
		}
	}
	snapshot.Job, err = s.liveJob(ctx, name, &record)
	return snapshot, err
}

func (s *Store) liveJob(ctx context.Context, name string, record *Record) (*Job, error) {
	job, err := s.Job(ctx, name)
	if errors.Is(err, ErrDamaged) {
		// The AM writes this record, and runs as a user. If damage to it were an error, the
		// framework could never be stopped. So it counts as empty.
		err = nil
	}
	if err != nil || job.UID != record.UID || job.Attempt != record.Attempt {
		return &Job{UID: record.UID, Attempt: record.Attempt}, ignoreNotFound(err)
	}
	return &job, nil
}

// ActiveNames lists the active names, and counts how often a name has joined or
// left them: a reader that can explain fewer changes has missed a name. The
// watcher, if not nil, is woken once when the list changes.
func (s *Store) ActiveNames(ctx context.Context, watcher *Watcher) (names []string, changes int32, err error) {
	names, stat, err := s.names(ctx, activePath, watcher)
	return names, stat.ChildChanges, err
}

// Retire ends a name's being active, unless it has changed since the snapshot,
// in which case it returns ErrConflict.
func (l *Leader) Retire(ctx context.Context, snapshot Snapshot) error {
	if !snapshot.Active {
		return nil
	}
	return ignoreNotFound(l.store.commit(ctx, l.fence, []Op{deleteOp(markPath(snapshot.Name), snapshot.mark.Version)}, nil))
}

// DeleteRequest deletes the request that a snapshot saw. It returns ErrConflict
// if the request has changed since.
func (l *Leader) DeleteRequest(ctx context.Context, snapshot Snapshot) error {
	return l.store.deleteRequest(ctx, l.fence, snapshot.Name, &snapshot.RequestStat)
}

// UpdateRequest is Store.UpdateRequest behind the leader's fence.
func (l *Leader) UpdateRequest(ctx context.Context, name string, change func(*Request) error) error {
	return l.store.updateRequest(ctx, l.fence, name, change)
}
