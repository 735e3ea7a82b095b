package service

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

// metrics count what happens to frameworks. Only the leader sees those events.
type metrics struct {
	launch, waiting  prometheus.Histogram
	completed, spent *prometheus.CounterVec
}

// newMetrics also registers the gauges, which every server reads when it is scraped.
func newMetrics(s *Service) *metrics {
	factory := promauto.With(s.config.Metrics)
	for _, state := range States {
		factory.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "heddle_frameworks", Help: "Stored frameworks by state.", ConstLabels: prometheus.Labels{"state": string(state)},
		}, func() float64 { return float64(s.index.countIn(state)) })
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "heddle_leader", Help: "1 if this server leads."}, func() float64 {
		if s.Leading() {
			return 1
		}
		return 0
	})
	if s.config.Metrics != nil {
		s.config.Metrics.MustRegister(liveMetrics{s.index})
	}
	seconds := func(name, help string) prometheus.Histogram {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.01, 3, 15)})
	}
	return &metrics{
		launch:  seconds("heddle_framework_launch_seconds", "Time from a framework's first request to the submission of its application."),
		waiting: seconds("heddle_framework_waiting_seconds", "Time from an application's submission to its first running task."),
		completed: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "heddle_applications_completed_total", Help: "Applications that have ended, by exit type.",
		}, []string{"type"}),
		spent: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "heddle_completed_phase_seconds_total", Help: "Time that completed frameworks spent in each phase.",
		}, []string{"phase"}),
	}
}

func (m *metrics) countCompleted(account framework.Goodput) {
	for _, phase := range framework.Phases {
		m.spent.WithLabelValues(string(phase)).Add(float64(max(account.Ms(phase), 0)) / 1000)
	}
}

// liveMetrics measures the frameworks that have not completed, in one pass at each scrape.
type liveMetrics struct{ index *Index }

var (
	phaseSeconds    = prometheus.NewDesc("heddle_phase_seconds", "Time that unfinished frameworks have spent in each phase.", []string{"phase"}, nil)
	phaseFrameworks = prometheus.NewDesc("heddle_phase_frameworks", "Unfinished frameworks, by the phase that they are in.", []string{"phase"}, nil)
	goodputRatio    = prometheus.NewDesc("heddle_goodput_ratio", "Share of the time of unfinished frameworks that they have spent running.", nil, nil)
	silentCount     = prometheus.NewDesc("heddle_silent_frameworks", "Frameworks that seem to hang.", nil, nil)
)

func (m liveMetrics) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{phaseSeconds, phaseFrameworks, goodputRatio, silentCount} {
		to <- desc
	}
}

func (m liveMetrics) Collect(to chan<- prometheus.Metric) {
	seconds, frameworks := map[framework.Phase]float64{}, map[framework.Phase]float64{}
	var total, silent float64
	now := time.Now().UnixMilli()
	for _, e := range m.index.unfinished() {
		account := ptr.Value(e.goodput).Until(now)
		for _, phase := range framework.Phases {
			seconds[phase] += float64(account.Ms(phase)) / 1000
		}
		total += float64(account.TotalMs()) / 1000
		frameworks[account.Last().Phase]++
		if e.summary.Silence != nil {
			silent++
		}
	}
	for _, phase := range framework.Phases {
		to <- prometheus.MustNewConstMetric(phaseSeconds, prometheus.GaugeValue, seconds[phase], string(phase))
		to <- prometheus.MustNewConstMetric(phaseFrameworks, prometheus.GaugeValue, frameworks[phase], string(phase))
	}
	if total > 0 {
		to <- prometheus.MustNewConstMetric(goodputRatio, prometheus.GaugeValue, seconds[framework.PhaseRunning]/total)
	}
	to <- prometheus.MustNewConstMetric(silentCount, prometheus.GaugeValue, silent)
}

func secondsSince(millis int64) float64 { return max(time.Since(time.UnixMilli(millis)).Seconds(), 0) }
