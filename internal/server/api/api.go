// Package api serves Heddle's HTTP API: FrameworkLauncher's routes, Heddle's own,
// and those for containers. It reads the store and writes requests to it. It never
// writes a status, so every server can answer, whether it leads or not.
//
// The table in routes.go is the whole API. A request passes these steps:
//
//	origin ─► route ─► authenticate ─► rate ─► syntax ─► ACL ─► handler
//
// Handlers return errors, and errors.go turns those into refusals. memory.go bounds what slow
// callers can make the server hold, and turns.go queues the making of large replies.
package api

import (
	"context"
	"errors"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/embedded/accounts"
	"github.com/heddle/heddle/internal/hadoop/delegation"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// Config is what the API works with. All is required unless it says otherwise.
type Config struct {
	Store    *zkstore.Store
	Service  *service.Service
	YARN     *yarn.Client
	Blobs    *blob.Folder
	Capacity *capacity.Shared
	// Master is what AMs are told, which a dry run goes by too.
	Master protocol.Settings
	// Embedded is nil on Hadoop.
	Embedded Embedded
	// Accounts is nil on Hadoop, where YARN decides as whom tasks run.
	Accounts *accounts.Host
	// Issuer is nil without Kerberos.
	Issuer *delegation.Issuer

	// Token is the server's own, which Info.Auth may make needless.
	Token string
	// RequireTLS refuses plain HTTP, except for the binary.
	RequireTLS bool
	// OwnCertificate says that nobody asked for TLS, and that probes, links and running jobs
	// may not know of it. They may then go on without it.
	OwnCertificate bool
	// HostGuard is for a server that needs no token, which any page can pass for.
	HostGuard *HostGuard
	ACL       configs.ACL
	Limits    configs.Limits

	// Info and Status describe the server. The API fills in what varies.
	Info   client.ServerInfo
	Status framework.LauncherStatus
	LogDir string
	// ZooKeeperAccess is nil for the embedded store.
	ZooKeeperAccess func() *client.ZooKeeperAccess

	// Page, if set, answers `GET /` for browsers, and all under /web/. It is served
	// to anyone, so it must hold no data, and call the API as any client does.
	Page http.Handler
	// BeginRequest, if set, is called around each request of a user. If it refuses, the
	// connection is dropped, as if the server had already gone.
	BeginRequest func() (end func(), ok bool)

	Metrics *prometheus.Registry
	Log     logrus.FieldLogger
}

// Embedded is what the embedded cluster can do and Hadoop's REST API cannot.
type Embedded interface {
	// Administer calls one of the routes that the embedded ResourceManager adds to
	// Hadoop's. It refuses with a *yarn.RefusedError.
	Administer(ctx context.Context, path string) (warnings []string, err error)
}

// API is an http.Handler.
type API struct {
	config Config
	store  *zkstore.Store
	index  *service.Index
	routes []route

	dependencies []dependency

	tokens    tokenStore
	limiter   rateLimiter
	parsing   *semaphore.Weighted
	turns     turns
	holdings  holdings
	quota     quota
	uploads   blob.UploadQuota
	outputs   blob.OutputQuota
	metrics   *metrics
	scheduler cache[yarn.Scheduler]
	readiness cache[struct{}]
	occupancy occupancyCache
	closing   chan struct{}

	readingStacks singleflight.Group
}

// New returns the API and registers its metrics.
func New(config Config) *API {
	index := config.Service.Index()
	a := &API{
		config:    config,
		store:     config.Store,
		index:     index,
		tokens:    tokenStore{records: config.Store.Private(), key: config.Service.ClusterKey()},
		limiter:   rateLimiter{perSecond: config.Limits.RequestsPerSecond, burst: config.Limits.RequestBurst, buckets: map[string]*rate.Limiter{}},
		parsing:   semaphore.NewWeighted(maxParsingBytes),
		turns:     turns{inWork: semaphore.NewWeighted(maxItemsInWork), lines: map[string]*waitingLine{}},
		holdings:  holdings{byUser: map[string]int64{}},
		quota:     quota{limit: config.Limits.MaxTotalTasks, stored: index.TotalTasks},
		scheduler: cache[yarn.Scheduler]{fetch: config.YARN.Scheduler},
		closing:   make(chan struct{}),
	}
	a.uploads = blob.UploadQuota{Folder: config.Blobs, Limit: config.Limits.UserUploadBytes, Reclaim: a.reclaimUploads}
	a.outputs = blob.OutputQuota{Folder: config.Blobs, Limit: config.Limits.UserOutputBytes}
	a.routes = a.routeTable()
	a.readiness.fetch = a.probe
	a.occupancy.read = a.readOccupancy
	a.metrics = newMetrics(a)
	a.dependencies = a.newDependencies()
	return a
}

// Release answers the requests that are being held, so that a shutdown need not
// wait for them. It may be called once.
func (a *API) Release() { close(a.closing) }

// workTimeout bounds a request's wait for the store and the cluster.
const workTimeout = 15 * time.Second

func (a *API) ServeHTTP(writer http.ResponseWriter, request *http.Request) {
	c := &call{
		ctx: request.Context(), cancel: func() {}, request: request, writer: &recorder{ResponseWriter: writer},
		parsing: a.parsing, turns: &a.turns, holdings: &a.holdings,
	}
	defer c.release()
	c.launcherCompat = a.config.Info.LauncherCompat
	defer a.metrics.observe(c, time.Now())
	defer a.recoverPanic(c)
	// Answers hold users' text, which no browser may take for a page.
	writer.Header().Set("X-Content-Type-Options", "nosniff")
	writer.Header().Set("Cache-Control", "no-store")
	if err := a.serve(c); err != nil {
		a.refuse(c, err)
	}
}

func (a *API) serve(c *call) (err error) {
	if err := a.checkOrigin(c.request); err != nil {
		return err
	}
	if err := a.checkTLS(c); errors.Is(err, errRedirected) {
		return nil
	} else if err != nil {
		return err
	}
	if a.config.Page != nil && (wantsPage(c.request) || wantsAsset(c.request)) {
		a.config.Page.ServeHTTP(c.writer, c.request)
		return nil
	}
	c.route, err = findRoute(a.routes, c.request)
	if err != nil {
		return err
	}
	if err := a.authenticate(c); err != nil {
		return err
	}
	if c.user != "" && a.config.BeginRequest != nil {
		end, ok := a.config.BeginRequest()
		if !ok {
			panic(http.ErrAbortHandler)
		}
		defer end()
	}
	return a.perform(c)
}

func (a *API) perform(c *call) error {
	if err := c.checkNames(); err != nil {
		return err
	}
	if err := c.parseQuery(); err != nil {
		return err
	}
	run, err := c.route.action.prepare(c)
	if err != nil {
		return err
	}
	c.beginWork()
	if err := a.authorize(c); errors.Is(err, errNothingToDo) {
		return c.acknowledge(nil)
	} else if err != nil {
		return err
	}
	if err := a.checkConditionsEarly(c); err != nil {
		return err
	}
	if a.config.Info.LauncherCompat && c.route.inherited && c.route.action.reply != nil {
		// FrameworkLauncher sent this before the true type, and its clients in
		// Node.js, which see only the first, count on being given text.
		c.writer.Header().Set("Content-Type", "text/plain")
	}
	return run()
}

func (a *API) refuse(c *call, err error) {
	if c.writer.status != 0 {
		panic(http.ErrAbortHandler) // A cut connection is the only way left to say so.
	}
	a.countOutage(err)
	refusal := refusalOf(err)
	if refusal.StatusCode >= http.StatusInternalServerError && c.request.Context().Err() == nil {
		a.logOf(c).WithError(err).Warn("Cannot answer a request")
	}
	if errors.Is(err, errCrowded) || errors.Is(err, errQueueFull) {
		c.writer.Header().Set("Retry-After", "1")
		c.writer.Header().Set("Connection", "close") // An idle one holds memory too.
	}
	c.writer.Header().Del("Content-Type")
	content, _ := c.encode(refusal)
	c.sendJSON(refusal.StatusCode, content)
}

// recoverPanic turns a handler's panic into a refusal. The stack trace goes to the log,
// not to the caller.
func (a *API) recoverPanic(c *call) {
	cause := recover()
	if err, ok := cause.(error); ok && errors.Is(err, http.ErrAbortHandler) {
		panic(cause)
	}
	if cause != nil {
		a.logOf(c).Errorf("Panic: %v\n%s", cause, debug.Stack())
		a.refuse(c, errors.New("an internal error, which the server's log describes"))
	}
}

func (a *API) logOf(c *call) logrus.FieldLogger {
	log := a.config.Log.WithField("request", shorten(c.request.Method+" "+c.request.URL.Path, 400))
	if name := c.name(); name != "" {
		return log.WithField("framework", name)
	}
	return log
}
