// Package cache keeps folders that the executors of one machine share. No process
// owns it: they agree through file locks, which the kernel drops when one dies.
//
//	DIR/KEY/hold      locked, shared, by each executor that uses the entry
//	DIR/KEY/turn      locked, exclusively, by the one that fills or reads it
//	DIR/KEY/content/
//	DIR/KEY/done      written last; its time is that of the last use
//
// An entry with no done file was left by a killed executor, and counts as empty.
package cache

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
)

const (
	holdFile   = "hold"
	turnFile   = "turn"
	contentDir = "content"
	doneFile   = "done"

	maxLockPause = 100 * time.Millisecond
)

// Store is a folder of entries. With no MaxAge, it keeps only those in use.
type Store struct {
	Dir      string
	MaxBytes int64
	MaxAge   time.Duration
}

// Key names the entry for what the parts describe.
func Key(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:16])
}

// CopiesDir is the Store of the applications' own copies. It is in an embedded
// node's folder, or in a YARN application's.
const CopiesDir = "heddle-env-copies"

// Beside CopiesDir, executors keep environments as they were unpacked, and tasks' local outputs.
const (
	OriginalsDir   = "heddle-envs"
	OutputHomesDir = "heddle-outputs"
)

// Has reports whether an entry is done, and has content. That may change at once.
func (s Store) Has(key string) bool {
	committed, err := readSummary(filepath.Join(s.Dir, key))
	return err == nil && committed != summary{}
}

// Entry is one cached folder. Sweep spares it until it is closed.
type Entry struct {
	dir        string
	hold, turn *os.File
}

// Open waits for an entry's lock, which it has until Unlock or Close.
func (s Store) Open(ctx context.Context, key string) (*Entry, error) {
	e := &Entry{dir: filepath.Join(s.Dir, key)}
	for e.hold == nil {
		if err := e.tryHold(ctx); err != nil {
			return nil, err
		}
	}
	var err error
	e.turn, err = openLock(e.dir, turnFile)
	if err == nil {
		err = lock(ctx, e.turn, syscall.LOCK_EX)
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	_ = os.Chtimes(filepath.Join(e.dir, doneFile), time.Time{}, time.Now()) // An empty entry has none.
	return e, nil
}

// tryHold leaves hold nil if a sweep removed the folder meanwhile.
func (e *Entry) tryHold(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(e.dir), 0o700); err != nil {
		return err
	}
	if err := os.Mkdir(e.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	hold, err := openLock(e.dir, holdFile)
	if errors.Is(err, fs.ErrNotExist) {
		return ctx.Err()
	}
	if err != nil {
		return err
	}
	err = lock(ctx, hold, syscall.LOCK_SH)
	if err != nil || !isStillThere(hold) {
		hold.Close()
		return err
	}
	e.hold = hold
	return nil
}

// openLock opens for writing, without which NFS gives no exclusive lock.
func openLock(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE, 0o600)
}

func isStillThere(file *os.File) bool {
	opened, openedErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

// lock polls, since a blocked flock cannot be cancelled.
func lock(ctx context.Context, file *os.File, how int) error {
	for pause := time.Millisecond; ; pause = min(pause+pause/2, maxLockPause) {
		err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
		if err := pace.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// Content is the path of the entry's folder, which does not exist after Clear.
func (e *Entry) Content() string { return filepath.Join(e.dir, contentDir) }

// Done reports whether the entry was committed.
func (e *Entry) Done() bool {
	_, err := readSummary(e.dir)
	return err == nil
}

// IsMarker reports whether the entry was committed with no content, only to record its key.
func (e *Entry) IsMarker() bool {
	committed, err := readSummary(e.dir)
	return err == nil && committed == summary{}
}

// Intact reports whether the content is as it was committed. A crash of the machine
// may have cut its files short, and a cleaner of old files may have taken some.
func (e *Entry) Intact() bool {
	committed, err := readSummary(e.dir)
	if err != nil {
		return false
	}
	now, err := summarize(e.Content())
	return err == nil && now == committed
}

// Clear empties the entry.
func (e *Entry) Clear() error {
	if err := os.RemoveAll(filepath.Join(e.dir, doneFile)); err != nil {
		return err
	}
	return os.RemoveAll(e.Content())
}

// Commit marks the entry as done.
func (e *Entry) Commit() error {
	now, err := summarize(e.Content())
	if err != nil {
		return err
	}
	text, _ := json.Marshal(now)                                     // It holds only a string and a number.
	return os.WriteFile(filepath.Join(e.dir, doneFile), text, 0o600) // If cut short, it does not parse and so counts as missing.
}

// Unlock lets the next executor open the entry.
func (e *Entry) Unlock() { _ = e.turn.Close() }

// Close may follow Unlock.
func (e *Entry) Close() {
	e.Unlock()
	_ = e.hold.Close()
}

// summary is what done holds.
type summary struct {
	Bytes int64 `json:"bytes"`
	// Listing is the hash of every name, mode, size and time.
	Listing string `json:"listing"`
}

func readSummary(dir string) (summary, error) {
	var s summary
	text, err := os.ReadFile(filepath.Join(dir, doneFile))
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	return s, err
}

func summarize(content string) (summary, error) {
	var s summary
	if _, err := os.Lstat(content); errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	listing := sha256.New()
	err := filepath.Walk(content, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		fmt.Fprintf(listing, "%q %v\n", path[len(content):], info.Mode())
		if !info.IsDir() {
			fmt.Fprintln(listing, info.Size(), info.ModTime().UnixNano())
		}
		const block = 4096
		s.Bytes += (info.Size() + block - 1) / block * block
		return nil
	})
	s.Listing = fmt.Sprintf("%x", listing.Sum(nil))
	return s, err
}
