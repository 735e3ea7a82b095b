//go:build production

package production

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first mix of jobs")
	seeds     = flag.Uint64("seeds", 1, "how many mixes to play")
)

func TestNoJobOfAMixBlocksAnother(t *testing.T) {
	cluster := mixCluster(t)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := playMix(t, cluster, seed)
			t.Logf("small jobs started after %v", m.starts)
		})
	}
}

// BenchmarkSmallJobsInAMix gives the longest time from a small job's submission to its command's
// start. The target is 10 s. Each iteration plays another seed.
func BenchmarkSmallJobsInAMix(b *testing.B) {
	cluster := mixCluster(b)
	var worst time.Duration
	var timed int
	for seed := *firstSeed; b.Loop(); seed++ {
		m := playMix(b, cluster, seed)
		for _, start := range m.starts {
			worst = max(worst, start)
		}
		timed += len(m.starts)
	}
	b.ReportMetric(worst.Seconds(), "worst-start-s")
	b.ReportMetric(float64(timed), "small-jobs")
}

// mixCluster has three nodes of 4 GPUs. The queue may have 9 of them, and one user 6, or 7 since
// the last container may go over. The user's limit and the AMs' share are Hadoop's defaults.
func mixCluster(t testing.TB) *rig.Cluster {
	return rig.Start(t, rig.Options{Settings: capacitySettings(map[string]string{
		"maximum-am-resource-percent":   "0.1",
		"root.queues":                   "default,idle",
		"root.default.capacity":         "50",
		"root.default.maximum-capacity": "75",
		"root.idle.capacity":            "50",
	})})
}

func capacitySettings(short map[string]string) map[string]string {
	settings := map[string]string{}
	for key, value := range short {
		settings["yarn.scheduler.capacity."+key] = value
	}
	return settings
}

// mix is three users' jobs on one queue. One user's job has more tasks than the cluster has GPUs,
// and keeps what it gets until all others are in. That leaves room for small jobs, but for no gang.
type mix struct {
	t      testing.TB
	server *harness.Server
	random *rand.Rand
	// users begins with the one who has the wide job.
	users []string
	count int

	impossible, possible []*harness.Job
	// starts has the time that each small job took to start.
	starts []time.Duration
}

// shape is a job of one role.
type shape struct {
	tasks, gpus int
	// together is the descriptor's line that makes a gang of it.
	together string
}

const (
	asPyTorch      = "runtime: pytorch"
	asGangOfItsOwn = "platformSpecificParameters: {gangAllocation: true}"
)

func playMix(t testing.TB, cluster *rig.Cluster, seed uint64) *mix {
	m := &mix{
		t: t, server: harness.Start(t, harness.Hadoop, harness.Options{Cluster: cluster}),
		random: rand.New(rand.NewPCG(seed, 0)), users: []string{"alice", "bob", "carol"},
	}
	shuffle(m.random, m.users)
	wide := m.submit("wide", m.users[0], shape{tasks: 13 + m.random.IntN(4), gpus: 1}, "until [ -e $SCRATCH/done ]; do sleep 0.5; done")
	wide.Await("its user's limit", func(s client.Snapshot) bool { return len(harness.Running(s)) >= 6 })

	steps := m.arrivals()
	shuffle(m.random, steps)
	for _, step := range steps {
		step()
	}
	must.Eventually(t, "a gang to reserve", func() bool { return len(must.Get(m.server.NodeList(t.Context()))(t).Reservations) > 0 })
	m.runSmall(1)
	must.Equal(t, "the wide job's state", wide.Snapshot().Status.FrameworkState, framework.ApplicationRunning)

	wide.Touch("done")
	wide.AwaitExit(0)
	for _, job := range m.possible {
		job.AwaitExit(0)
	}
	m.runSmall(1)
	for _, job := range m.impossible {
		job.Await("it to wait at no cost to YARN", func(s client.Snapshot) bool {
			// The reason says "never", or "could ever". With gangAllocation the wait has a time limit.
			waits := s.Status.FrameworkState == framework.FrameworkWaiting && strings.Contains(s.Status.WaitingReason, "ever")
			return waits || ptr.Value(s.Status.ExitCode) == framework.ExitAMGangAllocationTimeout
		})
		must.Succeed(t, m.server.Delete(t.Context(), job.Name))
	}
	return m
}

func shuffle[T any](random *rand.Rand, items []T) {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func (m *mix) arrivals() (steps []func()) {
	for _, s := range []shape{
		{1, 5, ""}, {1, 8, ""}, {2, 8, asPyTorch}, // too large for a node,
		{13, 1, asGangOfItsOwn}, {13, 1, asPyTorch}, // for the cluster,
		{5, 2, asGangOfItsOwn}, {10, 1, asPyTorch}, // for the queue,
		{8, 1, asGangOfItsOwn}, {8, 1, asPyTorch}, // and for one user
	} {
		steps = append(steps, func() {
			m.impossible = append(m.impossible, m.submit("impossible", pick(m.random, m.users...), s, "true"))
		})
	}
	for i := range 5 {
		s := pick(m.random, shape{tasks: 4, gpus: 1}, shape{tasks: 6, gpus: 1}, shape{tasks: 2, gpus: 2}, shape{tasks: 3, gpus: 2})
		s.together = pick(m.random, asPyTorch, asGangOfItsOwn)
		steps = append(steps,
			func() { m.possible = append(m.possible, m.submit("gang", m.users[i%3], s, "sleep 1")) },
			func() { m.runSmall(i % 2) })
	}
	return steps
}

func (m *mix) submit(kind, user string, s shape, command string) *harness.Job {
	m.count++
	return m.server.Submit(fmt.Sprintf("%s-%d", kind, m.count), fmt.Sprintf(`
		user: {name: %s}
		%s
		taskRoles:
		  worker:
		    taskNumber: %d
		    taskService:
		      entryPoint: %q
		      resource: {cpuNumber: 1, memoryMB: 128, gpuNumber: %d}`, user, s.together, s.tasks, command, s.gpus))
}

// runSmall waits for a small job of a user who is not at their limit to end.
func (m *mix) runSmall(gpus int) {
	job := m.submit("small", pick(m.random, m.users[1:]...), shape{tasks: 1, gpus: gpus}, "date +%s%3N >$SCRATCH/started")
	now := job.AwaitExit(0)
	started := must.Get(strconv.ParseInt(job.AwaitFile("started"), 10, 64))(m.t)
	m.starts = append(m.starts, time.Duration(started-now.Summary.FirstRequestTimestamp)*time.Millisecond)
}
