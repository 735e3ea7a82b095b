package job

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
)

// YARN bears with a silent node for ten minutes, in which a gang's other ranks wait in a collective.
// So the job probes one executor on each of its nodes, round after round, and gives up a node
// that misses several in a row.
//
// A round counts only if another node has answered, and the store has taken the job's saves. Otherwise
// the AM itself may be the one that is cut off.
//
// The node may be only cut off, and its ranks alive. They have lost their peers, whose next generation
// meets on another port, and their outputs are no longer taken. They end as soon as either the
// ResourceManager or the AM reaches the node again.

const (
	roundsToMiss = 4
	// A large job spaces its rounds by this for each node.
	roundTimePerNode = 5 * time.Millisecond
)

// probes is the state of those rounds.
type probes struct {
	// began is when the last round did, or zero. stalled is the total of the job's stalls then.
	began, nextAt time.Time
	stalled       time.Duration
	// misses has the hosts of the last round, each with the rounds that it has missed in a row.
	misses map[string]int
	// deafAt is the last round that could not count. Executors take a while to find the AM again.
	deafAt time.Time
	// lastMaster is the host of the last attempt, whose death may be what ended that.
	lastMaster string
}

// probedNode is the job's containers on one host.
type probedNode struct {
	host                string
	containers          []string
	heardAt             time.Time
	hasMember, hasSpare bool
}

func (j *Job) noteLastMaster(masterURL string) {
	if address, err := url.Parse(masterURL); err == nil {
		j.probes.lastMaster = address.Hostname()
	}
}

func (j *Job) probeNodes() {
	p := &j.probes
	if j.Settings.NodeTimeout == 0 || len(j.plan.Gang.Restart)+len(j.status.Spares) == 0 || len(j.containers.onHost) < 2 {
		*p = probes{lastMaster: p.lastMaster}
		return
	}
	if !j.due(p.nextAt) {
		return
	}
	nodes := j.probedNodes()
	answered := func(n *probedNode) bool { return !n.heardAt.Before(p.began) }
	counts := p.stalled == j.stalls.total && slices.ContainsFunc(nodes, answered)
	if !counts && len(p.misses) > 1 {
		p.deafAt = j.now
	}
	misses := map[string]int{}
	for _, n := range nodes {
		missed, probed := p.misses[n.host]
		excused := n.heardAt.Before(p.deafAt) && j.now.Sub(p.deafAt) < contactTimeout
		switch {
		case (!probed || !counts) && n.heardAt.IsZero(): // The last attempt's host has been silent since before this one began.
			misses[n.host] = 1
		case !probed || !counts || excused || answered(n) || !n.hasMember && !n.hasSpare:
			misses[n.host] = 0
			j.ready.Probes = append(j.ready.Probes, n.containers[0])
		case missed+1 < roundsToMiss:
			misses[n.host] = missed + 1
			j.ready.Probes = append(j.ready.Probes, n.containers...)
			j.changed = true // If the AM is cut off, that save hangs.
		default:
			j.giveUpNode(n)
		}
	}
	p.misses = misses
	p.began = j.now
	p.stalled = j.stalls.total
	p.nextAt = j.now.Add(max(j.Settings.NodeTimeout/roundsToMiss, time.Duration(len(nodes))*roundTimePerNode))
	j.wakeBy(p.nextAt)
}

// probedNodes has the hosts whose executors should be able to answer.
func (j *Job) probedNodes() (nodes []*probedNode) {
	byHost := map[string]*probedNode{}
	for _, t := range j.holders(j.plan.Roles...) {
		alloc := t.Detail.Allocation
		// An executor of an earlier attempt cannot find this one while no server is up. So it is
		// waited for, unless it has shared a host with that attempt.
		hadMaster := alloc.IP == j.probes.lastMaster || strings.EqualFold(alloc.Host, j.probes.lastMaster)
		if !alloc.heard && (!alloc.inherited || !hadMaster) || alloc.absent && alloc.Leaving {
			continue
		}
		n := byHost[alloc.Host]
		if n == nil {
			n = &probedNode{host: alloc.Host}
			byHost[alloc.Host] = n
			nodes = append(nodes, n)
		}
		n.containers = append(n.containers, alloc.Container.ID)
		n.hasMember = n.hasMember || !isSpare(t) && j.plan.Gang.Restart.Has(t.TaskRoleName)
		n.hasSpare = n.hasSpare || isSpare(t)
		if alloc.heard {
			n.heardAt = later(n.heardAt, alloc.lastContact)
		}
	}
	return nodes
}

// giveUpNode leaves a task whose command has ended: it holds up no rank, and may yet save its outputs.
// It also leaves the tasks of a node that no gang waits for. Those could go on working beside their successors.
func (j *Job) giveUpNode(n *probedNode) {
	why := fmt.Sprintf("Node %s has not answered for %s, while the job's other nodes have.", n.host, j.Settings.NodeTimeout)
	for _, t := range j.holders(j.plan.Roles...) {
		alloc := t.Detail.Allocation
		if alloc == nil || alloc.Host != n.host || j.stillSaving(t) || t.TaskState == framework.TaskCompleted || !n.hasMember && !isSpare(t) {
			continue
		}
		j.logFor(t).Warn(why)
		j.passOver(n.host, "it does not answer")
		j.shun(n.host, shortShun)
		j.moveAway(t, "where its executor fell silent")
		j.noteUnheard(t, n.heardAt)
		j.loseContainer(t, framework.ExitContainerNodeLost, why)
	}
}
