package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
)

// Stream names one of a task's logs.
type Stream string

// The streams. ExecutorLog is what Heddle itself wrote in the task's container.
const (
	Stdout      Stream = "stdout"
	Stderr      Stream = "stderr"
	ExecutorLog Stream = "executor"
)

// LogOptions selects bytes of a log.
type LogOptions struct {
	// Stream defaults to Stdout for a task, and Stderr for an ApplicationMaster.
	Stream Stream
	// FrameworkAttempt and Attempt default to the latest that has a log.
	FrameworkAttempt *int
	Attempt          *int
	// Offset counts from the start of the stream or, if negative, from its end.
	Offset int64
	// Limit is the most bytes to return. The default is 1 MiB.
	Limit int64
}

// LogChunk is a part of a log. A task that has not written yet gives an empty one.
type LogChunk struct {
	Data []byte
	// Offset is where Data starts. It is past the offset that was asked for if
	// the bytes between have been rotated away.
	Offset int64
	// FrameworkAttempt and Attempt say whose log it is. To follow one log, name
	// them in later reads.
	FrameworkAttempt int
	Attempt          int
	// Complete means that the attempt is over and nothing follows Data.
	Complete bool
	// Warnings say why the log may lack a part, as when its node has been lost.
	Warnings []string
}

// Next is the offset of the next read.
func (c LogChunk) Next() int64 { return c.Offset + int64(len(c.Data)) }

// Logs reads the output of one attempt of a task.
func (c *Client) Logs(ctx context.Context, name, role string, index int, options LogOptions) (LogChunk, error) {
	path := fmt.Sprintf("%s/TaskRoles/%s/Tasks/%d/Logs/", frameworkPath(name), segment(role), index)
	return c.readLog(ctx, path+segment(string(cmp.Or(options.Stream, Stdout))), options)
}

// MasterLogs reads the log of a framework's ApplicationMaster. Its attempts count from 1.
func (c *Client) MasterLogs(ctx context.Context, name string, options LogOptions) (LogChunk, error) {
	return c.readLog(ctx, frameworkPath(name)+"/Master/Logs/"+segment(string(cmp.Or(options.Stream, Stderr))), options)
}

func (c *Client) readLog(ctx context.Context, path string, options LogOptions) (LogChunk, error) {
	response, err := c.do(ctx, call{method: http.MethodGet, path: path, query: query{}.
		optional("FrameworkAttempt", options.FrameworkAttempt).optional("Attempt", options.Attempt).
		number("Offset", options.Offset).number("Limit", options.Limit)})
	if err != nil {
		return LogChunk{}, err
	}
	defer response.Body.Close()
	chunk := LogChunk{Complete: response.Header.Get("Heddle-Log-Complete") == "true", Warnings: readWarnings(response.Header)}
	chunk.Offset, err = strconv.ParseInt(response.Header.Get("Heddle-Log-Offset"), 10, 64)
	if err == nil {
		_, err = fmt.Sscanf(response.Header.Get("Heddle-Log-Attempt"), "%d/%d", &chunk.FrameworkAttempt, &chunk.Attempt)
	}
	if err != nil {
		return LogChunk{}, fmt.Errorf("the answer of %s%s lacks the Heddle-Log headers", c.URL(), path)
	}
	chunk.Data, err = io.ReadAll(response.Body)
	if err != nil {
		return LogChunk{}, unreachable(ctx, c.URL(), err)
	}
	return chunk, nil
}

// ServiceLogs lists the server's own log files.
func (c *Client) ServiceLogs(ctx context.Context) ([]string, error) {
	return get[[]string](ctx, c, "/v1/Logs", nil)
}

// ServiceLog opens one of the server's own log files, compressed with gzip.
func (c *Client) ServiceLog(ctx context.Context, file string) (io.ReadCloser, error) {
	response, err := c.do(ctx, call{method: http.MethodGet, path: "/v1/Logs/" + segment(file)})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
