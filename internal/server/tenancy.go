package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/embedded/resourcemanager"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/zkstore"
)

const (
	// idFile tells a data folder from a later one at the same path.
	idFile = "id"

	expiryPoll = 200 * time.Millisecond
	// unrecordedTenant is the code for taking over a root that names no tenant.
	unrecordedTenant = "earlier"
	takeOverCodeSize = 8
	maxJobsNamed     = 3
)

// claimRoot refuses to start on a ZooKeeper root whose jobs another cluster runs. This
// server's ResourceManager would not know their applications, and would start them again
// beside the tasks that still run.
func (s *server) claimRoot(ctx context.Context, url string) error {
	if len(s.config.ZooKeeper) == 0 {
		return nil
	}
	me, err := s.describeTenant(url)
	if err != nil {
		return err
	}
	// The session of a server that was killed lasts until ZooKeeper misses it.
	expired := time.Now().Add(2 * s.config.ZooKeeperTimeout)
	for {
		err := s.tryClaim(ctx, me)
		taken, refused := errors.AsType[*rootTaken](err)
		mayPass := errors.Is(err, zkstore.ErrConflict) || refused && taken.onlySessionLeft && time.Now().Before(expired)
		if !mayPass || pace.Sleep(ctx, expiryPoll) != nil {
			return err
		}
	}
}

func (s *server) describeTenant(url string) (me zkstore.Tenant, err error) {
	me = zkstore.Tenant{URL: url, Host: hostname(), User: ownUser(), PID: os.Getpid(), StartTicks: startTicks(os.Getpid())}
	me.DataDir, err = filepath.EvalSymlinks(s.config.DataDir)
	if err != nil || len(s.config.YARN) > 0 {
		return me, err
	}
	me.Folder, err = readWord(s.data.path(idFile))
	if err != nil || me.Folder != "" {
		return me, err
	}
	me.Folder = rand.Text()
	return me, s.data.write(idFile, me.Folder)
}

// startTicks is 0 for a process that has ended.
func startTicks(pid int) uint64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, err := process.Stat()
	if err != nil || stat.State == "Z" {
		return 0
	}
	return stat.Starttime
}

func (s *server) tryClaim(ctx context.Context, me zkstore.Tenant) error {
	tenancy, err := s.store.Tenancy(ctx)
	if err != nil {
		return err
	}
	last := tenancy.Tenant
	switch {
	case last != nil && !last.Embedded() && !me.Embedded():
		return s.store.JoinRoot(ctx, tenancy, me)
	case last != nil && last.Folder == me.Folder && last.Host == me.Host && last.DataDir == me.DataDir:
		// This process has the folder's lock, so the last one is dead. A copy of the folder, or
		// a mount of it on another machine, has the same id but could not adopt the tasks.
		return s.store.TakeRoot(ctx, tenancy, me)
	}
	jobs, err := service.UnfinishedJobs(ctx, s.store)
	if err != nil {
		return err
	}
	taken := &rootTaken{root: s.config.ZooKeeperRoot, tenant: last, servers: tenancy.Servers, jobs: jobs}
	if last == nil {
		s.excuseOwn(taken, me)
	}
	if err := taken.check(me, s.config.ZooKeeperTakeOver); err != nil {
		return err
	}
	if last == nil && !me.Embedded() {
		return s.store.JoinRoot(ctx, tenancy, me)
	}
	if last != nil || len(taken.jobs) > 0 {
		s.log.Warnf("Taking the ZooKeeper root over from %s", taken.describeTenant())
	}
	return s.store.TakeRoot(ctx, tenancy, me)
}

// excuseOwn is for a root that names no tenant, as 9baf83d wrote them. It leaves out the jobs
// and servers that are, by the evidence, of this server's own cluster.
func (s *server) excuseOwn(taken *rootTaken, me zkstore.Tenant) {
	foreign := func(job service.UnfinishedJob) bool {
		if job.Application == "" {
			return false
		}
		if me.Embedded() {
			return !resourcemanager.HasApplication(s.data.path(clusterDir), job.Application)
		}
		return !job.OnHadoop
	}
	if !slices.ContainsFunc(taken.jobs, foreign) {
		taken.jobs = nil
	}
	if !me.Embedded() {
		if taken.jobs == nil {
			taken.servers = nil
		}
		return
	}
	// A server that was killed leaves its address in the folder, and its session in ZooKeeper.
	if address, _ := readWord(s.data.path(addressFile)); address != "" {
		taken.servers = slices.DeleteFunc(taken.servers, func(url string) bool { return url == address || url == s.config.AdvertiseURL })
	}
}

// rootTaken is what stands between a server and a root that another cluster has had.
type rootTaken struct {
	root string
	// tenant is nil if the root names none.
	tenant  *zkstore.Tenant
	servers []string
	jobs    []service.UnfinishedJob

	// These are set by check.
	running, onlySessionLeft bool
}

// check returns nil if the other cluster's servers have ended, and it has no job left or
// the admin has given it up.
func (r *rootTaken) check(me zkstore.Tenant, takeOver string) error {
	r.running = len(r.servers) > 0
	abandoned := len(r.jobs) == 0 || takeOver == r.takeOverCode()
	if t := r.tenant; t != nil && t.Host == me.Host && t.PID != me.PID && t.StartTicks != 0 {
		// A paused server loses its session, and a killed one keeps it for a while.
		lives := startTicks(t.PID) == t.StartTicks
		r.onlySessionLeft = r.running && !lives && abandoned && t.Embedded()
		r.running = r.running || lives
	}
	if r.running || !abandoned {
		return r
	}
	return nil
}

// takeOverCode changes with each server, so a code that is left in a script takes no later one's root.
func (r *rootTaken) takeOverCode() string {
	if r.tenant == nil {
		return unrecordedTenant
	}
	return fmt.Sprintf("%.*s", takeOverCodeSize, r.tenant.Server)
}

func (r *rootTaken) describeTenant() string {
	t := r.tenant
	switch {
	case t == nil && len(r.servers) > 0:
		return "the server at " + strings.Join(r.servers, " and ")
	case t == nil:
		return "a server with another data folder or cluster"
	case t.Embedded():
		return fmt.Sprintf("the embedded server of %s on %s, with the data folder %s (process %d, at %s)", t.User, t.Host, t.DataDir, t.PID, t.URL)
	}
	return fmt.Sprintf("servers with --yarn, such as that of %s on %s (process %d, at %s)", t.User, t.Host, t.PID, t.URL)
}

func (r *rootTaken) Error() string {
	text := fmt.Sprintf("the ZooKeeper root %s belongs to %s, and only servers of one Hadoop cluster can share a root. "+
		"Give this server another --zookeeper-root, or use that one.", r.root, r.describeTenant())
	if r.running {
		text += " It is running or paused, or was until a moment ago; to replace it, stop it first."
	}
	if len(r.jobs) == 0 {
		return text
	}
	var names []string
	for _, job := range r.jobs[:min(len(r.jobs), maxJobsNamed)] {
		names = append(names, job.Name)
	}
	if len(r.jobs) > maxJobsNamed {
		names = append(names, fmt.Sprintf("%d more", len(r.jobs)-maxJobsNamed))
	}
	return fmt.Sprintf("%s It has unfinished jobs (%s), which would run twice. If it is lost for good and their tasks have ended, "+
		"give --zookeeper-take-over %s to run them here.", text, strings.Join(names, ", "), r.takeOverCode())
}

// embeddedURL is where an embedded server's containers reach it.
func (s *server) embeddedURL() string { return cmp.Or(s.config.AdvertiseURL, s.localURL()) }
