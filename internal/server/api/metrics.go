package api

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/heddle/heddle/yarn"
)

// metrics counts requests as they come. All else is read from the store when
// somebody asks, since AMs are other processes and cannot be scraped.
type metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
	gpus     *prometheus.GaugeVec
	tasks    *taskMetrics

	mutex sync.Mutex
	// due is when the gauges may next be measured. Anyone may scrape, so after each
	// measurement the server rests restFactor times as long as it took.
	due time.Time
}

func newMetrics(a *API) *metrics {
	factory := promauto.With(a.config.Metrics)
	return &metrics{
		handler: promhttp.HandlerFor(a.config.Metrics, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}),
		requests: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "heddle_api_requests_total", Help: "Requests to the API, by route and status code.",
		}, []string{"route", "code"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "heddle_api_request_seconds", Help: "Time to answer a request, including any that it asked to be held.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"route"}),
		gpus: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "heddle_gpus", Help: "GPUs of running nodes that are free, leased, reserved or quarantined.",
		}, []string{"state"}),
		tasks: newTaskMetrics(factory),
	}
}

func (m *metrics) observe(c *call, began time.Time) {
	route := "other"
	if c.route != nil {
		route = c.route.method + " " + c.route.path
	}
	m.requests.WithLabelValues(route, strconv.Itoa(c.writer.status)).Inc()
	m.duration.WithLabelValues(route).Observe(time.Since(began).Seconds())
}

// scrapeTimeout is well within the 10 seconds that Prometheus allows by default.
const scrapeTimeout = 4 * time.Second

// getMetrics measures nothing while the store or the RM is down. It serves the last
// values then, so that the scrape still delivers the counts of errors.
func (a *API) getMetrics(c *call) error {
	if _, err := a.readiness.get(c.ctx); err == nil {
		a.refreshMetrics(c.ctx)
	}
	a.metrics.handler.ServeHTTP(c.writer, c.request)
	return nil
}

func (a *API) refreshMetrics(ctx context.Context) {
	m := a.metrics
	m.mutex.Lock()
	defer m.mutex.Unlock()
	began := time.Now()
	if began.Before(m.due) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	if err := a.measureGPUs(ctx); err != nil {
		a.config.Log.WithError(err).Debug("Cannot count GPUs")
	}
	if err := a.measureTasks(ctx); err != nil {
		a.config.Log.WithError(err).Debug("Cannot count tasks")
	}
	m.due = time.Now().Add(restFactor * time.Since(began))
}

func (a *API) measureGPUs(ctx context.Context) error {
	snapshot, err := a.config.Capacity.Snapshot(ctx)
	if err != nil {
		return err
	}
	counts := map[string]float64{"free": 0, "leased": 0, "reserved": 0, "quarantined": 0}
	reserved := map[string]bool{}
	for _, job := range snapshot.PendingJobs {
		for _, host := range job.ReservedNodes {
			reserved[host] = true
		}
	}
	for i := range snapshot.Nodes {
		node := showNode(&snapshot.Nodes[i], false)
		for _, gpu := range node.GPUs {
			switch {
			case gpu.Holder != nil && gpu.Holder.ContainerID != "", gpu.OtherServer != nil:
				counts["leased"]++
			case gpu.Quarantine != nil || node.Quarantine != nil:
				counts["quarantined"]++
			case reserved[node.Host]:
				counts["reserved"]++
			case node.State == yarn.NodeRunning:
				counts["free"]++
			}
		}
	}
	for state, count := range counts {
		a.metrics.gpus.WithLabelValues(state).Set(count)
	}
	return nil
}
