package resourcemanager

import "github.com/prometheus/client_golang/prometheus"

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

// Describe and Collect make the metrics one collector, which registers whole or not at all.
func (m *metrics) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, out) }

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, metric := range []prometheus.Metric{m.nodeUpdate, m.assignment, m.shareUpdate, m.granted, m.preempted} {
		out <- metric
	}
}
