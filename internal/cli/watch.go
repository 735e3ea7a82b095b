package cli

import (
	"context"
	"errors"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

// Logs are read often while they grow, and seldom while they do not.
const (
	minLogPause = 50 * time.Millisecond
	maxLogPause = time.Second
)

// watcher follows one run of a job to its end, through any loss of the server, and even if
// a later run takes the name.
type watcher struct {
	session *session
	name    string
	// run is 0 for whichever run the name means at first.
	run int
	// Either of progress and logs may be nil.
	progress *progress
	logs     *follower
	// until, unless nil, ends the watch before the job's end.
	until func(client.Snapshot) bool
}

type update struct {
	snapshot client.Snapshot
	err      error
}

// watch returns the last snapshot, once all output up to it has been shown.
func (w *watcher) watch(ctx context.Context) (client.Snapshot, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer w.session.app.console.setStatus("")
	updates := make(chan update)
	go w.poll(ctx, updates)

	var now client.Snapshot
	for pause := minLogPause; ; pause = min(max(pause*3/2, minLogPause), maxLogPause) {
		select {
		case <-ctx.Done():
			return now, ctx.Err()
		case <-time.After(pause):
		case next := <-updates:
			if next.err != nil {
				return now, next.err
			}
			now = next.snapshot
			pause = minLogPause
		}
		if now.Revision == "" {
			continue
		}
		if now.Status.FrameworkState == framework.FrameworkCompleted || w.until != nil && w.until(now) {
			return now, w.finish(ctx, now)
		}
		if w.show(ctx, now) {
			pause = 0
		}
	}
}

// show reports whether there was output. A read that fails is tried again, and
// told of only if it fails at the end too.
func (w *watcher) show(ctx context.Context, now client.Snapshot) (grew bool) {
	if w.progress != nil {
		w.progress.show(now)
		defer w.progress.showRetries(ctx, now) // An attempt's output comes before the news of its retry.
	}
	return w.logs != nil && w.logs.read(ctx, now)
}

func (w *watcher) finish(ctx context.Context, last client.Snapshot) error {
	if w.logs != nil {
		if err := w.logs.drain(ctx, last); err != nil {
			return err
		}
	}
	if w.progress != nil {
		w.progress.showRetries(ctx, last)
	}
	return nil
}

func (w *watcher) poll(ctx context.Context, updates chan<- update) {
	options := client.TaskOptions{Limit: maxFollowed}
	if w.logs != nil {
		options = w.logs.selection.taskOptions()
	}
	followed := w.name
	if w.run != 0 {
		followed = nameOfRun(framework.Status{FrameworkName: w.name, Run: w.run})
	}
	for revision := ""; ; {
		var next update
		next.err = w.session.retry(ctx, func() (err error) {
			next.snapshot, err = w.session.api().Watch(ctx, followed, revision, options)
			return err
		})
		if errors.Is(next.err, client.ErrNotFound) && (revision != "" || w.run != 0) {
			next.err = notFound("%s was deleted", w.name)
		}
		select {
		case updates <- next:
		case <-ctx.Done():
			return
		}
		if next.err != nil || next.snapshot.Status.FrameworkState == framework.FrameworkCompleted {
			return
		}
		revision = next.snapshot.Revision
		followed = nameOfRun(next.snapshot.Status)
	}
}

// nameOfRun is NAME@N, which goes on meaning the same run when a later one starts.
func nameOfRun(status framework.Status) string {
	name, _ := framework.SplitRun(status.FrameworkName)
	if status.Run == 0 { // The server is too old to number runs.
		return name
	}
	return framework.RunName(name, status.Run)
}
