package service

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/internal/server/keptlogs"
	"github.com/heddle/heddle/internal/server/places"
	"github.com/heddle/heddle/zkstore"
)

const (
	// campaignPause separates campaigns while the store is out of reach.
	campaignPause = 500 * time.Millisecond
	// maxPollPeriod overrides a long request pull interval: the poll paces itself,
	// so in a small store it may as well be prompt.
	maxPollPeriod = 2 * time.Second
	// touchPeriod keeps a server's own binary well within BlobGrace.
	touchPeriod = BlobGrace / 6
)

// Service is one server's share of the work.
type Service struct {
	config     Config
	log        logrus.FieldLogger
	clusterKey []byte
	index      *Index
	places     places.Places
	metrics    *metrics
	leading    atomic.Bool
	logs       *keptlogs.Keeper
	// logCopier is set while this server leads.
	logCopier atomic.Pointer[logCopier]
	// currentWaitlist is too.
	currentWaitlist atomic.Pointer[waitlist]
	// lastSnapshot is the latest that a job was judged against, or nil.
	lastSnapshot atomic.Pointer[capacity.Snapshot]
}

// New prepares a Service. Nothing happens, and its Index stays empty, until Run.
func New(ctx context.Context, config Config) (*Service, error) {
	if config.Settings.ResyncInterval <= 0 || config.Settings.RequestPullInterval <= 0 {
		return nil, errors.New("the service's resync and request pull intervals must be positive")
	}
	key, err := config.Store.ClusterKey(ctx)
	if err != nil {
		return nil, err
	}
	s := &Service{config: config, log: config.Log, clusterKey: key, places: config.Places}
	s.places.Root = config.OutputRoot
	s.places.Local = config.InProcess
	if s.log == nil {
		s.log = &logrus.Logger{Level: logrus.PanicLevel}
	}
	if config.IntN == nil {
		s.config.IntN = rand.IntN
	}
	if config.Blobs != nil {
		config.Store.SetShelf(blobShelf{config.Blobs})
	}
	if config.Logs != nil {
		logs := *config.Logs
		// One data folder may serve several stores in turn, and none must sweep another's logs.
		logs.Dir = filepath.Join(logs.Dir, s.clusterTag())
		s.logs = keptlogs.New(logs)
	}
	s.index = newIndex(config.Store, s.log)
	s.index.routes = config.Routes
	s.metrics = newMetrics(s)
	return s, nil
}

// Run keeps the Index, announces this server, and leads whenever no other does.
// It rides out every outage. When ctx ends it hands the lead over and returns;
// applications keep running.
func (s *Service) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { s.index.follow(ctx, s.pollPeriod()) })
	running.Go(func() { s.config.Store.Announce(ctx, s.listedURL()) })
	running.Go(func() { every(ctx, touchPeriod, s.keepBinary) })
	running.Go(func() { every(ctx, touchPeriod, s.leaveCallingCard) })

	campaigning := outage{log: s.log, what: "campaign for leader"}
	for ctx.Err() == nil {
		leader, err := s.config.Store.Campaign(ctx, s.config.URL)
		campaigning.note(ctx, err)
		if err == nil {
			s.lead(ctx, leader)
		}
		pace.Pause(ctx, campaignPause)
	}
}

// listedURL is this server in the store's list.
func (s *Service) listedURL() string { return cmp.Or(s.config.PlainURL, s.config.URL) }

func (s *Service) pollPeriod() time.Duration {
	return min(s.config.Settings.RequestPullInterval, maxPollPeriod)
}

// keepBinary touches this server's binary in the blob folder. The leader may run another
// build, and would otherwise collect it as unused.
func (s *Service) keepBinary(context.Context) {
	if s.config.Blobs != nil && s.config.Binary.SHA256 != "" {
		if _, err := s.config.Blobs.Touch(s.config.Binary.SHA256); err != nil {
			s.log.WithError(err).Error("This server's binary is missing from the blob folder")
		}
	}
}

// Index returns this server's index of frameworks.
func (s *Service) Index() *Index { return s.index }

// ClusterKey returns the key that was made with the store. It never changes, so it is only for
// what strangers may forge to no avail. For all else there is SigningKey.
func (s *Service) ClusterKey() []byte { return s.clusterKey }

// HasSealingKey is false where JobKey is no secret, and opens nothing that other servers have sealed.
func (s *Service) HasSealingKey() bool { return s.config.SealingKey != nil }

// JobKey returns the key that seals a request's secrets.
func (s *Service) JobKey(request *framework.Request) secrets.Key {
	return s.config.SealingKey.ForJob(request.FrameworkName, request.Descriptor.User.Name)
}

// Leading reports whether this server runs the state machines.
func (s *Service) Leading() bool { return s.leading.Load() }

// Idle reports whether no framework is unfinished or half deleted, and no log is
// waiting for this server to copy it.
func (s *Service) Idle() bool {
	return s.index.idle() && (s.logs == nil || !s.Leading() || s.LogsCopied())
}

// Watch signals changes to a framework's requests, status, tasks and history,
// until ctx ends. It signals at least once after the watches are in place, so a
// caller that reads after each signal misses nothing.
func (s *Service) Watch(ctx context.Context, name string) <-chan struct{} {
	changed := make(chan struct{}, 1)
	request, status := s.config.Store.WatchRequest(ctx, name), s.config.Store.WatchStatus(ctx, name)
	go func() {
		for {
			select {
			case <-request:
			case <-status:
			case <-ctx.Done():
				return
			}
			pace.Nudge(changed)
		}
	}()
	return changed
}

// watcherOf returns a watcher that signals the channel returned with it.
func watcherOf(ctx context.Context) (*zkstore.Watcher, chan struct{}) {
	woken := make(chan struct{}, 1)
	return &zkstore.Watcher{Wake: func() { pace.Nudge(woken) }, Done: ctx.Done()}, woken
}
