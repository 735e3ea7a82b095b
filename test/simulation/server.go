package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// sessionTimeout is how long the store keeps the session of a silent process.
const sessionTimeout = 10 * time.Second

// server is one `heddle serve`, through all its restarts.
type server struct {
	url string
	*process
	// These are set while it serves.
	capacity *capacity.Shared
	index    *service.Index
	service  *service.Service
}

func (w *World) startServer(s *server) {
	p := w.newProcess(s.url)
	s.process = p
	s.capacity = nil
	p.crash = func() {
		p.kill()
		w.after(w.between(time.Second, 20*time.Second, p.name), func() { w.startServer(s) })
	}
	w.running.Go(func() {
		store, err := (&session{process: p}).open()
		if err != nil {
			return
		}
		defer store.Close()
		defer pace.Pause(w.ctx, sessionTimeout)
		shared := capacity.Share(&capacity.Builder{Cluster: restClient{rmClient{p}}, Store: store})
		config := service.Config{
			Capacity: shared,
			Store:    store, RM: restClient{rmClient{p}}, URL: s.url, Settings: configs.Default().Service, InProcess: true,
			OutputRoot: "/outputs",
			Master:     protocol.MasterConfig{Settings: w.config.Settings},
			IntN:       func(n int) int { return int(w.chance(p.name, "intN") * float64(n)) },
			Log:        w.log.WithField("server", s.url),
		}
		for p.life.Err() == nil {
			if running, err := service.New(p.life, config); err == nil {
				w.mu.Lock()
				s.capacity = shared
				s.index = running.Index()
				s.service = running
				w.mu.Unlock()
				running.Run(p.life)
			}
		}
	})
}

// liveServer is a copy of a server that answers. If none does, its parts are nil.
func (w *World) liveServer() server {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.servers {
		if now := time.Now(); s.capacity != nil && s.life.Err() == nil && !now.Before(s.pausedUntil) && !now.Before(s.cutUntil) {
			return *s
		}
	}
	return server{}
}

// snapshots are an AM's: a server's, or else its own.
type snapshots struct {
	*process
	own capacity.Source
}

func (s snapshots) Snapshot(ctx context.Context) (*capacity.Snapshot, error) {
	if err := s.hop(ctx, "snapshot"); err != nil {
		return nil, err
	}
	if shared := s.liveServer().capacity; shared != nil {
		if snapshot, err := shared.Snapshot(ctx); err == nil {
			return snapshot, s.hop(ctx, "snapshot")
		}
	}
	return s.own.Snapshot(ctx)
}

// locate answers an executor as a server does.
func (w *World) locate(name string, application yarn.ApplicationID) (masterURL string, ended bool) {
	index := w.liveServer().index
	if index == nil {
		return "", false
	}
	var snapshot zkstore.Snapshot
	var err error
	if w.config.Unchecked { // A benchmark counts the server's own reads.
		snapshot, err = index.Application(w.ctx, application.String())
	} else {
		snapshot, err = w.Store.Snapshot(w.ctx, name, nil)
	}
	if err != nil {
		return "", errors.Is(err, service.ErrNoApplication)
	}
	if r := snapshot.Record; r == nil || !r.Live() || *r.Status.ApplicationID != application.String() {
		return "", true
	}
	if snapshot.Job == nil || snapshot.Job.Status == nil {
		return "", false
	}
	return snapshot.Job.Status.MasterURL, false
}

// Put stores a framework's request, as the API does.
func (w *World) Put(name string, descriptor framework.Descriptor) error {
	return w.putThrough(w.Store, name, descriptor)
}

func (w *World) putThrough(store *zkstore.Store, name string, descriptor framework.Descriptor) error {
	return store.PutRequest(w.ctx, name, func(previous *framework.Request) (framework.Request, error) {
		now := time.Now().UnixMilli()
		request := framework.Request{
			FrameworkName: name, Descriptor: descriptor, FirstRequestTimestamp: now, LastRequestTimestamp: now,
			LaunchClientType: "UNKNOWN", LaunchClientHostName: "operator", LaunchClientUserName: "UNKNOWN",
		}
		if previous != nil {
			request.FirstRequestTimestamp = previous.FirstRequestTimestamp
		}
		return request, nil
	})
}
