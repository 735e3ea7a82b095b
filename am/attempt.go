package am

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/am/internal/allocator"
	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/mailbox"
	"github.com/heddle/heddle/am/internal/persist"
	"github.com/heddle/heddle/internal/base/contain"
	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/outputs/coordinator"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/requestmanager"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// fencedTimeout bounds the last call of an AM that has been fenced.
const fencedTimeout = 5 * time.Second

// Parts are all that an attempt reaches outside itself. Main and InProcess put
// in the real ones, and simulations their own.
type Parts struct {
	Config  protocol.MasterConfig
	Attempt yarn.AttemptID
	// Secret is the application's, and JobKey opens the job's own secrets.
	Secret []byte
	JobKey secrets.Key

	Store   *zkstore.Store
	Cluster yarn.Master
	// DiscreetRM says that only admins can read what the application leaves with the RM.
	DiscreetRM bool
	// Capacity gives snapshots of the nodes. It is passed the live servers.
	Capacity func(servers func() []string) capacity.Source
	// Hardware is nil on Hadoop. LockLabel is what executors label their locks on GPUs with.
	Hardware  allocator.Hardware
	LockLabel gpulock.Cluster
	// Serve makes a handler reachable by executors until stop is called.
	Serve func(http.Handler) (url string, stop func(), err error)
	// Resolve gives the address of a node.
	Resolve func(ctx context.Context, host string) (ip string, err error)
	// ReplaceFile writes to HDFS. It is nil where there is none.
	ReplaceFile func(ctx context.Context, name string, data []byte) error
	// Outputs opens Config.OutputStore if there is one. It is passed the live servers.
	Outputs func(application string, servers func() []string) (outputs.Tree, error)
	// Binary is the path of the executors' binary. With a Config.BinarySHA256 the
	// AM serves it, and otherwise the nodes have it at that path.
	Binary string

	// Now reads the clock of the AM's host. It is time.Now if nil.
	Now  func() time.Time
	Seed uint64
	Log  logrus.FieldLogger
}

// attempt is the job with the goroutines that serve it.
type attempt struct {
	Parts
	random    *rand.Rand
	events    *mailbox.Mailbox[job.Event]
	servers   *servers
	requests  *requestmanager.RequestManager
	gateway   *gateway
	heartbeat *heartbeat
	// saver is nil where the nodes share the output folder.
	saver     *coordinator.Coordinator
	masterURL string
	binary    *binarySource

	// These are set once the attempt has joined the store and the RM.
	writer       *zkstore.Writer
	registration yarn.Registration
}

// Run is one attempt of an ApplicationMaster. It returns nil once it has ended the
// application. After an error, or the end of ctx, the tasks go on and wait for the
// next attempt. A panic on any of its goroutines is such an error.
func Run(ctx context.Context, parts Parts) error {
	parts.Log = parts.Log.WithFields(logrus.Fields{"framework": parts.Config.Framework, "attempt": parts.Attempt.String()})
	return contain.Run(ctx, parts.Log, func(ctx context.Context) error { return runAttempt(ctx, parts) })
}

func runAttempt(ctx context.Context, parts Parts) error {
	config := parts.Config
	if parts.Now == nil {
		parts.Now = time.Now
	}
	a := &attempt{Parts: parts, random: rand.New(rand.NewPCG(parts.Seed, 0)), events: mailbox.New[job.Event](), servers: newServers(config.Service)}
	a.requests = requestmanager.New(a.Store, requestmanager.Framework{
		Name: config.Framework, UID: config.UID, Version: config.FrameworkVersion, Attempt: config.FrameworkAttempt,
	}, a.Log)
	a.heartbeat = &heartbeat{cluster: a.Cluster, settings: config.Settings, events: a.events, outbox: mailbox.New[rmUpdate](), log: a.Log}
	a.heartbeat.reportsStderr = a.DiscreetRM || config.Settings.Compat
	a.gateway = newGateway(a.jobConfig().Epoch(), a.Now, a.events, a.heartbeat.expectCompletion)

	if config.OutputStore != nil {
		tree, err := a.Outputs(a.Attempt.Application.String(), a.servers.list)
		if err != nil {
			return fmt.Errorf("open the outputs: %w", err)
		}
		defer tree.Close()
		a.saver = coordinator.New(coordinator.Config{
			Tree: tree, Epoch: a.jobConfig().Epoch(), Period: coordinator.RoundPeriod, Patience: config.Settings.OutputPatience, Log: a.Log,
			Notice:  func(topic, text string) { a.events.Put(job.OutputNotice{Topic: topic, Text: text}) },
			Trouble: func(reason string) { a.events.Put(job.OutputTrouble(reason)) },
		})
	}

	masterURL, stop, err := a.Serve(contain.Handler(ctx, a.routes()))
	if err != nil {
		return fmt.Errorf("listen for executors: %w", err)
	}
	a.masterURL = masterURL
	a.binary = a.newBinarySource()
	a.heartbeat.cluster = a.binary.watch(a.Cluster)
	defer stop()
	defer a.gateway.close()

	switch err := a.run(ctx); {
	case errors.Is(err, errFinished):
		return nil
	case errors.Is(err, zkstore.ErrFenced):
		// If a newer attempt fenced this one, the RM ignores the call. Otherwise the job
		// no longer wants this application, and it must end.
		last, cancel := context.WithTimeout(ctx, fencedTimeout)
		defer cancel()
		return errors.Join(err, a.Cluster.Finish(last, yarn.Killed, "The job no longer wants this application."))
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return err
	}
}

func (a *attempt) jobConfig() job.Config {
	return job.Config{MasterConfig: a.Config, Attempt: a.Attempt, JobKey: a.JobKey, Log: a.Log}
}

func (a *attempt) routes() http.Handler {
	mux := http.NewServeMux()
	a.gateway.route(mux, a.Secret)
	mux.Handle("POST "+protocol.JobStacksPath, protocol.Serve(a.Secret, a.newStacksRoute().answer))
	if a.saver != nil {
		mux.Handle("POST "+protocol.SavePath, protocol.Serve(a.Secret, a.saver.Exchange))
	}
	if hash := a.Config.BinarySHA256; hash != "" {
		mux.HandleFunc("GET "+protocol.BinaryPath(hash), func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, a.Binary) })
	}
	return mux
}

func (a *attempt) run(ctx context.Context) error {
	group, ctx := contain.NewGroup(ctx)
	var from job.Saved
	registered := make(chan struct{})
	// Heartbeats start before the store is read, so that the RM does not give the
	// attempt up while the store is slow.
	group.Go(func() error {
		if err := a.register(ctx); err != nil {
			return err
		}
		close(registered)
		return a.heartbeat.run(ctx)
	})
	group.Go(func() error {
		err := persist.Retry(ctx, a.Log, "read the framework", func() error { return a.load(ctx, &from) })
		select {
		case <-ctx.Done():
			return err
		case <-registered:
		}
		if err != nil {
			return fmt.Errorf("read the framework: %w", err)
		}
		from.Containers = a.registration.Containers
		from.ListsAll = a.registration.ListsAll
		config := a.jobConfig()
		config.Random = a.fork()
		j := job.New(config)
		if err := j.Recover(a.Now(), from, a.masterURL); err != nil {
			return err
		}
		from = job.Saved{}
		a.serveJob(ctx, group, j)
		return nil
	})
	return group.Wait()
}

func (a *attempt) register(ctx context.Context) error {
	address, err := url.Parse(a.masterURL)
	if err != nil {
		return err
	}
	port, _ := strconv.Atoi(address.Port()) // The RM only displays it.
	for pause := persist.FirstPause; ; pause = min(2*pause, persist.LongestPause) {
		a.registration, err = a.Cluster.Register(ctx, yarn.RegisterRequest{Host: address.Hostname(), Port: port, TrackingURL: a.Config.TrackingURL})
		if !errors.Is(err, yarn.ErrUnreachable) || pace.Sleep(ctx, pause) != nil {
			return err
		}
	}
}

// load fences the earlier attempts, and only then reads what they saved.
func (a *attempt) load(ctx context.Context, from *job.Saved) (err error) {
	a.writer, err = a.Store.Claim(ctx, a.Config.Framework, a.jobConfig().Epoch())
	if err != nil {
		return err
	}
	from.Job, from.Tasks, err = a.writer.Load(ctx)
	if err != nil {
		return err
	}
	from.Quarantines, err = ledger.New(a.writer.Ledger()).Quarantines(ctx, time.Now())
	if err != nil && !errors.Is(err, zkstore.ErrDamaged) {
		return err
	}
	from.Request, _, err = a.requests.Pull(ctx)
	if err == nil && from.Request.Request == nil && from.Request.Withdrawn == "" {
		return errors.New("the store holds no valid request")
	}
	return err
}

// serveJob starts the transition queue, and those who act for it.
func (a *attempt) serveJob(ctx context.Context, group contain.Group, j *job.Job) {
	leases := ledger.New(a.writer.Ledger())
	allocate := allocator.New(allocator.Config{
		Master: a.Config, Application: a.Attempt.Application.String(), Registration: a.registration,
		Ledger: leases, Source: a.Capacity(a.servers.list), Hardware: a.Hardware, Resolve: a.Resolve, Random: a.fork(),
		Events: a.events, Log: a.Log,
	})
	launcher := a.newLauncher()
	watch := &capacityWatch{ledger: leases, random: a.fork(), changed: make(chan struct{}, 1), freed: func() { a.events.Put(job.CapacityFreed{}) }}
	served := mailbox.New[string]()

	queue := &transitionQueue{job: j, now: a.Now, events: a.events, writer: a.writer, log: a.Log, act: func(ready job.Ready) {
		if a.saver != nil {
			a.saver.Update(ready.Savers)
		}
		a.gateway.publish(ready)
		for _, request := range ready.ReadStacks {
			go contain.Func(ctx, func() { a.readStacksForJob(ctx, request) })()
		}
		if len(ready.Launches) > 0 {
			launcher.outbox.Put(ready.Launches)
		}
		a.heartbeat.outbox.Put(rmUpdate{ready.Allocate, ready.AwaitsGrants, ready.Finish})
		if !ready.Allocator.IsEmpty() {
			allocate.Submit(ready.Allocator)
		}
		for _, container := range ready.ServedMigrations {
			served.Put(container)
		}
		watch.want(ready.AwaitsCapacity)
	}}
	for _, run := range []func(context.Context) error{queue.run, allocate.Run, launcher.run, watch.run} {
		group.Go(func() error { return run(ctx) })
	}
	group.Go(func() error { return a.deleteMigrations(ctx, served) })
	group.Go(func() error { return a.servers.follow(ctx, a.Store, a.Log, a.gateway.setServers) })
	group.Go(func() error {
		a.requests.Run(ctx, a.Config.Settings.RequestPullInterval, func(change requestmanager.Change) { a.events.Put(job.RequestChanged(change)) })
		return nil
	})
	if a.saver != nil {
		group.Go(func() error { return a.saver.Run(ctx) })
	}
	if a.ReplaceFile != nil {
		p := &publisher{config: a.Config, store: a.Store, replace: a.ReplaceFile, log: a.Log}
		group.Go(func() error { return p.run(ctx) })
	}
}

func (a *attempt) newLauncher() *launcher {
	return &launcher{
		cluster: a.Cluster, binary: a.binary, secret: a.Secret, events: a.events, outbox: mailbox.New[[]job.Launch](),
		boot: func() protocol.Boot {
			service := a.Config.Service
			service.URLs = a.servers.list()
			return protocol.Boot{
				ApplicationID: a.Attempt.Application.String(), MasterURL: a.masterURL, Service: service, Cluster: a.LockLabel, FileSystems: a.Config.FileSystems,
			}
		},
	}
}

func (a *attempt) deleteMigrations(ctx context.Context, served *mailbox.Mailbox[string]) error {
	return served.Each(ctx, func(containers []string) error {
		for _, container := range containers {
			if err := persist.Retry(ctx, a.Log, "delete a migration request", func() error { return a.writer.DeleteMigration(ctx, container) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// fork returns a random source for another goroutine.
func (a *attempt) fork() *rand.Rand {
	return rand.New(rand.NewPCG(a.random.Uint64(), a.random.Uint64()))
}
