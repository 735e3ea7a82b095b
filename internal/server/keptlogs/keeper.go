package keptlogs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/heddle/heddle/internal/base/disk"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/hadoop/aggregated"
	"github.com/heddle/heddle/yarn"
)

const (
	// settleTime is how long an ended container may still write. It is copied at once, in
	// case its node goes, and again after this.
	settleTime = time.Minute
	// runningPeriod is how often a running container is copied, and so the most output
	// that the loss of its node can take with it.
	runningPeriod = 10 * time.Minute
	// Logs that are in no place may be on their way to aggregation, and are looked for
	// during missingPatience. A place that does not answer is tried for failurePatience.
	missingPatience = time.Hour
	failurePatience = 7 * 24 * time.Hour
	// turnTime is how long one run may keep others waiting.
	turnTime = 30 * time.Second
	// containerTimeout frees a turn from a read that never returns.
	containerTimeout = 10 * time.Minute
)

// Config says where logs come from and go to.
type Config struct {
	// Dir is the Keeper's own folder, which all servers share.
	Dir string
	// StreamBytes is the most that is kept of one stream of one attempt.
	StreamBytes int64
	// CheckRoom refuses a write that would leave the disk too full.
	CheckRoom func(bytes int64) error
	// Space is that of the disk, or zero if it is not known.
	Space func() disk.Space
	YARN  *yarn.Client
	// LocalDir is set on the embedded cluster. It gives the log folder of a container, or of
	// an application's AM, or "" if there is none.
	LocalDir func(id string) string
	// Erase is set there too. It removes all that the cluster has of some applications' output.
	Erase func(ctx context.Context, applicationIDs map[string]bool) error
	// Aggregated, unless nil, returns a reader of a user's aggregated logs, or an error that
	// matches fs.ErrNotExist if the cluster aggregates none.
	Aggregated func(ctx context.Context, user string) (*aggregated.Reader, error)
}

// Owner names the run that logs belong to.
type Owner struct{ UID, User string }

// Run is what a run has started so far.
type Run struct {
	Owner
	Containers   []Container
	Applications []Application
	// Completed is when the run ended, in epoch milliseconds, or 0.
	Completed int64
}

// Container is one that has been launched.
type Container struct {
	ID string
	// Node is the host:port of its node's web server.
	Node string
	// FirstRun is the earliest run of a command in it that the history lists.
	FirstRun int
	// Ended is when its latest attempt ended, in epoch milliseconds, or 0.
	Ended   int64
	Running bool
}

// valid matters because ids become paths, and come from an AM, which runs as a user.
func (c Container) valid() bool {
	_, err := yarn.ParseContainerID(c.ID)
	return err == nil && c.Node != "" || c.inProcess()
}

func (c Container) inProcess() bool {
	_, err := yarn.ParseApplicationID(c.ID)
	return err == nil && c.Node == ""
}

// Keeper is safe for concurrent use.
type Keeper struct {
	config Config
	// listings are those that nodes are making.
	listings singleflight.Group

	mu sync.Mutex
	// unfinished spares each turn a read of what the turns before it have done.
	unfinished map[string]*progress

	// grown says that Trim has something new to look at, and settled holds the sizes of the runs that are done.
	grown   atomic.Bool
	settled map[string]disk.Size
}

// progress is how far the copying of a run has come.
type progress struct {
	sync.Mutex
	// states is nil until the run's folder has been read.
	states map[string]copyState
	used   int64
	// retryAt holds the containers whose latest copy failed.
	retryAt map[string]time.Time
	// owed holds the ids whose copies are not final. Keeper.mu guards it, since a turn may be long.
	owed map[string]bool
}

// New does not touch the disk.
func New(config Config) *Keeper {
	return &Keeper{config: config, unfinished: map[string]*progress{}}
}

func (k *Keeper) runDir(uid string) string { return filepath.Join(k.config.Dir, uid) }

func (k *Keeper) copyOf(uid, containerID string) copyDir {
	return copyDir(filepath.Join(k.runDir(uid), containerID))
}

func (k *Keeper) doneFile(uid string, completed int64) string {
	return filepath.Join(k.runDir(uid), "done-"+strconv.FormatInt(completed, 10))
}

// Done reports whether nothing is left to copy of a run that ended at the given time.
func (k *Keeper) Done(uid string, completed int64) bool {
	_, err := os.Stat(k.doneFile(uid, completed))
	return err == nil
}

// Copy takes a turn at copying what is due of a run's logs. It returns when the next turn
// is due, or zero if none is until the run changes. That time holds despite an error.
func (k *Keeper) Copy(ctx context.Context, run Run, now time.Time) (next time.Time, err error) {
	t := turn{Keeper: k, progress: k.progressOf(run.UID), origin: k.originalsOf(run.User), run: run, now: now}
	t.progress.Lock()
	defer t.progress.Unlock()
	defer t.noteDebts()
	if err := t.load(ctx); err != nil {
		return now.Add(settleTime), err
	}
	t.copyAll(ctx)
	if run.Completed == 0 || !t.next.IsZero() {
		return t.next, t.err
	}
	if err := os.WriteFile(k.doneFile(run.UID, run.Completed), nil, 0o600); err != nil {
		return now.Add(settleTime), err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.unfinished, run.UID)
	return time.Time{}, t.err
}

// Owes reports whether a container's logs, or those of an application's AM inside the server,
// were left to be copied by the latest turn of their run.
func (k *Keeper) Owes(id string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, progress := range k.unfinished {
		if progress.owed[id] {
			return true
		}
	}
	return false
}

func (k *Keeper) progressOf(uid string) *progress {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.unfinished[uid] == nil {
		k.unfinished[uid] = &progress{retryAt: map[string]time.Time{}}
	}
	return k.unfinished[uid]
}

// Reset drops what the Keeper remembers. A new leader calls it, since another may have
// been copying meanwhile.
func (k *Keeper) Reset() {
	k.mu.Lock()
	defer k.mu.Unlock()
	clear(k.unfinished)
	k.grown.Store(true)
}

// turn is one call of Copy.
type turn struct {
	*Keeper
	progress *progress
	origin   *originals
	run      Run
	now      time.Time

	next time.Time
	// err is the first failure.
	err error
}

func (t *turn) noteDebts() {
	owed := map[string]bool{}
	note := func(id string, ended int64) {
		if state := t.progress.states[id]; !state.Final || state.Ended != ended {
			owed[id] = true
		}
	}
	for _, container := range t.run.Containers {
		note(container.ID, container.Ended)
	}
	for _, application := range t.run.Applications {
		note(application.ID, application.Ended)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress.owed = owed
	if t.run.Completed != 0 {
		t.grown.Store(true)
	}
}

func (t *turn) load(ctx context.Context) error {
	if t.progress.states != nil {
		return nil
	}
	if err := os.MkdirAll(t.runDir(t.run.UID), 0o700); err != nil {
		return err
	}
	ids, err := subfolders(t.runDir(t.run.UID))
	if err != nil {
		return err
	}
	t.progress.states = map[string]copyState{}
	for _, id := range ids {
		t.progress.states[id] = t.copyOf(t.run.UID, id).state()
		t.progress.used += t.storedBytes(ctx, id)
	}
	return nil
}

func (t *turn) storedBytes(ctx context.Context, containerID string) int64 {
	pieces, _ := t.copyOf(t.run.UID, containerID).pieces(ctx) // Copying it reports a folder that cannot be read.
	_, _, stored := extent(pieces)
	return stored
}

func (t *turn) comeBack(at time.Time) {
	if t.next.IsZero() || at.Before(t.next) {
		t.next = at
	}
}

func (t *turn) copyAll(ctx context.Context) {
	var containers []Container
	allKnown := true
	for _, application := range t.run.Applications {
		masters, err := t.keepMasters(ctx, t.run.Owner, application)
		if err != nil {
			allKnown = false
			t.fail(application.ID, time.UnixMilli(application.Ended), err)
		}
		containers = append(containers, masters...)
	}
	listed, began := map[string]bool{}, time.Now()
	for _, container := range append(containers, t.run.Containers...) {
		listed[container.ID] = true
		switch due, ever := t.due(container); {
		case !ever:
		case due.After(t.now) || ctx.Err() != nil || time.Since(began) > turnTime:
			t.comeBack(due)
		default:
			t.copy(ctx, container)
		}
	}
	// The history is bounded, so a job that restarts for ever keeps a bounded number of logs.
	for id, state := range t.progress.states {
		if !listed[id] && allKnown && (state.Final || t.now.Sub(time.UnixMilli(state.Copied)) > failurePatience) {
			t.progress.used -= t.storedBytes(ctx, id)
			t.err = cmp.Or(t.err, os.RemoveAll(string(t.copyOf(t.run.UID, id))))
			delete(t.progress.states, id)
		}
	}
	t.err = cmp.Or(t.err, t.dropMasters(t.run))
}

// due returns when a container is next to be copied, if ever.
func (t *turn) due(container Container) (due time.Time, ever bool) {
	state, seen := t.progress.states[container.ID]
	switch changed := state.Ended != container.Ended; {
	case !container.valid(), container.inProcess() && t.config.LocalDir == nil, state.Final && !changed:
		return time.Time{}, false
	case !t.progress.retryAt[container.ID].IsZero():
		return t.progress.retryAt[container.ID], true
	case changed || state.Running && !container.Running:
		return t.now, true
	case !container.Running:
		return time.UnixMilli(container.Ended).Add(settleTime), true
	case !seen:
		// The first copy comes early, since a job that loses its node often does so as it starts.
		state = copyState{Copied: t.now.Add(settleTime - runningPeriod).UnixMilli(), Running: true}
		t.progress.states[container.ID] = state
	}
	return time.UnixMilli(state.Copied).Add(runningPeriod), true
}

func (t *turn) copy(ctx context.Context, container Container) {
	ctx, cancel := context.WithTimeout(ctx, containerTimeout)
	defer cancel()
	ended := time.UnixMilli(container.Ended)
	state := copyState{Copied: t.now.UnixMilli(), Ended: container.Ended, Running: container.Running}
	state.Final = !container.Running && t.now.Sub(ended) >= settleTime
	c := copier{Config: t.config, to: t.copyOf(t.run.UID, container.ID), firstRun: container.FirstRun, running: container.Running, used: &t.progress.used}
	err := t.origin.read(ctx, container, func(folder tasklog.Folder) error {
		c.from = folder
		return c.run(ctx)
	})
	if err == nil {
		state.Cut = c.cut
		err = writeJSON(c.to.path(stateFile), state)
	}
	delete(t.progress.retryAt, container.ID)
	switch _, unread := errors.AsType[sourceError](err); {
	case err == nil, container.Running && unread:
	case container.Running: // It is not tried again early, and its failure must not put off the copy at its end.
		t.err = cmp.Or(t.err, err)
	case t.fail(container.ID, ended, err):
		return
	}
	t.progress.states[container.ID] = state
	if due, ever := t.due(container); ever {
		t.comeBack(due)
	}
}

// fail notes a failure, and reports whether it is worth another try.
func (t *turn) fail(id string, ended time.Time, err error) (again bool) {
	age := t.now.Sub(ended)
	_, unread := errors.AsType[sourceError](err)
	missing := unread && IsMissing(err)
	// A container that failed to start has no logs, which is nothing to report.
	if !missing {
		t.err = cmp.Or(t.err, fmt.Errorf("copy the logs of %s: %w", id, err))
	}
	if missing && age > missingPatience || unread && age > failurePatience {
		return false
	}
	retryAt := t.now.Add(min(max(age/4, time.Second), time.Hour))
	t.progress.retryAt[id] = retryAt
	t.comeBack(retryAt)
	return true
}

// Sweep removes the logs of the runs that are no longer kept. It asks which those are after
// it has listed the logs, so that a run that starts meanwhile is safe. Some runs may have gone
// before anything was copied, so lastApplications has the latest of each, by uid.
func (k *Keeper) Sweep(ctx context.Context, lastApplications map[string]string, keptRuns func() (uids map[string]bool, err error)) error {
	uids, err := subfolders(k.config.Dir)
	uids = slices.AppendSeq(uids, maps.Keys(lastApplications))
	if err != nil || len(uids) == 0 {
		return err
	}
	kept, err := keptRuns()
	if err != nil {
		return err
	}
	gone := slices.DeleteFunc(uids, func(uid string) bool { return kept[uid] })
	err = k.eraseOriginals(ctx, gone, lastApplications)
	if ctx.Err() != nil { // The copies tell the next sweep what is left to erase.
		return ctx.Err()
	}
	for _, uid := range gone {
		err = errors.Join(err, k.remove(uid))
	}
	return err
}

func (k *Keeper) eraseOriginals(ctx context.Context, uids []string, lastApplications map[string]string) error {
	if k.config.Erase == nil || len(uids) == 0 {
		return nil
	}
	applications := map[string]bool{}
	for _, uid := range uids {
		ids, _ := subfolders(k.runDir(uid)) // Its removal reports a folder that cannot be read.
		for _, id := range append(ids, lastApplications[uid]) {
			if application, ok := applicationOf(id); ok {
				applications[application] = true
			}
		}
	}
	return k.config.Erase(ctx, applications)
}

// applicationOf takes the id of a container, or of an application.
func applicationOf(id string) (string, bool) {
	container, err := yarn.ParseContainerID(id)
	if err == nil {
		return container.Attempt.Application.String(), true
	}
	_, err = yarn.ParseApplicationID(id)
	return id, err == nil
}

func (k *Keeper) remove(uid string) error {
	k.mu.Lock()
	delete(k.unfinished, uid)
	k.mu.Unlock()
	return os.RemoveAll(k.runDir(uid))
}

func subfolders(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
