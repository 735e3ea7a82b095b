package harness

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/server/rootsecret"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
)

// Options shape a server. By default the embedded cluster is like the rig's:
// three nodes, each with 4 GPUs, 32 CPUs and 16 GB.
type Options struct {
	// Flags follow the harness's own flags of heddle serve, and so override them.
	Flags []string
	// Config is the text of a config file. If it has the key nodes, that decides their number.
	Config string
	// Env is added to the server's environment.
	Env []string
	// GPUs says that the test uses GPUs. See [LockGPUs].
	GPUs bool
	// HDFS gives a server on Hadoop a folder in the cluster's HDFS.
	HDFS bool
	// SharedOutputs gives a server on Hadoop an --output-root. Without one, outputs go to
	// HDFS if it has a folder there, and otherwise to its blob folder.
	SharedOutputs bool
	// Cluster, from rig.Start, replaces the shared cluster. If it has network
	// namespaces, the server runs in one too.
	Cluster *rig.Cluster
	// DataDir replaces a new data folder.
	DataDir string
	// Binary replaces the work tree's heddle.
	Binary string
}

// Server is a heddle serve, with a client of its API. The commands that its
// Sandbox runs talk to it.
type Server struct {
	*client.Client
	*Sandbox
	Setup Setup
	// Cluster is set on Hadoop.
	Cluster *rig.Cluster
	DataDir string
	Token   string
	// Root is the server's own path in ZooKeeper and, but on a production cluster, in HDFS.
	Root string
	// Flags are those of heddle serve. A change to them, or to Binary, counts from the next Start.
	Flags []string

	// host is the address to listen on, and enter the prefix of a command that runs there.
	host      string
	enter     []string
	serverEnv []string
	zooKeeper []string
	process   *Command
	// peers are all the servers on this store, this one included.
	peers *[]*Server
}

// Start starts a server and returns once it is ready for work. Without Java, a
// set-up that needs it skips the test or fails it, as [rig.Shared] does.
func Start(t testing.TB, setup Setup, options Options) *Server {
	t.Helper()
	s := &Server{Setup: setup, Token: rand.Text(), host: "127.0.0.1", peers: new([]*Server)}
	shared := s.chooseCluster(t, options)
	s.Sandbox = newSandbox(t, shared)
	s.Binary = cmp.Or(options.Binary, s.Binary)
	s.Root = shared.root()
	s.DataDir = cmp.Or(options.DataDir, filepath.Join(shared.Dir, "server-1"))
	s.Env = append(s.Env, "HEDDLE_TOKEN="+s.Token)
	// Tests' users have no Unix accounts. Earlier releases, which some tests start, would refuse the flag.
	s.serverEnv = slices.Concat(s.Env, []string{"HEDDLE_SHARED_ACCOUNT=true"}, options.Env)
	if s.Cluster != nil && s.Cluster.IsFair() {
		s.Env = append(s.Env, "HADOOP_USER_NAME=alice") // FairScheduler gives no queue to a user named root.
	}
	s.Flags = append(s.flags(options), options.Flags...)
	*s.peers = append(*s.peers, s)
	t.Cleanup(s.finish)
	s.Start()
	return s
}

func (s *Server) chooseCluster(t testing.TB, options Options) (shared *footprint) {
	t.Helper()
	shared = &footprint{}
	switch {
	case s.Setup == Embedded:
	case options.Cluster != nil:
		s.zooKeeper = options.Cluster.ZooKeeperHosts()
		if s.Setup == Hadoop {
			s.Cluster = options.Cluster
		}
		if host, enter, err := options.Cluster.ServerHost(); err == nil {
			s.host = host
			s.enter = enter
		}
	case s.Setup == ZooKeeper:
		s.zooKeeper = rig.ZooKeeper(t)
		shared.ZooKeeper = s.zooKeeper
	default:
		s.Cluster = rig.Shared(t)
		s.zooKeeper = s.Cluster.ZooKeeperHosts()
		shared.ZooKeeper = s.zooKeeper
		shared.ResourceManagers = s.Cluster.RMURLs()
		if options.HDFS {
			shared.NameNode = s.Cluster.NameNodeAddress()
			shared.Production = s.Cluster.IsProduction()
		}
		if options.GPUs {
			LockGPUs(t, s.Cluster)
		}
	}
	if s.Cluster != nil {
		shared.RigDir = s.Cluster.Dir()
	}
	return shared
}

func (s *Server) flags(options Options) []string {
	flags := []string{"--listen", s.host + ":0"}
	if options.Config != "" {
		flags = append(flags, "--config", s.WriteFile("../config.yaml", options.Config))
	}
	if s.Setup != Embedded {
		flags = append(flags, "--zookeeper", strings.Join(s.zooKeeper, ","), "--zookeeper-root", s.Root)
	}
	if s.Setup != Hadoop {
		if !strings.Contains("\n"+unindent(options.Config), "\nnodes:") {
			flags = append(flags, "--nodes", "3")
		}
		return append(flags, "--node-gpus", "4", "--node-cpus", "32", "--node-memory-mb", "16384")
	}
	if options.HDFS && s.Cluster.IsProduction() && !slices.Contains(options.Flags, "--hdfs") {
		flags = append(flags, "--hadoop-conf-dir", s.Cluster.ConfDir(), "--hdfs-root", s.MountedRoot())
	} else if options.HDFS {
		flags = append(flags, "--hdfs", "hdfs://"+s.Cluster.NameNodeAddress(), "--hdfs-root", s.HDFSRoot())
	}
	if options.SharedOutputs {
		flags = append(flags, "--output-root", filepath.Join(s.footprint.Dir, "outputs"))
	}
	return append(flags, "--yarn", strings.Join(s.Cluster.RMURLs(), ","), "--blob-dir", filepath.Join(s.footprint.Dir, "blobs"))
}

// HDFSRoot is the server's folder, as the NameNode knows it. A production cluster has it erasure-coded.
func (s *Server) HDFSRoot() string {
	if s.Cluster.IsProduction() {
		return rig.DataFolder + s.Root
	}
	return s.Root
}

// MountedRoot is the same folder, as a path of the cluster's default file system.
func (s *Server) MountedRoot() string {
	if s.Cluster.IsProduction() {
		return rig.DataMount + s.Root
	}
	return s.Root
}

// StartPeer starts another server on the same ZooKeeper root and Hadoop cluster.
func (s *Server) StartPeer() *Server {
	s.t.Helper()
	peer := s.NewPeer()
	peer.CopySecret(s)
	peer.Start()
	return peer
}

// NewPeer is a server as StartPeer would start it, but with an empty data folder and not started.
func (s *Server) NewPeer() *Server {
	peer := *s
	peer.process = nil
	peer.Sandbox = new(*s.Sandbox)
	peer.Flags = slices.Clone(s.Flags)
	peer.DataDir = filepath.Join(s.footprint.Dir, fmt.Sprint("server-", len(*s.peers)+1))
	*s.peers = append(*s.peers, &peer)
	return &peer
}

// SecretFile is where the server keeps the secret that it generates for its ZooKeeper root.
func (s *Server) SecretFile() string { return filepath.Join(s.DataDir, rootsecret.FileName) }

// CopySecret gives the server another's generated secret, if there is one.
func (s *Server) CopySecret(from *Server) {
	s.t.Helper()
	if secret := readText(from.SecretFile()); secret != "" {
		must.Succeed(s.t, os.MkdirAll(s.DataDir, 0o700))
		must.Succeed(s.t, os.WriteFile(s.SecretFile(), []byte(secret), 0o600))
	}
}

// Launch starts the server's process and does not wait for it, for a test of a start that fails.
func (s *Server) Launch() *Command {
	s.t.Helper()
	return s.spawn(s.serverEnv, slices.Concat(s.enter, []string{s.Binary, "serve", "--data-dir", s.DataDir}, s.Flags))
}

// Start starts the server again after Kill or Stop, and waits until it is ready.
func (s *Server) Start() {
	s.t.Helper()
	s.process = s.Launch()
	var err error
	if !must.Await(func() bool { err = s.connect(); return err == nil || !s.Running() }) || err != nil {
		s.t.Fatalf("the server did not become ready: %v\n%s", err, tail(readText(s.process.stderr)))
	}
}

func (s *Server) connect() error {
	ctx, cancel := context.WithTimeout(context.Background(), must.Patience)
	defer cancel()
	url := strings.TrimSpace(readText(filepath.Join(s.DataDir, "address")))
	caFile := ""
	if strings.HasPrefix(url, "https:") {
		caFile = filepath.Join(s.DataDir, "ca.pem")
	}
	api, err := client.New(client.Config{URLs: []string{url}, Token: s.Token, CAFile: caFile})
	if err != nil {
		return err
	}
	// A server that was killed leaves its address behind.
	if info, err := api.Server(ctx); err != nil || info.PID != s.PID() {
		return cmp.Or(err, fmt.Errorf("process %d answers at %s", info.PID, url))
	}
	if s.Client == nil || s.URL() != url {
		s.Client = api
		s.Env = append(slices.Clone(s.Env), "HEDDLE_SERVER="+url)
		if caFile != "" {
			s.Env = append(s.Env, "HEDDLE_CA_FILE="+caFile)
		}
	}
	return api.Ready(ctx)
}

// PID is the server's process id.
func (s *Server) PID() int { return s.process.PID() }

// Running reports whether the server's process is alive.
func (s *Server) Running() bool { return s.process != nil && s.process.Running() }

// AwaitLead waits until the server leads.
func (s *Server) AwaitLead() {
	s.t.Helper()
	must.Eventually(s.t, "the server to lead", func() bool { return must.Get(s.Server(s.t.Context()))(s.t).Leader })
}

// Log is what the server has written since it last started.
func (s *Server) Log() string { return readText(s.process.stderr) }

// Kill ends the server with SIGKILL.
func (s *Server) Kill() {
	s.t.Helper()
	Signal(s.t, s.PID(), syscall.SIGKILL)
	s.process.Wait()
}

// Stop ends the server with SIGTERM, and requires a clean exit.
func (s *Server) Stop() {
	s.t.Helper()
	Signal(s.t, s.PID(), syscall.SIGTERM)
	if result := s.process.Wait(); result.Code != 0 {
		s.t.Fatalf("after SIGTERM the server exited with %d:\n%s", result.Code, tail(result.Stderr))
	}
}

// ZooKeeper returns a plain client of the server's ZooKeeper that has the root's secret. See Root.
func (s *Server) ZooKeeper() *zk.Conn {
	s.t.Helper()
	conn := s.ZooKeeperStranger()
	must.Succeed(s.t, s.footprint.logIn(conn))
	return conn
}

// ZooKeeperHosts is the ensemble's connect string.
func (s *Server) ZooKeeperHosts() string { return strings.Join(s.zooKeeper, ",") }

// ZooKeeperStranger returns a client that has given no password.
func (s *Server) ZooKeeperStranger() *zk.Conn {
	s.t.Helper()
	conn := must.Get(storetest.DialPlain(s.zooKeeper...))(s.t)
	s.t.Cleanup(conn.Close)
	return conn
}

// live returns a server of this store that runs, preferring this one, or nil.
func (s *Server) live() *Server {
	for _, server := range append([]*Server{s}, *s.peers...) {
		if server.Running() && server.Client != nil {
			return server
		}
	}
	return nil
}

// FreePort was free on loopback a moment ago, and so refuses connections.
func FreePort(t testing.TB) int {
	// The kernel may give an ephemeral port to any connection, and tasks' dynamic ports begin at 2000.
	const first, count = 1100, 900
	for offset, start := 0, mathrand.IntN(count); offset < count; offset++ {
		port := first + (start+offset)%count
		// An abstract socket keeps other tests from taking the same port.
		claim, err := net.Listen("unix", fmt.Sprint("@heddle-test-port-", port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			must.Succeed(t, listener.Close())
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}
