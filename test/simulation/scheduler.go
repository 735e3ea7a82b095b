package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/yarn"
)

const (
	nodeHeartbeat = time.Second
	// expiry is how long the RM bears with a silent node or AM, and with a
	// container that is not started. Hadoop's ten minutes would hide races.
	expiry = 15 * time.Second
)

type node struct {
	host, rack string
	used       yarn.Resource
	// containers are the RM's, and executors what really runs.
	containers map[string]*container
	executors  []*executor
	asks       []*ask
	// beatDue says that the node's next heartbeat has been scheduled.
	beatDue bool
	// It is unreachable until cutUntil, and lost once the RM has given it up.
	cutUntil time.Time
	lost     bool
	nodeTrouble
	// configuration is nil unless the ClusterConfiguration has the node.
	configuration *framework.NodeConfiguration
}

func (n *node) isCut() bool { return time.Now().Before(n.cutUntil) }

type ask struct {
	yarn.Ask
	master *master
	closed bool
}

type container struct {
	yarn.Container
	app      *application
	node     *node
	executor *executor
	// reported says that its node has told the RM of its start.
	reported bool
	ended    bool
}

func sorted(containers map[string]*container) (list []*container) {
	for _, id := range slices.Sorted(maps.Keys(containers)) {
		list = append(list, containers[id])
	}
	return list
}

func (w *World) addAsk(m *master, request yarn.Ask) {
	if !fitsIn(request.Resource, w.config.NodeSize) {
		m.app.news.Refused = append(m.app.news.Refused, yarn.Refusal{AskID: request.ID, Reason: "more than the maximum"})
		return
	}
	a := &ask{Ask: request, master: m}
	m.asks[a.ID] = a
	for _, host := range a.Hosts {
		n := w.rm.hosts[host.Name]
		n.asks = append(n.asks, a)
		w.scheduleBeat(n)
	}
	if len(a.Hosts) == 0 {
		w.rm.anywhere = append(w.rm.anywhere, a)
		for _, n := range w.nodes {
			w.scheduleBeat(n)
		}
	}
}

// scheduleBeat has a node report within a heartbeat. Idle nodes cost nothing.
func (w *World) scheduleBeat(n *node) {
	if n.beatDue {
		return
	}
	n.beatDue = true
	w.after(w.between(nodeHeartbeat/10, nodeHeartbeat, n.host), func() {
		n.beatDue = false
		if !n.isCut() && n.away == "" && !n.stuck && !time.Now().Before(w.rm.downUntil) {
			n.asks = w.assign(n, n.asks)
			w.rm.anywhere = w.assign(n, w.rm.anywhere)
		}
		if len(n.asks)+len(w.rm.anywhere) > 0 {
			w.scheduleBeat(n)
		}
	})
}

// assign grants what fits on a node, and returns the asks that stay open.
func (w *World) assign(n *node, asks []*ask) []*ask {
	return slices.DeleteFunc(asks, func(a *ask) bool {
		fits := fitsIn(n.used.Plus(a.Resource), w.config.NodeSize) &&
			(w.config.QueueMax == 0 || w.rm.usedGPUs+a.Resource.GPUs <= w.config.QueueMax)
		if fits && !a.closed && !w.isBlocked(a) {
			w.grant(n, a)
		}
		return a.closed
	})
}

func (w *World) grant(n *node, a *ask) {
	app := a.master.app
	a.closed = true
	delete(a.master.asks, a.ID)
	app.granted++
	id := yarn.ContainerID{Attempt: a.master.id, Sequence: app.granted}.String()
	c := &container{Container: yarn.Container{ID: id, AskID: a.ID, Host: n.host, HTTPAddress: n.host, Resource: a.Resource}, app: app, node: n}
	w.history(c)
	app.containers[id] = c
	n.containers[id] = c
	n.used = n.used.Plus(a.Resource)
	w.rm.usedGPUs += a.Resource.GPUs
	app.news.Granted = append(app.news.Granted, c.Container)
	if !w.config.Unchecked {
		w.after(expiry, func() {
			if c.executor == nil {
				w.complete(c, -100, "Container expired since it was unused")
			}
		})
	}
}

// complete ends a container at the RM. Its node kills it when it next hears.
func (w *World) complete(c *container, status int, diagnostics string) {
	if c.ended {
		return
	}
	c.ended = true
	delete(c.app.containers, c.ID)
	delete(c.node.containers, c.ID)
	c.node.used = c.node.used.Plus(c.Resource.Times(-1))
	w.rm.usedGPUs -= c.Resource.GPUs
	c.app.news.Completed = append(c.app.news.Completed, yarn.ContainerStatus{ID: c.ID, ExitStatus: status, Diagnostics: diagnostics})
	if e := c.executor; e != nil {
		w.whenReachable(c.node, c.ID, func() { e.die("is killed by its node") })
	}
}

// whenReachable runs an event at the next heartbeat between a node and the RM.
func (w *World) whenReachable(n *node, key string, event func()) {
	w.after(max(time.Until(n.cutUntil), time.Until(w.rm.downUntil), 0)+w.between(0, nodeHeartbeat, key), func() {
		if n.isCut() {
			w.whenReachable(n, key, event)
		} else {
			event()
		}
	})
}
