package job

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/runtimes"
)

// Every executor fetches each new list of peers, which costs the square of the
// job's size. So lists are spaced by peersDelayPerTask for each task.
const peersDelayPerTask = 5 * time.Millisecond

// membership is what the tasks are told of each other.
type membership struct {
	// table and places give each member's rank in this generation. They are made on first use.
	table  *runtimes.Table
	places map[*task]int

	// stale says that the last list of peers is out of date, and urgent that a gang
	// is about to start and must not wait for the next.
	stale, urgent bool
	notBefore     time.Time
}

func (m *membership) invalidate() { m.stale = true }

// newGeneration is called as a gang starts.
func (m *membership) newGeneration() {
	m.table = nil
	m.urgent = true
}

// rendezvous returns the table, and the place in it, of a task that is to start, if it has one.
func (j *Job) rendezvous(t *task) (*runtimes.Table, int) {
	if len(j.plan.Gang.Ranked) == 0 || t.Detail.Want != protocol.Start {
		return nil, 0
	}
	m := &j.membership
	if m.table == nil {
		m.places = map[*task]int{}
		var members []runtimes.Member
		for _, role := range j.plan.Gang.Members {
			for _, member := range j.tasks.Tasks(role) {
				m.places[member] = len(members)
				members = append(members, j.member(member))
			}
		}
		m.table = j.plan.Table(fmt.Sprintf("%s-%d", j.Attempt.Application, j.status.RestartCount), members)
	}
	place, isMember := m.places[t]
	if !isMember {
		return nil, 0
	}
	return m.table, place
}

func (j *Job) member(t *task) runtimes.Member {
	service := j.service(t)
	member := runtimes.Member{Role: t.TaskRoleName, Processes: service.ProcessCount()}
	if alloc := t.Detail.Allocation; alloc != nil {
		member.IP = alloc.IP
		member.Ports = alloc.RendezvousPorts().Ports()
		member.GPUs = alloc.GPUs.Len()
	}
	return member
}

// firstRanks has the rank of each member's first process.
func (j *Job) firstRanks() map[*task]int {
	ranks, next := map[*task]int{}, 0
	for _, role := range j.plan.Gang.Members {
		for _, t := range j.tasks.Tasks(role) {
			service := j.service(t)
			ranks[t] = next
			next += service.ProcessCount()
		}
	}
	return ranks
}

func (j *Job) gatherPeers() {
	m := &j.membership
	if j.status.Outcome != nil || !m.urgent && (!m.stale || !j.due(m.notBefore)) {
		return
	}
	m.stale = false
	m.urgent = false
	m.notBefore = j.now.Add(time.Duration(len(j.containers.owners)) * peersDelayPerTask)

	peers := protocol.Peers{RestartCount: j.status.RestartCount}
	ranks := j.firstRanks()
	for t := range j.tasks.In(allocated, j.plan.Roles...) {
		alloc := t.Detail.Allocation
		peer := protocol.Peer{Role: t.TaskRoleName, Index: t.TaskIndex, Host: alloc.Host, IP: alloc.IP, GPUs: alloc.GPUs.Indexes(), Ports: portsByLabel(*t.Ports)}
		if rank, isMember := ranks[t]; isMember {
			peer.Rank = &rank
		}
		peers.Tasks = append(peers.Tasks, peer)
	}
	j.ready.Peers = new(peers.Files())
}

// portsByLabel reads a status's containerPorts. They are what the run was told,
// whatever has since become of its role's port definitions.
func portsByLabel(containerPorts string) map[string][]int {
	ports := map[string][]int{}
	for group := range strings.SplitSeq(containerPorts, ";") {
		label, numbers, _ := strings.Cut(group, ":")
		for number := range strings.SplitSeq(numbers, ",") {
			if port, err := strconv.Atoi(number); err == nil {
				ports[label] = append(ports[label], port)
			}
		}
	}
	return ports
}
