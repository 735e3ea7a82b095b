package service

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/singleflight"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/zkstore"
)

// Index is one server's memory of every framework. It follows the store within
// milliseconds; Refresh makes a write of this server's own show at once.
type Index struct {
	store *zkstore.Store
	log   logrus.FieldLogger
	// routes may be nil.
	routes *capacity.Routes
	// stale holds the names to read again.
	stale *queue
	// readLocks serialise the reads of a name, so that an older read never overwrites
	// a newer one. Names share them by hash.
	readLocks [256]chan struct{}
	// activeRead is closed once the active names have been read, and allRead once
	// the others have too.
	activeRead, allRead chan struct{}
	// recheck is held while Application reads all the active names, and
	// recheckedAt is when it last began to, with success.
	recheck     chan struct{}
	recheckedAt time.Time

	reads singleflight.Group

	mu      sync.RWMutex
	entries map[string]*entry
	// sorted holds the same entries, and catalog those that are listed.
	sorted        sortedEntries
	catalog       catalog
	byApplication map[string]string
	// displaced are the displaced runs that the catalog has too, by their names without the number.
	displaced map[string]*entry
	// unreadable are the names whose records are damaged or too new.
	unreadable map[string]struct{}
	totalTasks int
	busy       int
	// listener hears of each change, with mu held. Either entry may be nil.
	listener func(old, next *entry)
}

func newIndex(store *zkstore.Store, log logrus.FieldLogger) *Index {
	x := &Index{
		store: store, log: log, stale: newQueue(),
		activeRead: make(chan struct{}), allRead: make(chan struct{}), recheck: make(chan struct{}, 1),
		entries: map[string]*entry{}, byApplication: map[string]string{}, displaced: map[string]*entry{},
		unreadable: map[string]struct{}{}, catalog: catalog{},
	}
	for i := range x.readLocks {
		x.readLocks[i] = make(chan struct{}, 1)
	}
	return x
}

// List returns a page of summaries in order of name, and the After of the next
// page if there is one. A server that has just started waits until it has read
// every framework that could match, since part of a list would pass for the whole.
func (x *Index) List(ctx context.Context, query Query) (page []framework.Summary, next string, err error) {
	found, err := x.find(ctx, query)
	if query.Limit > 0 && len(found) > query.Limit {
		found = found[:query.Limit]
		next = found[len(found)-1].name
	}
	return summariesOf(found), next, err
}

// ListRecent is List in one page, which holds only so many of the frameworks that have
// ended: those that did so last. It also counts the ones that it leaves out.
func (x *Index) ListRecent(ctx context.Context, query Query, ended int) (page []framework.Summary, omitted int, err error) {
	query.Limit = 0
	found, err := x.find(ctx, query)
	var ends []int64
	for _, e := range found {
		if e.ended() {
			ends = append(ends, e.endedAt)
		}
	}
	if len(ends) <= ended {
		return summariesOf(found), 0, err
	}
	slices.Sort(ends)
	omitted = len(ends) - ended
	// Of those that ended in the same millisecond as the first one shown, some may have to go too.
	first := ends[omitted]
	before, _ := slices.BinarySearch(ends, first)
	ties := omitted - before
	found = slices.DeleteFunc(found, func(e *entry) bool {
		if e.ended() && e.endedAt == first {
			ties--
			return ties >= 0
		}
		return e.ended() && e.endedAt < first
	})
	return summariesOf(found), omitted, nil
}

func (x *Index) find(ctx context.Context, query Query) ([]*entry, error) {
	read := x.allRead
	if len(query.States) > 0 && !slices.Contains(query.States, framework.FrameworkCompleted) {
		read = x.activeRead
	}
	if err := await(ctx, read); err != nil {
		return nil, fmt.Errorf("the server is still reading the stored frameworks: %w", err)
	}
	query.Search = strings.ToLower(query.Search)
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.catalog.find(&query), nil
}

func summariesOf(entries []*entry) []framework.Summary {
	summaries := make([]framework.Summary, len(entries))
	for i, e := range entries {
		summaries[i] = e.summary
	}
	return summaries
}

// Summary returns one framework's summary, if the Index has it.
func (x *Index) Summary(name string) (framework.Summary, bool) {
	e := ptr.Value(x.entry(name))
	if !e.listed {
		return framework.Summary{}, false
	}
	return e.summary, true
}

// Owner names the framework whose latest application this is, or returns "".
func (x *Index) Owner(applicationID string) string {
	name, _ := x.owner(applicationID)
	return name
}

// EarlierRun returns NAME@N for one of the earlier runs of a name, or "" if none is kept.
func (x *Index) EarlierRun(name string) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	at, _ := x.sorted.search(name + "@")
	for ; at < len(x.sorted) && strings.HasPrefix(x.sorted[at].name, name+"@"); at++ {
		if x.sorted[at].listed {
			return x.sorted[at].name
		}
	}
	return ""
}

func (x *Index) hasRuns(name string) bool { return x.entry(name) != nil || x.EarlierRun(name) != "" }

// TotalTasks sums taskNumber over the frameworks that have not ended.
func (x *Index) TotalTasks() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.totalTasks
}

// Len is the number of runs, with the earlier ones.
func (x *Index) Len() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.entries)
}

func (x *Index) countIn(state framework.State) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.catalog[catalogKey{state: state}])
}

func (x *Index) unfinished() (entries []*entry) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, state := range States {
		if state != framework.FrameworkCompleted {
			entries = append(entries, x.catalog[catalogKey{state: state}]...)
		}
	}
	return entries
}

// Refresh reads a name from the store into the Index, and returns what it read.
// Call it after writing or deleting a request.
func (x *Index) Refresh(ctx context.Context, name string) (zkstore.Snapshot, error) {
	latest, _ := framework.SplitRun(name) // The runs of a name share a lock.
	lock := x.readLocks[int(crc32.ChecksumIEEE([]byte(latest))>>1)%len(x.readLocks)]
	select {
	case lock <- struct{}{}:
		defer func() { <-lock }()
	case <-ctx.Done():
		return zkstore.Snapshot{}, ctx.Err()
	}
	return x.read(ctx, name)
}

// read is Refresh with the name's lock held.
func (x *Index) read(ctx context.Context, name string) (zkstore.Snapshot, error) {
	old := x.entry(name)
	watcher := &zkstore.Watcher{Wake: func() { x.stale.add(name) }}
	if old != nil && old.active() {
		watcher = old.watcher
	}
	snapshot, err := x.store.Snapshot(ctx, name, watcher)
	if err != nil {
		x.noteUnreadable(name, err)
		return zkstore.Snapshot{}, err
	}
	if old != nil && !old.earlier && old.uid != "" && old.uid != snapshot.UID {
		// The run may have been replaced. It is read under its new name before it leaves the
		// old one, so that no list and no sweep finds it under neither.
		if _, err := x.read(ctx, framework.RunName(name, old.run)); err != nil && !isUnreadable(err) {
			return zkstore.Snapshot{}, err
		}
	}
	var next *entry
	if snapshot.Active || snapshot.UID != "" || snapshot.Record != nil {
		next = newEntry(&snapshot, old, time.Now())
		if snapshot.Active {
			next.watcher = watcher
		}
	}
	x.replace(name, old, next)
	return snapshot, nil
}

// isUnreadable reports whether err is about one framework's records, damaged or too new,
// and not about the store as a whole.
func isUnreadable(err error) bool {
	_, tooNew := errors.AsType[*zkstore.FormatError](err)
	return tooNew || errors.Is(err, zkstore.ErrDamaged)
}

func (x *Index) noteUnreadable(name string, err error) {
	if !isUnreadable(err) {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if _, known := x.unreadable[name]; !known {
		x.unreadable[name] = struct{}{}
		x.log.WithField("framework", name).WithError(err).Error("Cannot read the framework, and leaving it as it is")
	}
}

func (x *Index) unreadableNames() []string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Sorted(maps.Keys(x.unreadable))
}

func (x *Index) replace(name string, old, next *entry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.unreadable, name)
	if old == nil && next == nil {
		return
	}
	x.sorted = x.sorted.with(name, next)
	x.catalog.replace(old, next)
	if old != nil {
		x.count(old, -1)
		if x.byApplication[old.applicationID] == name {
			delete(x.byApplication, old.applicationID)
		}
		delete(x.entries, name)
	}
	if next != nil {
		x.count(next, +1)
		if next.applicationID != "" {
			x.byApplication[next.applicationID] = name
		}
		x.entries[name] = next
		x.learnRoute(next)
	}
	x.listDisplaced(name)
	if x.listener != nil {
		x.listener(old, next)
	}
}

// learnRoute notes where YARN has put an application, which tells where the user's next will go.
func (x *Index) learnRoute(e *entry) {
	if x.routes != nil && e.placedQueue != "" && e.launched != 0 {
		x.routes.Learn(capacity.Tenant{Queue: e.askedQueue, User: e.user}, e.placedQueue, time.UnixMilli(e.launched))
	}
}

// listDisplaced keeps a deleted run in the catalog while it ends, though its name has been taken
// again. A run that was only replaced is there already, as an earlier run.
func (x *Index) listDisplaced(changed string) {
	name, _ := framework.SplitRun(changed)
	x.catalog.replace(x.displaced[name], nil)
	delete(x.displaced, name)
	run := ptr.Value(x.entries[name]).displaced
	if run != nil && !ptr.Value(x.entries[run.name]).listed {
		x.catalog.replace(nil, run)
		x.displaced[name] = run
	}
}

func (x *Index) count(e *entry, sign int) {
	x.totalTasks += sign * e.countedTasks()
	if !e.trigger.atRest {
		x.busy += sign
	}
}

func (x *Index) entry(name string) *entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.entries[name]
}

// filter returns the entries that keep accepts, in order. Keep runs with mu held.
func (x *Index) filter(keep func(*entry) bool) []*entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var kept []*entry
	for _, e := range x.sorted {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

func (x *Index) listen(listener func(old, next *entry)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.listener = listener
}

func (x *Index) idle() bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return pace.Closed(x.activeRead) && x.busy == 0
}

// KeptUIDs returns the uids of the runs that are neither deleted nor expired, and whether
// that is all of them.
func (x *Index) KeptUIDs() (uids map[string]bool, complete bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	uids = make(map[string]bool, len(x.sorted))
	for _, e := range x.sorted {
		uids[e.uid] = true
	}
	return uids, pace.Closed(x.allRead) && len(x.unreadable) == 0
}

// blobsInUse returns the hashes that frameworks need, and whether that is all of them.
func (x *Index) blobsInUse() (hashes map[string]bool, complete bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	hashes = map[string]bool{}
	for _, e := range x.sorted {
		for _, hash := range e.blobs {
			hashes[hash] = true
		}
	}
	return hashes, pace.Closed(x.allRead) && len(x.unreadable) == 0
}
