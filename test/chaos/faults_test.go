//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// expiry stands for YARN's ten minutes of patience with a node, an AM or an unused container.
const expiry = 15 * time.Second

// TestFaults has the faults take turns on one cluster, which is costly to start.
func TestFaults(t *testing.T) {
	// YARN demands that a key last for more than three expiries.
	millis, roll := fmt.Sprint(expiry.Milliseconds()), fmt.Sprint(3*expiry.Seconds()+1)
	cluster := rig.Start(t, rig.Options{YARNOnly: true, HA: true, ZooKeeperServers: 3, Settings: map[string]string{
		"yarn.am.liveness-monitor.expiry-interval-ms":                            millis,
		"yarn.nm.liveness-monitor.expiry-interval-ms":                            millis,
		"yarn.resourcemanager.rm.container-allocation.expiry-interval-ms":        millis,
		"yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs":     roll,
		"yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs":        roll,
		"yarn.resourcemanager.container-tokens.master-key-rolling-interval-secs": roll,

		// This is Hadoop's default, which the rig raises.
		"yarn.resourcemanager.am.max-attempts": "2",
		// Otherwise the check is left to cgroups, and does nothing.
		"yarn.nodemanager.vmem-check-enabled":       "true",
		"yarn.nodemanager.resource.memory.enforced": "false",
	}})
	for _, fault := range []struct {
		name, config string
		test         func(*scenario)
	}{
		{name: "None", test: func(s *scenario) { s.open().survive(time.Now) }},
		{name: "AMKilled", test: func(s *scenario) { s.open().survive(s.killMaster) }},
		{name: "AMFrozen", test: masterFrozen},
		{name: "AMKilledTwice", test: masterKilledTwice, config: "am: {failure-window: 1h}"},
		{name: "AMAndOnlyServerKilled", test: masterAndOnlyServerKilled},
		{name: "AMAndOnlyServerKilledWithNoCachedBinary", test: masterAndOnlyServerKilledWithNoCachedBinary},
		{name: "LeadingServerKilled", test: leadingServerKilled},
		{name: "ZooKeeperLeaderKilled", test: zooKeeperLeaderKilled},
		{name: "ZooKeeperCutOff", test: zooKeeperCutOff},
		{name: "GangHeld", test: gangHeld},
		{name: "VirtualMemory", test: virtualMemory},
		{name: "NodeStalled", test: nodeStalled},
		{name: "NodeStalledForLong", test: nodeStalledForLong},
		{name: "NodeManagerKilled", test: nodeManagerKilled},
		{name: "RMFailover", test: rmFailover},
		{name: "RMRestarted", test: rmRestarted},
		{name: "KeysRolled", test: keysRolled},
	} {
		t.Run(fault.name, func(t *testing.T) { fault.test(newScenario(t, cluster, harness.Options{Config: fault.config})) })
	}
}

func masterFrozen(s *scenario) {
	s.open().survive(func() time.Time {
		harness.Signal(s, s.steady.MasterPID(), syscall.SIGSTOP)
		return time.Now()
	})
}

// masterKilledTwice goes past YARN's cap on attempts, which ends every container.
func masterKilledTwice(s *scenario) {
	s.open(func(d *framework.Descriptor) { d.RetryPolicy.FancyRetryPolicy = true })
	s.killMaster()
	s.awaitResubmission(s.killMaster())
	ended := must.Get(s.api().History(s.Context(), s.steady.Name, client.HistoryOptions{}))(s).Frameworks[0]
	must.Equal(s, "the first application's exit code", *ended.ExitCode, framework.ExitAppAMDiagnosticsDeserializationFailed)
	s.close()
}

// masterAndOnlyServerKilled gives each node the binary first, so that the next AM needs no server.
func masterAndOnlyServerKilled(s *scenario) {
	s.submit("everywhere", s.describe(len(s.cluster.NodeHosts()), 3, "true")).AwaitExit(0)
	s.open().survive(func() time.Time {
		server, master := s.servers[0], s.steady.MasterPID()
		server.Kill()
		harness.Signal(s, master, syscall.SIGKILL)
		must.Eventually(s, "a second AM that runs", func() bool {
			id := *s.before.Status.ApplicationID
			return len(must.Get(s.rm.Attempts(s.Context(), id))(s)) == 2 &&
				must.Get(s.rm.Application(s.Context(), id))(s).State == yarn.ApplicationRunning
		})
		restarted := time.Now()
		server.Start()
		return restarted
	})
}

// masterAndOnlyServerKilledWithNoCachedBinary leaves the next AM nowhere to get its binary, for
// longer than YARN waits for an AM.
func masterAndOnlyServerKilledWithNoCachedBinary(s *scenario) {
	s.open().survive(func() time.Time {
		server, master := s.servers[0], s.steady.MasterPID()
		server.Kill()
		for _, cached := range must.Get(filepath.Glob(filepath.Join(s.cluster.Dir(), "nm*/local/filecache/*/*")))(s) {
			must.Succeed(s, os.Remove(cached))
		}
		harness.Signal(s, master, syscall.SIGKILL)
		must.Eventually(s, "a third attempt", func() bool {
			id := *s.before.Status.ApplicationID
			if report := must.Get(s.rm.Application(s.Context(), id))(s); report.State.Ended() {
				s.Fatalf("the application has ended: %s", report.Diagnostics)
			}
			return len(must.Get(s.rm.Attempts(s.Context(), id))(s)) >= 3
		})
		restarted := time.Now()
		server.Start()
		return restarted
	})
}

func leadingServerKilled(s *scenario) {
	leader := s.servers[0]
	leader.AwaitLead()
	s.servers = append(s.servers, leader.StartPeer())
	acknowledged := s.open().submit("acknowledged", s.describe(1, 1, "true"))
	killed := time.Now()
	leader.Kill()
	later := s.submit("later", s.describe(1, 1, "true"))
	s.awaitControl(killed)
	s.requireFree(later.AwaitExit(0))
	s.recovered("a new job ended", killed)
	s.requireFree(acknowledged.AwaitExit(0))
	s.close()
}

func zooKeeperLeaderKilled(s *scenario) {
	s.open().survive(func() time.Time { return s.crash(must.Get(s.cluster.ZooKeeperLeader(s.Context()))(s)) })
}

// zooKeeperCutOff drops the traffic of the server and the AMs until their sessions are over.
func zooKeeperCutOff(s *scenario) {
	server, link := s.servers[0], startRelay(s.T, s.cluster.ZooKeeperHosts())
	server.Stop()
	server.Flags[slices.Index(server.Flags, "--zookeeper")+1] = strings.Join(link.addresses, ",")
	server.Start()
	conn := server.ZooKeeper()
	hasLeader := func() bool {
		exists, _, err := conn.Exists(server.Root + "/Leader")
		must.Succeed(s, err)
		return exists
	}
	s.open().survive(func() time.Time {
		master := s.steady.MasterPID()
		must.Equal(s, "a server leads", hasLeader(), true)
		mend := link.cut(s.Context())
		must.Eventually(s, "the server's session to expire", func() bool { return !hasLeader() })
		// The AM's session began to run out at the same time. YARN's patience must run out too.
		time.Sleep(expiry)
		must.Equal(s, "the AM is alive", harness.Alive(master), true)
		mend()
		return time.Now()
	})
}

// gangHeld has a gang wait for its last GPU with no container. It then waits for a source with
// all of them, until YARN would have taken unused ones back.
func gangHeld(s *scenario) {
	const freeGPUs = 6
	sending, finish := context.WithCancel(s.Context())
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for pace.Sleep(sending, time.Second) == nil {
			fmt.Fprintln(w, "more")
			_ = http.NewResponseController(w).Flush() // A reader that has gone fails its task.
		}
	}))
	defer source.Close()
	defer finish()
	s.open()
	blocker := s.submit("blocker", s.describe(1, 1, forever))
	blocker.AwaitRunning(1)
	gang := s.submit("gang", s.describe(freeGPUs, 1, forever, func(d *framework.Descriptor) {
		d.Platform.GangAllocation = true
		d.TaskRoles["worker"].TaskService.SourceLocations = []string{source.URL + "/slow.txt"}
	}))
	queued := gang.Await("its reason", func(now client.Snapshot) bool { return strings.Contains(now.Status.WaitingReason, "only 5 of the 6") })
	must.Equal(s, "the gang's application", queued.Status.ApplicationID, nil)
	blocker.Stop()
	waiting := gang.Await("all containers", func(now client.Snapshot) bool { return len(harness.Containers(now.Tasks)) == freeGPUs })

	time.Sleep(2 * expiry)
	must.Equal(s, "the gang's starts", strings.Count(s.witness.File("starts"), gang.Name), 0)
	finished := time.Now()
	finish()
	gang.AwaitRunning(freeGPUs)
	s.recovered("the gang ran", finished)
	running := gang.Snapshot()
	s.requireFree(running)
	for _, container := range harness.Containers(waiting.Tasks) {
		must.Equal(s, "it still has "+container, slices.Contains(harness.Containers(running.Tasks), container), true)
	}
	for task := range s.starts {
		s.awaitStarts(task)
	}
	s.close()
}

// virtualMemory shows what the check costs those who ask for too little. That it
// spares the others is shown by every case, since it is always on.
func virtualMemory(s *scenario) {
	s.open()
	smallTask, smallMaster := s.describe(1, 1, forever), s.describe(1, 0, forever)
	smallTask.TaskRoles["worker"].TaskService.Resource.MemoryMB = 256
	smallMaster.Platform.AMResource.MemoryMB = 256
	for name, test := range map[string]struct {
		descriptor *framework.Descriptor
		code       int
	}{
		"small-task":   {smallTask, framework.ExitContainerVirtualMemoryExceeded},
		"small-master": {smallMaster, framework.ExitAppAMDiagnosticsDeserializationFailed},
	} {
		s.submit(name, test.descriptor).AwaitExit(test.code)
		must.Contain(s, s.api().Output("status", name), "yarn.nodemanager.vmem-check-enabled")
		// The check may come before the command starts, or after.
		task := name + "-worker-0"
		if !strings.Contains(s.witness.File("starts"), task) {
			delete(s.starts, task)
		}
	}
	s.close()
}

// nodeStalled freezes the node that Heddle would choose for the next task, for less than the expiry.
func nodeStalled(s *scenario) {
	plan := must.Get(s.open().api().DryRun(s.Context(), "next", s.describe(1, 1, forever)))(s)
	thaw := s.freeze(s.nodeManager(plan.Placements[0].Host))
	s.awaitControl(time.Now())
	thaw()
	s.close()
}

func nodeStalledForLong(s *scenario) {
	task, node := s.open().bystander()
	thaw := s.freeze(node)
	s.awaitRerun(time.Now(), task)
	thaw()
	must.Succeed(s, s.cluster.Ready(s.Context()))
	s.survive(time.Now)
}

// nodeManagerKilled leaves the node's containers running, with only the AM to end them.
func nodeManagerKilled(s *scenario) {
	task, node := s.open().bystander()
	s.awaitRerun(s.crash(node), task)
	s.survive(func() time.Time { return s.restart(node) })
}

func (s *scenario) activeRM() rig.Daemon {
	return must.Get(s.cluster.ActiveResourceManager(s.Context()))(s)
}

func rmFailover(s *scenario) {
	s.open().survive(func() time.Time { return s.crash(s.activeRM()) })
}

func rmRestarted(s *scenario) {
	s.open().survive(func() time.Time {
		s.crash(rig.ResourceManager(1))
		s.crash(rig.ResourceManager(2))
		return s.restart(rig.ResourceManager(1))
	})
}

// keysRolled waits until the keys behind the AM's first tokens are two generations old.
func keysRolled(s *scenario) {
	s.open()
	log := s.cluster.LogFile(s.activeRM())
	earlier := len(must.Get(os.ReadFile(log))(s))
	for _, manager := range []string{"AMRMTokenSecretManager", "NMTokenSecretManagerInRM", "RMContainerTokenSecretManager"} {
		must.Eventually(s, "two new keys of "+manager, func() bool {
			return strings.Count(string(must.Get(os.ReadFile(log))(s)[earlier:]), manager+": Activating next master key") >= 2
		})
	}
	master := s.steady.MasterPID()
	s.awaitControl(time.Now())
	// Only a new connection shows the AM's token, and a failover forces one.
	s.awaitControl(s.crash(s.activeRM()))
	must.Equal(s, "the AM's process", s.steady.MasterPID(), master)
	s.close()
}
