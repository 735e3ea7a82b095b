package livelogs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	callTimeout = 3 * time.Second
	// silenceMemory is how long a host that has not answered is left alone. Behind a firewall
	// that drops packets, every read would otherwise wait for its timeout.
	silenceMemory = time.Minute
)

// Client reads from Sources. It is safe for concurrent use.
type Client struct {
	http *http.Client
	// silent holds when each host last let a call time out.
	silent sync.Map
}

// NewClient returns one with no proxy: one meant for the internet cannot reach the cluster.
func NewClient() *Client {
	return &Client{http: &http.Client{
		Transport:     &http.Transport{IdleConnTimeout: idleTimeout, MaxIdleConns: 256, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Close drops idle connections.
func (c *Client) Close() error {
	c.http.CloseIdleConnections()
	return nil
}

// Folder is the log folder of the container that has the secret, and whose Source is at a host:port.
func (c *Client) Folder(address, containerID string, secret []byte) tasklog.Folder {
	return folder{client: c, address: address, containerID: containerID, key: protocol.TaskSecret(secret, containerID)}
}

type folder struct {
	client               *Client
	address, containerID string
	key                  []byte
}

func (f folder) call(ctx context.Context, path string, request, reply any) error {
	host, _, err := net.SplitHostPort(f.address)
	if err != nil {
		return err
	}
	if since, silent := f.client.silent.Load(host); silent && time.Since(since.(time.Time)) < silenceMemory {
		return fmt.Errorf("%s has not answered lately", host)
	}
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = protocol.Call(bounded, f.client.http, "http://"+f.address+path, f.containerID, f.key, request, reply)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		f.client.silent.Store(host, time.Now())
	}
	return err
}

func (f folder) List(ctx context.Context) (files []tasklog.File, err error) {
	err = f.call(ctx, listPath, struct{}{}, &files)
	return files, err
}

func (f folder) OpenRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	r := &rangeReader{ctx: ctx, folder: f, left: readRequest{Name: name, Offset: offset, Length: length}}
	if err := r.fetch(); err != nil {
		return nil, err
	}
	return io.NopCloser(r), nil
}

// rangeReader reads a range a chunk at a time.
type rangeReader struct {
	ctx    context.Context
	folder folder
	left   readRequest
	chunk  protocol.Verbatim
}

func (r *rangeReader) fetch() error {
	err := r.folder.call(r.ctx, readPath, r.left, &r.chunk)
	r.left.Offset += int64(len(r.chunk))
	r.left.Length -= int64(len(r.chunk))
	return err
}

func (r *rangeReader) Read(into []byte) (int, error) {
	if len(r.chunk) == 0 && r.left.Length > 0 {
		if err := r.fetch(); err != nil {
			return 0, err
		}
	}
	if len(r.chunk) == 0 {
		return 0, io.EOF
	}
	n := copy(into, r.chunk)
	r.chunk = r.chunk[n:]
	return n, nil
}
