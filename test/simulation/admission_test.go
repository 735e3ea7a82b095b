package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/must"
)

// waitingReason is the AM's, or else the service's.
func (c cluster) waitingReason(name string) string {
	if status := c.status(name); status.FrameworkState == framework.FrameworkWaiting {
		return status.WaitingReason
	}
	return c.job(name).WaitingReason
}

func (c cluster) requireNoApplication(name string) {
	c.t.Helper()
	if status := c.status(name); status.FrameworkState != framework.FrameworkWaiting || status.ApplicationID != nil {
		c.t.Fatalf("%s is %s, want it to wait without an application", name, status.FrameworkState)
	}
}

func (c cluster) reservations() []ledger.PendingJob {
	all := must.Get(ledger.New(c.Store.Ledger()).PendingJobs(c.ctx, time.Now()))(c.t)
	return slices.DeleteFunc(all, func(job ledger.PendingJob) bool { return !job.Reserves() })
}

// mixJob is a gang.
type mixJob struct {
	name        string
	tasks, gpus int
	// fitsSince is when it was first seen to wait although nothing was in its way.
	fitsSince time.Time
}

// mix is three users' gangs, impossible jobs and small jobs, under Heddle's own faults.
type mix struct {
	cluster
	random *rand.Rand
	jobs   []*mixJob
}

// idleLimit covers a change of leader, and room that is kept for an admitted job in vain.
const idleLimit = time.Minute

func TestNoJobThatFitsWaitsForEver(t *testing.T) {
	const seedsPerMix = 25
	for seed := *firstSeed; seed <= *firstSeed+*seeds/seedsPerMix; seed++ {
		simulateCase(t, fmt.Sprint("seed ", seed), smallCluster(seed), func(c cluster) {
			m := &mix{cluster: c, random: rand.New(rand.NewPCG(seed, 1))}
			for range 16 {
				m.submit()
				m.watch(time.Duration(m.random.IntN(4)) * time.Second)
				if m.random.IntN(6) == 0 {
					faults := []Fault{Crash, Crash, ExpireSession, CutStore, StopRM}
					c.Inject(faults[m.random.IntN(len(faults))], m.random.IntN, 15*time.Second)
				}
			}
			for deadline := time.Now().Add(20 * time.Minute); slices.ContainsFunc(m.jobs, m.isOwed); m.watch(2 * time.Second) {
				if time.Now().After(deadline) {
					name := m.jobs[slices.IndexFunc(m.jobs, m.isOwed)].name
					c.t.Fatalf("%s has not finished: %s", name, c.waitingReason(name))
				}
			}
			for _, job := range m.jobs {
				if m.isPossible(job) {
					c.awaitExit(job.name, 0)
				} else {
					c.awaitReason(job.name, "ever")
					c.requireNoApplication(job.name)
				}
			}
			c.await("the end of the reservations", func() bool { return len(c.reservations()) == 0 })
		})
	}
}

func (m *mix) submit() {
	shapes := [][2]int{{1, 0}, {1, 1}, {1, 1}, {1, 2}, {1, 4}, {3, 2}, {3, 3}, {4, 4}, {12, 1}, {1, 5}, {5, 3}, {17, 1}}
	shape := shapes[m.random.IntN(len(shapes))]
	job := &mixJob{name: fmt.Sprint("job-", len(m.jobs)), tasks: shape[0], gpus: shape[1]}
	m.jobs = append(m.jobs, job)
	top := fmt.Sprintf("%s\nuser: {name: user%d}", pytorch, m.random.IntN(3))
	m.put(job.name, oneRole(top, job.tasks, job.gpus, "", fmt.Sprint("entryPoint: work=", 2+m.random.IntN(20))))
}

func (m *mix) isOwed(job *mixJob) bool {
	return m.isPossible(job) && m.status(job.name).FrameworkState != framework.FrameworkCompleted
}

func (m *mix) isPossible(job *mixJob) bool { return m.fits(job, func(*node) int64 { return 0 }) }

func (m *mix) fits(job *mixJob, taken func(*node) int64) bool {
	if job.gpus == 0 {
		return true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	room := 0
	for _, n := range m.nodes {
		room += int(m.config.NodeSize.GPUs-taken(n)) / job.gpus
	}
	return room >= job.tasks
}

// watch lets time pass, and fails if a job waits for long beside room that is free and not reserved.
func (m *mix) watch(d time.Duration) {
	time.Sleep(d)
	var reserved []string
	for _, reservation := range m.reservations() {
		reserved = append(reserved, reservation.ReservedNodes...)
	}
	taken := func(n *node) int64 {
		if slices.Contains(reserved, n.host) {
			return m.config.NodeSize.GPUs
		}
		return n.used.GPUs
	}
	for _, job := range m.jobs {
		switch {
		case m.status(job.name).FrameworkState != framework.FrameworkWaiting || !m.fits(job, taken):
			job.fitsSince = time.Time{}
		case job.fitsSince.IsZero():
			job.fitsSince = time.Now()
		case time.Since(job.fitsSince) > idleLimit:
			m.t.Fatalf("%s has fitted for %s, and waits: %s", job.name, idleLimit, m.waitingReason(job.name))
		}
	}
}

func TestANewLeaderKeepsAWaitingGangsReservation(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		vacate := c.occupy(1)
		c.put("the-gang", oneRole(pytorch, c.config.Nodes, 4, "", "entryPoint: work=5"))
		c.await("the reservation", func() bool { return len(c.reservations()) == 1 })
		c.put("the-small", oneRole("", 1, 2, "", "entryPoint: work=5"))
		c.awaitReason("the-small", "kept for the older job the-gang")
		c.Inject(func(w *World, _ func(int) int, _ time.Duration) {
			for _, s := range w.servers {
				s.crash()
			}
		}, nil, 0)
		time.Sleep(2 * reservationLife)
		c.requireNoApplication("the-small")
		vacate()
		gang, small := c.awaitExit("the-gang", 0), c.awaitExit("the-small", 0)
		if *small.ApplicationLaunchedTimestamp < *gang.ApplicationLaunchedTimestamp {
			c.t.Error("the small job has passed the gang")
		}
	})
}

func TestJobsPassAGangThatAnEndlessTaskHoldsUp(t *testing.T) {
	gangs := map[string]func(c cluster){
		"that waits for admission": func(c cluster) {
			c.put("the-gang", oneRole(pytorch, c.config.Nodes, 4, "", "entryPoint: work=5"))
		},
		"whose AM waits": func(c cluster) {
			c.put("the-gang", oneRole(pytorch, 0, 4, "", "entryPoint: work=5"))
			c.await("its AM", func() bool { return c.status("the-gang").FrameworkState == framework.ApplicationRunning })
			c.put("the-gang", oneRole(pytorch, c.config.Nodes, 4, "", "entryPoint: work=5"))
		},
	}
	for name, submit := range gangs {
		config := smallCluster(1)
		config.Settings.ReservationTimeout = 2 * time.Minute
		simulateCase(t, name, config, func(c cluster) {
			vacate := c.occupy(1)
			submit(c)
			c.await("the reservation", func() bool { return len(c.reservations()) == 1 })
			c.put("the-pair", oneRole("", 1, 2, "", "entryPoint: work=5"))
			c.put("the-small", oneRole("", 1, 1, "", "entryPoint: work=5"))
			c.awaitExit("the-small", 0)
			c.requireNoApplication("the-pair")
			c.awaitExit("the-pair", 0)
			vacate()
			c.awaitExit("the-gang", 0)
		})
	}
}

func TestAnOlderSweepStarvesNoGang(t *testing.T) {
	for name, edit := range map[string]func(*Config){
		"FairScheduler":     func(*Config) {},
		"CapacityScheduler": func(c *Config) { c.CapacityScheduler = true },
		"a capped queue":    func(c *Config) { c.CapacityScheduler, c.QueueMax = true, 13 },
		"a capped fair one": func(c *Config) { c.QueueMax = 13 },
	} {
		config := smallCluster(1)
		edit(&config)
		for _, gpus := range []int{1, 2, 4} {
			simulateCase(t, fmt.Sprint(name, ", tasks of ", gpus), config, func(c cluster) {
				c.put("the-sweep", oneRole("", 150/gpus, gpus, "", "entryPoint: work=20"))
				c.awaitReason("the-sweep", "tasks wait")
				time.Sleep(30 * time.Second)
				c.put("the-gang", oneRole(pytorch, c.config.Nodes, 3, "", "entryPoint: work=5"))
				c.awaitExit("the-gang", 0)
				must.Contain(c.t, c.waitingReason("the-sweep"), "tasks wait")
			})
		}
	}
}

func (c cluster) lastTaskIsDone(name string) bool {
	tasks := c.tasks(name, "worker")
	return tasks[len(tasks)-1].TaskState == framework.TaskCompleted
}

func TestTwoSweepsThatReserveStarveNoGang(t *testing.T) {
	for _, capacityScheduler := range []bool{false, true} {
		for _, hasAM := range []bool{false, true} {
			config := smallCluster(1)
			config.CapacityScheduler = capacityScheduler
			simulateCase(t, fmt.Sprint("CapacityScheduler: ", capacityScheduler, ", an AM: ", hasAM), config, func(c cluster) {
				if hasAM {
					c.put("the-gang", oneRole(pytorch, 0, 3, "", "entryPoint: work=5"))
				}
				for _, tasks := range []int{1, 20} {
					for i, name := range []string{"sweep-a", "sweep-b"} {
						c.Disturb(name)
						c.put(name, oneRole("", tasks, 4, "", fmt.Sprint("entryPoint: work=", 50+9*i)))
						time.Sleep(3 * time.Second)
					}
				}
				c.await("a sweep's reservation", func() bool { return len(c.reservations()) > 0 })
				c.put("the-gang", oneRole(pytorch, c.config.Nodes, 3, "", "entryPoint: work=5"))
				c.awaitExit("the-gang", 0)
				must.Equal(c.t, "whether a sweep is through", c.lastTaskIsDone("sweep-a") || c.lastTaskIsDone("sweep-b"), false)
			})
		}
	}
}

func TestASweepOfLongTasksReservesNothingWhileItMovesOn(t *testing.T) {
	config := smallCluster(1)
	config.CapacityScheduler, config.QueueMax = true, 13
	simulate(t, config, func(c cluster) {
		c.put("the-sweep", oneRole("", 12, 4, "", "entryPoint: work=100"))
		c.await("its first tasks", func() bool { return countIn(framework.TaskCompleted, c.tasks("the-sweep", "worker")) > 0 })
		for range 20 {
			time.Sleep(5 * time.Second)
			must.Equal(c.t, "the reservations", len(c.reservations()), 0)
		}
	})
}

func TestSmallJobsStarveNoLargeTaskOfASweep(t *testing.T) {
	for _, capacityScheduler := range []bool{false, true} {
		config := smallCluster(1)
		config.CapacityScheduler, config.Nodes = capacityScheduler, 2
		simulateCase(t, fmt.Sprint("CapacityScheduler: ", capacityScheduler), config, func(c cluster) {
			c.put("the-sweep", oneRole("", 1, 4, "", "entryPoint: serve"))
			c.awaitRunning("the-sweep", "worker", 1)
			c.Disturb("the-sweep")
			c.put("the-sweep", oneRole("", 2, 4, "", "entryPoint: work=5"))
			time.Sleep(20 * time.Second)
			for i := 0; i < 3 || !c.lastTaskIsDone("the-sweep"); i++ {
				if i == 30 {
					c.t.Fatal("the third task still waits:", c.waitingReason("the-sweep"))
				}
				if i == 2 {
					c.put("the-sweep", oneRole("", 3, 4, "", "entryPoint: work=5"))
				}
				c.put(fmt.Sprint("small-", i), oneRole("", 1, 1, "", "entryPoint: work=25"))
				time.Sleep(10 * time.Second)
			}
		})
	}
}

func TestASweepGoesOnIfAGangNeedsTheMemoryOfItsServers(t *testing.T) {
	const largeGang = pytorch + `
taskRoles:
  worker: {taskNumber: %d, taskService: {resource: {cpuNumber: 1, memoryMB: 50000, gpuNumber: 4}, entryPoint: work=5}}`
	for _, hasAM := range []bool{false, true} {
		simulateCase(t, fmt.Sprint("the gang has an AM: ", hasAM), smallCluster(1), func(c cluster) {
			c.put("the-sweep", `
taskRoles:
  ps: {taskNumber: 2, taskService: {resource: {cpuNumber: 1, memoryMB: 30000, gpuNumber: 0}, entryPoint: serve}}
  worker: {taskNumber: 60, taskService: {resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 1}, entryPoint: work=20}}`)
			c.awaitReason("the-sweep", "tasks wait")
			if hasAM {
				c.put("the-gang", fmt.Sprintf(largeGang, 0))
				c.await("its AM", func() bool { return c.job("the-gang").ApplicationID != "" })
			}
			c.put("the-gang", fmt.Sprintf(largeGang, c.config.Nodes))
			c.await("the sweep's last task", func() bool { return c.lastTaskIsDone("the-sweep") })
		})
	}
}

func TestAnOlderJobWhoseTasksNeedEachOtherPassesAReservation(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		vacate := c.occupy(1)
		tasks := 4 * c.config.Nodes
		c.put("the-older", oneRole("", tasks, 1, "", "entryPoint: serve"))
		c.awaitReason("the-older", "tasks wait")
		c.put("the-gang", oneRole(pytorch, c.config.Nodes, 4, "", "entryPoint: work=5"))
		c.await("the reservation", func() bool { return len(c.reservations()) == 1 })
		vacate()
		c.awaitRunning("the-older", "worker", tasks)
	})
}

// reservationLife is the service's. It must renew a reservation that lasts longer.
const reservationLife = 10 * time.Minute

func TestAJobThatIsEditedPastTheClusterGivesUpItsAM(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", oneRole(pytorch, 0, 4, retries(0), "entryPoint: work=5"))
		c.await("its AM", func() bool { return c.job("the-job").ApplicationID != "" })
		c.put("the-job", oneRole(pytorch, c.config.Nodes+1, 4, retries(0), "entryPoint: work=5"))
		c.await("the end of its application", func() bool { return c.status("the-job").FrameworkState == framework.FrameworkWaiting })
		c.awaitReason("the-job", "it can never start")
		c.requireNoApplication("the-job")
		c.put("the-job", oneRole(pytorch, c.config.Nodes, 4, retries(0), "entryPoint: work=5"))
		must.Equal(c.t, "the retries", c.awaitExit("the-job", 0).RetryState, framework.RetryState{})
	})
}
