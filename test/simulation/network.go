package simulation

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/heddle/heddle/internal/protocol"
)

var (
	errNoRoute = errors.New("the connection failed")
	// errUnread stands for a list of peers, which only the AM need spend time on.
	errUnread = errors.New("the answer was dropped unread")
)

// listener is an AM's port.
type listener struct {
	master  *master
	handler http.Handler
}

func (m *master) listen(handler http.Handler) (url string, stop func(), err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listeners[m.host()] = &listener{m, handler}
	return "http://" + m.host(), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.listeners, m.host())
	}, nil
}

// RoundTrip carries an executor's call to an AM.
func (e *executor) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	fate, err := e.send(request.Context(), "sync")
	if err != nil {
		return nil, err
	}
	if fate == late || fate == repeated {
		e.later("sync", func() {
			ctx, cancel := context.WithTimeout(e.ctx, slowestHop*2)
			defer cancel()
			e.deliver(ctx, request, body)
		})
	}
	if fate == lostCall || fate == late {
		return nil, errNoRoute
	}
	answer := e.deliver(request.Context(), request, body)
	if answer == nil || fate == lostReply {
		return nil, errNoRoute
	}
	if answer.Body == nil {
		return nil, errUnread
	}
	return answer.Result(), nil
}

// deliver returns nil if the call, or its answer, does not get through.
func (e *executor) deliver(ctx context.Context, request *http.Request, body []byte) *httptest.ResponseRecorder {
	e.mu.Lock()
	l, cut := e.listeners[request.URL.Host], e.container.node.isCut()
	e.mu.Unlock()
	if l == nil || cut || l.master.hop(ctx, e.name) != nil {
		return nil
	}
	serving, served := context.WithCancel(ctx)
	copied, answer := request.Clone(serving), httptest.NewRecorder()
	copied.Body = io.NopCloser(bytes.NewReader(body))
	if request.URL.Path == protocol.PeersPath {
		answer.Body = nil
	}
	l.handler.ServeHTTP(answer, copied)
	served()
	if l.master.hop(ctx, e.name) != nil || e.isCut() {
		return nil
	}
	return answer
}
