package resourcemanager

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/heddle/heddle/yarn"
)

type metrics struct {
	nodeUpdate, assignment, shareUpdate prometheus.Histogram
	granted, preempted                  prometheus.Counter
}

func newMetrics() *metrics {
	duration := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "heddle_scheduler_" + name + "_duration_seconds", Help: help, Buckets: prometheus.ExponentialBuckets(1e-6, 4, 11),
		})
	}
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: "heddle_scheduler_" + name + "_total", Help: help})
	}
	return &metrics{
		nodeUpdate:  duration("node_update", "Time to handle a node's heartbeat, assignment included."),
		assignment:  duration("assignment", "Time to offer nodes to the queues."),
		shareUpdate: duration("share_update", "Time to update fair shares and look for starvation."),
		granted:     counter("containers_granted", "Containers granted by the embedded scheduler."),
		preempted:   counter("containers_preempted", "Containers killed by preemption."),
	}
}

func (m *metrics) collectors() []prometheus.Collector {
	return []prometheus.Collector{m.nodeUpdate, m.assignment, m.shareUpdate, m.granted, m.preempted}
}

// Describe and Collect make the metrics one collector, which registers whole or not at all.
func (m *metrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, collector := range m.collectors() {
		collector.Describe(descriptions)
	}
}

func (m *metrics) Collect(values chan<- prometheus.Metric) {
	for _, collector := range m.collectors() {
		collector.Collect(values)
	}
}

func (m *metrics) register(registerer prometheus.Registerer) error {
	if registerer == nil {
		return nil
	}
	return registerer.Register(m)
}

func (m *metrics) unregister(registerer prometheus.Registerer) {
	if registerer != nil {
		registerer.Unregister(m)
	}
}

// totals count applications since the server started, for Hadoop's metrics route.
type totals struct{ submitted, completed, failed, killed int }

func (t *totals) count(end yarn.ApplicationState) {
	switch end {
	case yarn.ApplicationFailed:
		t.failed++
	case yarn.ApplicationKilled:
		t.killed++
	default:
		t.completed++
	}
}
