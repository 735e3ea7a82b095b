// Package server assembles `heddle serve`: the data folder, the store, the
// cluster (embedded or Hadoop), the service and the API. It also lets commands
// find the server of a data folder.
//
// The parts start in that order and stop in reverse. Stopping a server stops no
// task: the next one adopts them.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/hadoop/delegation"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/server/api"
	"github.com/heddle/heddle/internal/server/authority"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/internal/server/web"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// Options are what the caller of Run adds to the configuration. All may be nil.
type Options struct {
	// Log receives what the server also writes to its LogFile.
	Log logrus.FieldLogger
	// Ready is called once, with the URL that Find returns from then on.
	Ready func(url string)
	// Stopping, unless nil, is called when a server that was ready begins an orderly
	// stop. Find still finds it, and no successor can have started.
	Stopping func()
}

// server holds the parts as they are started.
type server struct {
	config   configs.Config
	data     *dataDir
	log      *logrus.Logger
	metrics  *prometheus.Registry
	token    string
	listener net.Listener
	// identity is the admin's certificate, or nil. With ownCertificate, authority makes one.
	identity       *identity
	ownCertificate bool
	authority      *authority.Authority
	store          *zkstore.Store
	// storeSecret wraps the embedded store's sealing key.
	storeSecret string
	blobs       *blob.Folder
	cluster     cluster
	proxy       *delegation.Proxy // nil without Kerberos
	service     *service.Service
	activity    activity
	root        *rootWatch // nil without ZooKeeper

	// closers undo the steps of the start, and are called last first.
	closers []func() error
}

// cluster is what the rest of the server needs of either kind of cluster.
type cluster struct {
	yarn     *yarn.Client
	capacity *capacity.Shared
	// service is filled in as far as it depends on the cluster.
	service service.Config
	files   fileSystems
	// embedded is nil on Hadoop.
	embedded *embeddedCluster
}

// Run serves until ctx ends or, with IdleExit, the server has been idle for that
// long. It returns ErrLocked if another server has the data folder.
func Run(ctx context.Context, config configs.Config, options Options) (err error) {
	s := &server{config: config, metrics: prometheus.NewRegistry()}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.openFolder(ctx, options.Log); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{s.listen, s.openStore, s.openCluster, s.startService} {
		if err := step(ctx); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
	return s.serve(ctx, options)
}

func (s *server) onClose(undo func() error) { s.closers = append(s.closers, undo) }

func (s *server) close() (err error) {
	for _, undo := range slices.Backward(s.closers) {
		err = errors.Join(err, undo())
	}
	return err
}

// background runs work until the server has stopped all that was started later.
func (s *server) background(ctx context.Context, work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	s.onClose(func() error {
		cancel()
		running.Wait()
		return nil
	})
}

func (s *server) openFolder(ctx context.Context, parent logrus.FieldLogger) (err error) {
	s.data, err = lockDataDir(ctx, s.config.DataDir)
	if err != nil {
		return err
	}
	s.onClose(s.data.Close)
	logFile, err := openRotatingFile(LogFile(s.config.DataDir), maxLogFileBytes)
	if err != nil {
		return err
	}
	s.onClose(logFile.Close)
	s.log = teeLog(parent, logFile, s.config)
	s.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.token, err = s.data.token(s.config.Token)
	if err != nil {
		return err
	}
	s.blobs, err = blob.OpenFolder(cmp.Or(s.config.BlobDir, s.data.path(blobsDir)))
	return err
}

func (s *server) openStore(ctx context.Context) (err error) {
	if len(s.config.ZooKeeper) > 0 {
		return s.openZooKeeper(ctx)
	}
	s.storeSecret, err = s.data.storeSecret()
	if err != nil {
		return err
	}
	backend, err := zkstore.OpenFile(s.data.path(storeFile))
	if err == nil {
		s.store, err = zkstore.Open(ctx, backend)
	}
	if err != nil {
		return fmt.Errorf("open the store: %w", err)
	}
	s.onClose(s.store.Close)
	return nil
}

func (s *server) openCluster(ctx context.Context) (err error) {
	if len(s.config.YARN) == 0 {
		s.cluster, err = s.startEmbedded(ctx)
	} else {
		s.cluster, err = s.connectHadoop(ctx)
	}
	if err != nil {
		return err
	}
	return s.connectHDFS(ctx)
}

func (s *server) startService(ctx context.Context) (err error) {
	config := &s.cluster.service
	config.Store = s.store
	config.SealingKey, err = s.sealingKey(ctx)
	if err != nil {
		return err
	}
	if err := s.secureService(ctx); err != nil {
		return err
	}
	config.RM = s.cluster.yarn
	config.Capacity = s.cluster.capacity
	config.Routes = &s.cluster.capacity.Routes
	config.Blobs = s.blobs
	config.Places.Blobs = s.blobs
	config.Places.Private = []string{s.data.path(""), cmp.Or(s.config.BlobDir, s.data.path(blobsDir))}
	if s.proxy != nil {
		config.RM = s.proxy
	} else if s.cluster.embedded == nil {
		config.RMAs = func(user string) service.ResourceManager { return s.cluster.yarn.As(user) }
	}
	if s.cluster.embedded == nil {
		config.HadoopAs = s.hadoopAs
	}
	config.Settings = s.config.Service
	config.Master.Settings = s.config.Master
	config.Logs = s.keptLogs()
	config.Metrics = s.metrics
	config.Log = s.log
	if len(s.config.ZooKeeper) > 0 {
		config.Master.ZooKeeper = strings.Join(s.config.ZooKeeper, ",")
		config.Master.ZooKeeperRoot = s.config.ZooKeeperRoot
	}
	s.service, err = service.New(ctx, *config)
	if err != nil {
		return err
	}
	s.watchRoot(ctx)
	if s.cluster.embedded != nil {
		s.cluster.embedded.service.Store(s.service)
	}
	s.background(ctx, s.service.Run)
	return nil
}

func (s *server) newAPI() *api.API {
	config := api.Config{
		Store:          s.store,
		Service:        s.service,
		YARN:           s.cluster.yarn,
		Blobs:          s.blobs,
		Capacity:       s.cluster.capacity,
		Master:         s.config.Master,
		Token:          s.token,
		RequireTLS:     s.prefersTLS() && !s.config.TLS.AllowPlain,
		OwnCertificate: s.ownCertificate,
		ACL:            s.config.ACL,
		Limits:         s.config.Limits,
		Info:           s.describe(),
		Status:         s.launcherStatus(),
		LogDir:         s.data.path(logsDir),
		Page:           web.Handler(s.cluster.service.URL),
		BeginRequest:   s.activity.begin,
		Metrics:        s.metrics,
		Log:            s.log,
	}
	if s.proxy != nil {
		config.Issuer = delegation.NewIssuer(s.proxy.Authority(), s.log)
	}
	if s.cluster.embedded != nil {
		config.Embedded = s.cluster.embedded
		config.Accounts = s.cluster.embedded.accounts
	}
	if s.root != nil {
		config.ZooKeeperAccess = s.root.state.Load
	}
	if s.config.Auth == configs.AuthHeader {
		config.HostGuard = s.hostGuard()
	}
	return api.New(config)
}
