package capacity

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	buildTimeout = 30 * time.Second
	// After a build, the next waits restFactor times as long as it took, up to
	// maxRest. That bounds the load on the RM and the store, however many ask.
	restFactor = 2
	maxRest    = 2 * time.Second
	// quickBuild is a build that costs too little to rest after.
	quickBuild = 20 * time.Millisecond
	// packAbove is the size, in bytes, from which a snapshot is worth compressing.
	packAbove = 32 << 10
)

// Shared gives all who ask at about the same time one snapshot. Its reading always
// starts after the call, so an AM that has heard of freed capacity sees it.
type Shared struct {
	// Routes goes into each snapshot.
	Routes Routes

	source Source

	mu sync.Mutex
	// next is the build that has not begun, and last the one before it.
	next, last *build
}

type build struct {
	done      chan struct{}
	snapshot  *Snapshot
	err       error
	restUntil time.Time

	encodeOnce sync.Once
	// packed is encoded in gzip, or nil if that is small.
	encoded, packed []byte
}

func (b *build) encode() {
	b.encoded, _ = json.Marshal(b.snapshot) // Its types cannot fail to marshal.
	if len(b.encoded) > packAbove {
		var packed bytes.Buffer
		packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level is valid,
		_, _ = packer.Write(b.encoded)                            // and a buffer takes all.
		packer.Close()
		b.packed = packed.Bytes()
	}
}

// Share returns a Shared that reads from source.
func Share(source Source) *Shared { return &Shared{source: source} }

// Snapshot returns a snapshot that was taken after the call began.
func (s *Shared) Snapshot(ctx context.Context) (*Snapshot, error) {
	b, err := s.await(ctx)
	if err != nil {
		return nil, err
	}
	return b.snapshot, nil
}

// ServeHTTP answers protocol.CapacityPath, to callers that the server has let in.
func (s *Shared) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b, err := s.await(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	b.encodeOnce.Do(b.encode)
	body := b.encoded
	if b.packed != nil && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		body = b.packed
		w.Header().Set("Content-Encoding", "gzip")
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // An AM that gets half an answer builds its own.
}

func (s *Shared) await(ctx context.Context) (*build, error) {
	s.mu.Lock()
	if s.next == nil {
		s.next = &build{done: make(chan struct{})}
		go s.run(context.WithoutCancel(ctx), s.next, s.last)
	}
	b := s.next
	s.mu.Unlock()
	select {
	case <-b.done:
		return b, b.err
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for the cluster's nodes: %w", ctx.Err())
	}
}

func (s *Shared) run(ctx context.Context, b, previous *build) {
	defer close(b.done)
	if previous != nil {
		<-previous.done
		time.Sleep(time.Until(previous.restUntil))
	}
	s.mu.Lock()
	s.next = nil
	s.last = b
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	start := time.Now()
	b.snapshot, b.err = s.source.Snapshot(ctx)
	if routes := s.Routes.known(); b.err == nil && routes != nil {
		b.snapshot = new(*b.snapshot)
		b.snapshot.routes = routes
	}
	if took := time.Since(start); took > quickBuild {
		b.restUntil = time.Now().Add(min(restFactor*(took-quickBuild), maxRest))
	}
}
