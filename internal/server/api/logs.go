package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/keptlogs"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

const defaultLogBytes = 1 << 20

// logSource is the log of one attempt.
type logSource struct {
	frameworkAttempt, attempt int
	owner                     keptlogs.Owner
	// container has no ID if the attempt has not started.
	container keptlogs.Container
	run       int
	stream    tasklog.Stream
	// over must be known before the log is read, or its end could be missed.
	over bool
	// kept returns what the store has of a log that was lost before it could be copied.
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
	source := logSource{frameworkAttempt: attempt.FrameworkAttempt, attempt: attempt.Attempt, owner: view.logOwner(), stream: stream, over: over}
	if attempt.ContainerID != nil && attempt.LaunchedTimestamp != nil && attempt.NodeHTTPAddress != "" && (over || !a.isStarting(attempt)) {
		source.container = keptlogs.Container{
			ID: *attempt.ContainerID, Node: attempt.NodeHTTPAddress, Address: keptlogs.AddressOf(attempt.ContainerStatus), Ended: ptr.Value(attempt.CompletedTimestamp),
		}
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
	return a.sendLog(c, source)
}

// startPatience is how long a task on Hadoop counts as having no logs for want of its first report.
const startPatience = 30 * time.Second

// isStarting spares the NodeManager, and so the NameNode, the reads of logs that the executor is about to serve.
func (a *API) isStarting(attempt framework.TaskAttempt) bool {
	heard := attempt.LogPort != 0 || attempt.PID != 0 || attempt.Activity != ""
	return a.config.Embedded == nil && !heard && time.Since(time.UnixMilli(*attempt.LaunchedTimestamp)).Abs() < startPatience
}

// decodeLogsOffer ignores the fields that a later build may add.
func decodeLogsOffer(c *call) (offer protocol.LogsOffer, err error) {
	if err := json.NewDecoder(io.LimitReader(c.request.Body, smallBytes)).Decode(&offer); err != nil {
		return offer, badRequest.errorf("the offer cannot be read: %v", err)
	}
	return offer, nil
}

func (a *API) takeLogs(c *call, offer protocol.LogsOffer) (protocol.LogsTaken, error) {
	return a.config.Service.TakeLogs(c.ctx, c.container, offer), nil
}

func (v *view) logOwner() keptlogs.Owner {
	return keptlogs.Owner{UID: ptr.Value(v.Record).UID, User: v.Request.Descriptor.User.Name}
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
		return attempt, false, notFound.errorf("job %s has no task %s/%d, or no such attempt of it", c.name(), role, index)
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

func (a *API) sendLog(c *call, source logSource) error {
	offset, limit := int64(c.query.number("Offset", 0)), int64(min(c.query.number("Limit", defaultLogBytes), yarn.MaxLogBytes))
	crowded := c.hold(streamBytes)
	// The call's own context would end before a slow caller has read all, so each wait for the log is bounded instead.
	ctx, cancel := context.WithCancelCause(c.request.Context())
	defer cancel(nil)
	giveUp := time.AfterFunc(workTimeout, func() { cancel(context.DeadlineExceeded) })
	span, err := a.openLog(ctx, c, source, max(offset, -yarn.MaxLogBytes), limit, crowded != nil)
	giveUp.Stop()
	if err != nil && source.over && source.kept != nil && offset <= 0 {
		if tail := source.kept(); tail != "" {
			c.warn("this is only the end of the log: %v", err)
			c.describeLog(source, 0, true)
			c.sendBytes(textType, []byte(tail))
			return nil
		}
	}
	if err != nil {
		return err
	}
	defer span.Close()
	if crowded != nil && span.Length > smallBytes {
		return crowded
	}
	complete := source.over && span.Next() >= span.Size
	c.describeLog(source, span.Offset, complete)
	c.writer.Header().Add("Content-Type", textType)
	c.begin(http.StatusOK)
	sent, err := logRelay{span, c.writer, giveUp}.run()
	if sent > 0 && !source.over {
		return nil // Rotation may have taken the rest. The caller reads on from what it has.
	}
	return err
}

func (c *call) describeLog(source logSource, offset int64, complete bool) {
	header := c.writer.Header()
	header.Set("Heddle-Log-Attempt", fmt.Sprintf("%d/%d", source.frameworkAttempt, source.attempt))
	header.Set("Heddle-Log-Offset", strconv.FormatInt(offset, 10))
	header.Set("Heddle-Log-Complete", strconv.FormatBool(complete))
}

// openLog, with onlySmall, spares the node a read whose reply is to be refused.
func (a *API) openLog(ctx context.Context, c *call, s logSource, offset, limit int64, onlySmall bool) (span *tasklog.Span, err error) {
	nothing := &tasklog.Span{Offset: max(offset, 0)}
	if s.container.ID == "" {
		return nothing, nil
	}
	warning, err := a.config.Service.Logs().Read(ctx, s.owner, s.container, s.over, func(folder tasklog.Folder) (err error) {
		if onlySmall {
			span, err = tasklog.Find(ctx, folder, s.run, s.stream, offset, limit)
			if err != nil || span.Length > smallBytes {
				return err
			}
		}
		span, err = tasklog.Open(ctx, folder, s.run, s.stream, offset, limit)
		return err
	})
	if warning != "" {
		c.warn("%s", warning)
	}
	switch missing := keptlogs.IsMissing(err); {
	case missing && s.over:
		return nil, notFound.errorf("the node no longer has the logs of this attempt, and no copy was made in time, or it has made room for newer ones")
	case missing || errors.Is(err, tasklog.ErrNoOutput):
		return nothing, nil
	}
	return span, err
}
