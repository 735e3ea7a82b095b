package nodemanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/embedded/accounts"
	"github.com/heddle/heddle/internal/executor/cache"
)

// These bound what ended containers leave on a node.
// The logs of Heddle's own jobs outlast that, since the server has links to them or copies.
var (
	workBounds     = bounds{age: time.Hour, count: 100, bytes: math.MaxInt64}
	downloadBounds = bounds{age: time.Hour, count: math.MaxInt, bytes: math.MaxInt64}
	logBounds      = bounds{age: 7 * 24 * time.Hour, count: 10_000, bytes: 10 << 30}
)

// leftover is a folder or a download that no live container uses.
type leftover struct {
	path  string
	ended time.Time
	bytes int64
	uid   int
}

type bounds struct {
	age   time.Duration
	count int
	bytes int64
}

// excess returns the leftovers that do not fit. The newest is never dropped
// for its size, so that the last job's log can be read however long it is.
func (b bounds) excess(all []leftover, now time.Time) []leftover {
	slices.SortFunc(all, func(x, y leftover) int { return cmp.Or(y.ended.Compare(x.ended), cmp.Compare(y.path, x.path)) })
	young := len(all)
	for young > 0 && now.Sub(all[young-1].ended) > b.age {
		young--
	}
	kept, tooMany := trim(all[:young], int64(b.count), func(leftover) int64 { return 1 })
	_, tooLarge := trim(kept[min(1, len(kept)):], b.bytes, func(l leftover) int64 { return l.bytes })
	return slices.Concat(all[young:], tooMany, tooLarge)
}

// trim drops from a list, which has the newest first, until its weight is within a limit. Each time
// it takes the oldest of the user who has most, so that nobody pays for another's excess.
func trim(all []leftover, limit int64, weigh func(leftover) int64) (kept, dropped []leftover) {
	var total int64
	weights, indexes := map[int]int64{}, map[int][]int{}
	for i, l := range all {
		total += weigh(l)
		weights[l.uid] += weigh(l)
		indexes[l.uid] = append(indexes[l.uid], i)
	}
	users, gone := slices.Sorted(maps.Keys(weights)), map[int]bool{}
	for total > limit {
		uid := slices.MaxFunc(users, func(x, y int) int { return cmp.Compare(weights[x], weights[y]) })
		last := len(indexes[uid]) - 1
		oldest := indexes[uid][last]
		indexes[uid] = indexes[uid][:last]
		weights[uid] -= weigh(all[oldest])
		total -= weigh(all[oldest])
		gone[oldest] = true
	}
	for i, l := range all {
		if gone[i] {
			dropped = append(dropped, l)
		} else {
			kept = append(kept, l)
		}
	}
	return kept, dropped
}

// sweeper removes a node's leftovers.
type sweeper struct {
	node *Manager
	// logBytes saves measuring the same ended container at every sweep.
	logBytes map[string]int64
}

func (s *sweeper) run() {
	for s.node.ctx.Err() == nil {
		s.sweep(time.Now())
		pace.Pause(s.node.ctx, time.Minute)
	}
}

// runOnLogs gives the server time to notice the containers that have just ended, and then
// waits until it has kept their logs.
func (s *sweeper) runOnLogs() {
	const noticeTime = time.Second
	ctx, copied := s.node.ctx, s.node.config.LogsCopied
	for ctx.Err() == nil {
		excess := logBounds.excess(s.measure(s.leftovers(logsDir)), time.Now())
		for waiting := copied != nil && len(excess) > 0; waiting && ctx.Err() == nil; waiting = !copied() {
			pace.Pause(ctx, noticeTime)
		}
		s.remove(excess)
		pace.Pause(ctx, time.Minute)
	}
}

func (s *sweeper) sweep(now time.Time) {
	s.remove(workBounds.excess(s.leftovers(workDir), now))
	s.remove(downloadBounds.excess(s.leftovers(downloadsDir), now))
	copies := cache.Store{Dir: s.node.dirs.join(cache.CopiesDir)}
	if err := errors.Join(copies.Sweep(), s.node.sweepUsersCopies()); err != nil {
		s.node.log.WithError(err).Warn("Could not remove an ended job's copy of its Python environment")
	}
}

func (s *sweeper) leftovers(dir string) []leftover {
	entries, _ := os.ReadDir(s.node.dirs.join(dir)) // The health check reports a folder that is unreadable.
	var found []leftover
	for _, entry := range entries {
		if s.node.live(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			path := s.node.dirs.join(dir, entry.Name())
			found = append(found, leftover{path: path, ended: info.ModTime(), uid: userOf(path)})
		}
	}
	return found
}

// userOf follows the node's link to a user's folder.
func userOf(path string) int {
	info, err := os.Stat(path)
	if err != nil {
		return os.Geteuid()
	}
	return accounts.Owner(info)
}

func (m *Manager) live(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.containers[id]
	return c != nil && c.exit == nil
}

func (s *sweeper) measure(folders []leftover) []leftover {
	sizes := make(map[string]int64, len(folders))
	for i, folder := range folders {
		size, known := s.logBytes[folder.path]
		if !known && s.node.ctx.Err() == nil {
			size = folderBytes(folder.path)
		}
		sizes[folder.path] = size
		folders[i].bytes = size
	}
	s.logBytes = sizes
	return folders
}

// folderBytes counts blocks, since a sparse file of any length takes no room.
func folderBytes(path string) (total int64) {
	// The slash follows the node's link to a user's folder.
	_ = filepath.WalkDir(path+"/", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil //nolint:nilerr // What cannot be read is not counted.
		}
		if info, err := entry.Info(); err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	})
	return total
}

func (s *sweeper) remove(excess []leftover) {
	for _, l := range excess {
		if s.node.ctx.Err() != nil {
			return
		}
		if err := removeLinked(l.path, removeTree); err != nil {
			s.node.log.WithError(err).Warn("Could not remove an old folder")
		}
	}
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
