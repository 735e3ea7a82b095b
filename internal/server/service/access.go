package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/heddle/heddle/zkstore"
)

// accessPeriod is how often the leader looks for the next step in closing the root.
const accessPeriod = time.Second

// SigningKey returns the key behind new applications' secrets. It is replaced when the root is
// closed, or its secret changed.
func (s *Service) SigningKey() []byte { return s.orClusterKey(s.config.Store.SigningKey()) }

// ApplicationKey returns the SigningKey that an application's secret derives from.
func (s *Service) ApplicationKey(id string) []byte {
	return s.orClusterKey(s.config.Store.ApplicationKey(id))
}

func (s *Service) orClusterKey(key []byte) []byte {
	if key == nil {
		return s.clusterKey
	}
	return key
}

// master is how the AMs that this server submits reach the store. It is empty if they have no logins.
func (s *Service) master() zkstore.Master {
	switch {
	case !s.config.Store.Secured():
		return ""
	case s.config.InProcess:
		return zkstore.MasterInProcess
	}
	return zkstore.MasterWithLogins
}

// MasterOf says how the AMs of a live record reach the store.
func MasterOf(record *zkstore.Record) zkstore.Master {
	return cmp.Or(privateStateOf(record).Master, zkstore.MasterOlder)
}

// OlderMasters lists the live jobs whose AMs would hold an open root open.
func (s *Service) OlderMasters() (jobs []string) {
	for _, e := range s.index.filter(func(e *entry) bool { return e.olderMaster && !s.config.InProcess }) {
		jobs = append(jobs, e.name)
	}
	slices.Sort(jobs)
	return jobs
}

func (c *controller) tendAccess(ctx context.Context) error {
	applications := zkstore.Applications{Master: MasterOf, SeemsLive: c.index.isLive}
	if c.config.InProcess { // Whichever server submitted them, they now run in this one.
		applications.Master = func(*zkstore.Record) zkstore.Master { return zkstore.MasterInProcess }
	}
	return c.leader.TendAccess(ctx, applications)
}
