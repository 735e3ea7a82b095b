package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// SettleTime is how long after a change the folder is looked at, so that a checkpoint's
	// files mostly go together. Looking takes at most one part in lookShare of the time.
	SettleTime = 300 * time.Millisecond
	lookShare  = 50
	// lookPeriod finds the changes that the kernel did not tell of, and the logs that are due.
	lookPeriod = 15 * time.Second
	// maxPause frees a paused task if the AM falls silent.
	maxPause      = 5 * time.Second
	maxPauseTries = 30
	// maxAim is how long each try may wait for the right moment.
	maxAim = 10 * time.Millisecond
)

// Config is what a Mirror works with.
type Config struct {
	// Dir is the task's output folder, and Scratch one for the Mirror on the same disk.
	Dir, Scratch string
	// Container and Task name the task's folders in the store.
	Container, Task string
	Tree            outputs.Tree
	// Call posts to protocol.SavePath.
	Call      func(context.Context, protocol.SaveReport) (protocol.SaveOrder, error)
	Processes Processes
	// Settle is SettleTime, or less in a test.
	Settle time.Duration
	Log    logrus.FieldLogger
}

// Processes are those of the task.
type Processes interface {
	// Writers has the files that they hold open for writing, by absolute path.
	Writers() map[string]keeper.Writer
	// Pause suspends them the moment that aim returns, until resume is called.
	Pause(aim func()) (resume func())
}

// Mirror keeps one container's output folder. Its methods are for one goroutine, in this
// order for each run: Warm (if at all), Restore, Follow. Stopping and Ending are for another.
type Mirror struct {
	Config
	link *link
	// watcher is replaced by each Restore.
	watcher *watcher

	// committed is what the store has of the folder, as far as this task knows, and has is
	// the store's Version if that is all there is.
	committed map[string]file
	has       *string
	savedAt   time.Time
	// rollBack has the next restore undo all that is not committed.
	rollBack bool
	staging  staging
	runState
}

// runState is what a Mirror forgets with each run.
type runState struct {
	run      int
	settings protocol.Mirror
	ended    bool
	// aside are files outside the folder that go with it, by their name in the store.
	aside map[string]string
	// torn says that the folder's changes may lack files that came before them, and spoiled
	// that this task is the cause. Such changes are set aside, and dropped counts them.
	torn, spoiled bool
	dropped       int
	cutOff        []string
	// busySince is when scans began to meet a file that is being written anew.
	busySince time.Time
	// churning is what the last look has found, and pausedAt is when the task was last paused.
	churning bool
	pausedAt time.Time
	// last and middle are the last two scans of the present round.
	last, middle *snapshot
	resume       func()
}

// New makes the folder.
func New(config Config) (*Mirror, error) {
	for _, dir := range []string{config.Dir, config.Scratch} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
	}
	// The kernel names open files by their real paths.
	dir, err := filepath.EvalSymlinks(config.Dir)
	config.Dir = dir
	m := &Mirror{Config: config, link: newLink(config.Call), committed: map[string]file{}, savedAt: time.Now()}
	m.staging.rewritten = map[string]bool{}
	return m, err
}

// Warm does the bulk of Restore, while the task's gang still gathers.
func (m *Mirror) Warm(ctx context.Context, run int, settings protocol.Mirror) error {
	return m.awaitRestore(ctx, run, settings, protocol.Warming)
}

// Restore returns once the folder holds the job's outputs, and the command may start.
func (m *Mirror) Restore(ctx context.Context, run int, settings protocol.Mirror) error {
	if err := m.awaitRestore(ctx, run, settings, protocol.Restoring); err != nil {
		return err
	}
	m.watcher = watch(m.Dir, m.openFiles, m.Log)
	return nil
}

func (m *Mirror) awaitRestore(ctx context.Context, run int, settings protocol.Mirror, state protocol.SaveState) error {
	m.runState = runState{run: run, settings: settings}
	if err := m.checkNotLost(); err != nil {
		return err
	}
	if err := os.MkdirAll(m.Dir, 0o755); err != nil {
		return err
	}
	m.link.update(func(report *protocol.SaveReport) {
		*report = protocol.SaveReport{Seen: report.Seen, Done: report.Done, Run: run, State: state, Alone: settings.Alone, Has: m.has}
	})
	defer m.link.connect(ctx)()
	for retry := firstRetry; ; {
		var order order
		select {
		case <-ctx.Done():
			return ctx.Err()
		case order = <-m.link.orders:
		}
		m.settle(order.SaveOrder)
		var err error
		switch order.Step {
		case protocol.GiveUp:
			return fmt.Errorf("restore the outputs: %s", order.Reason)
		case protocol.Go:
			m.link.hangUpWith(order.ID)
			return nil
		case protocol.Restore:
			err = m.restore(order.ctx, order.SaveOrder)
		}
		if _, onDisk := errors.AsType[diskError](err); onDisk {
			return fmt.Errorf("restore the outputs: %w", err)
		}
		if err != nil {
			pace.Pause(ctx, retry)
			retry = min(2*retry, longestRetry)
		}
		m.answer(order.ID, protocol.SaveReport{}, err)
	}
}

// Follow saves the folder as it changes. Once ends has given the End, after which no process
// may be left, it returns when all is saved, or with the reason why it is not.
func (m *Mirror) Follow(ctx context.Context, ends <-chan End) (err error) {
	defer func() { m.endRun(err) }()
	m.link.update(func(report *protocol.SaveReport) { report.State = protocol.Writing })
	defer m.link.connect(ctx)()
	look := time.NewTimer(lookPeriod)
	defer look.Stop()
	changed, delay := m.watcher.changed, m.Settle
	for {
		rested := ""
		select {
		case <-ctx.Done():
			return m.abandon()
		case <-changed:
			changed = nil
			look.Reset(delay)
			continue
		case end := <-ends:
			m.noteEnd(end)
		case order := <-m.link.orders:
			if order.Step == protocol.GiveUp {
				m.settle(order.SaveOrder)
				return m.giveUp(ctx, order.Reason)
			}
			if m.obey(order) {
				continue
			}
			rested = order.ID
		case <-look.C:
			changed = m.watcher.changed
			look.Reset(lookPeriod)
		}
		began := time.Now()
		dirty := m.reportDirt(rested)
		delay = max(m.Settle, lookShare*time.Since(began))
		if m.ended && !dirty {
			return m.droppedError()
		}
	}
}

// obey reports whether a round is under way.
func (m *Mirror) obey(order order) (inRound bool) {
	m.settle(order.SaveOrder)
	m.torn = m.torn || order.Torn
	var answer protocol.SaveReport
	var err error
	switch order.Step {
	case protocol.Scan:
		answer.Still, err = m.scanAgain(order.Pause)
	case protocol.Stage:
		answer, err = m.stage(order.ctx, order.SaveOrder)
	default:
		m.unpause()
		m.last = nil
		m.middle = nil
		return false
	}
	answer.Renames = m.watcher.hasRenamed()
	m.answer(order.ID, answer, err)
	return true
}

func (m *Mirror) answer(id string, answer protocol.SaveReport, err error) {
	if err != nil {
		answer.Error = err.Error()
		m.Log.WithError(err).Warn("Could not save or restore the outputs")
	}
	m.link.update(func(report *protocol.SaveReport) {
		report.Done = id
		report.Has = m.has
		report.Renames = answer.Renames
		report.Still = answer.Still
		report.Changes = answer.Changes
		report.Error = answer.Error
	})
}

// reportDirt tells the AM whether there is something to save, and with that answers the
// order to rest, if there is one.
func (m *Mirror) reportDirt(rested string) bool {
	now, err := m.scan()
	// A folder that cannot be read asks for a round, whose failure the job then shows.
	dirty := err != nil || m.staging.pending != nil || now.needsSaving()
	if err == nil {
		m.dropped = now.dropped
		m.churning = now.churning
	}
	m.link.update(func(report *protocol.SaveReport) {
		report.Done = cmp.Or(rested, report.Done)
		report.Dirty = dirty
		report.Spoiled = m.spoiled
		if m.ended {
			report.State = protocol.Ended
		}
	})
	return dirty
}

func (m *Mirror) scanAgain(pause bool) (still bool, err error) {
	// A file that no longer holds up the others gets no pause from the AM, and would never be saved.
	isOverdue := m.churning && m.last == nil && min(time.Since(m.busySince), time.Since(m.pausedAt)) > maxBusy
	if (pause || isOverdue) && m.resume == nil {
		m.pausedAt = time.Now()
		resume := m.pauseBetweenWrites()
		timer := time.AfterFunc(maxPause, resume)
		m.resume = func() {
			if timer.Stop() {
				resume()
			}
		}
	}
	now, err := m.scan()
	m.middle = m.last
	m.last = now
	return err == nil && m.middle != nil && now.agreesWith(m.middle), err
}

// pauseBetweenWrites tries to catch the task while no file is being written anew. One that is
// rewritten in a tight loop is open most of the time.
func (m *Mirror) pauseBetweenWrites() (resume func()) {
	aim := func() {}
	for try := 1; ; try++ {
		resume = m.Processes.Pause(aim)
		m.watcher.catchUp()
		busy := ""
		for name, open := range m.openFiles() {
			if open.unfinished && m.watcher.wasFinished(name) {
				busy = name
			}
		}
		if busy == "" || try == maxPauseTries {
			return resume
		}
		resume()
		time.Sleep(time.Millisecond)
		aim = func() { awaitContent(m.local(busy)) }
	}
}

// awaitContent returns as soon as a file is not empty. Emptying it waits for the disk, so a loop
// spends nearly all its time there, and the rest is too short to sleep for.
func awaitContent(local string) {
	for began := time.Now(); time.Since(began) < maxAim; {
		if info, err := os.Stat(local); err != nil || info.Size() > 0 {
			return
		}
	}
}

func (m *Mirror) unpause() {
	if m.resume != nil {
		m.resume()
		m.resume = nil
	}
}
