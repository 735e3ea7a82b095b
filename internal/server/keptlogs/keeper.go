package keptlogs

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/disk"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/hadoop/aggregated"
	"github.com/heddle/heddle/yarn"
)

const (
	// settleTime is how long an ended container may still write. It is copied at once, in
	// case its node goes, and again after this.
	settleTime = time.Minute
	// runningPeriod is how often a running container is copied if it offers nothing.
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
	// Live, unless nil, returns the logs of a container that serves them at an address.
	Live func(address string, container yarn.ContainerID) tasklog.Folder
	// LocalDir is set on the embedded cluster. It gives the log folder of a container, or of
	// an application's AM, or "" if there is none.
	LocalDir func(id string) string
	// Erase is set there too. It removes all that the cluster has of some applications' output.
	Erase func(ctx context.Context, applicationIDs map[string]bool) error
	// Aggregated, unless nil, returns a reader of a user's aggregated logs, or an error that
	// matches fs.ErrNotExist if the cluster aggregates none. It may ask the node where they are.
	Aggregated func(ctx context.Context, user, node string) (*aggregated.Reader, error)
}

// Owner names the run that logs belong to.
type Owner struct{ UID, User string }

// Run is what a run has started so far.
type Run struct {
	Owner
	Containers   []Container
	Applications []Application
	// Present is the id of its latest application, which Applications has only once it has ended.
	Present string
	// Completed is when the run ended, in epoch milliseconds, or 0.
	Completed int64
}

// Container is one that has been launched.
type Container struct {
	ID string
	// Node is the host:port of its node's web server.
	Node string
	// Address is the host:port at which it serves its logs while it lives, or empty.
	Address string
	// FirstRun is the earliest run of a command in it that the history lists.
	FirstRun int
	// Ended is when its latest attempt ended, in epoch milliseconds, or 0.
	Ended   int64
	Running bool
}

// AddressOf is the Address of a task's container.
func AddressOf(status framework.ContainerStatus) string {
	if status.IP == nil || status.LogPort == 0 {
		return ""
	}
	return net.JoinHostPort(*status.IP, strconv.Itoa(status.LogPort))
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
	offers   *semaphore.Weighted

	mu sync.Mutex
	// unfinished spares each turn a read of what the turns before it have done.
	unfinished map[string]*progress
	// booked is when the time that offers have been charged is over.
	booked time.Time

	// grown says that Trim has something new to look at, and settled holds the sizes of the runs that are done.
	grown   atomic.Bool
	settled map[string]disk.Size
}

// New does not touch the disk.
func New(config Config) *Keeper {
	return &Keeper{config: config, offers: semaphore.NewWeighted(offersAtOnce), unfinished: map[string]*progress{}}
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
	t.progress.turn.Lock()
	defer t.progress.turn.Unlock()
	defer t.noteDebts()
	if err := k.load(ctx, run.UID, t.progress); err != nil {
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

// Reset drops what the Keeper remembers. A new leader calls it, since another may have
// been copying meanwhile.
func (k *Keeper) Reset() {
	k.mu.Lock()
	defer k.mu.Unlock()
	clear(k.unfinished)
	k.grown.Store(true)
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
