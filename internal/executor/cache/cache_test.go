package cache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/must"
)

func write(entry *Entry, bytes int) error {
	return errors.Join(entry.Clear(), os.Mkdir(entry.Content(), 0o755), os.WriteFile(entry.Content()+"/f", make([]byte, bytes), 0o644))
}

// filled returns an open entry that was last used some hours ago.
func filled(t *testing.T, store Store, key string, bytes int, hours time.Duration) *Entry {
	entry := must.Get(store.Open(t.Context(), key))(t)
	t.Cleanup(entry.Close)
	must.Succeed(t, errors.Join(write(entry, bytes), entry.Commit()))
	must.Succeed(t, os.Chtimes(filepath.Join(entry.dir, doneFile), time.Time{}, time.Now().Add(-hours*time.Hour)))
	return entry
}

func keysAfterSweep(t *testing.T, store Store) string {
	must.Succeed(t, store.Sweep())
	return strings.Join(must.Get(fs.Glob(os.DirFS(store.Dir), "*"))(t), " ")
}

func TestSweep(t *testing.T) {
	store := Store{Dir: t.TempDir(), MaxBytes: 250 << 10, MaxAge: 100 * time.Hour}
	filled(t, store, "recent", 100<<10, 1).Close()
	filled(t, store, "older", 100<<10, 2).Close()
	filled(t, store, "reused", 100<<10, 3).Close()
	inUse := filled(t, store, "in-use", 100<<10, 200)
	for _, key := range []string{"reused", "killed"} {
		must.Get(store.Open(t.Context(), key))(t).Close()
	}
	must.Equal(t, "kept at first", keysAfterSweep(t, store), "in-use recent reused")
	inUse.Close()
	must.Equal(t, "kept when none is in use", keysAfterSweep(t, store), "recent reused")
	store.MaxBytes = 1
	must.Equal(t, "kept with no room", keysAfterSweep(t, store), "reused")
	store.MaxAge = 0
	must.Equal(t, "kept with no MaxAge", keysAfterSweep(t, store), "")
}

func TestDamageIsNoticed(t *testing.T) {
	for name, damage := range map[string]func(dir string) error{
		"a file cut short": func(dir string) error { return os.Truncate(dir+"/f", 0) },
		"a file gone":      func(dir string) error { return os.Remove(dir + "/f") },
		"all gone":         os.RemoveAll,
		"half a mark":      func(dir string) error { return os.Truncate(dir+"/../"+doneFile, 5) },
	} {
		entry := filled(t, Store{Dir: t.TempDir()}, "key", 10, 0)
		before := entry.Intact()
		must.Succeed(t, damage(entry.Content()))
		if !before || entry.Intact() || entry.IsMarker() {
			t.Errorf("%s: intact before %v and after %v, a marker %v", name, before, entry.Intact(), entry.IsMarker())
		}
	}
}

func TestAWaitForALockCanBeStopped(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	filled(t, store, "key", 1, 0)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := store.Open(ctx, "key")
	must.Match(t, "the error", err, context.Canceled)
}

func TestUsersAndSweepsNeverCollide(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	var holders atomic.Int64
	use := func() error {
		entry, err := store.Open(t.Context(), "key")
		if err != nil {
			return err
		}
		defer entry.Close()
		if holders.Add(1) != 1 {
			t.Error("two have the lock")
		}
		if !entry.Done() {
			err = errors.Join(write(entry, 1), entry.Commit())
		}
		holders.Add(-1)
		entry.Unlock()
		if !entry.Intact() {
			t.Error("an entry in use has changed")
		}
		return err
	}
	var users sync.WaitGroup
	for range 4 {
		users.Go(func() {
			for range 100 {
				if err := errors.Join(use(), store.Sweep()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	users.Wait()
}
