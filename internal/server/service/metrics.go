package service

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/heddle/heddle/framework"
)

var allStates = []framework.State{
	framework.FrameworkWaiting, framework.ApplicationCreated, framework.ApplicationLaunched,
	framework.ApplicationWaiting, framework.ApplicationRunning, framework.ApplicationRetrievingDiagnostics,
	framework.ApplicationCompleted, framework.FrameworkCompleted,
}

// metrics is the service's prometheus.Collector. Only the leader counts events.
type metrics struct {
	service            *Service
	frameworks, leader *prometheus.Desc
	launch, waiting    prometheus.Histogram
	completed          *prometheus.CounterVec
}

func newMetrics(s *Service) *metrics {
	seconds := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.01, 3, 15)})
	}
	return &metrics{
		service:    s,
		frameworks: prometheus.NewDesc("heddle_frameworks", "Stored frameworks by state.", []string{"state"}, nil),
		leader:     prometheus.NewDesc("heddle_leader", "1 if this server leads.", nil, nil),
		launch:     seconds("heddle_framework_launch_seconds", "Time from a framework's first request to the submission of its application."),
		waiting:    seconds("heddle_framework_waiting_seconds", "Time from an application's submission to its first running task."),
		completed: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "heddle_applications_completed_total", Help: "Applications that have ended, by exit type.",
		}, []string{"type"}),
	}
}

func (m *metrics) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- m.frameworks
	descriptions <- m.leader
	m.launch.Describe(descriptions)
	m.waiting.Describe(descriptions)
	m.completed.Describe(descriptions)
}

func (m *metrics) Collect(samples chan<- prometheus.Metric) {
	index := m.service.index
	for _, state := range allStates {
		index.mu.RLock()
		count := len(index.catalog[catalogKey{state: state}])
		index.mu.RUnlock()
		samples <- prometheus.MustNewConstMetric(m.frameworks, prometheus.GaugeValue, float64(count), string(state))
	}
	leading := 0.0
	if m.service.Leading() {
		leading = 1
	}
	samples <- prometheus.MustNewConstMetric(m.leader, prometheus.GaugeValue, leading)
	m.launch.Collect(samples)
	m.waiting.Collect(samples)
	m.completed.Collect(samples)
}

func secondsSince(millis int64) float64 { return max(time.Since(time.UnixMilli(millis)).Seconds(), 0) }
