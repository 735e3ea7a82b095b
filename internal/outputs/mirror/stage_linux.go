package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// maxCopiedBytes is the largest file that is copied before it is sent, whatever its past.
	maxCopiedBytes = 1 << 20
	// clockTick is the longest that two writes can lie apart and give a file the same time.
	clockTick = 10 * time.Millisecond
)

var errMoved = errors.New("a file has changed since the scan")

// staging is what a Mirror has sent to one outputs.Store, and is not yet committed.
type staging struct {
	dir string
	// sent finds a staged file, so that a round which was called off wastes no transfer.
	sent map[sentFile]string
	// pending is what the last Stage has offered, until its fate is known.
	pending *offer
	// distrustMoves is set by a commit that has failed, as one does if a file that this
	// task has renamed is no longer what it stored.
	distrustMoves bool
	// rewritten are the files that changed in place while they were being sent.
	rewritten map[string]bool
	batches   int
}

type sentFile struct {
	outputs.Entry
	identity
}

type offer struct {
	*snapshot
	commit string
}

// transfer is a file on its way to the store.
type transfer struct {
	file
	// pinned is a link to the file or, if copied, a copy. The task may then delete or replace
	// the file, and the checkpoint that was scanned is still sent whole.
	pinned string
	copied bool
	staged string
}

// stage sends the middle scan's changes.
func (m *Mirror) stage(ctx context.Context, order protocol.SaveOrder) (protocol.SaveReport, error) {
	defer m.unpause()
	defer os.RemoveAll(m.scratch("pinned", ""))
	scanned := m.middle
	if scanned == nil {
		return protocol.SaveReport{}, nil
	}
	if len(scanned.changed)+len(scanned.removed)+len(scanned.folders) == 0 {
		return protocol.SaveReport{Still: true}, nil
	}
	dir := path.Join(order.Staging, protocol.StagingName(m.Container, m.run))
	changes, transfers := m.describeChanges(scanned, dir)
	changes.Folders = m.describeFolders(scanned, order.SeveralRename)
	err := m.pin(transfers)
	m.unpause()
	if err == nil {
		err = m.send(ctx, transfers)
	}
	if errors.Is(err, errMoved) {
		return protocol.SaveReport{}, nil
	}
	name := path.Join(dir, "changes")
	if err == nil {
		err = changes.Write(ctx, m.Tree, name)
	}
	if err != nil {
		return protocol.SaveReport{}, err
	}
	m.staging.pending = &offer{scanned, order.Commit}
	return protocol.SaveReport{Still: true, Changes: name}, nil
}

func (m *Mirror) describeChanges(scanned *snapshot, dir string) (changes outputs.Changes, transfers []*transfer) {
	changes.Task = m.Task
	m.staging.batches++
	// A file is staged under its own name, so that a name which the store refuses fails here
	// and not in the journal.
	batch := path.Join(dir, strconv.Itoa(m.staging.batches))
	for name := range scanned.removed {
		changes.Removed = append(changes.Removed, name)
		for dir := path.Dir(name); outputs.IsAside(dir); dir = path.Dir(dir) {
			changes.Removed = append(changes.Removed, dir) // It stays unless it is empty.
		}
	}
	movable := m.movable(scanned)
	for name, f := range scanned.changed {
		old, stored := m.committed[name]
		if stored && old.Mode.IsDir() != f.Mode.IsDir() {
			changes.Removed = append(changes.Removed, name)
		}
		put := outputs.Put{Entry: f.Entry, Rewritten: f.rewritten, Replaces: old.Entry}
		if f.Mode.IsRegular() {
			put.Written = m.link.masterTime(time.Unix(0, f.modified))
		}
		source := movable[f.identity]
		put.Moved = source.Name != "" && source.Size == f.Size && source.Mode == f.Mode
		put.From = m.staging.sent[sentFile{f.Entry, f.identity}]
		switch {
		case put.Moved:
			put.From = source.Name
			delete(movable, f.identity)
		case put.From == "":
			put.From = path.Join(batch, name)
			transfers = append(transfers, &transfer{file: f, staged: put.From})
		}
		if f.Mode.IsDir() {
			put.From = ""
		}
		changes.Puts = append(changes.Puts, put)
	}
	return changes, transfers
}

func (m *Mirror) describeFolders(scanned *snapshot, severalRename bool) (changes []outputs.FolderChange) {
	for _, event := range scanned.folders {
		if !severalRename || !scanned.reused[event.from] {
			changes = append(changes, outputs.FolderChange{From: event.from, To: event.to, At: m.link.masterTime(event.at)})
		}
	}
	return changes
}

// movable finds the committed files that have lost their name, and may have another.
func (m *Mirror) movable(scanned *snapshot) map[identity]file {
	files := map[identity]file{}
	for name, old := range m.committed {
		_, replaced := scanned.changed[name]
		if (replaced || scanned.removed[name]) && old.identity != (identity{}) && !m.staging.distrustMoves {
			files[old.identity] = old
		}
	}
	return files
}

// pin links all files first, which is quick, and then copies those that are likely to be
// written in place.
func (m *Mirror) pin(transfers []*transfer) error {
	if err := os.MkdirAll(m.scratch("pinned", ""), 0o755); err != nil {
		return err
	}
	files := slices.DeleteFunc(slices.Clone(transfers), func(t *transfer) bool { return !t.Mode.IsRegular() })
	slices.SortFunc(files, func(a, b *transfer) int { return cmp.Compare(a.Size, b.Size) })
	for i, t := range files {
		if m.ended { // Nothing can touch it now, and the working folder may be on another disk.
			t.pinned = cmp.Or(t.local, m.local(t.Name))
			continue
		}
		t.pinned = m.scratch("pinned", strconv.Itoa(i))
		err := os.Link(cmp.Or(t.local, m.local(t.Name)), t.pinned)
		if errors.Is(err, fs.ErrNotExist) {
			return errMoved
		}
		if err != nil {
			return err
		}
	}
	for _, t := range files {
		inPlace := m.committed[t.Name].inode == t.inode || m.staging.rewritten[t.Name]
		if m.ended || t.growing || t.Size > maxCopiedBytes && !inPlace {
			continue
		}
		if t.Size > maxCopiedBytes {
			m.unpause()
		}
		if err := t.copy(); err != nil {
			return err
		}
	}
	return nil
}

func (t *transfer) copy() error {
	copied, err := os.Create(t.pinned + ".copy")
	if err != nil {
		return err
	}
	err = t.read(func(content io.Reader) error {
		_, err := io.Copy(copied, content)
		return err
	})
	t.pinned = copied.Name()
	t.copied = true
	return errors.Join(err, copied.Close())
}

// read gives the content that was scanned, or fails with errMoved.
func (t *transfer) read(consume func(io.Reader) error) error {
	if !t.copied && !t.growing {
		// Once the file's time has passed, no write can go unnoticed.
		time.Sleep(min(clockTick, time.Until(time.Unix(0, t.modified).Add(clockTick))))
	}
	source, err := os.Open(t.pinned)
	if errors.Is(err, fs.ErrNotExist) {
		return errMoved
	}
	if err != nil {
		return err
	}
	defer source.Close()
	err = consume(io.LimitReader(source, t.Size))
	info, statErr := source.Stat()
	switch {
	case statErr != nil:
		return statErr
	case info.Size() < t.Size, !t.copied && !t.growing && (info.Size() != t.Size || identityOf(info) != t.identity):
		return errMoved
	}
	return err
}

func (m *Mirror) send(ctx context.Context, transfers []*transfer) error {
	var mu sync.Mutex
	return outputs.InParallel(ctx, transfers, func(ctx context.Context, t *transfer) error {
		entry := t.Entry
		entry.Name = t.staged
		create := func(content io.Reader) error { return m.Tree.Create(ctx, entry, content) }
		var err error
		if t.Mode.IsRegular() {
			err = t.read(create)
		} else {
			err = create(nil)
		}
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			m.staging.sent[sentFile{t.Entry, t.identity}] = t.staged
			return nil
		}
		m.discard(ctx, t.staged)
		if errors.Is(err, errMoved) {
			m.staging.rewritten[t.Name] = true
			return err
		}
		// The staged name differs with each try, and would make each failure look new.
		return fmt.Errorf("send %q: %s", t.Name, strings.ReplaceAll(err.Error(), strings.TrimSuffix(t.staged, t.Name), ""))
	})
}

// salvage is for a run whose changes cannot be committed. It sets aside as many as the store
// still takes, the smallest first, so that one file too large does not cost all.
func (m *Mirror) salvage(ctx context.Context) (count int) {
	unsaved, err := m.scan()
	if err != nil {
		return 0
	}
	for _, f := range slices.SortedFunc(maps.Values(unsaved.changed), func(a, b file) int { return cmp.Compare(a.Size, b.Size) }) {
		if !f.Mode.IsRegular() {
			continue
		}
		t, entry := transfer{file: f, pinned: cmp.Or(f.local, m.local(f.Name))}, f.Entry
		if !outputs.Within(f.Name, outputs.UnfinishedDir) {
			entry.Name = m.unfinishedName(f.Name)
		}
		if t.read(func(content io.Reader) error { return m.Tree.Create(ctx, entry, content) }) != nil {
			m.discard(ctx, entry.Name)
			break
		}
		count++
	}
	return count
}

// discard removes a part of a file, which would otherwise fill a store that is nearly full.
func (m *Mirror) discard(ctx context.Context, staged string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = m.Tree.RemoveAll(ctx, staged) // The next commit removes it otherwise.
}

// settle learns from any order what became of the last offer.
func (m *Mirror) settle(order protocol.SaveOrder) {
	if order.Staging == "" { // The AM cannot reach the store, and does not know either.
		return
	}
	pending, sameStore := m.staging.pending, order.Staging == m.staging.dir
	committed := pending != nil && pending.commit == order.Committed.ID
	switch {
	case committed:
		m.accept(pending, order.Committed)
	case pending != nil && !sameStore:
		m.doubtPending()
	}
	m.staging.pending = nil
	if committed || !sameStore {
		m.staging.dir = order.Staging
		m.staging.sent = map[sentFile]string{}
	}
}

func (m *Mirror) accept(saved *offer, commit protocol.Commit) {
	maps.DeleteFunc(m.committed, func(name string, _ file) bool { return saved.removed[name] })
	maps.Copy(m.committed, saved.changed)
	m.watcher.forget(saved.events)
	m.staging.distrustMoves = false
	m.busySince = time.Time{}
	m.savedAt = time.Now()
	if m.has == nil || commit.After == nil || *m.has != *commit.After {
		m.has = nil
		return
	}
	m.has = &commit.ID
}

// doubtPending is for an offer that may or may not have been committed. Its names are
// marked so that the next commit writes or removes each of them.
func (m *Mirror) doubtPending() {
	pending := m.staging.pending
	if pending == nil {
		return
	}
	for name, f := range pending.changed {
		m.committed[name] = file{Entry: outputs.Entry{Mode: f.Mode}}
	}
	for name := range pending.removed {
		m.committed[name] = file{Entry: outputs.Entry{Mode: m.committed[name].Mode}}
	}
	m.staging.pending = nil
	m.staging.distrustMoves = true
	m.staging.sent = map[sentFile]string{}
	m.has = nil
}
