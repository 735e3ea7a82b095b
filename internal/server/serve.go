package server

import (
	"context"
	"errors"
	"fmt"
	stdlog "log"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/base/disk"
	"github.com/heddle/heddle/internal/base/steady"
	"github.com/heddle/heddle/internal/server/publiccache"
)

const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// drainTimeout is how long a stopping server lets requests finish.
	drainTimeout = 3 * time.Second
)

// serve answers requests until there is a reason to stop.
func (s *server) serve(ctx context.Context, options Options) error {
	handler := s.newAPI()
	// What net/http logs is mostly a stranger's failed handshake.
	httpLog := s.log.WriterLevel(logrus.DebugLevel)
	s.onClose(httpLog.Close)
	web := &http.Server{
		Handler:           publiccache.Handler(s.blobs.OpenPublic, handler),
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       steady.Patience,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          stdlog.New(httpLog, "", 0),
	}
	stopped := make(chan error, 3)
	go func() { stopped <- fmt.Errorf("serve the API: %w", web.Serve(s.listener)) }()
	s.onClose(func() error {
		handler.Release()
		return drain(context.WithoutCancel(ctx), web)
	})

	url := s.localURL()
	withdraw, err := s.data.publish(url)
	switch {
	case err == nil:
		s.onClose(withdraw)
	case disk.IsFull(err):
		s.log.WithError(err).Warn("Commands find this server only with --server")
	default:
		return err
	}
	s.log.WithField("url", url).Info("Serving")
	if options.Ready != nil {
		options.Ready(url)
	}
	if len(s.config.ZooKeeper) > 0 {
		s.background(ctx, func(ctx context.Context) { stopped <- s.store.AwaitDisplacement(ctx) })
	}
	if s.config.IdleExit > 0 {
		s.background(ctx, func(ctx context.Context) {
			s.activity.awaitIdle(ctx, s.config.IdleExit, s.working)
			stopped <- nil
		})
	}
	select {
	case err = <-stopped:
	case <-ctx.Done():
	}
	s.log.Info("Stopping; tasks keep running")
	if err == nil && options.Stopping != nil {
		options.Stopping()
	}
	return err
}

func (s *server) working() bool {
	return !s.service.Idle() || s.cluster.embedded != nil && !s.cluster.embedded.Idle()
}

func drain(ctx context.Context, web *http.Server) error {
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	if err := web.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return web.Close()
}
