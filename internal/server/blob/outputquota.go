package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/outputs"
)

const (
	// saversName is the folder that has one for each user, with an empty file for each
	// folder of outputs that the user's jobs have written.
	saversName = "saved"
	// recountAfter is how long a count may miss what other servers have written.
	recountAfter = 10 * time.Second
	// restFactor keeps counting to a small share of the time, however many files there are.
	restFactor = 10
)

// OutputQuota bounds what each user's jobs keep among the folder's outputs. It only
// refuses new files, and so never costs what has been saved.
type OutputQuota struct {
	Folder *Folder
	Limit  int64

	savers sync.Map
}

// saver is one user's count. The files are the truth, and between two counts it only grows.
type saver struct {
	mutex            sync.Mutex
	stored, arriving int64
	folders          map[string]bool
	counted          time.Time
	// countTook is how long the last count was under way.
	countTook time.Duration
}

// Outputs is Folder.Outputs for a job of the given user.
func (q *OutputQuota) Outputs(user, name string) outputs.Tree {
	known, _ := q.savers.LoadOrStore(user, &saver{})
	return boundedTree{Tree: q.Folder.Outputs(name), saver: known.(*saver), quota: q, user: user, name: name}
}

type boundedTree struct {
	outputs.Tree
	*saver
	quota      *OutputQuota
	user, name string
}

func (t boundedTree) Create(ctx context.Context, entry outputs.Entry, content io.Reader) error {
	cost := costOf(entry.Size)
	if err := t.reserve(cost); err != nil {
		return err
	}
	err := t.Tree.Create(ctx, entry, content)
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.arriving -= cost
	if err == nil {
		t.stored += cost
	}
	return err
}

func (t boundedTree) reserve(cost int64) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	limit := t.quota.Limit
	// Small files may go a little further, since a commit that deletes large ones writes some.
	if cost <= smallBytes {
		limit += limit / reserveShare
	}
	fits := func() bool { return cost <= limit-t.stored-t.arriving }
	age := time.Since(t.counted)
	if !t.folders[t.name] || age > restFactor*t.countTook && (age > recountAfter || !fits()) {
		if err := t.count(); err != nil {
			return fmt.Errorf("count the outputs of user %s: %w", t.user, err)
		}
	}
	if !fits() {
		return fmt.Errorf("%w; free some with 'heddle delete --outputs NAME', or ask an admin to raise limits.user-outputs-mb",
			&QuotaError{User: t.user, Used: t.stored + t.arriving, Limit: t.quota.Limit, Wanted: cost})
	}
	t.arriving += cost
	return nil
}

// count first makes this Tree's folder one of the user's.
func (t boundedTree) count() error {
	began, folder := time.Now(), t.quota.Folder
	dir := filepath.Join(folder.dir, saversName, accountOf(t.user))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, t.name), nil, 0o600); err != nil {
		return err
	}
	names, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	t.stored = 0
	t.folders = map[string]bool{}
	for _, name := range names {
		if _, err := os.Lstat(folder.OutputsDir(name.Name())); errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(filepath.Join(dir, name.Name())) // The next count tries again.
			continue
		}
		t.stored += costOfTree(folder.OutputsDir(name.Name()))
		t.folders[name.Name()] = true
	}
	t.counted = time.Now()
	t.countTook = t.counted.Sub(began)
	return nil
}

// costOfTree passes over errors, since jobs rename and delete files meanwhile.
func costOfTree(dir string) (cost int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			cost += leastCost + costOfTree(filepath.Join(dir, entry.Name()))
			continue
		}
		info, err := entry.Info()
		if err == nil {
			cost += costOf(info.Size())
		}
	}
	return cost
}
