package cache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// maxMarkers bounds the entries that have no content.
const maxMarkers = 100

// listed is an entry as Sweep finds it. One that is not done was never used.
type listed struct {
	dir   string
	bytes int64
	used  time.Time
}

// Sweep removes what is unfinished, too old or past the store's size, the least
// recently used first. It spares the entries in use. It also spares the latest
// whatever its size, or an environment above the limit would never be used twice.
func (s Store) Sweep() error {
	entries, err := s.list()
	var bytes int64
	var markers int
	for _, entry := range entries {
		isLatest := bytes == 0
		bytes += entry.bytes
		fits := isLatest || bytes <= s.MaxBytes
		if entry.bytes == 0 {
			markers++
			fits = markers <= maxMarkers
		}
		if !fits || s.MaxAge == 0 || time.Since(entry.used) > s.MaxAge {
			err = errors.Join(err, removeUnused(entry.dir))
		}
	}
	return err
}

// list puts the most recently used first.
func (s Store) list() ([]listed, error) {
	folders, err := os.ReadDir(s.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var entries []listed
	for _, folder := range folders {
		entry := listed{dir: filepath.Join(s.Dir, folder.Name())}
		committed, unread := readSummary(entry.dir)
		info, missing := os.Stat(filepath.Join(entry.dir, doneFile))
		if unread == nil && missing == nil {
			entry.bytes = committed.Bytes
			entry.used = info.ModTime()
		}
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, func(a, b listed) int { return b.used.Compare(a.used) })
	return entries, err
}

func removeUnused(dir string) error {
	hold, err := openLock(dir, holdFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Another sweep came first.
	}
	if err != nil {
		return err
	}
	defer hold.Close()
	inUse := syscall.Flock(int(hold.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
	if inUse || !isStillThere(hold) {
		return nil
	}
	// Remove the hold file last: from then on another executor may take the entry.
	if err := errors.Join((&Entry{dir: dir}).Clear(), os.RemoveAll(filepath.Join(dir, turnFile)), os.Remove(hold.Name())); err != nil {
		return err
	}
	_ = os.Remove(dir) // This fails if another executor has taken it.
	return nil
}
