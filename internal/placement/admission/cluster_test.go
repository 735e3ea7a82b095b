package admission_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/admission"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

var nodeSize = yarn.Resource{MemoryMB: 16384, VCores: 16, GPUs: 4}

// cluster keeps what a service would from one decision to the next. Its jobs are granted
// containers only when a test says so.
type cluster struct {
	testing.TB
	admission.Input
	last admission.Decision
	// grants are the containers of each job that runs.
	grants map[string][]grant
	ages   int64
}

type grant struct {
	host, queue, user string
	size              yarn.Resource
}

// newCluster has nodes n0, n1 and so on, and FairScheduler with the queue default and any others.
func newCluster(t testing.TB, nodes int, queues ...yarn.Queue) *cluster {
	c := &cluster{TB: t, grants: map[string][]grant{}}
	c.Settings = protocol.DefaultSettings()
	c.Snapshot = &capacity.Snapshot{Taken: time.Unix(1e9, 0), Queues: yarn.Scheduler{Type: yarn.FairScheduler, Embedded: true}}
	c.Snapshot.Queues.Root = yarn.Queue{Name: "root", Policy: "drf", Children: append(queues, yarn.Queue{Name: "root.shared"})}
	for i := range c.Snapshot.Queues.Root.Children {
		queue := &c.Snapshot.Queues.Root.Children[i]
		queue.Weight = max(queue.Weight, 1)
		queue.Preemptable = true
		if queue.Max == (yarn.Resource{}) {
			queue.Max = unlimited
		}
	}
	c.Snapshot.Queues.Root.Max = unlimited
	for range nodes {
		c.addNode()
	}
	return c
}

var unlimited = yarn.Resource{MemoryMB: 1 << 30, VCores: 1 << 30, GPUs: 1 << 30}

func cappedAt(gpus int64) yarn.Resource {
	limit := unlimited
	limit.GPUs = gpus
	return limit
}

func (c *cluster) addNode() {
	report := yarn.Node{Host: fmt.Sprint("n", len(c.Snapshot.Nodes)), State: yarn.NodeRunning, Total: nodeSize}
	c.Snapshot.Nodes = append(c.Snapshot.Nodes, capacity.Node{Node: report, GPUs: int(nodeSize.GPUs)})
}

type edit func(*framework.Descriptor)

func gang(d *framework.Descriptor) { d.Runtime = "pytorch" }

func gangAllocation(d *framework.Descriptor) { d.Platform.GangAllocation = true }

func by(user string) edit { return func(d *framework.Descriptor) { d.User.Name = user } }

func in(queue string) edit { return func(d *framework.Descriptor) { d.Platform.Queue = queue } }

func memory(mb int) edit {
	return func(d *framework.Descriptor) { d.TaskRoles["worker"].TaskService.Resource.MemoryMB = mb }
}

func role(name string, tasks, gpus int, dependsOn ...string) edit {
	return func(d *framework.Descriptor) {
		r := framework.NewTaskRole(tasks, "true")
		r.TaskService.Resource = framework.Resource{CPUNumber: 1, MemoryMB: 1024, GPUNumber: gpus}
		r.DependsOn = dependsOn
		d.TaskRoles[name] = r
	}
}

func describe(tasks, gpus int, edits ...edit) *framework.Descriptor {
	d := framework.NewDescriptor()
	for _, apply := range append([]edit{by("alice"), in("shared"), role("worker", tasks, gpus)}, edits...) {
		apply(&d)
	}
	return &d
}

func (c *cluster) job(name string, d *framework.Descriptor, master yarn.Resource) admission.Job {
	c.ages++
	return admission.Job{Name: name, Need: admission.NeedOf(d, master), Submitted: c.ages, Since: c.Snapshot.Taken}
}

func (c *cluster) submit(name string, tasks, gpus int, edits ...edit) {
	c.Waiting = append(c.Waiting, c.job(name, describe(tasks, gpus, edits...), yarn.Resource{}))
}

// run adds a job that has one task on a node already.
func (c *cluster) run(name, host string, gpus int, edits ...edit) {
	d := describe(1, gpus, edits...)
	c.Admitted = append(c.Admitted, c.job(name, d, yarn.Resource{}))
	c.grant(name, host, d)
	c.admitted(name).Stage = admission.Started
}

func (c *cluster) admitted(name string) *admission.Job {
	return &c.Admitted[slices.IndexFunc(c.Admitted, func(job admission.Job) bool { return job.Name == name })]
}

// grant gives a job one container of its role worker.
func (c *cluster) grant(name, host string, d *framework.Descriptor) {
	size := capacity.Amount(d.TaskRoles["worker"].TaskService.Resource, 1)
	g := grant{host, "root." + d.Platform.Queue, d.User.Name, size}
	c.grants[name] = append(c.grants[name], g)
	c.admitted(name).Application = name
	c.book(g, 1)
	node, _ := c.Snapshot.Node(host)
	free := framework.FirstGPUs(node.GPUs)
	for _, lease := range node.Leases {
		free = free.Without(lease.GPUs)
	}
	lease := ledger.Lease{Application: name, Role: "worker", Container: name, Node: host, GPUs: framework.GPUsOf(free.Indexes()[:size.GPUs]...)}
	lease.Grant = ledger.Grant{At: c.Snapshot.Taken.UnixMilli(), Queue: g.queue, User: g.user}
	node.Leases = append(node.Leases, lease)
}

func (c *cluster) book(g grant, sign int64) {
	add := func(total *yarn.Resource) {
		total.MemoryMB += sign * g.size.MemoryMB
		total.VCores += sign * g.size.VCores
		total.GPUs += sign * g.size.GPUs
	}
	node, _ := c.Snapshot.Node(g.host)
	add(&node.Used)
	for _, queue := range c.Snapshot.Queues.Path(g.queue) {
		add(&queue.Used)
		queue.RunningApps += int(sign)
		for i := range queue.Partitions {
			partition := &queue.Partitions[i]
			add(&partition.Used)
			if partition.Users != nil {
				holding := partition.Users[g.user]
				add(&holding.Used)
				partition.Users[g.user] = holding
			}
		}
	}
}

func (c *cluster) end(name string) {
	for _, g := range c.grants[name] {
		c.book(g, -1)
		node, _ := c.Snapshot.Node(g.host)
		node.Leases = slices.DeleteFunc(node.Leases, func(lease ledger.Lease) bool { return lease.Application == name })
	}
	delete(c.grants, name)
	c.Admitted = slices.DeleteFunc(c.Admitted, func(job admission.Job) bool { return job.Name == name })
}

func (c *cluster) wait(d time.Duration) { c.Snapshot.Taken = c.Snapshot.Taken.Add(d) }

// decide returns the names that are admitted, the oldest first.
func (c *cluster) decide() (names []string) {
	c.last = admission.Decide(c.Input)
	must.Equal(c, "the number of verdicts", len(c.last.Verdicts), len(c.Waiting))
	c.ReservedAt = c.last.ReservedAt
	c.Snapshot.PendingJobs = slices.DeleteFunc(c.Snapshot.PendingJobs, func(p ledger.PendingJob) bool { return ledger.IsWaitingKey(p.Application) })
	c.Snapshot.PendingJobs = append(c.Snapshot.PendingJobs, c.last.Reservations...)
	c.Waiting = slices.DeleteFunc(c.Waiting, func(job admission.Job) bool {
		if c.last.Verdicts[job.Name].Admit {
			job.Since = c.Snapshot.Taken
			c.Admitted = append(c.Admitted, job)
			names = append(names, job.Name)
		}
		return c.last.Verdicts[job.Name].Admit
	})
	return names
}

func (c *cluster) admits(names ...string) {
	c.Helper()
	got := c.decide()
	if !slices.Equal(got, names) {
		c.Fatalf("admitted %q, want %q; verdicts: %+v", got, names, c.last.Verdicts)
	}
}

func (c *cluster) reason(name string) string { return c.last.Verdicts[name].Reason }

// starve lets the waiting jobs wait long enough for one more reservation.
func (c *cluster) starve() {
	c.Helper()
	c.wait(c.Settings.StarvedAfter)
	c.admits()
}

func (c *cluster) reservedNodes() map[string][]string {
	nodes := map[string][]string{}
	for _, reservation := range c.last.Reservations {
		nodes[reservation.Framework] = reservation.ReservedNodes
	}
	return nodes
}

// withCapacityScheduler has the queue shared with a quarter of the cluster, which is also one
// user's limit, and the queue other with the rest.
func (c *cluster) withCapacityScheduler(preempts bool) *cluster {
	part := func(quarters int64) yarn.Resource {
		n := int64(len(c.Snapshot.Nodes)) * quarters
		return yarn.Resource{MemoryMB: n * nodeSize.MemoryMB / 4, VCores: n * nodeSize.VCores / 4, GPUs: n * nodeSize.GPUs / 4}
	}
	queue := func(name string, quarters int64, factor float64) yarn.Queue {
		return yarn.Queue{
			Name: name, Min: part(quarters), Share: part(quarters), Max: part(4), Preemptable: preempts,
			Partitions: []yarn.Partition{{Min: part(quarters), Max: part(4), AMMax: part(4), AMPercent: 100, Users: map[string]yarn.Holding{}}},
			UserLimits: &yarn.UserLimits{Factor: factor, MinPercent: 100},
		}
	}
	root := queue("root", 4, 0)
	root.UserLimits = nil
	root.Children = []yarn.Queue{queue("root.shared", 1, 1), queue("root.other", 3, 2)}
	step := yarn.Resource{MemoryMB: 128, VCores: 1}
	c.Snapshot.Queues = yarn.Scheduler{Type: yarn.CapacityScheduler, Root: root, Rounding: yarn.Rounding{Minimum: step, Step: step}}
	return c
}
