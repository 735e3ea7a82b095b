package resourcemanager

import (
	"net/http"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/embedded/fairscheduler"
	"github.com/heddle/heddle/internal/embedded/rest"
	"github.com/heddle/heddle/yarn"
)

func (m *Manager) serveInfo(*http.Request) (any, error) {
	return rest.Object{"clusterInfo": rest.Object{
		"id":                          m.clusterID,
		"startedOn":                   m.clusterID,
		"state":                       "STARTED",
		"haState":                     "ACTIVE",
		"rmStateStoreName":            "heddle.embedded",
		"hadoopVersion":               rest.HadoopVersion,
		"hadoopBuildVersion":          rest.HadoopVersion + " as served by Heddle's embedded cluster",
		"resourceManagerVersion":      rest.HadoopVersion,
		"resourceManagerBuildVersion": rest.HadoopVersion + " as served by Heddle's embedded cluster",
	}}, nil
}

func (m *Manager) serveScheduler(*http.Request) (any, error) { return m.scheduler.Report(), nil }

func (m *Manager) serveMetrics(*http.Request) (any, error) {
	nodes := map[yarn.NodeState]int{}
	var total, used, free, reserved, pending yarn.Resource
	for _, n := range m.listedNodes() {
		nodes[n.state]++
		info := m.scheduler.Node(n.Host)
		total = total.Plus(info.Capacity)
		used = used.Plus(info.Used)
		free = free.Plus(n.available(info))
		reserved = reserved.Plus(info.Reserved)
	}
	var running, asks, reservations int
	for _, app := range m.active {
		if app.state != yarn.ApplicationAccepted {
			running++
		}
		info := m.scheduler.App(app.ID)
		asks += info.Asks
		reservations += info.ReservedNodes
		pending.MemoryMB += info.Demand.MemoryMB - info.Used.MemoryMB
		pending.VCores += info.Demand.VCores - info.Used.VCores
	}
	return rest.Object{"clusterMetrics": rest.Object{
		"appsSubmitted": m.submitted,
		"appsCompleted": m.endedAs[yarn.ApplicationFinished],
		"appsFailed":    m.endedAs[yarn.ApplicationFailed],
		"appsKilled":    m.endedAs[yarn.ApplicationKilled],
		"appsRunning":   running,
		"appsPending":   len(m.active) - running,

		"totalMB":               total.MemoryMB,
		"allocatedMB":           used.MemoryMB,
		"availableMB":           free.MemoryMB,
		"reservedMB":            reserved.MemoryMB,
		"pendingMB":             pending.MemoryMB,
		"totalVirtualCores":     total.VCores,
		"allocatedVirtualCores": used.VCores,
		"availableVirtualCores": free.VCores,
		"reservedVirtualCores":  reserved.VCores,
		"pendingVirtualCores":   pending.VCores,
		"containersAllocated":   len(m.containers),
		"containersReserved":    reservations,
		"containersPending":     asks,

		"totalNodes":           len(m.listedNodes()),
		"activeNodes":          nodes[yarn.NodeRunning],
		"unhealthyNodes":       nodes[yarn.NodeUnhealthy],
		"lostNodes":            nodes[yarn.NodeLost],
		"decommissioningNodes": nodes[yarn.NodeDecommissioning],
		"decommissionedNodes":  nodes[yarn.NodeDecommissioned],
		"rebootedNodes":        nodes[yarn.NodeRebooted],
		"shutdownNodes":        nodes[yarn.NodeShutdown],

		"crossPartitionMetricsAvailable":          true,
		"totalClusterResourcesAcrossPartition":    fairscheduler.Resource(total),
		"totalUsedResourcesAcrossPartition":       fairscheduler.Resource(used),
		"totalReservedResourcesAcrossPartition":   fairscheduler.Resource(reserved),
		"totalAllocatedContainersAcrossPartition": len(m.containers),
	}}, nil
}

func (n *node) available(info fairscheduler.NodeInfo) yarn.Resource {
	if n.state != yarn.NodeRunning {
		return yarn.Resource{}
	}
	return info.Free
}

// listed hides a node that has left the configuration once it is empty.
func (n *node) listed() bool { return !n.retired() || len(n.containers) > 0 }

func (m *Manager) listedNodes() []*node {
	return slices.DeleteFunc(slices.Clone(m.nodes), func(n *node) bool { return !n.listed() })
}

var nodeStates = []yarn.NodeState{
	yarn.NodeNew, yarn.NodeRunning, yarn.NodeUnhealthy, yarn.NodeDecommissioning,
	yarn.NodeDecommissioned, yarn.NodeLost, yarn.NodeRebooted, yarn.NodeShutdown,
}

func (m *Manager) serveNodes(r *http.Request) (any, error) {
	states, err := queryChoices(r, nodeStates, "states")
	if err != nil {
		return nil, err
	}
	var reports []rest.Object
	for _, n := range m.listedNodes() {
		if admits(states, n.state) {
			reports = append(reports, m.nodeReport(r, n))
		}
	}
	return rest.Object{"nodes": rest.List("node", reports)}, nil
}

func (m *Manager) nodeOf(r *http.Request) (*node, error) {
	n := m.node(r.PathValue("node"))
	if n == nil || !n.listed() {
		return nil, rest.NotFound("nodeId, %.100q, is not found", r.PathValue("node"))
	}
	return n, nil
}

func (m *Manager) serveNode(r *http.Request) (any, error) {
	n, err := m.nodeOf(r)
	if err != nil {
		return nil, err
	}
	return rest.Object{"node": m.nodeReport(r, n)}, nil
}

func (m *Manager) nodeReport(r *http.Request, n *node) rest.Object {
	info := m.scheduler.Node(n.Host)
	free := n.available(info)
	report := rest.Object{
		"id":                    n.Address(),
		"nodeHostName":          n.Host,
		"nodeHTTPAddress":       n.Address(),
		"rack":                  n.Rack,
		"state":                 n.state,
		"version":               rest.HadoopVersion,
		"healthReport":          rest.Private(r, m.config.Secret, n.health.Problem),
		"lastHealthUpdate":      millis(n.health.Checked),
		"numContainers":         len(n.containers),
		"usedMemoryMB":          info.Used.MemoryMB,
		"availMemoryMB":         free.MemoryMB,
		"usedVirtualCores":      info.Used.VCores,
		"availableVirtualCores": free.VCores,
		"totalResource":         fairscheduler.Resource(n.Capacity),
		"usedResource":          fairscheduler.Resource(info.Used),
		"availableResource":     fairscheduler.Resource(free),
	}
	if n.Label != "" {
		report["nodeLabels"] = []string{n.Label}
	}
	return report
}

// millis writes a time as Hadoop does, with 0 for none.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
