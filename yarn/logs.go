package yarn

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxLogBytes is the most that one ReadLog returns.
	MaxLogBytes = 16 << 20

	// logSlack is how far a file may grow between two requests without costing a third.
	logSlack          = 64 << 10
	maxLogRequests    = 8
	maxLogHeaderLines = 32
)

// LogFile is a file in a container's log folder.
type LogFile struct {
	Name string
	Size int64
}

// LogRange names bytes of a container's log file.
type LogRange struct {
	// Node is the host:port of the web server of the container's node.
	Node        string
	ContainerID string
	File        string
	// Offset counts from the start of the file or, if negative, from its end.
	Offset int64
	// Limit is the most bytes to return. It defaults to, and is capped at, MaxLogBytes.
	Limit int64
}

// LogChunk is a part of a log file.
type LogChunk struct {
	Data []byte
	// Offset is where Data starts. The next read starts at Offset + len(Data).
	Offset int64
	// Size is the length of the whole file. One below the offset that was asked
	// for means that the file was truncated or replaced.
	Size int64
}

// LogFiles lists a container's log files in order of name. The node is named by
// the host:port of its web server. A container has no logs while its files are
// being fetched, and none once the node has cleaned up: the list is then empty,
// or the error is [ErrNotFound].
func (c *Client) LogFiles(ctx context.Context, node, containerID string) ([]LogFile, error) {
	var reply boxed[struct {
		ContainerLogInfo list[struct {
			FileName string
			FileSize integer
		}]
	}]
	if err := c.getFromNode(ctx, node, logsPath(containerID), &reply); err != nil {
		return nil, wrap(err, "list the logs of %s", containerID)
	}
	var files []LogFile
	for _, source := range reply {
		for _, file := range source.ContainerLogInfo {
			files = append(files, LogFile{Name: file.FileName, Size: int64(file.FileSize)})
		}
	}
	// A file may be listed as both local and aggregated.
	slices.SortStableFunc(files, func(a, b LogFile) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(files, func(a, b LogFile) bool { return a.Name == b.Name }), nil
}

// ReadLog reads part of a log file, which may be growing meanwhile.
//
// A NodeManager serves only the first or the last N bytes, but says how long the
// file then was. So ReadLog asks for a tail that should reach back to the offset,
// works out where the tail really starts, and asks for a longer one if the file
// has outgrown it. Following a log takes one request a call.
func (c *Client) ReadLog(ctx context.Context, want LogRange) (LogChunk, error) {
	if want.Limit <= 0 || want.Limit > MaxLogBytes {
		want.Limit = MaxLogBytes
	}
	slack := int64(logSlack)
	size := -slack
	switch {
	case want.Offset < 0:
		size = max(want.Offset, -1<<62)
	case want.Offset <= slack:
		size = want.Offset + want.Limit
	}
	for range maxLogRequests {
		chunk, reached, err := c.readLogWindow(ctx, want, size)
		if err != nil || reached {
			return chunk, wrap(nodeError(err), "read %s of %s", want.File, want.ContainerID)
		}
		size = -(chunk.Size - want.Offset + slack)
		slack *= 4
	}
	return LogChunk{}, fmt.Errorf("read %s of %s: the file grows faster than it can be read", want.File, want.ContainerID)
}

// readLogWindow fetches the first size bytes, or the last -size, and reports
// whether they reach back to the offset.
func (c *Client) readLogWindow(ctx context.Context, want LogRange, size int64) (chunk LogChunk, reached bool, err error) {
	base := c.nodeURL(want.Node)
	body, err := c.open(ctx, c.node, base, true, "text/plain, application/json", call{
		method: http.MethodGet,
		path:   nodePath + logsPath(want.ContainerID) + "/" + url.PathEscape(want.File),
		query:  url.Values{"size": {strconv.FormatInt(size, 10)}},
	})
	if err != nil {
		return LogChunk{}, false, err
	}
	defer body.Close()
	reader := bufio.NewReader(body)
	length, err := readLogHeader(reader)
	if err != nil {
		return LogChunk{}, false, err
	}
	chunk = LogChunk{Offset: want.Offset, Size: length}
	start := int64(0)
	if size < 0 {
		start = max(length+size, 0)
	}
	if want.Offset < 0 {
		chunk.Offset = start
	}
	if start > chunk.Offset {
		return chunk, false, nil
	}
	if chunk.Offset < length {
		chunk.Data = make([]byte, min(want.Limit, length-chunk.Offset))
		_, err = io.CopyN(io.Discard, reader, chunk.Offset-start)
		if err == nil {
			_, err = io.ReadFull(reader, chunk.Data)
		}
		if err != nil {
			return LogChunk{}, false, &noAnswer{server: base, cause: err}
		}
	}
	// Reading the trailer lets the connection be used again.
	_, _ = reader.Discard(reader.Size())
	return chunk, true, nil
}

// readLogHeader consumes the lines before the contents and returns the file's length.
func readLogHeader(reader *bufio.Reader) (int64, error) {
	length := int64(-1)
	for range maxLogHeaderLines {
		line, err := reader.ReadSlice('\n')
		if err != nil {
			break
		}
		switch key, value, _ := strings.Cut(strings.TrimSpace(string(line)), ":"); key {
		case "LogLength":
			length, err = strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			if err != nil {
				length = -1
			}
		case "LogContents":
			if length >= 0 {
				return length, nil
			}
		}
	}
	return 0, errors.New("the reply does not start with the LogLength and LogContents lines")
}

func logsPath(containerID string) string {
	return "/containers/" + url.PathEscape(containerID) + "/logs"
}
