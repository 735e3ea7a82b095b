package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/deadmasters"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/yarn"
)

// contactTimeout bounds a starting server's wait for each ResourceManager, and for HDFS.
const contactTimeout = 10 * time.Second

func (s *server) connectHadoop(ctx context.Context) (cluster, error) {
	rm, hadoop, err := s.logIn(ctx)
	if err != nil {
		return cluster{}, err
	}
	s.onClose(rm.Close)
	toRM, err := s.awaitRM(ctx, rm)
	if err != nil {
		return cluster{}, fmt.Errorf("reach the ResourceManager that --yarn names, %s: %w", s.config.YARN, s.withLoginHint(err))
	}
	hadoop.NodeScheme = rm.LearnNodeScheme(ctx)
	config := service.Config{OutputRoot: s.config.OutputRoot, Master: protocol.MasterConfig{ResourceManagers: s.config.YARN, Hadoop: hadoop}}
	config.Master.Service.WantsLogs = true
	config.Master.Schedulers, err = s.findSchedulers(ctx, rm)
	if err != nil {
		return cluster{}, err
	}
	config.URL, err = s.advertisedURL(ctx, rm, toRM)
	if err != nil {
		return cluster{}, err
	}
	if err := s.claimRoot(ctx, config.URL); err != nil {
		return cluster{}, err
	}
	config.Binary, err = s.blobs.PutFile(ownBinary)
	if err == nil {
		err = s.blobs.MakePublic(config.Binary.SHA256)
	}
	if err != nil {
		return cluster{}, fmt.Errorf("publish this program for the cluster's nodes: %w", err)
	}
	return cluster{yarn: rm, capacity: capacity.Share(&capacity.Builder{Cluster: rm, Store: s.store, Log: s.log}), service: config}, nil
}

// hadoopAs is the client for calls about a user's application. Under Kerberos the server makes
// them in its own name, which is in the application's access lists.
func (s *server) hadoopAs(owner string) deadmasters.Hadoop {
	if s.proxy != nil {
		return s.cluster.yarn
	}
	return s.cluster.yarn.As(owner)
}

// awaitRM waits for as long as it takes a ResourceManager to become active. It fails only if
// none answers at first, since the address may then be wrong.
func (s *server) awaitRM(ctx context.Context, rm *yarn.Client) (route, error) {
	const askPeriod, sayPeriod = time.Second, time.Minute
	ask := func() (route, error) {
		contact, cancel := context.WithTimeout(ctx, contactTimeout*time.Duration(len(s.config.YARN)))
		defer cancel()
		return reachRM(contact, rm)
	}
	toRM, err := ask()
	if !errors.Is(err, yarn.ErrNotActive) {
		return toRM, err
	}
	var said time.Time
	for errors.Is(err, yarn.ErrUnreachable) {
		if time.Since(said) >= sayPeriod {
			s.log.WithError(err).Warn("Waiting for a ResourceManager to become active")
			said = time.Now()
		}
		if err := pace.Sleep(ctx, askPeriod); err != nil {
			return route{}, err
		}
		toRM, err = ask()
	}
	return toRM, err
}

// findSchedulers asks the ResourceManager first, since the local settings may be
// those of another cluster. Admins may have closed its /conf page, though.
func (s *server) findSchedulers(ctx context.Context, rm *yarn.Client) ([]string, error) {
	addresses, askErr := rm.SchedulerAddresses(ctx)
	if askErr == nil {
		return addresses, nil
	}
	site, err := conf.Load(s.config.HadoopConfDir)
	if err == nil {
		addresses, err = conf.SchedulerAddresses(site.Lookup, hostOf(s.config.YARN[0]))
	}
	if err != nil {
		return nil, fmt.Errorf("find the ResourceManager's scheduler address, which --hadoop-conf-dir can supply: %w", errors.Join(askErr, err))
	}
	return addresses, nil
}

func (s *server) advertisedURL(ctx context.Context, rm *yarn.Client, toRM route) (string, error) {
	if s.config.AdvertiseURL != "" {
		return s.config.AdvertiseURL, nil
	}
	nodes, err := rm.Nodes(ctx, yarn.NodeRunning)
	if err != nil {
		return "", err
	}
	listening := addressOf(s.listener.Addr())
	host, err := advertisedHost(listening.Addr(), toRM, nodes, hostname())
	return s.urlOf(host), err
}
