package capacity

import (
	"fmt"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// scene is two nodes of 4 GPUs and 16GiB, and a job "mine" that waits there for one GPU.
type scene struct {
	Snapshot
	Wait
	occupants []Occupant
}

func newScene() *scene {
	node := yarn.Resource{MemoryMB: 16 << 10, VCores: 16, GPUs: 4}
	s := &scene{Wait: Wait{
		Job:   ledger.PendingJob{Application: "application_1_0050", Framework: "mine", User: "ann", Queue: "root.lab", Submitted: 50, WantsGPUs: true},
		Tasks: Gang{{Request: selection.Request{MemoryMB: 1024, MilliCPU: milli, GPUs: 1}, Tasks: 1}},
	}}
	for _, host := range []string{"a", "b"} {
		s.Nodes = append(s.Nodes, Node{Node: yarn.Node{Host: host, State: yarn.NodeRunning, Total: node}, GPUs: 4})
	}
	all := node.Plus(node)
	s.Queues = yarn.Scheduler{Type: yarn.FairScheduler, Root: yarn.Queue{Name: "root", Max: all, Children: []yarn.Queue{
		{Name: "root.lab", Max: all}, {Name: "root.other", Max: all},
	}}}
	return s
}

// run starts a container of a job, or of a foreign application if the name is empty.
func (s *scene) run(name, queue, host string, memoryMB int64, gpus ...int) *Occupant {
	used := yarn.Resource{MemoryMB: memoryMB, VCores: 1, GPUs: int64(len(gpus))}
	node, _ := s.Node(host)
	node.Used = node.Used.Plus(used)
	node.Containers++
	if name != "" {
		node.Leases = append(node.Leases, ledger.Lease{Framework: name, Container: "c", Node: host, GPUs: framework.GPUsOf(gpus...)})
	}
	if s.Queues.Type != yarn.CapacityScheduler {
		used.GPUs = 0
	}
	id := fmt.Sprintf("application_1_%04d", len(s.occupants)+1)
	s.occupants = append(s.occupants, Occupant{yarn.Usage{Application: id, Type: "SPARK", User: "bob", Queue: queue, Used: used, Running: true}, name})
	return &s.occupants[len(s.occupants)-1]
}

func TestBlockersNameWhoHasWhatIsMissing(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*scene)
		want    []string
	}{
		"nobody, while there is room": {func(s *scene) { s.run("x", "root.lab", "a", 1024, 0, 1, 2, 3) }, nil},
		"nobody, for a task that no node could hold": {func(s *scene) {
			s.run("x", "root.lab", "a", 1024, 0)
			s.Tasks[0].Request.GPUs = 5
		}, nil},
		"nobody, for a gang larger than the cluster": {func(s *scene) {
			s.run("x", "root.lab", "a", 1024, 0)
			s.Tasks[0].Tasks = 9
			s.Whole = s.Tasks
		}, nil},
		"nobody, for a task larger than its queue": {func(s *scene) {
			s.run("x", "root.lab", "a", 1024, 0)
			s.Queues.Root.Children[0].Max.GPUs = 2
			s.Tasks[0].Request.GPUs = 3
		}, nil},
		"the holders of GPUs, the largest first": {func(s *scene) {
			s.run("small", "root.lab", "a", 1024, 0)
			s.run("mine", "root.lab", "a", 1024, 1, 2, 3)
			s.run("large", "root.other", "b", 1024, 0, 1, 2, 3)
			s.run("no-gpus", "root.lab", "b", 1024)
		}, []string{"the GPUs are held by large (4 GPUs), this job (3 GPUs) and small (1 GPU)"}},
		"only those on nodes that would do": {func(s *scene) {
			s.Nodes[0].GPUType = "A100"
			s.Tasks[0].Request.GPUTypes = []string{"A100"}
			s.run("x", "root.lab", "a", 1024, 0, 1, 2, 3)
			s.run("elsewhere", "root.lab", "b", 1024, 0)
		}, []string{"the GPUs are held by x (4 GPUs)"}},
		"holders, where roles fit only one at a time": {func(s *scene) {
			s.run("x", "root.lab", "a", 1024, 0, 1, 2, 3)
			s.Tasks[0].Tasks = 3
			s.Tasks = append(s.Tasks, s.Tasks[0])
		}, []string{"the GPUs are held by x (4 GPUs)"}},
		"a foreign application, in the job's partition": {func(s *scene) {
			s.Queues.Type = yarn.CapacityScheduler
			s.run("x", "root.lab", "a", 1024, 0, 1, 2, 3)
			s.run("", "root.other", "b", 1024, 0, 1, 2, 3)
			s.run("", "root.other", "b", 1024)
			s.run("", "root.other", "b", 0, 0).Partition = "labelled"
		}, []string{"the GPUs are held by bob's SPARK application_1_0002 (4 GPUs) and x (4 GPUs)"}},
		"a few of many holders of memory": {func(s *scene) {
			for i := range 8 {
				s.run(fmt.Sprint("job", i), "root.other", s.Nodes[i%2].Host, 4096)
			}
		}, []string{"the memory is held by job0 (4GiB), job1 (4GiB), job2 (4GiB), job3 (4GiB) and 4 more"}},
		"those in a full queue": {func(s *scene) {
			s.run("x", "root.lab", "a", 1024, 0, 1)
			s.run("elsewhere", "root.other", "a", 1024, 2)
			s.Queues.Root.Children[0].Max.GPUs = 2
			s.Queues.Root.Children[0].Used.GPUs = 2
		}, []string{"the maximum of queue root.lab is used up by x (2 GPUs, 1GiB)"}},
		"the holder of a port": {func(s *scene) {
			s.Tasks[0].Request.FixedPorts = framework.PortsIn(framework.PortRange{Begin: 8080, End: 8080})
			for i, name := range []string{"web", "board"} {
				s.run(name, "root.lab", s.Nodes[i].Host, 1024)
				s.Nodes[i].Leases[0].Ports = s.Tasks[0].Request.FixedPorts
			}
		}, []string{"its fixed ports are taken by board and web"}},
		"older jobs with reservations, and no younger one": {func(s *scene) {
			s.PendingJobs = []ledger.PendingJob{
				{Framework: "gang", Queue: "root.other", Submitted: 1, ReservedNodes: []string{"a", "b"}},
				{Framework: "capped", Queue: "root.lab", Submitted: 2, ReservesQueue: true},
				{Framework: "apart", Queue: "root.other", Submitted: 3, ReservesQueue: true},
				{Framework: "young", Queue: "root.lab", Submitted: 99, ReservedNodes: []string{"a"}},
			}
		}, []string{"the older job gang has reserved a and b", "the older job capped has reserved queue root.lab"}},
		"the job's own reservation": {func(s *scene) {
			s.run("x", "root.lab", "a", 1024, 0, 1, 2, 3)
			s.run("x", "root.lab", "b", 1024, 0, 1, 2, 3)
			s.PendingJobs = []ledger.PendingJob{{Application: s.Job.Application, Framework: "mine", Submitted: 50, ReservedNodes: []string{"a"}}}
		}, []string{"the GPUs are held by x (8 GPUs)", "node a is reserved for this job"}},
		"an application for which YARN keeps a node": {func(s *scene) {
			s.run("", "root.other", "a", 1024).Reserved = yarn.Resource{MemoryMB: 16 << 10}
		}, []string{"YARN has reserved room on a for bob's SPARK application_1_0001 (16GiB)"}},
		"an older ask in the queue, if nothing else shows": {func(s *scene) {
			s.run("", "lab", "a", 1024).Pending = yarn.Resource{MemoryMB: 1024, GPUs: 9}
			s.run("", "root.other", "a", 1024).Pending = yarn.Resource{MemoryMB: 1024}
		}, []string{"YARN first serves the older asks in queue root.lab, of bob's SPARK application_1_0001 (9 GPUs, 1GiB)"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			test.arrange(s)
			must.Equal(t, "the phrases", s.Blockers(s.Wait, s.occupants), test.want)
		})
	}
}

func TestYARNsReservationIsPutOnlyOnNodesThatSurelyHaveIt(t *testing.T) {
	for name, test := range map[string]struct {
		busy     []string
		reserved int64
		last     string
		want     []string
	}{
		"the one node that is too busy":     {[]string{"b"}, 4, "", []string{"b"}},
		"either of two":                     {[]string{"a", "b"}, 4, "", nil},
		"the one that YARN reserved last":   {[]string{"a", "b"}, 4, "b", []string{"b"}},
		"both, where one would not suffice": {[]string{"a", "b"}, 8, "", []string{"a", "b"}},
	} {
		s := newScene()
		for _, host := range test.busy {
			s.run("x", "root.lab", host, 1024, 0)
		}
		waiting := Occupant{yarn.Usage{Reserved: yarn.Resource{MemoryMB: 1024, GPUs: test.reserved}, LastReservedHost: test.last}, "big"}
		must.Equal(t, name, s.Reservations([]Occupant{waiting})[0].Hosts, test.want)
	}
}
