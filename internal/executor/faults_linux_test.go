package executor

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/executortest"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const (
	// hider leaves a daemon that has also dropped its variables and descriptors.
	hider    = `(env -i setsid bash -c 'for fd in /proc/$$/fd/*; do eval "exec ${fd##*/}>&-"; done; echo $$ >daemon.pid; exec sleep 600' &); `
	toFinish = "until [ -e finish ]; do sleep 0.01; done; "
)

// startWithDaemon returns a container whose command runs, and the pid of that command's daemon.
func startWithDaemon(t *testing.T, then string, env ...string) (*executortest.Container, int) {
	t.Helper()
	c := start(t, env...)
	c.Run(0, protocol.Spec{EntryPoint: hider + then, GPUs: 1, Grace: longGrace})
	c.AwaitPhase(0, protocol.Running)
	return c, pidIn(t, c, "daemon.pid")
}

func TestTheCommandOutlivesItsKeeper(t *testing.T) {
	t.Parallel()
	const script = "trap 'echo saved; exit 3' TERM; echo up; " + toFinish + "exit 7"
	for name, test := range map[string]struct {
		end    func(*testing.T, *executortest.Container)
		want   protocol.Exit
		output string
	}{
		"to its end": {
			func(t *testing.T, c *executortest.Container) { write(t, filepath.Join(c.Dir, "finish"), "") },
			protocol.Exit{Cause: protocol.Finished, Code: 7}, "up\n",
		},
		"to a graceful stop": {
			func(_ *testing.T, c *executortest.Container) {
				c.Order(protocol.Order{Want: protocol.Stop, Grace: longGrace})
			},
			protocol.Exit{Cause: protocol.Stopped, Code: 3}, "up\nsaved\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, stray := startWithDaemon(t, script)
			c.AwaitLog("stdout", "up")
			harness.Kill(t, c.KeeperPID())
			test.end(t, c)
			exit := c.AwaitExit(0)
			must.Equal(t, "cause", exit.Cause, test.want.Cause)
			must.Equal(t, "code", exit.Code, test.want.Code)
			must.Equal(t, "stdout", c.Log("stdout"), test.output)
			harness.AwaitGone(t, stray)

			must.Equal(t, "the next run's output", succeed(t, c, 1, protocol.Spec{EntryPoint: "echo ok", GPUs: 1}), "ok\n")
			harness.Kill(t, c.KeeperPID())
			must.Equal(t, "output after an idle keeper's death", succeed(t, c, 2, protocol.Spec{EntryPoint: "echo ok", GPUs: 1}), "ok\n")
		})
	}
}

func TestWithNoGuardTheCommandDiesWithItsKeeper(t *testing.T) {
	t.Parallel()
	c := start(t)
	must.Succeed(t, unix.Prlimit(c.PID, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: 1000, Max: 1000}, nil))
	c.Run(0, protocol.Spec{EntryPoint: daemon + forever})
	stray := pidIn(t, c, "daemon.pid")
	harness.Kill(t, c.KeeperPID())
	must.Equal(t, "cause", c.AwaitExit(0).Cause, protocol.KeeperLost)
	must.Equal(t, "daemon alive", harness.Alive(stray), false)
}

func TestAKilledGuardIsReplaced(t *testing.T) {
	t.Parallel()
	for name, then := range map[string]func(*testing.T, *executortest.Container){
		"the command dies with its executor and keeper": func(t *testing.T, c *executortest.Container) {
			harness.KillTogether(t, c.PID, c.KeeperPID())
		},
		"the command outlives its keeper": func(t *testing.T, c *executortest.Container) {
			harness.Kill(t, c.KeeperPID())
			write(t, filepath.Join(c.Dir, "finish"), "")
			must.Equal(t, "code", c.AwaitExit(0).Code, 7)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, stray := startWithDaemon(t, toFinish+"exit 7")
			for range 2 {
				harness.Kill(t, harness.GuardOf(t, c.PID))
			}
			harness.GuardOf(t, c.PID)
			then(t, c)
			harness.AwaitGone(t, stray)
		})
	}
}

func TestNothingOutlivesTheExecutor(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"its keeper is killed": syscall.SIGKILL, "its keeper is suspended": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := executortest.NewNode()
			bystander, spared := startWithDaemon(t, forever)
			c, stray := startWithDaemon(t, forever, node)
			keeperPID, guard := c.KeeperPID(), harness.GuardOf(t, c.PID)
			harness.Suspend(t, c.PID)
			harness.Signal(t, keeperPID, signal)
			harness.Kill(t, c.PID)

			check := "! grep -s '^State:\\s[^ZX]' /proc/$(<" + c.Dir + "/daemon.pid)/status"
			succeed(t, start(t, node), 0, protocol.Spec{EntryPoint: check, GPUs: 1})
			harness.AwaitGone(t, stray, keeperPID, guard)
			must.Equal(t, "another container's daemon is alive", harness.Alive(spared), true)
			bystander.AwaitPhase(0, protocol.Running)
		})
	}
}

func TestAnExitIsReportedThoughAHelperWasSuspended(t *testing.T) {
	t.Parallel()
	for name, victim := range map[string]func(*executortest.Container) int{
		"the executor": func(c *executortest.Container) int { return c.PID },
		"the keeper":   (*executortest.Container).KeeperPID,
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := startWithDaemon(t, toFinish+"exit 7")
			harness.Signal(t, victim(c), syscall.SIGSTOP)
			write(t, filepath.Join(c.Dir, "finish"), "")
			must.Equal(t, "code", c.AwaitExit(0).Code, 7)
		})
	}
}

func TestAnOrderWakesASuspendedExecutorAndKeeper(t *testing.T) {
	t.Parallel()
	c, _ := startWithDaemon(t, forever)
	harness.Suspend(t, c.PID)
	harness.Signal(t, c.KeeperPID(), syscall.SIGSTOP)
	c.Order(protocol.Order{Want: protocol.Stop, Grace: longGrace})
	must.Equal(t, "cause", c.AwaitExit(0).Cause, protocol.Stopped)
}

func TestGPUIsNotReusedWhileADaemonLives(t *testing.T) {
	t.Parallel()
	locks := executortest.NewNode()
	first, second := start(t, locks), start(t, locks)
	first.Run(0, protocol.Spec{EntryPoint: daemon + forever, GPUs: framework.GPUsOf(0, 2)})
	pid := pidIn(t, first, "daemon.pid")

	// No signal wakes a keeper that a debugger holds. Only its share in the lock then keeps the
	// next container out.
	keeperPID := first.KeeperPID()
	harness.KillGuard(t, first.PID)
	thaw := harness.Freeze(t, keeperPID)
	harness.Kill(t, first.PID)
	second.Run(0, protocol.Spec{EntryPoint: "DAEMON=$(<" + first.Dir + "/daemon.pid); " + noDaemon, GPUs: framework.GPUsOf(2)})
	second.AwaitPhase(0, protocol.Preparing)
	succeed(t, start(t, locks), 0, protocol.Spec{EntryPoint: "true", GPUs: framework.GPUsOf(1)})
	second.AwaitPhase(0, protocol.Preparing)
	must.Equal(t, "daemon alive before the keeper wakes", harness.Alive(pid), true)

	thaw()
	must.Equal(t, "code of the check for the daemon", second.AwaitExit(0).Code, 0)
}

func TestTheExecutorEndsWithItsDataFolder(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*executortest.Container) []string{
		"it is deleted": func(c *executortest.Container) []string { return []string{filepath.Dir(c.AddressFile)} },
		"it is emptied": func(c *executortest.Container) []string { return []string{c.Dir, c.LogDir} },
	} {
		for state, then := range map[string]string{"has ended": "exit 7", "runs": forever} {
			t.Run(name+" while the command "+state, func(t *testing.T) {
				t.Parallel()
				c, stray := startWithDaemon(t, toFinish+then)
				keeperPID := c.KeeperPID()
				c.Close()
				write(t, filepath.Join(c.Dir, "finish"), "")
				if then != forever {
					harness.AwaitGone(t, stray)
				}
				for _, dir := range remove(c) {
					must.Eventually(t, dir+" to be removed", func() bool { return os.RemoveAll(dir) == nil })
				}
				must.Equal(t, "status", c.Wait(), 0)
				harness.AwaitGone(t, stray, keeperPID)
			})
		}
	}
}

func TestALongGraceDoesNotOutliveTheDataFolder(t *testing.T) {
	t.Parallel()
	c, stray := startWithDaemon(t, "trap '' TERM; echo $$ > deaf.pid; "+forever)
	deaf := pidIn(t, c, "deaf.pid")
	c.Close()
	must.Succeed(t, os.RemoveAll(filepath.Dir(c.AddressFile)))
	harness.AwaitGone(t, deaf, stray)
}

func TestTheExecutorOutwaitsAMovedDataFolder(t *testing.T) {
	t.Parallel()
	c, _ := startWithDaemon(t, toFinish+"rm -r $PWD; exit 7")
	data := filepath.Dir(c.AddressFile)
	must.Succeed(t, os.Rename(data, data+".moved"))
	write(t, filepath.Join(c.Dir, "finish"), "")
	c.AwaitExit(0)
	c.Close()
	must.Eventually(t, "three searches for an AM", func() bool { return c.Service.Lookups.Load() >= 3 })
	next := executortest.NewMaster(t)
	c.Service.Master.Store(next)
	must.Equal(t, "code", next.AwaitExit(0).Code, 7)
}
