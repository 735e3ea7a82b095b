//go:build linux

package embedded_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/embedded"
	"github.com/heddle/heddle/internal/embedded/fairscheduler"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// The node has room for 16 small containers.
const weightedQueues = `<queue name="develop"><weight>2</weight></queue><queue name="sales"/><queue name="qa"/>`

// team keeps a process running in every container that it is granted.
type team struct {
	*master
	started int
}

func (c *cluster) join(queue string, demand int) *team {
	joined := &team{master: c.run(yarn.Submission{Queue: queue})}
	joined.ask(demand, anywhere)
	joined.work()
	return joined
}

// work makes one heartbeat, and returns the containers that run, oldest first.
func (m *team) work() []yarn.Container {
	m.beat(yarn.AllocateRequest{})
	for ; m.started < len(m.granted); m.started++ {
		m.launch(m.granted[m.started], "exec sleep 600")
	}
	return slices.DeleteFunc(slices.Clone(m.granted), func(c yarn.Container) bool { return m.completed[c.ID].ID != "" })
}

func holdings(teams ...*team) (counts []int) {
	for _, m := range teams {
		counts = append(counts, len(m.work()))
	}
	return counts
}

func TestWeightedQueuesSettleAtTheirWeights(t *testing.T) {
	c := start(t, ticking, allocations(t, weightedQueues))
	teams := []*team{c.join("qa", 50), c.join("sales", 50), c.join("develop", 50)}
	must.Equal(t, "what the first to come holds", holdings(teams...), []int{16, 0, 0})

	// Nothing is preempted: the shares move only as tasks end. They stay put once they are right.
	for range 2 {
		for _, m := range teams {
			for _, container := range m.work() {
				m.release(container)
				m.completion(container)
			}
		}
		must.Equal(t, "what qa, sales and develop hold", holdings(teams...), []int{4, 4, 8})
	}
	develop, _ := must.Get(c.Scheduler(t.Context()))(t).Find("root.develop")
	must.Equal(t, "develop's use as reported", develop.Used.MemoryMB, 1024)
}

func TestAnIdleQueuesShareIsLentAndTakenBack(t *testing.T) {
	const wait = 400 * time.Millisecond
	registry := prometheus.NewRegistry()
	c := start(t, ticking, allocations(t, weightedQueues+`
		<defaultFairSharePreemptionTimeout>0</defaultFairSharePreemptionTimeout>
		<defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>`),
		func(config *embedded.Config) {
			config.Scheduler = new(configs.DefaultScheduler())
			config.Scheduler.WaitBeforeKill = wait
			config.Metrics = registry
		})
	borrower := c.join("sales", 16)
	must.Equal(t, "what is lent", holdings(borrower), []int{16})

	asked := time.Now()
	owner := c.join("qa", 16)
	must.Eventually(t, "a container to be taken", func() bool { return len(borrower.work()) < 16 })
	must.Equal(t, "its warning was over by then", time.Since(asked) >= wait, true)
	must.Eventually(t, "equal shares", func() bool { return slices.Equal(holdings(borrower, owner), []int{8, 8}) })
	must.Equal(t, "the number of victims", len(borrower.completed), 8)
	for id, status := range borrower.completed {
		must.Equal(t, "a victim's status", status.ExitStatus, -102)
		must.Equal(t, "the victim was warned", borrower.warned[id], true)
	}

	observed := map[string]bool{}
	for _, family := range must.Get(registry.Gather())(t) {
		metric := family.GetMetric()[0]
		observed[family.GetName()] = metric.GetHistogram().GetSampleCount() > 0 || metric.GetCounter().GetValue() >= 8
	}
	must.Equal(t, "the metrics", observed, map[string]bool{
		"heddle_scheduler_node_update_duration_seconds":  true,
		"heddle_scheduler_assignment_duration_seconds":   true,
		"heddle_scheduler_share_update_duration_seconds": true,
		"heddle_scheduler_containers_granted_total":      true,
		"heddle_scheduler_containers_preempted_total":    true,
	})
}

func TestARunningLimitHoldsAMasterAndSaysSo(t *testing.T) {
	c := start(t, allocations(t, `<queue name="solo"><maxRunningApps>1</maxRunningApps></queue>`))
	first := c.run(yarn.Submission{Queue: "solo"})
	first.startTask(anywhere)
	second := c.submit(yarn.Submission{Queue: "solo"})
	c.restart()
	c.master(first.ApplicationID, 2)
	must.Contain(t, c.await(second, yarn.ApplicationAccepted).Diagnostics, "root.solo", "maxRunningApps")
	_, launched := c.attempts.Load(attemptKey{second, 2})
	must.Equal(t, "the held AM was launched", launched, false)
	must.Succeed(t, c.Kill(t.Context(), first.ApplicationID, ""))
	c.master(second, 2)
}

func TestTheAllocationFileIsReloaded(t *testing.T) {
	capped := func(mb int) string {
		return fmt.Sprintf(`<queue name="lab"><maxResources>memory-mb=%d, vcores=16</maxResources></queue>`, mb)
	}
	c := start(t, ticking, allocations(t, capped(128)))
	lab := c.join("lab", 4)
	must.Equal(t, "the containers under the first limit", holdings(lab), []int{1})
	must.Contain(t, c.app(lab.ApplicationID).Diagnostics, "root.lab", "maxResources")

	writeAllocations(t, c.config.AllocationFile, capped(256))
	must.Eventually(t, "the new limit", func() bool { return len(lab.work()) == 2 })

	writeAllocations(t, c.config.AllocationFile, "\n<queue name='lab'><weight>heavy</weight></queue>")
	must.Eventually(t, "the complaint", func() bool { return c.logged("earlier settings stay in force") })
	must.Contain(t, c.expect(http.StatusBadRequest, "POST /queues/reload", secret, ""), "line 3", "heavy")
	must.Equal(t, "the containers under the bad file", holdings(lab), []int{2})

	writeAllocations(t, c.config.AllocationFile, capped(384)+"<minMaps>1</minMaps>")
	must.Contain(t, c.expect(http.StatusOK, "POST /queues/reload", secret, ""), "minMaps")
	must.Equal(t, "the containers as soon as the call returns", holdings(lab), []int{3})
}

func TestABadAllocationFileStopsTheStart(t *testing.T) {
	config := baseConfig(t.TempDir())
	allocations(t, "<queue>")(&config)
	startFails(t, config, config.AllocationFile, "line ")
	must.Succeed(t, os.Remove(config.AllocationFile))
	startFails(t, config, config.AllocationFile, "no such file")
}

func TestAnApplicationWhoseQueueBecameAParentIsPlacedAgain(t *testing.T) {
	c := start(t, allocations(t, ""))
	first := c.run(yarn.Submission{User: "alice"})
	running := first.startTask(anywhere)
	writeAllocations(t, c.config.AllocationFile, `<queue name="alice"><queue name="x"/></queue>
		<queuePlacementPolicy><rule name="default" queue="root.rest"/></queuePlacementPolicy>`)
	c.restart()
	second := c.master(first.ApplicationID, 2)
	must.Equal(t, "the queue", second.welcome.Queue, "root.rest")
	must.Equal(t, "the containers", second.welcome.Containers, []yarn.Container{running.Container})
}

func TestQueueACLs(t *testing.T) {
	c := start(t, allocations(t, `<queue name="root"><aclSubmitApps> </aclSubmitApps><aclAdministerApps> </aclAdministerApps>
		<queue name="lab"><aclSubmitApps>alice,bob</aclSubmitApps><aclAdministerApps>carol</aclAdministerApps></queue></queue>`))
	must.Contain(t, c.await(c.submit(yarn.Submission{User: "dave", Queue: "lab"}), yarn.ApplicationFailed).Diagnostics, "dave", "root.lab")

	reply := c.expect(http.StatusOK, "GET /queue-acls?user.name=bob", "", "")
	must.Equal(t, "bob's access", decode[struct{ Queues []fairscheduler.QueueAccess }](t, reply).Queues,
		[]fairscheduler.QueueAccess{{Queue: "root"}, {Queue: "root.lab", Submit: true}})
	for query, want := range map[string]bool{"user=bob": true, "user=dave": false, "user=bob&queue-acl-type=administer_queue": false} {
		reply = c.expect(http.StatusOK, "GET /queues/lab/access?"+query, "", "")
		must.Equal(t, query, decode[struct{ Allowed bool }](t, reply).Allowed, want)
	}

	for killer, allowed := range map[string]bool{"alice": true, "bob": false, "carol": true} {
		id := c.submit(yarn.Submission{User: "alice", Queue: "lab"})
		must.Equal(t, killer+" may kill alice's application", c.As(killer).Kill(t.Context(), id, "") == nil, allowed)
		must.Equal(t, "it has ended", c.app(id).State.Ended(), allowed)
	}
}
