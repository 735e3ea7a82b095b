package zkstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/heddle/heddle/framework"
)

const (
	// MaxInlineBytes is the most that a packed record can be allowed.
	MaxInlineBytes = 256 << 10
	// shelvedDiagnosticsBytes is what a record keeps of its diagnostics when they are on the shelf.
	shelvedDiagnosticsBytes = 1 << 10
)

// Packed says where the details of an ended run are, once it has no nodes below its
// record. One of its fields is set, or none if the run never started.
type Packed struct {
	Inline json.RawMessage `json:"inline,omitempty"`
	// Shelved is their key on the Shelf.
	Shelved string `json:"shelved,omitempty"`
}

// details is the part of an ended run that grows with its tasks and attempts.
type details struct {
	Job     Job                               `json:"job"`
	Tasks   map[string][]framework.TaskStatus `json:"tasks,omitempty"`
	History []framework.TaskAttempt           `json:"history,omitempty"`
	// Exit, Attempts, Spans and HangReport are the record's own. They are set only on the shelf.
	Exit       *framework.ApplicationExit `json:"exit,omitempty"`
	Attempts   []FrameworkAttempt         `json:"attempts,omitempty"`
	Spans      []framework.Span           `json:"spans,omitempty"`
	HangReport string                     `json:"hangReport,omitempty"`
}

func (p *Packed) empty() bool { return p.Inline == nil && p.Shelved == "" }

func (r *Record) shelved() bool { return r.Packed != nil && r.Packed.Shelved != "" }

// Pack replaces the nodes below the record of an ended run with one value. That stays in
// the record if the record then has at most inlineBytes, and otherwise goes to the Shelf.
// It returns ErrConflict if the record has changed since the snapshot. It must not run
// beside a SaveRecord of the same name.
func (l *Leader) Pack(ctx context.Context, snapshot Snapshot, inlineBytes int) error {
	s, name := l.store, snapshot.Name
	data, err := s.packedRecord(ctx, name, *snapshot.Record, inlineBytes)
	if err != nil {
		return fmt.Errorf("pack framework %s: %w", name, err)
	}
	below, err := s.descendants(ctx, recordPath(name))
	if err != nil {
		return err
	}
	mark, err := s.upsertOp(ctx, markPath(name), nil)
	if err != nil {
		return err
	}
	// Readers take a missing Job node to mean a packed run, so it goes in the first write.
	ops := []Op{setOp(recordPath(name), data, snapshot.record.Version), mark}
	if at := slices.IndexFunc(below, func(op Op) bool { return op.Path == jobPath(name) }); at >= 0 {
		ops = append(ops, below[at])
		below = slices.Delete(below, at, at+1)
	}
	return l.commitAll(ctx, append(ops, below...))
}

func (l *Leader) commitAll(ctx context.Context, ops []Op) error {
	for _, batch := range batches(ops) {
		if err := l.store.commit(ctx, l.fence, batch, nil); err != nil {
			return err
		}
	}
	return nil
}

// packedRecord encodes a record with the details that are under Statuses/NAME.
func (s *Store) packedRecord(ctx context.Context, name string, record Record, inlineBytes int) ([]byte, error) {
	if record.Packed != nil {
		return encodeRecord(record)
	}
	all, err := s.gatherDetails(ctx, name)
	if err != nil {
		return nil, err
	}
	inline, err := json.Marshal(all)
	if err != nil {
		return nil, err
	}
	record.Packed = &Packed{Inline: inline}
	whole, err := encodeRecord(record)
	fits := func(limit int) bool { return len(whole) <= limit && len(inline) <= maxDecodedBytes/2 }
	if err != nil || fits(inlineBytes) {
		return whole, err
	}
	all.Exit = &record.Status.ApplicationExit
	all.Attempts = record.History
	all.Spans = record.Status.Goodput.Spans
	all.HangReport = record.Status.HangReport
	key, err := s.shelve(all)
	if err != nil && fits(MaxInlineBytes) {
		return whole, nil // A full disk must not keep the name's next run from starting.
	}
	if err != nil {
		return nil, err
	}
	record.Packed = &Packed{Shelved: key}
	return encodeRecord(record)
}

// gatherDetails leaves out what is damaged. An AM writes these nodes and runs as a user,
// who could otherwise block the name for good.
func (s *Store) gatherDetails(ctx context.Context, name string) (all details, err error) {
	all.Job, all.Tasks, err = s.storedTasks(ctx, name)
	if ignoreNotFound(err) != nil && !errors.Is(err, ErrDamaged) {
		return details{}, err
	}
	all.Job.Private = nil
	all.Job.PrivatePieces = nil
	all.Job.Lasting = nil
	if all.Job.Status != nil {
		status := *all.Job.Status
		// The record has taken these in, or they mean nothing after the end.
		status.Goodput = framework.Goodput{}
		status.HangReport = ""
		status.Spares = nil
		all.Job.Status = &status
	}
	all.History, err = s.storedHistory(ctx, name)
	if ignoreNotFound(err) != nil && !errors.Is(err, ErrDamaged) {
		return details{}, err
	}
	return all, nil
}

// unpackOps gives a packed run that is to start again its nodes back, with its history. It
// returns the creation of the Job node, which must go with the record's write.
func (l *Leader) unpackOps(ctx context.Context, name string, old *Record, job []byte) ([]Op, error) {
	all, err := l.store.detailsOf(recordPath(name), old)
	if err != nil && !errors.Is(err, ErrDetailsLost) {
		return nil, err
	}
	pages, err := new(history).add(name, all.History)
	if err != nil {
		return nil, err
	}
	leftovers, err := l.store.descendants(ctx, recordPath(name))
	if err != nil {
		return nil, err
	}
	folders := []Op{createOp(revisionPath(name), nil), createOp(tasksPath(name), nil), createOp(historyPath(name), nil)}
	return []Op{createOp(jobPath(name), job)}, l.commitAll(ctx, ownedBy(old.UID, slices.Concat(leftovers, folders, pages)))
}

// Expand puts back in a snapshot's record what is on the Shelf: its attempts, spans and hang report,
// and the whole of its diagnostics. After ErrDetailsLost the record is as it was, and still tells the result.
func (s *Store) Expand(snapshot *Snapshot) error {
	record := snapshot.Record
	if record == nil || !record.shelved() {
		return nil
	}
	all, err := s.detailsOf(recordPath(snapshot.Name), record)
	if err != nil || all.Exit == nil {
		return err
	}
	record.Status.ApplicationExit = *all.Exit
	record.History = slices.Clone(all.Attempts)
	record.Status.Goodput.Spans = all.Spans
	record.Status.HangReport = all.HangReport
	return nil
}

// detailsOf returns a value that may be shared, and must not be changed.
func (s *Store) detailsOf(path string, record *Record) (all details, err error) {
	switch {
	case record.shelved():
		return s.unshelve(record.Packed.Shelved)
	case record.Packed.empty():
		return details{}, nil
	}
	if err := json.Unmarshal(record.Packed.Inline, &all); err != nil {
		return details{}, damaged(path, err)
	}
	return all, nil
}

// readDetails reads from a run's nodes, and returns its packed details if those turn out
// to be the truth instead. Looking for them last catches a run that is packed meanwhile.
func (s *Store) readDetails(ctx context.Context, name string, readNodes func(name string) error) (*details, error) {
	if IsEarlierRun(name) {
		return s.readEarlierDetails(ctx, name, readNodes)
	}
	nodesErr := readNodes(name)
	if _, _, err := s.backend.Get(ctx, jobPath(name), nil); !errors.Is(err, ErrNotFound) {
		return nil, cmp.Or(nodesErr, err)
	}
	packed, err := s.packedDetails(ctx, recordPath(name))
	if packed == nil {
		return nil, cmp.Or(err, nodesErr)
	}
	return packed, nil
}

// readEarlierDetails also serves a run that has only just been replaced. The nodes of its
// name are still its own for as long as it is not packed.
func (s *Store) readEarlierDetails(ctx context.Context, earlier string, readNodes func(name string) error) (*details, error) {
	if packed, err := s.packedDetails(ctx, runPath(earlier)); packed != nil || err != nil {
		return packed, err
	}
	name, run := framework.SplitRun(earlier)
	underName, nameErr := s.readDetails(ctx, name, readNodes)
	owner, ownerErr := s.Record(ctx, name)
	if packed, err := s.packedDetails(ctx, runPath(earlier)); packed != nil || err != nil {
		return packed, err
	}
	if ownerErr != nil || owner.Run() != run { // A damaged record is removed without CloseRun.
		return nil, cmp.Or(ownerErr, ErrDetailsLost)
	}
	return underName, nameErr
}

// packedDetails is nil for a record that is not packed.
func (s *Store) packedDetails(ctx context.Context, path string) (*details, error) {
	var record Record
	if _, err := s.read(ctx, path, &record); err != nil || record.Packed == nil {
		return nil, err
	}
	all, err := s.detailsOf(path, &record)
	if err != nil {
		return nil, err
	}
	return &all, nil
}
