//go:build production

package capacity_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the first seed of the dry runs on Hadoop")
	seeds     = flag.Uint64("seeds", 4, "how many sets of random queues each scheduler is tried with")
	release   = flag.String("hadoop", rig.DefaultVersion, "the release of Hadoop; 3.3 refuses the queues of some seeds")
)

func TestDryRunsAgreeWithDominantResourceCalculator(t *testing.T) {
	h := startHadoop(t, rig.Options{})
	h.configure(t, quarterQueue)
	h.expect(t, "8 GPUs in a quarter of the cluster", job("root.default", task{count: 8, memoryMB: 1024, cpus: 1, gpus: 1}), never, "user-limit-factor 1")
	h.expect(t, "3 GPUs there, which is one container over", job("root.default", task{count: 3, memoryMB: 1024, cpus: 1, gpus: 1}), fits, "")
	h.expect(t, "a labelled gang that is larger than the queue's maximum elsewhere",
		job("root.p.c", task{count: 6, memoryMB: 2048, cpus: 1, label: partition}), fits, "")
	h.expect(t, "eight tasks of 1100 MB", job("root.default", task{count: 8, memoryMB: 1100, cpus: 1, label: partition}), never, "needs 16384")
	h.expect(t, "four of them", job("root.default", task{count: 4, memoryMB: 1100, cpus: 1, label: partition}), fits, "")
	h.compare(t, func(t *testing.T, random dice, _ uint64) []string { return h.randomQueues(t, random, true) })
}

func TestDryRunsAgreeWithDefaultResourceCalculator(t *testing.T) {
	h := startHadoop(t, rig.Options{NoGPUs: true})
	h.configure(t, quarterQueue)
	h.expect(t, "three tasks of 4 CPUs on a node of 8", job("root.default", task{count: 3, memoryMB: 2048, cpus: 4, label: partition}), fits, "")
	h.expect(t, "a task of 5 CPUs", job("root.default", task{count: 1, memoryMB: 2048, cpus: 5}), never, "maximum-allocation-vcores")
	h.compare(t, func(t *testing.T, random dice, _ uint64) []string { return h.randomQueues(t, random, false) })
}

// FairScheduler takes 15 s to reload its file, so each seed has a subtree of its own from the start.
func TestDryRunsAgreeWithFairScheduler(t *testing.T) {
	var subtrees strings.Builder
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		random := diceOf(seed)
		fmt.Fprintf(&subtrees, `<queue name="s%d">%s<queue name="a">%s</queue><queue name="b">%s</queue></queue>`,
			seed, random.fairLimits(), random.fairLimits()+random.fairLeaf(), random.fairLimits()+random.fairLeaf())
	}
	h := startHadoop(t, rig.Options{
		Allocations: "<allocations><queueMaxAMShareDefault>-1</queueMaxAMShareDefault>" + subtrees.String() + "</allocations>",
		Settings:    settings{"yarn.resource-types.memory-mb.increment-allocation": "768", "yarn.scheduler.fair.assignmultiple": "true"},
	})
	h.compare(t, func(_ *testing.T, _ dice, seed uint64) []string {
		return []string{fmt.Sprintf("root.s%d.a", seed), fmt.Sprintf("root.s%d.b", seed), fmt.Sprintf("root.s%d.new", seed)}
	})
}

// smallTasks stays as it is, since a running scheduler does not let it shrink.
const smallTasks = "root.p.c.maximum-allocation-mb"

// quarterQueue gives root.default a quarter of the default partition, and holds root.p.c to less than a node.
var quarterQueue = settings{
	"root.queues": "default,p", "root.p.queues": "b,c",
	"root.default.capacity": "25", "root.p.capacity": "75", "root.p.b.capacity": "70", "root.p.c.capacity": "30",
	"root.p.c.maximum-capacity": "30", smallTasks: "2600",

	"root." + inPartition + "capacity": "100", "root.default." + inPartition + "capacity": "50", "root.p." + inPartition + "capacity": "50",
	"root.p.c." + inPartition + "capacity": "100", "root.p.c.user-limit-factor": "2",
}

const inPartition = "accessible-node-labels." + partition + "."

type verdict string

const (
	fits  verdict = "fits"
	waits verdict = "waits"
	never verdict = "never"
	// unsure is a wait of which the model says that it may be wrong.
	unsure verdict = "unsure"
)

// judge gives a dry run's verdict on a gang.
func judge(snapshot *capacity.Snapshot, descriptor *framework.Descriptor) (found verdict, reason string) {
	found = fits
	for _, outcome := range capacity.DryRun(snapshot, descriptor, protocol.DefaultSettings()) {
		switch {
		case outcome.Never:
			return never, outcome.Reason
		case outcome.Waiting > 0 && outcome.Unsure && found != waits:
			found, reason = unsure, outcome.Reason
		case outcome.Waiting > 0:
			found, reason = waits, outcome.Reason
		}
	}
	return found, reason
}

// check runs a job, and fails unless YARN does as the dry run has said.
func (h *hadoop) check(t *testing.T, descriptor *framework.Descriptor) (_ *application, _ verdict, reason string, ran bool) {
	t.Helper()
	snapshot := h.snapshot(t)
	said, reason := judge(snapshot, descriptor)
	h.verdicts[said]++
	if strings.Contains(reason, "max-parallel-apps") {
		// Killing an application that this limit holds back leaves YARN's counts for its user negative for good.
		descriptor = new(*descriptor)
		descriptor.User.Name = "spare"
	}
	wait := silence
	if said == fits {
		wait = patience
	}
	app, stuck := h.run(t, descriptor, wait)
	t.Logf("%s: %s (%s); YARN: %q", describe(descriptor), said, reason, stuck)
	if said != unsure && (said == fits) != (stuck == "") {
		queue, _ := snapshot.Queues.Find(descriptor.Platform.Queue)
		t.Errorf("the dry run is wrong, with the queue %+v, %+v", queue, queue.UserLimits)
	}
	return app, said, reason, stuck == ""
}

func (h *hadoop) expect(t *testing.T, name string, descriptor *framework.Descriptor, want verdict, wantReason string) {
	t.Run(name, func(t *testing.T) {
		app, said, reason, _ := h.check(t, descriptor)
		app.kill()
		must.Equal(t, "the verdict", said, want)
		must.Contain(t, reason, wantReason)
	})
}

// compare tries each seed's queues with small jobs, which stay as the load, and with jobs
// at the very limit: first beside that load, and then on the empty cluster.
func (h *hadoop) compare(t *testing.T, setQueues func(*testing.T, dice, uint64) []string) {
	hasGPUs := h.snapshot(t).LargestNode.GPUs > 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := diceOf(seed)
			queues := setQueues(t, random, seed)
			favourite := pick(random, queues...)
			next := func(queue string) *framework.Descriptor { return random.job(queue, hasGPUs, !h.IsFair()) }
			var load []*application
			for range 2 {
				load = append(load, h.addLoad(t, next(pick(random, favourite, favourite, pick(random, queues...))), random.oneIn(2))...)
			}
			h.checkAtLimit(t, next(favourite))
			for _, app := range slices.Backward(load) {
				app.kill()
			}
			h.checkAtLimit(t, next(pick(random, queues...)))
		})
	}
	t.Logf("verdicts: %v", h.verdicts)
}

// addLoad returns the job if it has started, and has not been killed.
func (h *hadoop) addLoad(t *testing.T, descriptor *framework.Descriptor, keepsAsking bool) []*application {
	if said, _ := judge(h.snapshot(t), descriptor); said == never {
		return nil // Only the empty cluster can show that.
	}
	app, _, _, ran := h.check(t, descriptor)
	if !ran {
		app.kill()
		return nil
	}
	if keepsAsking {
		app.keepAsking()
	}
	return []*application{app}
}

// checkAtLimit runs a job with the most tasks that are said to fit, and with one more.
func (h *hadoop) checkAtLimit(t *testing.T, descriptor *framework.Descriptor) {
	snapshot, role := h.snapshot(t), descriptor.TaskRoles["r0"]
	for role.TaskNumber = 1; ; role.TaskNumber++ {
		if said, _ := judge(snapshot, descriptor); said != fits {
			break
		}
	}
	for _, tasks := range []int{role.TaskNumber, role.TaskNumber - 1} {
		if tasks > 0 {
			role.TaskNumber = tasks
			app, _, _, _ := h.check(t, descriptor)
			app.kill()
		}
	}
}

type task struct {
	count, memoryMB, cpus, gpus int
	label                       string
}

// job is a gang of alice's, with an AM of 1 GB.
func job(queue string, roles ...task) *framework.Descriptor {
	descriptor := framework.NewDescriptor()
	descriptor.User.Name = "alice"
	descriptor.Platform.Queue = queue
	descriptor.Platform.GangAllocation = true
	descriptor.Platform.AMResource.MemoryMB = 1024
	descriptor.TaskRoles = map[string]*framework.TaskRole{}
	for i, spec := range roles {
		role := framework.NewTaskRole(spec.count, "true")
		role.TaskService.Resource.MemoryMB = spec.memoryMB
		role.TaskService.Resource.CPUNumber = spec.cpus
		role.TaskService.Resource.GPUNumber = spec.gpus
		if spec.label != "" {
			role.Platform.TaskNodeLabel = &spec.label
		}
		descriptor.TaskRoles[fmt.Sprint("r", i)] = role
	}
	return &descriptor
}

func describe(descriptor *framework.Descriptor) string {
	text := fmt.Sprintf("%s in %s, AM %d MB", descriptor.User.Name, descriptor.Platform.Queue, descriptor.Platform.AMResource.MemoryMB)
	for _, name := range slices.Sorted(maps.Keys(descriptor.TaskRoles)) {
		role := descriptor.TaskRoles[name]
		text += fmt.Sprintf(", %d × %v", role.TaskNumber, capacity.Amount(role.TaskService.Resource, 1))
		if role.Platform.TaskNodeLabel != nil {
			text += " on " + partition
		}
	}
	return text
}

type dice struct{ *rand.Rand }

func diceOf(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) job(queue string, gpus, labels bool) *framework.Descriptor {
	roles := make([]task, pick(d, 1, 1, 1, 2))
	for i := range roles {
		roles[i] = task{count: pick(d, 1, 1, 2), memoryMB: pick(d, 500, 1024, 1100, 2048, 2500, 4096), cpus: pick(d, 1, 1, 1, 2, 3)}
		if gpus {
			roles[i].gpus = pick(d, 0, 0, 0, 1, 1, 2)
		}
		if labels && d.oneIn(4) {
			roles[i].label = partition
		}
	}
	descriptor := job(queue, roles...)
	descriptor.User.Name = pick(d, "alice", "bob", "carol")
	descriptor.Platform.AMResource.MemoryMB = pick(d, 512, 1024, 1500, 4096)
	return descriptor
}

// randomQueues gives CapacityScheduler percentages, weights or absolute amounts, and returns the leaves.
func (h *hadoop) randomQueues(t *testing.T, d dice, gpus bool) []string {
	queues := settings{"root.queues": "default,p", "root.p.queues": "b,c", "root." + inPartition + "capacity": "100", smallTasks: "2600"}
	unit := pick(d, "", "", "w", "absolute")
	for _, prefix := range []string{"", inPartition} {
		top, low := pick(d, 40, 50, 65, 75), pick(d, 0, 30, 50, 50, 70)
		for _, q := range []struct {
			name          string
			percent, part int
		}{{"default", 100 - top, 100}, {"p", top, 100}, {"p.b", low, top}, {"p.c", 100 - low, top}} {
			key, most := "root."+q.name+"."+prefix, max(q.percent, pick(d, 100, 100, 100, 100, 80, 55))
			queues[key+"capacity"] = fmt.Sprint(q.percent, unit)
			queues[key+"maximum-capacity"] = fmt.Sprint(most)
			if unit == "absolute" {
				queues[key+"capacity"] = absolute(max(q.percent, 1)*q.part/100, prefix, gpus)
				queues[key+"maximum-capacity"] = absolute(most*q.part/100, prefix, gpus)
			}
		}
	}
	leaves := []string{"root.default", "root.p.b", "root.p.c"}
	for _, leaf := range leaves {
		queues[leaf+".user-limit-factor"] = pick(d, "0.5", "1", "1", "1.5", "2", "4", "-1")
		queues[leaf+".minimum-user-limit-percent"] = pick(d, "100", "100", "50", "25")
		queues[leaf+".maximum-am-resource-percent"] = pick(d, "0.2", "0.5", "1", "1")
		for _, rare := range [][2]string{
			{"max-parallel-apps", pick(d, "1", "2")},
			{"default-node-label-expression", partition},
			{"accessible-node-labels", " "},
			{"state", "STOPPED"},
		} {
			if d.oneIn(14) {
				queues[leaf+"."+rare[0]] = rare[1]
			}
		}
		if queues[leaf+".default-node-label-expression"] != "" {
			delete(queues, leaf+".accessible-node-labels")
		}
		if queues[leaf+".state"] == "" {
			queues[leaf+".state"] = "RUNNING"
		}
		if queues[leaf+".minimum-user-limit-percent"] != "100" && d.oneIn(2) {
			queues[leaf+".user-settings.carol.weight"] = "2"
		}
	}
	t.Logf("queues: %v", queues)
	h.configure(t, queues)
	return leaves
}

// absolute is a percentage of the default partition's two nodes, or of the other's one.
func absolute(percent int, prefix string, gpus bool) string {
	if prefix == "" {
		percent *= 2
	}
	amount := fmt.Sprintf("[memory=%d,vcores=%d", 16384*percent/100, 8*percent/100)
	if gpus {
		amount += fmt.Sprint(",yarn.io/gpu=", 4*percent/100)
	}
	return amount + "]"
}

func (d dice) fairLimits() string {
	return pick(d, "", "", "<maxRunningApps>2</maxRunningApps>") + pick(d, "",
		"<maxResources>"+pick(d, "30%", "50%", "75%")+"</maxResources>",
		fmt.Sprintf("<maxResources>memory-mb=%d,vcores=%d,yarn.io/gpu=%d</maxResources>", pick(d, 12000, 30000), pick(d, 6, 16), pick(d, 0, 3, 8)))
}

// fairLeaf sets no maxAMShare, which the RM shows only once it has held an application against it.
func (d dice) fairLeaf() string {
	return pick(d, "", "", "", "<maxContainerAllocation>memory-mb=4000,vcores=2,yarn.io/gpu=4</maxContainerAllocation>")
}
