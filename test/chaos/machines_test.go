//go:build chaos

package chaos

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server/deadmasters"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// TestMachines loses whole machines under YARN's default expiries. No wait lasts as long as
// those, so every recovery here is Heddle's own. The machines share /tmp, so where a lost rank
// lives on, its successor waits five seconds for its output folder, which it would not elsewhere.
func TestMachines(t *testing.T) {
	cluster := rig.Start(t, rig.Options{YARNOnly: true, HA: true, Namespaces: true, Settings: map[string]string{
		"yarn.resourcemanager.am.max-attempts": "2", // This is Hadoop's default, which the rig raises.
	}})
	run := func(name, config string, test func(*scenario)) {
		t.Run(name, func(t *testing.T) { test(newScenario(t, cluster, harness.Options{Config: config})) })
	}
	run("AMAloneKilled", "", func(s *scenario) { masterAloneLost(s, killed) })
	run("AMAloneCutOff", "", func(s *scenario) { masterAloneLost(s, cutOff) })
	run("AMPausedOnALiveNode", "", masterPausedOnALiveNode)
	run("AMOutlivesItsNodeManager", "", masterOutlivesItsNodeManager)
	run("AMHasNoAttemptLeft", "am: {max-attempts: 1}", masterHasNoAttemptLeft)
	for _, c := range []gangCase{
		{"RankKilledWithASpare", killed, spare, false},
		{"RankVanishedWithASpare", vanished, spare, false},
		{"RankFrozenWithASpare", frozen, spare, false},
		{"RankKilledInAnElasticGang", killed, elastic, false},
		{"RankCutOffInAnElasticGang", cutOff, elastic, false},
		{"RankKilledWithRoomElsewhere", killed, room, false},
		{"RankCutOffWithRoomElsewhere", cutOff, room, false},
		{"AMAndRankKilledWithASpare", killed, spare, true},
		{"AMAndRankVanishedWithASpare", vanished, spare, true},
		{"AMAndRankCutOffWithASpare", cutOff, spare, true},
		{"AMAndRankKilledInAnElasticGang", killed, elastic, true},
		{"AMAndRankFrozenWithRoomElsewhere", frozen, room, true},
	} {
		run(c.name, "", c.run)
	}
	run("AMAloneKilledAfterAFailover", "", func(s *scenario) {
		s.crash(s.activeRM())
		must.Succeed(s, s.cluster.Ready(s.Context()))
		masterAloneLost(s, killed)
	})
}

// A loss befalls a machine with all its processes. It returns how to bring the machine back.
type loss func(s *scenario, node rig.Daemon) (undo func())

// killed leaves the kernel, which refuses connections at once.
func killed(s *scenario, node rig.Daemon) func() {
	pids := s.containersOn(node)
	// Otherwise some would live long enough to report the others' end.
	for _, pid := range append(pids, s.cluster.PID(node)) {
		_ = syscall.Kill(pid, syscall.SIGSTOP) // It may have ended.
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	s.crash(node)
	return func() { s.restart(node) }
}

// cutOff leaves the processes running.
func cutOff(s *scenario, node rig.Daemon) func() {
	must.Succeed(s, s.cluster.CutOff(node))
	reconnect := func() { must.Succeed(s, s.cluster.Reconnect(node)) }
	s.Cleanup(reconnect)
	return reconnect
}

// vanished is a loss of power: no peer is told.
func vanished(s *scenario, node rig.Daemon) func() {
	reconnect, restart := cutOff(s, node), killed(s, node)
	return func() {
		reconnect()
		restart()
	}
}

// frozen leaves the kernel, which keeps connections open and accepts new ones.
func frozen(s *scenario, node rig.Daemon) func() {
	thaws := []func(){s.freeze(node)}
	for _, pid := range s.containersOn(node) {
		thaws = append(thaws, harness.Freeze(s, pid))
	}
	return func() {
		for _, thaw := range thaws {
			thaw()
		}
	}
}

// containersOn lists the processes of a machine's containers.
func (s *scenario) containersOn(node rig.Daemon) []int {
	network := func(pid int) string {
		namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid)) // It may have ended.
		return namespace
	}
	machine := network(s.cluster.PID(node))
	return slices.DeleteFunc(s.api().ContainerPIDs(), func(pid int) bool { return network(pid) != machine })
}

func (s *scenario) application() yarn.Application {
	return must.Get(s.rm.Application(s.Context(), *s.before.Status.ApplicationID))(s)
}

func (s *scenario) masterHost() string {
	host, _, _ := strings.Cut(s.application().AMNode, ":")
	return host
}

func (s *scenario) requireMasters(count int) {
	s.Helper()
	must.Equal(s, "the application's AMs", len(must.Get(s.rm.Attempts(s.Context(), *s.before.Status.ApplicationID))(s)), count)
}

// openApartFromMaster is open, with no task on the AM's machine. It returns that machine.
func (s *scenario) openApartFromMaster() rig.Daemon {
	host := s.open().masterHost()
	if at := slices.IndexFunc(s.before.Tasks, func(task framework.TaskStatus) bool { return *task.Host == host }); at >= 0 {
		task := s.before.Tasks[at]
		must.Succeed(s, s.api().Migrate(s.Context(), s.steady.Name, *task.ContainerID, framework.NodeLevel))
		s.awaitRerun(time.Now(), task)
		s.steady.AwaitReported()
	}
	return s.nodeManager(host)
}

func masterAloneLost(s *scenario, lose loss) {
	node := s.openApartFromMaster()
	first, since := s.steady.MasterPID(), time.Now()
	undo := lose(s, node)
	must.Eventually(s, "the next AM's heartbeat", func() bool {
		report := s.application()
		return report.Pulse != 0 && strings.Contains(report.AMLogsURL, "_02_000001")
	})
	s.recovered("the next AM ran", since)
	s.awaitControl(since)
	must.Eventually(s, "the first AM's container to be released", func() bool { return s.application().Containers == 3 })
	must.Equal(s, "the warning", s.steady.Snapshot().Status.MasterWarning, "")
	undo()
	harness.AwaitGone(s, first)
	s.requireMasters(2)
	s.close()
}

// longEnough is several times what it takes to replace an AM whose machine has died.
const longEnough = 20 * time.Second

func masterPausedOnALiveNode(s *scenario) {
	s.open().survive(func() time.Time {
		thaw := harness.Freeze(s, s.steady.MasterPID())
		time.Sleep(longEnough)
		thaw()
		s.requireMasters(1)
		return time.Now()
	})
}

// masterOutlivesItsNodeManager also shows what a server does that cannot reach a healthy node.
func masterOutlivesItsNodeManager(s *scenario) {
	s.open().survive(func() time.Time {
		thaw := s.freeze(s.nodeManager(s.masterHost()))
		time.Sleep(longEnough)
		thaw()
		s.requireMasters(1)
		return time.Now()
	})
}

func masterHasNoAttemptLeft(s *scenario) {
	reconnect := cutOff(s, s.openApartFromMaster())
	s.steady.Await("the warning", func(now client.Snapshot) bool { return now.Status.MasterWarning != "" })
	must.Contain(s, s.api().Output("status", s.steady.Name), deadmasters.ObstaclePrefix, "am.max-attempts")
	reconnect()
	s.steady.Await("the warning to go", func(now client.Snapshot) bool { return now.Status.MasterWarning == "" })
	s.requireMasters(1)
	s.survive(time.Now)
}

// A remedy is what a gang of two has for a lost machine.
type remedy int

const (
	spare remedy = iota
	elastic
	room
)

type gangCase struct {
	name       string
	lose       loss
	remedy     remedy
	withMaster bool
}

func (c gangCase) run(s *scenario) {
	s.openGang(c.remedy)
	master := s.masterHost()
	lost := s.before.Tasks[slices.IndexFunc(s.before.Tasks, func(task framework.TaskStatus) bool { return (*task.Host == master) == c.withMaster })]
	node, size := s.nodeManager(*lost.Host), 2
	if c.remedy == elastic {
		size = 1
	}
	left, since := s.containersOn(node), time.Now()
	undo := c.lose(s, node)
	after := s.steady.Await("the gang to run without the machine", func(now client.Snapshot) bool {
		running := harness.Running(now)
		return len(running) == size && !slices.ContainsFunc(running, func(task framework.TaskStatus) bool {
			return *task.Host == *lost.Host || slices.ContainsFunc(s.before.Tasks, func(old framework.TaskStatus) bool { return old.PID == task.PID })
		})
	})
	s.recovered("the gang ran again", since)
	if c.remedy == spare {
		must.Equal(s, "the lost rank's container", *after.Tasks[lost.TaskIndex].ContainerID, s.before.Status.Spares[0].ContainerID)
	}

	undo()
	returned := time.Now()
	harness.AwaitGone(s, left...)
	s.recovered("the machine's processes were gone", returned)
	must.Succeed(s, s.cluster.Ready(s.Context()))
	now := s.steady.Snapshot()
	must.Equal(s, "the tasks", harness.Identities(harness.Running(now)), harness.Identities(harness.Running(after)))
	must.Equal(s, "the job's applications", now.FrameworkAttempt, s.before.FrameworkAttempt)
	must.Equal(s, "the warning", now.Status.MasterWarning, "")
	s.requireFree(now)
	s.requireMasters(map[bool]int{false: 1, true: 2}[c.withMaster])
	s.requireNoTrace()
	must.Equal(s, "the starts", len(strings.Fields(s.witness.File("starts"))), 2+size)
	// Only a copy that was out of reach may have lived beside its successor. Machines do not share ports.
	for clash := range strings.Lines(s.witness.File("clashes")) {
		if !strings.HasSuffix(clash, fmt.Sprintf(" of steady-worker-%d\n", lost.TaskIndex)) && !strings.Contains(clash, " of port-") {
			s.Error(clash)
		}
	}
}

// openGang starts two ranks while only two machines are up, so that one shares the AM's.
// The third then comes up, unless the gang is to shrink.
func (s *scenario) openGang(with remedy) {
	third := rig.NodeManager(3)
	must.Succeed(s, s.cluster.Stop(third))
	s.Cleanup(func() {
		if !s.cluster.Running(third) {
			s.restart(third)
		}
	})
	s.steady = s.submit("steady", s.describe(2, 3, forever, func(d *framework.Descriptor) {
		d.Runtime = framework.PyTorch
		switch role := d.TaskRoles["worker"]; with {
		case spare:
			role.SpareTaskNumber = 1
		case elastic:
			role.MinTaskNumber = 1
			role.GrowAfterSec = new(3600)
		}
	}))
	s.steady.AwaitRunning(2)
	if with != elastic {
		s.restart(third)
		must.Succeed(s, s.cluster.Ready(s.Context()))
	}
	s.before = s.steady.Await("its spare", func(now client.Snapshot) bool {
		return with != spare || len(now.Status.Spares) == 1 && now.Status.Spares[0].Ready
	})
	s.steady.AwaitReported()
	for _, spare := range s.before.Status.Spares {
		must.Eventually(s, "the RM to hear of the spare", func() bool { return s.cluster.KnowsRunning(spare.ContainerID) })
	}
}
