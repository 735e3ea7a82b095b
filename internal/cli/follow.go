package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

const (
	// maxFollowed bounds the tasks whose logs are shown at once, since each costs
	// its node a request a second.
	maxFollowed   = 128
	parallelReads = 8
	chunkBytes    = 1 << 20
)

// logSelection says which output to show.
type logSelection struct {
	role  string
	index *int
	// attempt and frameworkAttempt, if set, pin the attempt.
	attempt, frameworkAttempt *int
	// fromStart begins at each task's first attempt, and not at its latest.
	fromStart bool
	// streams default to stdout and stderr.
	streams []client.Stream
	// tail, if set, begins so many lines before the end.
	tail             *int
	noPrefix, asJSON bool
}

func (l logSelection) taskOptions() client.TaskOptions {
	switch {
	case l.index == nil:
		return client.TaskOptions{Role: l.role, Limit: maxFollowed}
	case l.role != "":
		return client.TaskOptions{Role: l.role, Offset: *l.index, Limit: 1}
	}
	return client.TaskOptions{}
}

// follower merges the output of a job's tasks.
type follower struct {
	session   *session
	name      string
	selection logSelection
	cursors   map[taskID]*cursor
	order     []*cursor
	// former has the last attempts of the tasks that the job has lost, as of formerShape.
	former      map[taskID]*framework.TaskStatus
	formerShape string
	// run, as NAME@N, and firstAttempt are the job's when the follower began.
	run          string
	firstAttempt *int
	prefixWidth  int
	overflowed   bool
	lost         atomic.Bool
}

// cursor is how far one task's output has been shown.
type cursor struct {
	id                        taskID
	tone                      colour
	frameworkAttempt, attempt int
	streams                   []*logStream
	// gone marks a task that the job no longer has.
	gone bool
}

func newFollower(s *session, name string, selection logSelection) *follower {
	if len(selection.streams) == 0 {
		selection.streams = []client.Stream{client.Stdout, client.Stderr}
	}
	return &follower{session: s, name: name, selection: selection, cursors: map[taskID]*cursor{}}
}

// read shows what the tasks have written, up to a chunk each, and reports whether there was any.
func (f *follower) read(ctx context.Context, now client.Snapshot) bool {
	grew, _ := f.readTasks(ctx, now, parallelReads, false)
	return grew
}

// drain shows all that has been written so far, a task at a time.
func (f *follower) drain(ctx context.Context, now client.Snapshot) error {
	_, err := f.readTasks(ctx, now, 1, true)
	return err
}

func (f *follower) readTasks(ctx context.Context, now client.Snapshot, parallel int, toEnd bool) (bool, error) {
	if err := f.findFormer(ctx, now); err != nil {
		return false, err
	}
	tasks := f.addCursors(now)
	var group errgroup.Group
	var grew atomic.Bool
	group.SetLimit(parallel)
	for _, c := range f.order {
		group.Go(func() error {
			moved, err := f.advance(ctx, c, now.FrameworkAttempt, tasks[c.id], toEnd)
			if moved {
				grew.Store(true)
			}
			return err
		})
	}
	err := group.Wait()
	return grew.Load(), err
}

// addCursors gives a cursor to each selected task that has none, and returns the tasks by id.
func (f *follower) addCursors(now client.Snapshot) map[taskID]*framework.TaskStatus {
	first := f.firstAttempt == nil
	if first {
		f.firstAttempt = &now.FrameworkAttempt
		f.run = nameOfRun(now.Status)
	}
	tasks := maps.Clone(f.former)
	for i, task := range now.Tasks {
		tasks[idOf(task)] = &now.Tasks[i]
	}
	selected := 0
	for _, role := range now.Roles {
		for index := range role.TaskNumber { // An elastic role may grow to that, or have shrunk from it.
			if f.selection.role != "" && role.Name != f.selection.role || f.selection.index != nil && index != *f.selection.index {
				continue
			}
			if id := (taskID{role.Name, index}); f.cursors[id] == nil && selected < maxFollowed {
				f.add(id, tasks[id], first)
			}
			selected++
		}
	}
	if selected > maxFollowed && !f.overflowed {
		f.overflowed = true
		f.session.app.console.warn(fmt.Sprintf("this is the output of the first %d of %d tasks; for another, use 'heddle logs %s ROLE/INDEX'", maxFollowed, selected, f.name))
	}
	// A task that was scaled away still has its logs.
	if l := f.selection; first && selected == 0 && l.role != "" && l.index != nil {
		id := taskID{l.role, *l.index}
		f.add(id, tasks[id], first)
		f.order[0].gone = true
	}
	return tasks
}

// findFormer looks up the last attempts of the tasks that the job no longer has, such as those of an
// elastic gang that has shrunk. It asks again only after a restart or a change of size.
func (f *follower) findFormer(ctx context.Context, now client.Snapshot) error {
	l, sizes := f.selection, map[string]int{}
	mayHaveAny := l.index != nil && len(now.Tasks) == 0
	for _, role := range now.Roles {
		sizes[role.Name] = role.Size()
		mayHaveAny = mayHaveAny || role.Size() < role.TaskNumber
	}
	shape := fmt.Sprint(now.FrameworkAttempt, now.Status.RestartCount, sizes)
	if shape == f.formerShape {
		return nil
	}
	former := map[taskID]*framework.TaskStatus{}
	if mayHaveAny {
		history, err := f.session.api().History(ctx, nameOfRun(now.Status), client.HistoryOptions{Role: l.role, Index: l.index})
		if err != nil {
			return err
		}
		for _, past := range history.Tasks {
			if past.FrameworkAttempt == now.FrameworkAttempt && past.TaskIndex >= sizes[past.TaskRoleName] {
				former[taskID{past.TaskRoleName, past.TaskIndex}] = &framework.TaskStatus{Attempt: past.Attempt, ContainerStatus: past.ContainerStatus}
			}
		}
	}
	f.former = former
	f.formerShape = shape
	return nil
}

var prefixColours = []colour{cyan, magenta, blue, green, yellow}

func (f *follower) add(id taskID, task *framework.TaskStatus, existed bool) {
	c := &cursor{id: id, tone: prefixColours[len(f.order)%len(prefixColours)]}
	c.frameworkAttempt = ptr.Or(f.selection.frameworkAttempt, *f.firstAttempt)
	switch l := f.selection; {
	case l.attempt != nil:
		c.attempt = *l.attempt
	case existed && task != nil && !l.fromStart && l.frameworkAttempt == nil:
		c.attempt = task.Attempt
		if task.LaunchedTimestamp == nil {
			c.attempt = max(0, c.attempt-1) // Between attempts, the last is the one of interest.
		}
		if task == f.former[id] && l.index == nil {
			c.attempt++ // It is no part of the job now, and was not asked for by name.
		}
	}
	f.rewind(c)
	if existed { // --tail does not apply to a task that appears later, whose output is all new.
		for _, stream := range c.streams {
			stream.tail = f.selection.tail
		}
	}
	f.cursors[id] = c
	f.order = append(f.order, c)
	f.prefixWidth = max(f.prefixWidth, len(id.String()))
}

func (f *follower) rewind(c *cursor) {
	c.streams = nil
	for _, name := range f.selection.streams {
		c.streams = append(c.streams, &logStream{name: name})
	}
}

// advance reads a task's attempts in turn, up to the one that the snapshot shows.
func (f *follower) advance(ctx context.Context, c *cursor, frameworkAttempt int, task *framework.TaskStatus, toEnd bool) (moved bool, err error) {
	for {
		past := c.frameworkAttempt < frameworkAttempt || task != nil && c.attempt < task.Attempt
		unstarted := task == nil || task.LaunchedTimestamp == nil || c.attempt > task.Attempt
		if !past && unstarted && !c.begun() && !c.gone {
			return moved, nil
		}
		missing := false
		for _, stream := range c.streams {
			grew, err := f.readStream(ctx, c, stream, toEnd)
			moved = moved || grew
			switch {
			case errors.Is(err, client.ErrNotFound):
				// A snapshot does not say how many attempts a task had in an earlier
				// application. They are read in turn until one is not found.
				missing = c.frameworkAttempt < frameworkAttempt
				f.giveUp(c, stream, err, missing || !c.gone && (task == nil || task.PID == 0))
			case toEnd && err != nil && ctx.Err() == nil:
				f.giveUp(c, stream, err, false)
			case err != nil:
				return moved, err
			}
		}
		if !past || slices.ContainsFunc(c.streams, func(s *logStream) bool { return !s.done }) || !f.next(c, missing) {
			return moved, nil
		}
	}
}

func (c *cursor) begun() bool {
	return slices.ContainsFunc(c.streams, func(s *logStream) bool { return s.begun })
}

// giveUp tells, once, of a log that cannot be read.
func (f *follower) giveUp(c *cursor, stream *logStream, err error, expected bool) {
	stream.done = true
	if !expected && !f.lost.Swap(true) {
		f.session.app.console.warn(fmt.Sprintf("the output of %s is missing: %v", c.id, err))
	}
}

// next moves a cursor to the following attempt, unless the selection pins it.
func (f *follower) next(c *cursor, nextApplication bool) bool {
	switch {
	case f.selection.attempt != nil, nextApplication && f.selection.frameworkAttempt != nil:
		return false
	case nextApplication:
		c.frameworkAttempt++
		c.attempt = 0
	default:
		c.attempt++
	}
	f.rewind(c)
	return true
}

func (f *follower) readStream(ctx context.Context, c *cursor, s *logStream, toEnd bool) (grew bool, err error) {
	fetch := func(options client.LogOptions) (client.LogChunk, error) {
		options.FrameworkAttempt = &c.frameworkAttempt
		options.Attempt = &c.attempt
		return f.session.api().Logs(ctx, f.run, c.id.role, c.id.index, options)
	}
	defer s.warn(f.session.app.console, fmt.Sprintf("%s/%d", c.id.role, c.id.index))
	return s.copy(f.writerOf(c, s.name), fetch, toEnd)
}

func (f *follower) writerOf(c *cursor, name client.Stream) lineWriter {
	app := f.session.app
	if f.selection.asJSON {
		return lineWriter{app.console.out, jsonLines(logLine{Role: c.id.role, Index: &c.id.index, Attempt: &c.attempt, Stream: name})}
	}
	to := app.console.out
	if name == client.Stderr && len(c.streams) > 1 || app.format == jsonFormat { // stdout is for the JSON of the result.
		to = app.console.err
	}
	switch {
	case len(f.order) == 1:
		return lineWriter{Writer: to}
	case f.selection.noPrefix:
		return lineWriter{to, prefixed("")}
	}
	return lineWriter{to, prefixed(to.paint(c.tone, fmt.Sprintf("%-*s |", f.prefixWidth, c.id)) + " ")}
}
