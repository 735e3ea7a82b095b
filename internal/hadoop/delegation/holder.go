package delegation

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	callTimeout  = 20 * time.Second
	maxRetryWait = time.Minute
)

// Holder keeps the HDFS tokens in its container's token file fresh. Nothing else
// may write that file meanwhile.
type Holder struct {
	Caller protocol.Caller
	// Secret is the caller's own: the application's or the task's.
	Secret    []byte
	Transport http.RoundTripper
	// Servers returns the service's URLs in the order in which to try them.
	Servers func() []string
	Log     logrus.FieldLogger

	// held are the HDFS tokens that a command may still be using, oldest first.
	held      []credentials.Token
	rmToken   atomic.Pointer[string]
	retryWait time.Duration
}

// Run returns at once if the container has no HDFS token, and else when the context ends.
func (h *Holder) Run(ctx context.Context) {
	if len(credentials.ContainerTokens(credentials.KindHDFS)) > 0 {
		h.runAfter(ctx, 0)
	}
}

// runAfter shortens each wait by up to a quarter, so that a job's holders do not all call at once.
func (h *Holder) runAfter(ctx context.Context, wait time.Duration) {
	for pace.Sleep(ctx, wait-rand.N(wait/4+1)) == nil {
		wait = h.refresh(ctx)
	}
}

// refresh returns how long to wait before the next.
func (h *Holder) refresh(ctx context.Context) time.Duration {
	grant, err := h.ask(ctx)
	if err == nil {
		err = h.take(grant)
	}
	if err == nil {
		h.retryWait = 0
		return max(grant.AskAgain, time.Second)
	}
	if h.retryWait == 0 && ctx.Err() == nil {
		h.Log.WithError(err).Warn("Could not refresh the delegation tokens; trying on")
	}
	h.retryWait = min(max(2*h.retryWait, time.Second), maxRetryWait)
	return h.retryWait
}

func (h *Holder) ask(ctx context.Context) (grant Grant, err error) {
	present := credentials.ContainerTokens(credentials.KindHDFS)
	for _, token := range present {
		if !slices.ContainsFunc(h.held, sameAs(token)) {
			h.held = append(h.held, token)
		}
	}
	h.held = slices.DeleteFunc(h.held, hasEnded)
	h.held = h.held[max(len(h.held)-maxHeld*len(present), 0):]
	client := &http.Client{Transport: withHeader{h.Transport, "Authorization", h.Caller.Bearer(h.Secret)}, Timeout: callTimeout}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	// The service derives a secret from the container's id, which for an AM is empty.
	seal := h.Secret
	if h.Caller.ContainerID == "" {
		seal = protocol.TaskSecret(h.Secret, "")
	}
	err = errors.New("no server is known")
	for _, server := range h.Servers() {
		err = protocol.Call(ctx, client, server+protocol.TokensPath, h.Caller.ContainerID, seal, Request{Held: h.held}, &grant)
		if err == nil {
			break
		}
	}
	return grant, err
}

func (h *Holder) take(grant Grant) error {
	if grant.ResourceManager != "" {
		h.rmToken.Store(&grant.ResourceManager)
	}
	file, err := credentials.FromEnvironment()
	if err != nil {
		return err
	}
	changed := false
	for _, token := range grant.hdfsTokens() {
		changed = changed || !sameAs(token)(file.Tokens[token.Service])
		file.Tokens[token.Service] = token
	}
	if !changed {
		return nil
	}
	// A token under a name that the servers no longer use would only mislead once it has ended.
	maps.DeleteFunc(file.Tokens, func(_ string, token credentials.Token) bool {
		return token.Kind == credentials.KindHDFS && hasEnded(token)
	})
	return file.ToEnvironment()
}

func sameAs(a credentials.Token) func(credentials.Token) bool {
	return func(b credentials.Token) bool { return bytes.Equal(a.Identifier, b.Identifier) }
}

func hasEnded(token credentials.Token) bool {
	d, err := token.Delegation()
	return err != nil || time.Now().After(d.Ends)
}

type withHeader struct {
	base        http.RoundTripper
	name, value string
}

func (w withHeader) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set(w.name, w.value)
	return w.base.RoundTrip(request)
}
