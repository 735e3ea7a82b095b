package rig

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

// DirVariable names the folder of a running cluster for tests to share.
const DirVariable = "HEDDLE_RIG"

// kept holds the clusters that last until Main returns. It is nil without Main.
var kept struct {
	sync.Mutex
	clusters map[bool]*Cluster // by whether it is ZooKeeper only
}

// Main runs a package's tests and returns their exit code. With it, the clusters
// that [Shared] and [ZooKeeper] have to start serve the whole package instead of
// one test:
//
//	func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
func Main(m *testing.M) int {
	kept.clusters = map[bool]*Cluster{}
	code := m.Run()
	for _, cluster := range kept.clusters {
		if err := cluster.Discard(); err != nil {
			fmt.Fprintln(os.Stderr, "rig:", err)
			code = 1
		}
	}
	return code
}

// Shared returns a cluster with the default [Options]: the one that HEDDLE_RIG
// names, or else a new one that is cleaned up. Other tests use it at the same
// time, so its daemons cannot be disturbed, and a test must pick names of its
// own and end its applications.
//
// The test is skipped under -short. Without Java and Maven it is skipped too,
// or fails if CI is set.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	cluster := shared(t, Options{})
	if len(cluster.rmURLs) == 0 {
		t.Fatalf("the cluster in %s has no ResourceManager", cluster.dir)
	}
	return cluster
}

// ZooKeeper returns the host:port of each server of a real ZooKeeper, on the
// terms of [Shared]. A test must keep to a root of its own.
func ZooKeeper(t testing.TB) []string {
	t.Helper()
	cluster := shared(t, Options{ZooKeeperOnly: true})
	if len(cluster.zooKeepers) == 0 {
		t.Fatalf("the cluster in %s has no ZooKeeper", cluster.dir)
	}
	return cluster.ZooKeeperHosts()
}

// Start returns a cluster for this test alone, and takes it down afterwards. It
// skips or fails as [Shared] does. The daemons' logs are kept if the test fails.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	cluster := mustStart(t, options)
	t.Cleanup(func() {
		end := cluster.Discard
		if t.Failed() {
			t.Logf("the cluster's logs are in %s", cluster.dir)
			end = cluster.Down
		}
		if err := end(); err != nil {
			t.Error(err)
		}
	})
	return cluster
}

func shared(t testing.TB, options Options) *Cluster {
	t.Helper()
	skipIfShort(t)
	view := *attachOrStart(t, options)
	view.shared = true
	return &view
}

func attachOrStart(t testing.TB, options Options) *Cluster {
	t.Helper()
	if dir := os.Getenv(DirVariable); dir != "" {
		cluster, err := Attach(dir)
		if err != nil {
			t.Fatalf("%s: %v", DirVariable, err)
		}
		if !slices.ContainsFunc(cluster.Daemons(), cluster.Running) {
			t.Fatalf("%s: the cluster in %s is down", DirVariable, dir)
		}
		return cluster
	}
	if kept.clusters == nil {
		return Start(t, options)
	}
	kept.Lock()
	defer kept.Unlock()
	if full := kept.clusters[false]; full != nil {
		return full
	}
	if kept.clusters[options.ZooKeeperOnly] == nil {
		kept.clusters[options.ZooKeeperOnly] = mustStart(t, options)
	}
	return kept.clusters[options.ZooKeeperOnly]
}

func mustStart(t testing.TB, options Options) *Cluster {
	t.Helper()
	skipIfShort(t)
	if err := Prerequisites(); err != nil {
		shareddata.Missing(t, err.Error())
	}
	if err := kerberosPrerequisites(); err != nil && options.Kerberos {
		shareddata.Missing(t, err.Error())
	}
	if err := namespacePrerequisites(); err != nil && options.Namespaces {
		shareddata.Missing(t, err.Error())
	}
	return must.Get(UpTemporary(t.Context(), options))(t)
}

func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests on real Hadoop and ZooKeeper")
	}
}

// UpTemporary starts a cluster in a new temporary folder. See [Cluster.Discard].
func UpTemporary(ctx context.Context, options Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "heddle-rig-")
	if err != nil {
		return nil, err
	}
	cluster, err := Up(ctx, dir, options)
	if err != nil {
		_ = os.Remove(dir) // This leaves a folder that holds logs.
	}
	return cluster, err
}

// Discard takes the cluster down and deletes its folder.
func (c *Cluster) Discard() error {
	if err := c.Down(); err != nil {
		return err
	}
	return os.RemoveAll(c.dir)
}
