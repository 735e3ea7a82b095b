package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/heddle/heddle/internal/outputs"
)

const maxFailureBytes = 64 << 10

type tree struct {
	client        *http.Client
	servers       func() []string
	authorization string
	// failed is the server that last could not be reached. It is tried after the others.
	failed atomic.Pointer[string]
}

// NewTree returns the outputs of the application that authorization, the value of that
// header, belongs to. The client's Timeout is ignored: a transfer may take any time,
// but fails if it stalls.
func NewTree(client *http.Client, servers func() []string, authorization string) outputs.Tree {
	patient := *client
	patient.Timeout = 0
	return &tree{client: &patient, servers: servers, authorization: authorization}
}

func (t *tree) Stat(ctx context.Context, name string) (outputs.Entry, error) {
	entries, err := t.entries(ctx, statOperation, name)
	if err != nil {
		return outputs.Entry{}, err
	}
	if len(entries) != 1 {
		return outputs.Entry{}, fmt.Errorf("the server gave %d entries for %s", len(entries), name)
	}
	return entries[0], nil
}

func (t *tree) ReadDir(ctx context.Context, name string) ([]outputs.Entry, error) {
	return t.entries(ctx, readDirOperation, name)
}

func (t *tree) entries(ctx context.Context, operation, name string) (entries []outputs.Entry, err error) {
	body, err := t.call(ctx, operation, url.Values{"name": {name}}, nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var list []wireEntry
	if err := json.NewDecoder(body).Decode(&list); err != nil {
		return nil, fmt.Errorf("read the server's list of %s: %w", name, err)
	}
	_, _ = io.Copy(io.Discard, body) // Only a connection that was read to its end is used again.
	for _, entry := range list {
		entries = append(entries, entry.entry())
	}
	return entries, nil
}

func (t *tree) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	return t.call(ctx, openOperation, url.Values{"name": {name}, "offset": {decimal(offset)}}, nil)
}

func (t *tree) Create(ctx context.Context, entry outputs.Entry, content io.Reader) error {
	query := url.Values{
		"name": {entry.Name}, "target": {entry.Target},
		"mode": {decimal(int64(entry.Mode))}, "size": {decimal(entry.Size)}, "modified": {decimal(entry.Modified)},
	}
	if !entry.Mode.IsRegular() || entry.Size == 0 {
		return finish(t.call(ctx, createOperation, query, nil))
	}
	return finish(t.call(ctx, createOperation, query, &io.LimitedReader{R: content, N: entry.Size}))
}

func (t *tree) Rename(ctx context.Context, from, to string) error {
	return finish(t.call(ctx, renameOperation, url.Values{"name": {from}, "to": {to}}, nil))
}

func (t *tree) RemoveAll(ctx context.Context, name string) error {
	return finish(t.call(ctx, removeOperation, url.Values{"name": {name}}, nil))
}

func (t *tree) Close() error {
	t.client.CloseIdleConnections()
	return nil
}

func decimal(number int64) string { return strconv.FormatInt(number, 10) }

func finish(body io.ReadCloser, err error) error {
	if err != nil {
		return err
	}
	return body.Close()
}

// call tries the servers in turn, for as long as the call can be made again.
func (t *tree) call(ctx context.Context, operation string, query url.Values, content *io.LimitedReader) (io.ReadCloser, error) {
	var reason error
	for _, server := range t.candidates() {
		unread := remaining(content)
		body, status, err := t.send(ctx, server, operation, query, content)
		if err == nil {
			return body, nil
		}
		err = fmt.Errorf("the server at %s: %w", server, err)
		if status != 0 && status < http.StatusInternalServerError || ctx.Err() != nil {
			return nil, err
		}
		t.failed.Store(&server)
		// A server's own reason says more than the silence of another.
		if reason == nil || !undialled(err) {
			reason = err
		}
		if remaining(content) != unread || operation == renameOperation && status == 0 && !undialled(err) {
			break
		}
	}
	return nil, cmp.Or(reason, errors.New("no Heddle server is known"))
}

func remaining(content *io.LimitedReader) int64 {
	if content == nil {
		return 0
	}
	return content.N
}

func undialled(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial"
}

func (t *tree) candidates() []string {
	servers := t.servers()
	if failed := t.failed.Load(); failed != nil {
		next := slices.Index(servers, *failed) + 1
		return slices.Concat(servers[next:], servers[:next])
	}
	return servers
}

// send returns a status of 0 if the server gave no answer.
func (t *tree) send(ctx context.Context, server, operation string, query url.Values, content *io.LimitedReader) (io.ReadCloser, int, error) {
	watch := newWatchdog(ctx)
	request, err := http.NewRequestWithContext(watch.ctx, http.MethodPost, strings.TrimRight(server, "/")+Path+operation+"?"+query.Encode(), nil)
	if err != nil {
		watch.end()
		return nil, 0, err
	}
	request.Header.Set("Authorization", t.authorization)
	if operation != renameOperation {
		request.Header["Idempotency-Key"] = nil // This has net/http replace a connection that was closed while idle.
	}
	if content != nil {
		sent := &upload{content: content, watch: watch}
		defer sent.withdraw()
		request.Body = sent
		request.ContentLength = content.N
	}
	response, err := t.client.Do(request) //nolint:bodyclose // download closes it
	if err != nil {
		defer watch.end()
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err // The URL is long, and says nothing to a user.
		}
		return nil, 0, watch.explain(err)
	}
	body := &download{body: response.Body, watch: watch}
	if response.StatusCode == http.StatusOK {
		watch.pause()
		return body, response.StatusCode, nil
	}
	defer body.Close()
	refusal := &failure{Message: response.Status}
	_ = json.NewDecoder(io.LimitReader(body, maxFailureBytes)).Decode(refusal) // A proxy's answer may be anything.
	return nil, response.StatusCode, refusal
}
