package capacity

import (
	"fmt"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// The tests with the tag production hold the same rules against Hadoop itself.

var oneNodeHas = yarn.Resource{MemoryMB: 16384, VCores: 8, GPUs: 4}

// company is CapacityScheduler on four plain nodes and two of the partition x. The queue
// default is guaranteed one plain node and all of x, and the queue other the rest.
type company struct {
	*Snapshot
	queue *yarn.Queue
	// plain is the queue in the default partition.
	plain *yarn.Partition
}

func newCompany() company {
	s := &Snapshot{LargestNode: oneNodeHas}
	for i, labels := range [][]string{nil, nil, nil, nil, {"x"}, {"x"}} {
		s.Nodes = append(s.Nodes, Node{Node: yarn.Node{Host: fmt.Sprint("n", i), State: yarn.NodeRunning, Total: oneNodeHas, Labels: labels}, GPUs: 4})
	}
	plain, labelled, step := oneNodeHas.Times(4), oneNodeHas.Times(2), yarn.Resource{MemoryMB: 1024, VCores: 1}
	largest := yarn.Resource{MemoryMB: 16384, VCores: 4}
	leaf := func(name string, nodes int, labels ...string) yarn.Queue {
		return yarn.Queue{
			Name: name, Labels: labels, Largest: largest, UserLimits: &yarn.UserLimits{Factor: 1, MinPercent: 100, Users: map[string]yarn.QueueUser{}},
			Partitions: []yarn.Partition{
				{Min: oneNodeHas.Times(nodes), Max: plain, AMPercent: 50, AMMax: oneNodeHas.Times(2), Users: map[string]yarn.Holding{}},
				{Label: "x", Min: labelled, Max: labelled},
			},
		}
	}
	s.Queues = yarn.Scheduler{Type: yarn.CapacityScheduler, Rounding: yarn.Rounding{Minimum: step, Step: step}, Root: yarn.Queue{
		Name: "root", Largest: largest, Partitions: []yarn.Partition{{Max: plain}, {Label: "x", Max: labelled}},
		Children: []yarn.Queue{leaf("root.default", 1, "x"), leaf("root.other", 3)},
	}}
	queue := &s.Queues.Root.Children[0]
	return company{s, queue, &queue.Partitions[0]}
}

// run supposes an application of the user's, whose containers are all AMs if masters is set.
func (c company) run(user string, held yarn.Resource, state yarn.QueueUser, masters bool) {
	holding := yarn.Holding{Used: held}
	if masters {
		holding.AMUsed = held
	}
	c.plain.Users[user] = holding
	c.plain.Used = c.plain.Used.Plus(held)
	c.plain.AMUsed = c.plain.AMUsed.Plus(holding.AMUsed)
	c.queue.UserLimits.Users[user] = state
	c.queue.RunningApps++
}

// gang is a job of ann's, with an AM of 4 GB.
func gang(queue string, tasks int, each yarn.Resource, label string) *framework.Descriptor {
	descriptor, role := framework.NewDescriptor(), framework.NewTaskRole(tasks, "true")
	role.TaskService.Resource.MemoryMB = int(each.MemoryMB)
	role.TaskService.Resource.CPUNumber = int(each.VCores)
	role.TaskService.Resource.GPUNumber = int(each.GPUs)
	role.Platform.TaskNodeLabel = &label
	descriptor.TaskRoles = map[string]*framework.TaskRole{"worker": role}
	descriptor.User.Name = "ann"
	descriptor.Platform.Queue = queue
	descriptor.Runtime = framework.PyTorch
	return &descriptor
}

func TestADryRunJudgesAsCapacitySchedulerDoes(t *testing.T) {
	const fits, waits, unsure, never = "fits", "waits", "unsure", "never"
	gpu, cpu := yarn.Resource{MemoryMB: 1024, VCores: 1, GPUs: 1}, yarn.Resource{MemoryMB: 1024, VCores: 1}
	unlimited := func(c company) { c.queue.UserLimits.Factor = noFactor }
	for _, test := range []struct {
		name          string
		change        func(company)
		job           *framework.Descriptor
		verdict, text string
	}{
		{"8 GPUs in a quarter of the cluster", nil, gang("root.default", 8, gpu, ""), never, "one container over 4 GPUs, and it needs 8 at once (user-limit-factor 1)"},
		{"one container over the user's limit", nil, gang("root.default", 5, gpu, ""), fits, ""},
		{"no limit for users", unlimited, gang("root.default", 16, gpu, ""), fits, ""},
		{"the user's other job", func(c company) { c.run("ann", gpu.Times(3), yarn.QueueUser{Weight: 1}, false) },
			gang("root.default", 3, gpu, ""), waits, "user ann uses 5 GPUs of queue root.default"},
		{"another user's job", func(c company) { c.run("bob", gpu.Times(4), yarn.QueueUser{Weight: 1}, false) }, gang("root.default", 5, gpu, ""), fits, ""},
		{"another user who asks too", func(c company) {
			*c.queue.UserLimits = yarn.UserLimits{Factor: 4, MinPercent: 25, Users: c.queue.UserLimits.Users}
			c.run("ann", yarn.Resource{}, yarn.QueueUser{Weight: 1}, false)
			c.run("bob", gpu, yarn.QueueUser{Weight: 1, Asking: true}, false)
		}, gang("root.default", 8, gpu, ""), waits, "minimum-user-limit-percent 25"},
		{"a weight that cannot be seen", func(c company) { c.queue.UserLimits.MinPercent = 50 }, gang("root.default", 8, gpu, ""), unsure, "user-limit-factor 1"},
		{"a weight of 2", func(c company) {
			c.queue.UserLimits.MinPercent = 50
			c.run("ann", yarn.Resource{}, yarn.QueueUser{Weight: 2}, false)
		}, gang("root.default", 8, gpu, ""), fits, ""},

		{"a labelled gang beyond the maximum elsewhere", func(c company) { c.plain.Max = oneNodeHas }, gang("root.default", 8, gpu, "x"), fits, ""},
		{"the partition's own maximum", func(c company) { c.queue.Partitions[1].Max = oneNodeHas },
			gang("root.default", 5, gpu, "x"), never, "in partition x has a maximum of 4 GPUs"},
		{"a partition that the queue may not use", nil, gang("root.other", 1, gpu, "x"), never, "accessible-node-labels"},

		{"eight tasks of 1100 MB", func(c company) { c.plain.Max.MemoryMB = 16384 },
			gang("root.default", 8, yarn.Resource{MemoryMB: 1100, VCores: 1}, ""), never, "maximum of 16384 MB, and it needs 20480 at once, with the ApplicationMaster"},
		{"tasks that leave the AM no node", unlimited,
			gang("root.default", 4, yarn.Resource{MemoryMB: 13 << 10, VCores: 1}, ""), never, "only 3 such tasks beside its ApplicationMaster"},
		{"a task above the largest container", nil, gang("root.default", 1, yarn.Resource{MemoryMB: 1024, VCores: 5}, ""), never, "maximum-allocation-vcores"},
		{"CPUs that are counted", nil, gang("root.default", 5, yarn.Resource{MemoryMB: 1024, VCores: 4}, "x"), never, "fewer than 5"},
		{"CPUs that are not", func(c company) { c.Queues.MemoryOnly = true }, gang("root.default", 5, yarn.Resource{MemoryMB: 1024, VCores: 4}, "x"), fits, ""},

		{"the user's share of AMs", func(c company) {
			c.run("ann", yarn.Resource{MemoryMB: 8192, VCores: 2}, yarn.QueueUser{Weight: 1}, true)
		},
			gang("root.default", 1, cpu, ""), waits, "those of user ann hold 8192 of the 8192 MB"},
		{"the queue's share of AMs", func(c company) {
			c.run("bob", yarn.Resource{MemoryMB: 30720, VCores: 2}, yarn.QueueUser{Weight: 1}, true)
		},
			gang("root.default", 1, cpu, ""), waits, "others hold 30720 of the 32768 MB"},
		{"a share of AMs that another partition may shrink", func(c company) {
			c.run("bob", yarn.Resource{MemoryMB: 8192, VCores: 2}, yarn.QueueUser{Weight: 1}, true)
			c.queue.Partitions[1].Demand = cpu
		}, gang("root.default", 1, cpu, ""), unsure, "others hold 8192 of the 8192 MB"},
		{"the first AM, whatever the share", func(c company) { c.plain.AMMax = cpu }, gang("root.default", 1, cpu, ""), fits, ""},
		{"a parent's limit of applications", func(c company) { c.Queues.Root.MaxRunningApps = new(0) }, gang("root.default", 1, cpu, ""), waits, "max-parallel-apps"},
		{"a stopped queue", func(c company) { c.queue.Stopped = true }, gang("root.default", 1, cpu, ""), waits, "is stopped"},

		{"a missing queue", nil, gang("missing", 1, cpu, ""), never, `no queue "missing"`},
		{"a queue that YARN will create", func(c company) { c.Queues.Root.CreatesChildren = true }, gang("root.ann", 8, gpu, ""), fits, ""},
		{"a queue that a mapping may replace", nil, gang("default", 8, gpu, ""), unsure, "only if YARN's rules send it to another queue"},
		{"too large for every queue", nil, gang("default", 14, gpu, ""), never, "user-limit-factor 1"},
		{"a mapping that has been seen", func(c company) { c.learn("root.other", 0) }, gang("default", 8, gpu, ""), fits, ""},
		{"no mapping, as has been seen", func(c company) { c.learn("default", 0) }, gang("default", 8, gpu, ""), never, "user-limit-factor 1"},
		{"no mapping, long ago", func(c company) { c.learn("default", 2*routeLife) }, gang("default", 8, gpu, ""), unsure, "another queue"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newCompany()
			if test.change != nil {
				test.change(c)
			}
			got, verdict := DryRun(c.Snapshot, test.job, protocol.DefaultSettings())[0], fits
			switch {
			case got.Never:
				verdict = never
			case got.Unsure:
				verdict = unsure
			case got.Waiting > 0:
				verdict = waits
			}
			must.Equal(t, "the verdict, for the reason "+got.Reason, verdict, test.verdict)
			must.Contain(t, got.Reason, test.text)
		})
	}
}

// learn supposes that an application of ann's for the queue default went to this queue.
func (c company) learn(placed string, ago time.Duration) {
	var routes Routes
	c.Taken = time.Unix(1e9, 0)
	routes.Learn(Tenant{Queue: "default", User: "ann"}, placed, c.Taken.Add(-ago))
	routes.Learn(Tenant{Queue: "default", User: "ann"}, "root.older", c.Taken.Add(-ago-time.Second))
	c.routes = routes.known()
}

func TestABudgetCountsWhatItHasBeenCharged(t *testing.T) {
	c, ann, bob := newCompany(), Tenant{Queue: "default", User: "ann"}, Tenant{Queue: "other", User: "bob"}
	gpus := func(n int) Containers {
		return Containers{Each: yarn.Resource{MemoryMB: 1000, VCores: 1, GPUs: 1}, Count: n}
	}
	budget := c.Budget()
	headroom := func(b *Budget, tenant Tenant) []any {
		count, obstacle := b.Headroom(tenant, gpus(99))
		return []any{count, obstacle.Limit}
	}
	must.Equal(t, "at first", headroom(budget, ann), []any{5, UserLimit})
	budget.Charge(ann, gpus(4))
	must.Equal(t, "after four grants", headroom(budget, ann), []any{1, UserLimit})
	must.Equal(t, "of another queue", headroom(budget, bob), []any{12, ClusterFull})

	other := budget.Clone()
	other.Charge(ann, gpus(-4))
	must.Equal(t, "once they are given back", headroom(other, ann), []any{5, UserLimit})
	must.Equal(t, "in the original", headroom(budget, ann), []any{1, UserLimit})

	small := Containers{Each: yarn.Resource{MemoryMB: 1024, VCores: 1}, Count: 1}
	must.Equal(t, "with the largest last", other.HeadroomForAll(ann, gpus(5), small), Obstacle{})
	must.Equal(t, "after only asking", headroom(other, ann), []any{5, UserLimit})

	c.queue.MaxRunningApps = new(1)
	other.ChargeMaster(ann, small)
	must.Equal(t, "a second application", other.MasterObstacle(ann, small).Limit, RunningApps)
}

func TestTasksSpreadOverCPUsThatYARNDoesNotCount(t *testing.T) {
	c := newCompany()
	c.Queues.MemoryOnly = true
	perNode := map[string]int{}
	for _, placed := range DryRun(c.Snapshot, gang("root.default", 4, yarn.Resource{MemoryMB: 1024, VCores: 4}, "x"), protocol.DefaultSettings())[0].Placed {
		perNode[placed.Node]++
	}
	must.Equal(t, "the tasks on each node", perNode, map[string]int{"n4": 2, "n5": 2})
}

func BenchmarkHeadroomOfAGang(b *testing.B) {
	budget, want := newCompany().Budget(), Containers{Each: yarn.Resource{MemoryMB: 1024, VCores: 1, GPUs: 1}, Count: 8}
	for b.Loop() {
		budget.HeadroomForAll(Tenant{Queue: "default", User: "ann"}, want)
	}
}

func TestAUsersWeightOutlastsTheirApplication(t *testing.T) {
	var memory weights
	start, job := time.Unix(1e9, 0), gang("root.default", 8, yarn.Resource{MemoryMB: 1024, VCores: 1, GPUs: 1}, "")
	neverAfter := func(later time.Duration, running bool) bool {
		c := newCompany()
		c.queue.UserLimits.MinPercent = 50
		if running {
			c.run("ann", yarn.Resource{}, yarn.QueueUser{Weight: 1}, false)
		}
		memory.complete(&c.Queues, start.Add(later))
		return DryRun(c.Snapshot, job, protocol.DefaultSettings())[0].Never
	}
	must.Equal(t, "never: before, during, after and long after her application",
		[]bool{neverAfter(0, false), neverAfter(0, true), neverAfter(time.Hour, false), neverAfter(routeLife, false)}, []bool{false, true, true, false})
}

func TestTheAMFollowsTheDefaultLabelOfAQueueWithNoOtherGuarantee(t *testing.T) {
	c, job := newCompany(), gang("root.default", 1, yarn.Resource{MemoryMB: 1024}, "x")
	c.queue.DefaultLabel = "x"
	must.Equal(t, "with a guarantee in the default partition", c.MasterOf(job, "root.default").Label, "")
	c.plain.Min = yarn.Resource{}
	must.Equal(t, "without", c.MasterOf(job, "root.default").Label, "x")
}
