// Package fetch downloads a job's outputs into a folder, also while the job changes them.
//
// Files gather in a staging folder, each under a name that stands for one version of it.
// Only when all files of one listing are there do they get their own names. So the folder
// never shows a part of a file, or a marker without its checkpoint, and a download that
// was interrupted goes on where it was.
//
//	fetch.go     the rounds, each with a new listing
//	transfer.go  one file's way into the staging folder
//	place.go     from there to its name, around what the user has
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/outputs"
)

const (
	// StagingDir is in the destination until a download has ended.
	StagingDir = ".heddle-download"
	// Parallel is how many files are fetched at once.
	Parallel = 6

	maxRounds = 12
	// restlessAfter is how often a file may change under a download before it is taken as it comes.
	restlessAfter = 3
)

// Source is the outputs of one run.
type Source interface {
	List(ctx context.Context) (client.Outputs, error)
	Open(ctx context.Context, path string, options client.OutputOptions) (client.OutputContent, error)
}

// Options shape a download.
type Options struct {
	// Force replaces the user's files even where they are newer. It replaces no folder.
	Force bool
	// Progress, if set, is told of each step. Several goroutines call it.
	Progress func(Progress)
}

// Progress counts what the present listing needs fetched.
type Progress struct {
	Files, TotalFiles int
	Bytes, TotalBytes int64
}

// Result says what a download did.
type Result struct {
	// Outputs is the listing that the folder now holds.
	Outputs client.Outputs
	// Fetched files have Bytes in all. Skipped ones were there already.
	Fetched, Skipped int
	Bytes            int64
	// Conflicts are the paths at which the user's own things were left.
	Conflicts []Conflict
	// Restless are the files that were still being written, and so are newer than the listing.
	Restless []string
}

// Conflict is a path that was not written, and why.
type Conflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

type download struct {
	Options
	source Source
	dest   *os.Root

	files, bytes atomic.Int64
	total        Progress

	mutex sync.Mutex
	// changes counts, by path, the rounds in which a file was not as listed.
	changes map[string]int
	// restless holds the version that was taken of each such file.
	restless map[string]client.OutputFile
}

// Download makes dest hold the outputs. It deletes nothing else there.
func Download(ctx context.Context, source Source, dest string, options Options) (Result, error) {
	list, err := source.List(ctx)
	if err != nil {
		return Result{}, err
	}
	if err := os.MkdirAll(dest, 0o777); err != nil {
		return Result{}, err
	}
	root, err := os.OpenRoot(dest)
	if err != nil {
		return Result{}, err
	}
	defer root.Close()
	lock, err := lockStaging(root)
	if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	defer root.Remove(StagingDir) //nolint:errcheck // if it holds anything, that is for the next try

	d := &download{Options: options, source: source, dest: root, changes: map[string]int{}, restless: map[string]client.OutputFile{}}
	list, err = d.gather(ctx, list)
	if err != nil {
		return Result{}, err
	}
	result, err := d.place(list)
	if err != nil {
		return result, err
	}
	return result, root.RemoveAll(StagingDir)
}

func lockStaging(root *os.Root) (*os.File, error) {
	if err := root.MkdirAll(StagingDir, 0o700); err != nil {
		return nil, err
	}
	if info, err := root.Lstat(StagingDir); err != nil || !info.IsDir() {
		return nil, cmp.Or(err, fmt.Errorf("%s in %s is not a folder; remove it", StagingDir, root.Name()))
	}
	dir, err := root.Open(StagingDir)
	if err != nil {
		return nil, err
	}
	// Some network file systems have no locks, and that must not stop a download.
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another download into %s is under way", root.Name()), dir.Close())
	}
	return dir, nil
}

// gather returns a listing of which every file is staged or in place.
func (d *download) gather(ctx context.Context, list client.Outputs) (client.Outputs, error) {
	for round := 1; ; round++ {
		err := d.stageAll(ctx, list)
		if !errors.Is(err, errChanged) {
			return list, err
		}
		if round == maxRounds {
			return list, fmt.Errorf("the job changes its outputs faster than they can be downloaded; try again when it has ended: %w", err)
		}
		list, err = d.source.List(ctx)
		if err != nil {
			return list, err
		}
	}
}

// stageAll fetches all that it can, even after a file has changed: most will be in the next listing too.
func (d *download) stageAll(ctx context.Context, list client.Outputs) error {
	needed, err := d.plan(list)
	if err != nil {
		return err
	}
	if err := d.dropStale(needed); err != nil {
		return err
	}
	var changed atomic.Pointer[error]
	transfers, ctx := errgroup.WithContext(ctx)
	transfers.SetLimit(Parallel)
	for _, file := range needed {
		transfers.Go(func() error {
			err := d.stage(ctx, file)
			if errors.Is(err, errChanged) {
				changed.Store(&err)
				return nil
			}
			return err
		})
	}
	if err := transfers.Wait(); err != nil || changed.Load() == nil {
		return err
	}
	return *changed.Load()
}

// plan returns the files to stage. Small ones come first, since those that name the latest
// checkpoint are the soonest replaced.
func (d *download) plan(list client.Outputs) (needed []client.OutputFile, err error) {
	d.total = Progress{}
	d.files.Store(0)
	d.bytes.Store(0)
	for _, file := range slices.Concat(list.Files, list.EmptyFolders) {
		if err := outputs.CheckName(file.Path); err != nil {
			return nil, fmt.Errorf("the server's listing is wrong: %w", err)
		}
	}
	for _, file := range list.Files {
		file = d.versionOf(file)
		if file.Link == "" && !d.has(file) {
			needed = append(needed, file)
			d.total.TotalFiles++
			d.total.TotalBytes += file.Size
		}
	}
	slices.SortStableFunc(needed, func(a, b client.OutputFile) int { return cmp.Compare(a.Size, b.Size) })
	d.advance(0, 0)
	return needed, nil
}

// versionOf returns the version of a listed file that the folder is to hold.
func (d *download) versionOf(listed client.OutputFile) client.OutputFile {
	if taken, restless := d.restless[listed.Path]; restless && listed.Link == "" {
		return taken
	}
	return listed
}

func (d *download) advance(files, bytes int64) {
	now := d.total
	now.Files = int(d.files.Add(files))
	now.Bytes = d.bytes.Add(bytes)
	if d.Progress != nil {
		d.Progress(now)
	}
}
