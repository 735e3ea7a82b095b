package executor

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/executor/cache"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/executor/pyenv"
)

// stageShared is stage for a source that may be a Python environment. One that is
// takes three steps, of which only the last is made for each task:
//
//	fetch and unpack ─► the user's cache ─copy─► the application's copy ─hard links─► the container
//
// The middle step is a real copy because a job that runs as root ignores file modes, and its
// writes would reach the next job. The links let each task install and remove packages without
// affecting the others.
func (s *sources) stageShared(ctx context.Context, j *fetchJob) (string, error) {
	version, err := j.origin.version(ctx)
	if err != nil {
		return "", err
	}
	j.stores = s.container.findStores(j.spec.User)
	application, serviceVersion := s.container.link.caller.ApplicationID, strconv.Itoa(j.spec.ServiceVersion)
	store, key := j.stores.cache, cache.Key(j.origin.identity(), version)
	if version == "" {
		// The origin gives no version, so each application fetches it anew.
		store = j.stores.copies
		key = cache.Key(key, application, serviceVersion)
	}
	if store.Has(key) {
		s.activity.begin(framework.Unpacking, j.source.Name) // It may wait while another task does.
	}
	original, err := s.open(ctx, store, key)
	if err != nil {
		return "", err
	}
	defer original.Unlock()
	if original.IsMarker() {
		original.Unlock() // The source is no environment, so tasks need not take turns.
		return s.stage(ctx, j)
	}
	copied, err := s.open(ctx, j.stores.copies, cache.Key(key, application, serviceVersion, j.spec.User))
	if err != nil {
		return "", err
	}
	defer copied.Unlock()

	if !copied.Done() && !original.Intact() {
		other, err := s.fill(ctx, j, original, version)
		if err != nil || other != "" {
			return other, err
		}
	}
	s.activity.begin(framework.Unpacking, j.source.Name)
	if !copied.Done() {
		if err := s.install(ctx, j, original, copied); err != nil {
			return "", err
		}
	}
	original.Unlock()
	copied.Unlock()
	j.isEnvironment = true
	linked := s.staged("linked")
	return linked, cache.Link(ctx, copied.Content(), linked)
}

// fill fetches a source and, if it is an environment, puts it in the cache. Otherwise it
// commits a marker, and returns the staged folder.
func (s *sources) fill(ctx context.Context, j *fetchJob, entry *cache.Entry, version string) (other string, err error) {
	s.activity.begin(framework.Fetching, j.source.Name)
	if err := entry.Clear(); err != nil {
		return "", err
	}
	staged, err := s.stage(ctx, j)
	if err != nil {
		return "", err
	}
	defer s.sweep(j.stores.cache)
	s.sweep(j.stores.copies)
	if _, isEnvironment := pyenv.Find(staged); !isEnvironment {
		return staged, entry.Commit()
	}
	if err := cache.Move(ctx, staged, entry.Content()); err != nil {
		return "", err
	}
	if version != "" {
		// If the source changed during the fetch, this application uses what it got, but the entry
		// stays uncommitted so that no later one does.
		if now, _ := j.origin.version(ctx); now != version {
			return "", nil
		}
	}
	return "", entry.Commit()
}

// install makes the application's copy, and fits it to its place.
func (s *sources) install(ctx context.Context, j *fetchJob, original, copied *cache.Entry) error {
	// An executor is killed too soon after its task ends to remove its own copy. So the copies of
	// ended applications are swept here, while the next is made.
	var sweeps sync.WaitGroup
	defer sweeps.Wait()
	sweeps.Go(func() { s.sweep(j.stores.copies) })
	sweeps.Go(func() { s.sweep(j.stores.cache) })
	if err := copied.Clear(); err != nil {
		return err
	}
	if err := cache.Copy(ctx, original.Content(), copied.Content()); err != nil {
		return err
	}
	python, _ := pyenv.Find(copied.Content())
	if args := python.UnpackCommand(); args != nil {
		output, err := s.container.runHelper(ctx, keeper.Command{Args: args, Env: []string{"LC_ALL=C.UTF-8"}, Dir: string(python)}, helperTailBytes)
		if err != nil {
			return classifyHelperError(fmt.Errorf("conda-unpack: %w\n%s", err, output))
		}
	}
	if err := python.Relocate(bash()); err != nil {
		return err
	}
	return copied.Commit()
}

// open locks an entry, and keeps it from being swept until release.
func (s *sources) open(ctx context.Context, store cache.Store, key string) (*cache.Entry, error) {
	entry, err := store.Open(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("open the node's cache: %w", err)
	}
	s.held = append(s.held, entry)
	return entry, nil
}

// release lets go of the entries that the sources in place came from.
func (s *sources) release() {
	for _, entry := range s.held {
		entry.Close()
	}
	s.held = nil
}

func (s *sources) sweep(store cache.Store) {
	if err := store.Sweep(); err != nil {
		s.container.log.WithError(err).Warn("Could not remove an old environment")
	}
}
