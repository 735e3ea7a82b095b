package nodemanager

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
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/disk"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/executor/cache"
)

// These bound what ended containers leave on a node. The nodes of a machine divide each Share.
// The logs of Heddle's own jobs outlast that, since the server has links to them or copies.
var (
	workBounds     = disk.Bounds{Age: time.Hour, Count: 100, Share: 10, Yields: true}
	downloadBounds = disk.Bounds{Age: time.Hour, Share: 10, Yields: true}
	logBounds      = disk.Bounds{Age: 7 * 24 * time.Hour, Count: 10_000, Bytes: 10 << 30, Share: 10, Yields: true}
)

const (
	// workPeriod is short, since short tasks with large sources or logs can fill a disk in seconds.
	workPeriod = 500 * time.Millisecond
	logPeriod  = 2 * time.Second
	// LogGrace is more than the server takes to notice that there is a log to keep.
	LogGrace = 15 * time.Second
	// tidyPeriod is that of the other sweeps, and the least time between two warnings.
	tidyPeriod = time.Minute
)

func (m *Manager) startSweepers() {
	work := m.sweeperOf(workDir, workBounds)
	logs := m.sweeperOf(logsDir, logBounds)
	logs.Grace = LogGrace
	logs.MayGo = m.config.LogsKept
	downloads := m.sweeperOf(downloadsDir, downloadBounds)
	downloads.Grace = downloadTimeout // A younger one may still be arriving.

	m.repeat(workPeriod, work.Sweep)
	m.repeat(logPeriod, logs.Sweep)
	m.repeat(workPeriod, m.cutLogs)
	m.repeat(tidyPeriod, downloads.Sweep)
	m.repeat(tidyPeriod, func(context.Context) error { return m.sweepCopies() })
	m.repeat(logPeriod, func(context.Context) error { return m.makeRoom() })
}

func (m *Manager) sweeperOf(dir string, bounds disk.Bounds) *disk.Sweeper {
	bounds.Share *= int64(max(m.config.Nodes, 1))
	return &disk.Sweeper{
		Dir: m.dirs.join(dir), Bounds: bounds, InUse: m.live,
		Remove: func(path string) error { return removeLinked(path, removeTree) },
	}
}

func (m *Manager) repeat(period time.Duration, sweep func(context.Context) error) {
	m.tasks.Go(func() {
		var warned time.Time
		for m.ctx.Err() == nil {
			if err := sweep(m.ctx); err != nil && time.Since(warned) > tidyPeriod {
				warned = time.Now()
				m.log.WithError(err).Warn("Could not remove what an ended container has left")
			}
			pace.Pause(m.ctx, period)
		}
	})
}

// cutLogs cuts ended containers' logs, the largest first, for as long as they crowd their disk.
// They cannot simply go, since the server needs both time and room to copy them.
func (m *Manager) cutLogs(ctx context.Context) error {
	if !disk.IsShort(m.dirs.join()) && !disk.IsShort(m.usersDir()) {
		return nil
	}
	entries, err := os.ReadDir(m.dirs.join(logsDir))
	sizes := map[string]int64{}
	for _, entry := range entries {
		if dir := m.dirs.logs(entry.Name()); !m.live(entry.Name()) {
			sizes[dir] = disk.SizeOf(dir).Bytes
		}
	}
	for _, dir := range slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) }) {
		space, _ := disk.Measure(dir) // A folder that has just gone crowds nothing.
		if space.Short() {
			err = errors.Join(err, removeCommandsFiles(dir))
		}
		if sizes[dir] > tasklog.LeastKept && space.Crowded(sizes[dir]) {
			err = errors.Join(err, tasklog.Dir(dir).Cut(ctx, tasklog.LeastKept))
		}
	}
	return err
}

// removeCommandsFiles removes what a command put in its log folder by itself, which is never copied.
func removeCommandsFiles(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if _, isStream := tasklog.ParseName(entry.Name()); !isStream && !strings.HasPrefix(entry.Name(), "prelaunch.") {
			err = errors.Join(err, removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// sweepCopies removes ended jobs' copies of their Python environments.
func (m *Manager) sweepCopies() error {
	copies := cache.Store{Dir: m.dirs.join(cache.CopiesDir)}
	return errors.Join(copies.Sweep(), m.sweepIdleUsers(cache.CopiesDir))
}

// makeRoom removes, from a disk that is nearly full, the cached environments that no task uses.
func (m *Manager) makeRoom() (err error) {
	if disk.IsShort(m.dirs.join()) {
		err = cache.Store{Dir: m.dirs.join(cache.CopiesDir)}.Sweep()
		users, _ := os.ReadDir(m.dirs.join(cache.OriginalsDir)) // There is none until a task has had an environment.
		for _, user := range users {
			err = errors.Join(err, cache.Store{Dir: m.dirs.join(cache.OriginalsDir, user.Name())}.Sweep())
		}
	}
	if disk.IsShort(m.usersDir()) {
		err = errors.Join(err, m.sweepIdleUsers(cache.CopiesDir), m.sweepIdleUsers(cache.OriginalsDir))
	}
	return err
}

func (m *Manager) live(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.containers[id]
	return c != nil && c.exit == nil
}

// Erase removes the folders of some applications' containers, each once it has ended.
func (m *Manager) Erase(ctx context.Context, applicationIDs map[string]bool) error {
	var problems []error
	for _, dir := range []string{logsDir, workDir} {
		entries, err := os.ReadDir(m.dirs.join(dir))
		problems = append(problems, err)
		for _, entry := range entries {
			if applicationIDs[ApplicationOf(entry.Name())] {
				problems = append(problems, m.eraseFolder(ctx, dir, entry.Name()))
			}
		}
	}
	return errors.Join(problems...)
}

func (m *Manager) eraseFolder(ctx context.Context, dir, id string) error {
	for m.live(id) {
		if err := pace.Sleep(ctx, killDelay); err != nil {
			return fmt.Errorf("wait for the end of %s: %w", id, err)
		}
	}
	return removeLinked(m.dirs.join(dir, id), removeTree)
}

// removeTree also removes the read-only folders that package managers leave.
func removeTree(path string) error {
	// Root needs no change of modes, and in a user's folder it could be led to change any.
	if err := os.RemoveAll(path); err == nil || os.Geteuid() == 0 {
		return err
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // RemoveAll reports what still resists.
		}
		return nil
	})
	return os.RemoveAll(path)
}
