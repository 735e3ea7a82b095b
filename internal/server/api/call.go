package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// call is one request on its way through a route.
type call struct {
	ctx     context.Context
	request *http.Request
	writer  *recorder
	route   *route
	query   query
	parsing *semaphore.Weighted
	// launcherCompat makes warnings of a document's unknown keys and fractions.
	launcherCompat bool

	// user is set on the routes for users, and container on those for containers.
	user      string
	container protocol.Caller
	// personal is set if a personal token has proved the user. confined is set if the user
	// may touch the path's framework only while its descriptor names that user, which a
	// write must check again.
	personal, confined bool

	warnings []string
}

// name is the framework that the path names.
func (c *call) name() string { return c.request.PathValue("name") }

func (c *call) peer() string {
	host, _, _ := net.SplitHostPort(c.request.RemoteAddr)
	return host
}

const (
	jsonType  = "application/json"
	yamlType  = "application/yaml"
	textType  = "text/plain; charset=utf-8"
	bytesType = "application/octet-stream"

	// bodyTimeout is how long a caller may take over a document, or pause in an upload.
	bodyTimeout = time.Minute
	// maxParsingBytes bounds the documents that are being parsed at one time,
	// since a tree takes many times the memory of its text.
	maxParsingBytes = framework.MaxDocumentBytes * 3 / 2
)

var formatOfMediaType = map[string]framework.Format{jsonType: framework.JSON, yamlType: framework.YAML}

// decode reads and validates the request's document.
func decode[T framework.Document](c *call) (document T, err error) {
	contentType := c.request.Header.Get("Content-Type")
	mediaType, _, _ := mime.ParseMediaType(contentType)
	format, known := formatOfMediaType[mediaType]
	if !known {
		return document, wrongRequest.errorf("Content-Type is %.100q, must be %s or %s", contentType, jsonType, yamlType)
	}
	body, err := c.readBody()
	if err != nil {
		return document, err
	}
	if err := c.parsing.Acquire(c.ctx, int64(len(body))); err != nil {
		return document, err
	}
	defer c.parsing.Release(int64(len(body)))
	read := framework.DecodeStrict[T]
	if c.launcherCompat {
		read = framework.Decode[T]
	}
	document, warnings, err := read(body, format)
	for _, warning := range warnings {
		c.warn("%v", warning)
	}
	return document, err
}

func (c *call) readBody() ([]byte, error) {
	const limit = framework.MaxDocumentBytes
	var body []byte
	var err error
	if c.request.ContentLength <= limit {
		done := c.limitReading()
		body, err = io.ReadAll(io.LimitReader(c.request.Body, limit+1))
		done()
	}
	switch {
	case err != nil:
		return nil, badRequest.errorf("read the body: %v", err)
	case c.request.ContentLength > limit || len(body) > limit:
		return nil, tooLarge.errorf("the body is larger than the limit of %d bytes", limit)
	case len(body) == 0:
		return nil, badRequest.errorf("the body is missing")
	}
	return body, nil
}

// limitReading sets a deadline on reading the body, so that a stalled caller cannot hold
// the server. Call lift afterwards: if the deadline passed later, net/http would cancel
// the request's context.
func (c *call) limitReading() (lift func()) {
	controller := http.NewResponseController(c.writer)
	// Only a writer with no connection behind it refuses a deadline.
	_ = controller.SetReadDeadline(time.Now().Add(bodyTimeout))
	return func() { _ = controller.SetReadDeadline(time.Time{}) }
}

// Many clients and proxies refuse more than 8 KiB of headers.
const (
	maxWarningBytes       = 400
	maxWarningHeaderBytes = 6 << 10
)

func (c *call) warn(format string, arguments ...any) {
	c.warnings = append(c.warnings, shorten(fmt.Sprintf(format, arguments...), maxWarningBytes))
}

// begin sends the status and the headers.
func (c *call) begin(status int) {
	header, size := c.writer.Header(), 0
	for i, warning := range c.warnings {
		value := "299 - " + strconv.QuoteToASCII(warning)
		size += len("Warning: \r\n") + len(value)
		if size > maxWarningHeaderBytes {
			header.Add("Warning", fmt.Sprintf(`299 - "and %d more warnings"`, len(c.warnings)-i))
			break
		}
		header.Add("Warning", value)
	}
	c.writer.WriteHeader(status)
}

func (c *call) sendJSON(status int, body any) {
	c.writer.Header().Add("Content-Type", jsonType)
	c.begin(status)
	encoder := json.NewEncoder(c.writer)
	encoder.SetEscapeHTML(false)
	if c.route == nil || !c.route.compact {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(body); err != nil && !errors.Is(err, c.writer.err) {
		panic(fmt.Errorf("encode %T: %w", body, err))
	}
}

func (c *call) sendBytes(contentType string, body []byte) {
	c.writer.Header().Add("Content-Type", contentType)
	c.begin(http.StatusOK)
	_, _ = c.writer.Write(body) // Nothing can be said to a caller that has gone.
}

// recorder remembers how a request was answered.
type recorder struct {
	http.ResponseWriter
	// status is 0 until the answer has begun.
	status int
	err    error
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(data []byte) (n int, err error) {
	r.status = cmp.Or(r.status, http.StatusOK)
	n, r.err = r.ResponseWriter.Write(data)
	return n, r.err
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
