package service

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics count what happens to frameworks. Only the leader sees those events.
type metrics struct {
	launch, waiting prometheus.Histogram
	completed       *prometheus.CounterVec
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
	seconds := func(name, help string) prometheus.Histogram {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.01, 3, 15)})
	}
	return &metrics{
		launch:  seconds("heddle_framework_launch_seconds", "Time from a framework's first request to the submission of its application."),
		waiting: seconds("heddle_framework_waiting_seconds", "Time from an application's submission to its first running task."),
		completed: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "heddle_applications_completed_total", Help: "Applications that have ended, by exit type.",
		}, []string{"type"}),
	}
}

func secondsSince(millis int64) float64 { return max(time.Since(time.UnixMilli(millis)).Seconds(), 0) }
