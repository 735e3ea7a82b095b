package am

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/am/internal/persist"
	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/internal/base/steady"
	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/delegation"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/hadoop/localnode"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/outputs/remote"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/machinewide"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

const (
	headerTimeout = 10 * time.Second
	// maxHeaderBytes is far below Go's 1 MiB, since anybody can connect and an AM's memory is fixed.
	maxHeaderBytes = 4 << 10
	// shutdownTimeout is how long the last orders have to reach the executors.
	shutdownTimeout = time.Second
	// gcPercent lets the heap grow by half between collections, where Go would let it double.
	// An AM allocates little once its tasks run, and its container's memory is fixed.
	gcPercent = 50
)

// Main is the ApplicationMaster of a container on Hadoop. It takes all that it
// needs from the environment that the service and the NodeManager gave it.
func Main(ctx context.Context) error {
	debug.SetGCPercent(gcPercent)
	container, err := yarn.ParseContainerID(os.Getenv("CONTAINER_ID"))
	if err != nil {
		return fmt.Errorf("CONTAINER_ID: %w; only YARN starts this command", err)
	}
	secrets, err := credentials.FromEnvironment()
	if err != nil {
		return err
	}
	parts, err := newParts(ctx, os.Getenv(protocol.BootVariable), secrets.Secrets, os.Getenv("NM_HOST"), logrus.StandardLogger())
	if err != nil {
		return err
	}
	parts.Config.Settings.LogLimitBytes = localnode.ReadSettings().LogLimit(parts.Config.Settings.LogLimitBytes)
	config := parts.Config
	parts.Attempt = container.Attempt
	parts.LockLabel = gpulock.ClusterOf(config.ZooKeeper, config.ZooKeeperRoot)
	parts.Binary, err = os.Executable()
	if err != nil {
		return err
	}
	_ = os.Link(protocol.BinaryName, protocol.SharedBinary) // If this fails, the tasks on this node get their own.
	if config.OutputClaim != "" {
		if err := outputs.Claim(config.OutputDir, config.OutputClaim); err != nil {
			parts.Log.WithError(err).Warn("Cannot write to the job's outputDir, so the servers will not list it")
		}
	}
	parts.Store, err = openStore(ctx, config, secrets.Secrets, parts.Log)
	if err != nil {
		return err
	}
	defer parts.Store.Close()
	var cluster *yarn.Client
	application := protocol.Caller{ApplicationID: parts.Attempt.Application.String()}
	cluster, parts.Cluster, err = delegation.Connect(ctx, config, application, parts.Secret, parts.Store, parts.Log)
	if err != nil {
		return err
	}
	defer parts.Cluster.Close()
	defer cluster.Close()
	parts.Capacity = func(servers func() []string) capacity.Source {
		return &capacity.Remote{
			Client:        serviceClient(config),
			Servers:       servers,
			Authorization: application.Bearer(parts.Secret),
			Fallback:      &capacity.Builder{Cluster: cluster, Store: parts.Store, Log: parts.Log},
			Log:           parts.Log,
		}
	}
	finishLogs := shareLogs(ctx, parts, container)
	err = Run(ctx, parts)
	finishLogs(err == nil) // The caller writes an error to the log.
	return err
}

// serviceClient has no proxy: one meant for the internet cannot reach the cluster.
func serviceClient(config protocol.MasterConfig) *http.Client {
	return &http.Client{Transport: &http.Transport{IdleConnTimeout: time.Minute, TLSClientConfig: config.Service.TLSConfig()}}
}

func openStore(ctx context.Context, config protocol.MasterConfig, secrets map[string][]byte, log logrus.FieldLogger) (store *zkstore.Store, err error) {
	err = persist.Retry(ctx, log, "open the store", func() error {
		backend, err := zkstore.DialZooKeeper(ctx, zkstore.ZooKeeperConfig{
			Servers: config.ZooKeeper, Root: config.ZooKeeperRoot, Access: secrets[protocol.StoreAlias], Log: log,
		})
		if err == nil {
			store, err = zkstore.Open(ctx, backend)
		}
		return err
	})
	return store, err
}

// Host is what a server lends to the ApplicationMasters that run inside it.
type Host struct {
	Store    *zkstore.Store
	Capacity capacity.Source
	// GPUs is nil on a machine that has none. Cluster labels the locks on them.
	GPUs    *machinewide.GPUs
	Cluster gpulock.Cluster
	// Binary is the path of the binary that executors run.
	Binary string
	Log    logrus.FieldLogger
}

// InProcess is an attempt on the embedded cluster. A panic in it fails only the
// attempt, as it would on Hadoop.
func InProcess(ctx context.Context, attempt protocol.InProcessAttempt, host Host) error {
	parts, err := newParts(ctx, attempt.Env[protocol.BootVariable], attempt.Secrets, "127.0.0.1", host.Log)
	if err != nil {
		return err
	}
	parts.Attempt, err = yarn.ParseAttemptID(attempt.AttemptID)
	if err != nil {
		return err
	}
	parts.Cluster, err = yarn.NewRESTMaster(yarn.Config{URLs: []string{attempt.URL}, Secret: attempt.Token}, attempt.ApplicationID)
	if err != nil {
		return err
	}
	defer parts.Cluster.Close()
	parts.Store = host.Store
	parts.LockLabel = host.Cluster
	if host.GPUs != nil {
		parts.Hardware = host.GPUs
	}
	parts.Binary = host.Binary
	parts.DiscreetRM = true
	parts.Config.BinarySHA256 = ""
	parts.Capacity = func(func() []string) capacity.Source { return host.Capacity }
	return Run(ctx, parts)
}

// newParts makes the parts that are the same on both kinds of cluster.
func newParts(ctx context.Context, boot string, secrets map[string][]byte, node string, log logrus.FieldLogger) (Parts, error) {
	parts := Parts{Secret: secrets[protocol.SecretAlias], JobKey: secrets[protocol.JobKeyAlias], Seed: rand.Uint64(), Log: log}
	// The service that configured this AM may be of an older release. Settings that it
	// does not know keep their defaults.
	parts.Config.Settings = protocol.DefaultSettings()
	parts.Config.Settings.GPUFaults = nil
	parts.Config.Settings.NodeFaults = nil
	if err := protocol.Decode(boot, &parts.Config); err != nil {
		return Parts{}, err
	}
	if len(parts.Secret) == 0 {
		return Parts{}, errors.New("the application was submitted without its secret")
	}
	parts.Resolve = newAddresses(parts.Config).resolve
	ip, err := parts.Resolve(ctx, node)
	if err != nil {
		return Parts{}, err
	}
	parts.Serve = func(handler http.Handler) (string, func(), error) { return serve(ip, handler) }
	config, secret := parts.Config, parts.Secret
	parts.Outputs = func(application string, servers func() []string) (outputs.Tree, error) {
		return remote.Open(*config.OutputStore, remote.Access{
			HDFS: config.HDFS, FileSystems: config.FileSystems,
			Client: serviceClient(config), Servers: servers, Authorization: protocol.Caller{ApplicationID: application}.Bearer(secret),
		})
	}
	if parts.Config.HDFSDir != "" {
		parts.ReplaceFile, err = infoWriter(parts.Config)
	}
	return parts, err
}

// infoWriter writes files that only the job's user may read. Without Kerberos the AM runs
// as the NodeManager's user, so it must say whose they are. FrameworkLauncher's are open to all.
func infoWriter(config protocol.MasterConfig) (func(context.Context, string, []byte) error, error) {
	user, replace := config.HDFSUser, (*hdfs.FS).ReplacePrivate
	if config.Settings.Compat {
		user, replace = "", (*hdfs.FS).Replace
	}
	files, err := hdfs.New(hdfs.Config{Address: config.HDFS, Settings: config.FileSystems, User: user})
	return func(ctx context.Context, name string, data []byte) error { return replace(files, ctx, name, data) }, err
}

func serve(ip string, handler http.Handler) (url string, stop func(), err error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	if err != nil {
		return "", nil, err
	}
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: steady.Patience, IdleTimeout: 3 * protocol.PollPeriod,
	}
	go server.Serve(steady.Listener(listener)) //nolint:errcheck // It returns only when stopped.
	return "http://" + listener.Addr().String(), func() {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			server.Close()
		}
	}, nil
}
