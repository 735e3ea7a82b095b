package allocator

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/bubble"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// contested is a fixture of two nodes under CapacityScheduler. The job's queue and one other
// are each guaranteed four GPUs, and the other uses so many of each node.
func contested(t *testing.T, used ...int64) (f *fixture, own, other *yarn.Queue) {
	f = newFixture(t, 2, 1)
	half, whole := f.nodes[0].Total, yarn.Resource{MemoryMB: 128 << 10, VCores: 32, GPUs: 8}
	var taken yarn.Resource
	for i, gpus := range used {
		f.nodes[i].Used.GPUs = gpus
		taken.GPUs += gpus
	}
	f.Registration.Queue = "root.own"
	f.queues = yarn.Scheduler{Type: yarn.CapacityScheduler, Root: yarn.Queue{Name: "root", Max: whole, Used: taken, Children: []yarn.Queue{
		{Name: "root.own", Min: half, Max: whole}, {Name: "root.other", Min: half, Max: whole, Used: taken, Demand: taken},
	}}}
	return f, &f.queues.Root.Children[0], &f.queues.Root.Children[1]
}

func tasksOf(role string, count, gpus int) (tasks []job.TaskRequest) {
	for i := range count {
		tasks = append(tasks, job.TaskRequest{Role: role, Index: i, Resource: framework.Resource{CPUNumber: 1, MemoryMB: 1024, GPUNumber: gpus}})
	}
	return tasks
}

func batchOf(gang bool, roles ...[]job.TaskRequest) job.AskBatch {
	batch := job.AskBatch{Constraints: job.Constraints{Gang: gang, WantsGPUs: true, Submitted: 1}, New: slices.Concat(roles...)}
	for i := range batch.New {
		batch.New[i].Ask = int64(i + 1)
	}
	for _, role := range roles {
		if gang {
			batch.Whole = append(batch.Whole, job.GangPart{TaskRequest: role[0], Tasks: len(role)})
		}
	}
	return batch
}

// asked has a letter for each proposal: an Ask with room, a Demand without, or a dash.
func asked(proposals job.AsksProposed) (letters string) {
	for _, p := range proposals {
		switch {
		case !p.Viable:
			letters += "-"
		case p.Demand:
			letters += "D"
		default:
			letters += "A"
		}
	}
	return letters
}

func TestWhatYARNIsAskedFor(t *testing.T) {
	type change = func(f *fixture, own, other *yarn.Queue)
	preempts := func(_ *fixture, _, other *yarn.Queue) { other.Preemptable = true }
	backlog := func(_ *fixture, _, other *yarn.Queue) {
		other.Max.GPUs = 100
		other.Demand = yarn.Resource{MemoryMB: 9 << 10, GPUs: 15}
	}
	fairAmong := func(apps int) change {
		return func(f *fixture, own, other *yarn.Queue) {
			f.queues.Type = yarn.FairScheduler
			other.Preemptable = true
			own.RunningApps = apps
			own.Share, own.Min = own.Min, yarn.Resource{}
		}
	}
	const gang, starved = true, true
	for _, test := range []struct {
		name          string
		change        change
		gang, starved bool
		tasks         int
		want          string
	}{
		{"tasks beyond the room", nil, !gang, !starved, 3, "AA-"},
		{"a gang beyond the room", nil, gang, !starved, 3, "---"},
		{"a gang within it", nil, gang, !starved, 2, "AA"},
		{"tasks beyond the queue's maximum", func(_ *fixture, own, _ *yarn.Queue) { own.Max.GPUs = 1 }, !gang, !starved, 2, "A-"},
		{"preemption, up to the guarantee", preempts, !gang, !starved, 5, "AADD-"},
		{"preemption for a gang within it", preempts, gang, !starved, 4, "DDDD"},
		{"preemption that could not complete the gang", preempts, gang, !starved, 5, "-----"},
		{"a backlog, at first", backlog, !gang, !starved, 3, "AA-"},
		{"a backlog that has starved the job", backlog, !gang, starved, 3, "AAD"},
		{"a backlog that is only another job's demand", func(f *fixture, own, other *yarn.Queue) {
			backlog(f, own, other)
			f.pending = []ledger.PendingJob{{Submitted: 2, Queue: "other", Asks: yarn.Resource{MemoryMB: 9 << 10, GPUs: 9}}}
		}, !gang, starved, 3, "AA-"},
		{"FairScheduler, which skips what does not fit", func(f *fixture, _, _ *yarn.Queue) { f.queues.Type = yarn.FairScheduler }, !gang, !starved, 3, "AAA"},
		{"a gang under FairScheduler", func(f *fixture, _, _ *yarn.Queue) { f.queues.Type = yarn.FairScheduler }, gang, !starved, 3, "---"},
		{"a gang for which FairScheduler preempts", fairAmong(1), gang, !starved, 3, "DDD"},
		{"a gang beyond its part of the queue's share", fairAmong(2), gang, !starved, 3, "---"},
	} {
		f, own, other := contested(t, 4, 2)
		if test.change != nil {
			test.change(f, own, other)
		}
		batch := batchOf(test.gang, tasksOf("worker", test.tasks, 1))
		batch.Starved = test.starved
		must.Equal(t, test.name, asked(f.placeAll(batch)), test.want)
	}
}

func TestNoAskNamesANodeThatCapacitySchedulerWouldReserve(t *testing.T) {
	f, _, _ := contested(t, 2, 2)
	must.Equal(t, "a task that fits only the sum of the nodes", asked(f.placeAll(batchOf(false, tasksOf("worker", 1, 3)))), "-")

	f, _, _ = contested(t, 4, 2)
	widened := f.placeAll(job.AskBatch{Widen: tasksOf("worker", 1, 1)})[0]
	must.Match(t, "the hosts of a widened ask", widened.Hosts, []yarn.Host{{Name: host(1), Rack: "rack0"}})
}

func TestDemandNamesNoNodeThatFairSchedulerWouldReserve(t *testing.T) {
	f, own, other := contested(t, 4, 4)
	f.queues.Type = yarn.FairScheduler
	other.Preemptable = true
	own.RunningApps = 1
	proposals := f.placeAll(batchOf(true, tasksOf("worker", 2, 1)))
	must.Equal(t, "the asks", asked(proposals), "DD")
	must.Equal(t, "the hosts that they name", len(proposals[0].Hosts)+len(proposals[1].Hosts), 0)
}

func TestAGangWinsNothingFromABacklogWhileLongRunningTasksAreInItsWay(t *testing.T) {
	for age, want := range map[time.Duration]string{time.Second: "DDDDD", time.Hour: "-----"} {
		f, _, other := contested(t, 4, 4)
		other.Max.GPUs = 100
		other.Demand = yarn.Resource{MemoryMB: 9 << 10, GPUs: 17}
		grant := ledger.Grant{At: time.Now().Add(-age).UnixMilli()}
		f.nodes[0].Leases = []ledger.Lease{{Container: "theirs", Node: host(0), GPUs: framework.FirstGPUs(4), Grant: grant}}
		batch := batchOf(true, tasksOf("worker", 5, 1))
		batch.Starved = true
		batch.Waited = time.Hour
		must.Equal(t, fmt.Sprint("the asks beside a task of ", age), asked(f.placeAll(batch)), want)
	}
}

func TestAGangThatItsQueueIsOwedReservesAtOnce(t *testing.T) {
	for tasks, want := range map[int]bool{4: true, 5: false} {
		f, _, _ := contested(t, 4, 4)
		missing := []job.GangPart{{TaskRequest: tasksOf("worker", 1, 1)[0], Tasks: tasks}}
		must.Succeed(t, f.post(t.Context(), &job.PendingJob{Constraints: job.Constraints{Gang: true}, Missing: missing, Whole: missing}))
		posted := must.Get(f.Ledger.PendingJobs(t.Context(), time.Now()))(t)[0]
		must.Equal(t, fmt.Sprint("a gang of ", tasks, " reserves"), posted.Reserves(), want)
	}
}

func TestALargeGangKeepsAllItsAsksWhenTheyAreWidened(t *testing.T) {
	f := newFixture(t, 100, 1)
	f.queues.Type = yarn.CapacityScheduler
	f.nodes[0].Used.GPUs = 4
	batch := batchOf(true, tasksOf("worker", 396, 1))
	batch.Widen, batch.New = batch.New, nil
	must.Equal(t, "the tasks that are asked for", strings.Count(asked(f.placeAll(batch)), "A"), 396)
}

func TestDemandStandsAsideForOthersHalfOfTheTime(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f, own, other := contested(t, 4, 4)
		other.Preemptable = true
		twoTurns := func() (letters []byte) {
			for range 2 {
				letters = append(letters, asked(f.placeAll(batchOf(false, tasksOf("worker", 1, 1))))...)
				time.Sleep(demandTurn)
			}
			return slices.Sorted(slices.Values(letters))
		}
		must.Equal(t, "alone", string(twoTurns()), "DD")
		own.Demand = yarn.Resource{MemoryMB: 512, VCores: 1}
		must.Equal(t, "while an AM waits behind it", string(twoTurns()), "-D")
	})
}

func TestAGangsLargeTasksAreNotCrowdedOutByItsSmallOnes(t *testing.T) {
	f, _, _ := contested(t)
	f.nodes[1].Total.MemoryMB = 8 << 10
	f.nodes[0].Used.GPUs = 3
	small, large := tasksOf("small", 1, 1), tasksOf("large", 1, 1)
	small[0].Avoid.Hosts = []string{host(1)} // It would rather have the one node with the memory for the large task.
	large[0].Resource.MemoryMB = 32 << 10
	must.Equal(t, "the asks", asked(f.placeAll(batchOf(true, small, large))), "AA")
}

// limitToTwoGPUs lets one user go one container over two GPUs.
func limitToTwoGPUs(f *fixture, own *yarn.Queue) {
	own.UserLimits = &yarn.UserLimits{Factor: 0.5, MinPercent: 100, Users: map[string]yarn.QueueUser{"": {Weight: 1}}}
	step := yarn.Resource{MemoryMB: 1024, VCores: 1}
	f.queues.Rounding = yarn.Rounding{Minimum: step, Step: step}
}

func TestAGangKeepsToItsUsersLimit(t *testing.T) {
	f, own, _ := contested(t)
	limitToTwoGPUs(f, own)
	refused := f.placeAll(batchOf(true, tasksOf("worker", 4, 1)))
	must.Equal(t, "a gang beyond it", asked(refused), "----")
	must.Equal(t, "the verdict", refused[0].Gang, job.Never)
	must.Contain(t, refused[0].Reason, "user-limit-factor")

	// Were the worker granted first, the user would be over the limit, and the server left out.
	must.Equal(t, "a gang that passes it by its largest task", asked(f.placeAll(batchOf(true, tasksOf("worker", 1, 4), tasksOf("server", 1, 0)))), "-A")
}

func TestAStarvedJobReservesOnlyWhatItLacks(t *testing.T) {
	part := func(role string, count, gpus int) job.GangPart {
		return job.GangPart{TaskRequest: tasksOf(role, 1, gpus)[0], Tasks: count}
	}
	post := func(f *fixture, pending job.PendingJob) ledger.PendingJob {
		pending.Whole = pending.Missing
		pending.Starved = true
		pending.WantsGPUs = true
		must.Succeed(t, f.post(t.Context(), &pending))
		return must.Get(f.Ledger.PendingJobs(t.Context(), time.Now()))(t)[0]
	}
	gang := job.Constraints{Gang: true}

	f, _, _ := contested(t, 2, 2)
	twoRoles := job.PendingJob{Constraints: gang, Missing: []job.GangPart{part("large", 1, 4), part("small", 3, 1)}}
	must.Equal(t, "the nodes for two roles", len(post(f, twoRoles).ReservedNodes), 2)
	must.Equal(t, "a task that has room reserves", post(f, job.PendingJob{Missing: []job.GangPart{part("worker", 1, 2)}}).Reserves(), false)

	f, own, _ := contested(t)
	limitToTwoGPUs(f, own)
	own.Partitions = []yarn.Partition{{Min: own.Min, Max: own.Max, Users: map[string]yarn.Holding{"": {Used: yarn.Resource{GPUs: 2}}}}}
	reserved := post(f, job.PendingJob{Constraints: gang, Missing: []job.GangPart{part("worker", 2, 1)}})
	must.Equal(t, "its user's limit is reserved", reserved.ReservesUserLimit, true)
	must.Equal(t, "other users are kept out", reserved.ReservesQueue || len(reserved.ReservedNodes) > 0, false)
}
