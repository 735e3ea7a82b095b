package api

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

const defaultLogBytes = 1 << 20

// logSource is the log of one attempt.
type logSource struct {
	frameworkAttempt, attempt int
	// folder is nil for an attempt that has not started.
	folder tasklog.Folder
	run    int
	stream tasklog.Stream
	// over must be known before the log is read, or its end could be missed.
	over bool
	// kept returns what the store has of a log that its node has lost.
	kept func() string
}

var streams = map[client.Stream]tasklog.Stream{
	client.Stdout: tasklog.Stdout, client.Stderr: tasklog.Stderr, client.ExecutorLog: tasklog.ExecutorLog,
}

func (c *call) stream(choices ...client.Stream) (tasklog.Stream, error) {
	name := c.request.PathValue("stream")
	if err := checkChoice(name, choices); err != nil {
		return "", notFound.errorf("the stream %v", err)
	}
	return streams[client.Stream(name)], nil
}

func (a *API) getTaskLog(c *call) error {
	stream, err := c.stream(client.Stdout, client.Stderr, client.ExecutorLog)
	if err != nil {
		return err
	}
	view, err := a.view(c.ctx, c.name())
	if err != nil {
		return err
	}
	attempt, over, err := a.findAttempt(c, view)
	if err != nil {
		return err
	}
	source := logSource{frameworkAttempt: attempt.FrameworkAttempt, attempt: attempt.Attempt, stream: stream, over: over}
	if attempt.ContainerID != nil && attempt.LaunchedTimestamp != nil && attempt.NodeHTTPAddress != "" {
		source.folder = nodeFolder{a.config.YARN.As(view.Request.Descriptor.User.Name), attempt.NodeHTTPAddress, *attempt.ContainerID}
	}
	if stream != tasklog.ExecutorLog { // That one file covers all of a container's runs.
		source.run = attempt.Run
	}
	if stream == tasklog.Stderr {
		source.kept = func() string {
			past, _, _ := a.latestAttempt(c.ctx, view, func(past framework.TaskAttempt) bool { return sameAttempt(past, attempt) })
			return past.StderrTail
		}
	}
	return c.sendLog(source)
}

func sameAttempt(a, b framework.TaskAttempt) bool {
	return a.TaskRoleName == b.TaskRoleName && a.TaskIndex == b.TaskIndex && a.FrameworkAttempt == b.FrameworkAttempt && a.Attempt == b.Attempt
}

// findAttempt returns the attempt that a call names, and whether it is over.
func (a *API) findAttempt(c *call, view *view) (attempt framework.TaskAttempt, over bool, err error) {
	role := c.request.PathValue("role")
	index, err := strconv.Atoi(c.request.PathValue("index"))
	if err != nil || index < 0 {
		return attempt, false, notFound.errorf("%.100q is not a task index", c.request.PathValue("index"))
	}
	wanted := func(attempt framework.TaskAttempt) bool {
		return attempt.TaskRoleName == role && attempt.TaskIndex == index &&
			c.query.number("FrameworkAttempt", attempt.FrameworkAttempt) == attempt.FrameworkAttempt &&
			c.query.number("Attempt", attempt.Attempt) == attempt.Attempt
	}
	present, err := a.presentAttempt(c.ctx, view, role, index)
	if err != nil {
		return attempt, false, err
	}
	presentWanted := present != nil && wanted(*present)
	if !presentWanted || present.LaunchedTimestamp == nil {
		if past, found, err := a.latestAttempt(c.ctx, view, wanted); found || err != nil {
			return past, true, err
		}
	}
	if !presentWanted {
		return attempt, false, notFound.errorf("framework %s has no task %s/%d, or no such attempt of it", c.name(), role, index)
	}
	return *present, present.ExitCode != nil || view.ended(), nil
}

// presentAttempt is nil for a task that neither exists nor is asked for.
func (a *API) presentAttempt(ctx context.Context, view *view, role string, index int) (*framework.TaskAttempt, error) {
	attempt := &framework.TaskAttempt{FrameworkAttempt: view.attempt(), TaskRoleName: role, TaskIndex: index}
	if view.Current {
		task, err := a.store.Task(ctx, view.Request.FrameworkName, role, index)
		if !errors.Is(err, zkstore.ErrNotFound) {
			attempt.Attempt = task.Attempt
			attempt.ContainerStatus = task.ContainerStatus
			return attempt, err
		}
	}
	if asked := view.Request.Descriptor.TaskRoles[role]; asked == nil || index >= asked.TaskNumber {
		return nil, nil
	}
	return attempt, nil
}

func (a *API) latestAttempt(ctx context.Context, view *view, wanted func(framework.TaskAttempt) bool) (framework.TaskAttempt, bool, error) {
	history, err := a.taskHistory(ctx, view)
	for _, attempt := range slices.Backward(history) {
		if wanted(attempt) {
			return attempt, true, nil
		}
	}
	return framework.TaskAttempt{}, false, err
}

func (c *call) sendLog(source logSource) error {
	offset, limit := int64(c.query.number("Offset", 0)), int64(min(c.query.number("Limit", defaultLogBytes), yarn.MaxLogBytes))
	chunk, err := source.read(c.ctx, offset, limit)
	if err != nil && source.over && source.kept != nil && offset <= 0 {
		if tail := source.kept(); tail != "" {
			c.warn("this is only the end of the log: %v", err)
			chunk = tasklog.Chunk{Data: []byte(tail)}
			err = nil
		}
	}
	if err != nil {
		return err
	}
	header := c.writer.Header()
	header.Set("Heddle-Log-Attempt", fmt.Sprintf("%d/%d", source.frameworkAttempt, source.attempt))
	header.Set("Heddle-Log-Offset", strconv.FormatInt(chunk.Offset, 10))
	header.Set("Heddle-Log-Complete", strconv.FormatBool(source.over && chunk.Next() >= chunk.Size))
	c.sendBytes(textType, chunk.Data)
	return nil
}

func (s logSource) read(ctx context.Context, offset, limit int64) (chunk tasklog.Chunk, err error) {
	nothing := tasklog.Chunk{Offset: max(offset, 0)}
	switch {
	case s.folder == nil:
		return nothing, nil
	case offset >= 0:
		chunk, err = tasklog.Read(ctx, s.folder, s.run, s.stream, offset, limit)
	default:
		chunk, err = tasklog.Tail(ctx, s.folder, s.run, s.stream, min(-offset, yarn.MaxLogBytes))
		chunk.Data = chunk.Data[:min(int64(len(chunk.Data)), limit)]
	}
	noFolder := errors.Is(err, yarn.ErrNotFound) || errors.Is(err, fs.ErrNotExist)
	switch {
	case noFolder && s.over:
		return nothing, notFound.errorf("the node no longer has the logs of this attempt")
	case noFolder || errors.Is(err, tasklog.ErrNoOutput):
		return nothing, nil
	}
	return chunk, err
}

// nodeFolder is a container's log folder on a NodeManager.
type nodeFolder struct {
	yarn              *yarn.Client
	node, containerID string
}

func (f nodeFolder) List(ctx context.Context) ([]tasklog.File, error) {
	listed, err := f.yarn.LogFiles(ctx, f.node, f.containerID)
	if err == nil && len(listed) == 0 {
		err = yarn.ErrNotFound
	}
	files := make([]tasklog.File, len(listed))
	for i, file := range listed {
		files[i] = tasklog.File(file)
	}
	return files, err
}

func (f nodeFolder) ReadRange(ctx context.Context, name string, offset, length int64) ([]byte, error) {
	chunk, err := f.yarn.ReadLog(ctx, yarn.LogRange{Node: f.node, ContainerID: f.containerID, File: name, Offset: offset, Limit: length})
	return chunk.Data, err
}
