package standby_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const saver = `import heavy, signal, sys, time
def save(*_):
    print("saving"); time.sleep(0.1); sys.exit(3)
signal.signal(signal.SIGTERM, save)
`

// restartWarm returns the pids of a restart's scripts, which were all standbys.
func (k *task) restartWarm(scripts int) []int {
	k.t.Helper()
	k.awaitReady()
	earlier := k.importers()
	pids := k.startHeld(scripts)
	for _, pid := range pids {
		must.Equal(k.t, "the script's process has imported before its run", slices.Contains(earlier, pid), true)
	}
	return pids
}

// standby returns the pid of the standby that was started last.
func (k *task) standby() int {
	k.t.Helper()
	k.awaitReady()
	return k.importers()[len(k.importers())-1]
}

func proc(t *testing.T, pid int, file string) string {
	return strings.Trim(string(must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)))(t)), "\x00\n")
}

func TestWarmRankIsFoundAndKilledLikeColdOne(t *testing.T) {
	t.Parallel()
	k := newTask(t, "python train.py", files{"train.py": "import heavy"})
	k.startHeld(1)
	pid := k.restartWarm(1)[0]
	k.Await("the rank's pid", func(r protocol.Report) bool { return r.PID == pid })
	must.Equal(t, "its command line", proc(t, pid, "cmdline"), "python\x00train.py")
	must.Contain(t, proc(t, pid, "environ"), "HEDDLE_RESTART_COUNT=1\x00")

	standby := k.standby()
	must.Equal(t, "the next standby's command line", proc(t, standby, "cmdline"), "standby\x00python")
	must.Equal(t, "its turn to be killed for memory", proc(t, standby, "oom_score_adj"), "1000")
	must.Equal(t, "its policy", must.Get(unix.SchedGetAttr(standby, 0))(t).Policy, unix.SCHED_BATCH)
	must.Succeed(t, syscall.Kill(pid, syscall.SIGKILL))
	must.Equal(t, "the exit code", k.AwaitExit(k.run).Code, 137)
	must.Equal(t, "the next rank", k.startHeld(1), []int{standby})
}

func TestSignalsReachRankThroughItsStandIn(t *testing.T) {
	t.Parallel()
	k := newTask(t, "python train.py & echo $! >started$HEDDLE_RESTART_COUNT; wait $!; echo status $?; exec sleep 600", files{"train.py": saver})
	k.startHeld(1)
	for signal, output := range map[syscall.Signal]string{syscall.SIGTERM: "saving\nstatus 3", syscall.SIGKILL: "status 137"} {
		pid, standIn := k.restartWarm(1)[0], 0
		// A warm script may be at its end before the shell has written the file.
		must.Eventually(t, "the stand-in's pid", func() bool {
			text, _ := os.ReadFile(fmt.Sprint(k.Dir, "/started", k.run))
			_, err := fmt.Sscan(string(text), &standIn)
			return err == nil
		})
		k.awaitReady()
		must.Succeed(t, syscall.Kill(standIn, signal))
		k.AwaitLog(tasklog.Name(k.run, tasklog.Stdout), output)
		must.Eventually(t, "the rank's end", func() bool { return !harness.Alive(pid) })
	}
}

func TestStopSignalsEachWarmRankOnceAndSparesStandbys(t *testing.T) {
	t.Parallel()
	k := newTask(t, "python train.py | cat; echo never", files{"train.py": saver})
	for rank := range 2 {
		k.spec.Processes = append(k.spec.Processes, protocol.Process{Rank: rank, Env: map[string]string{"HEDDLE_LOCAL_RANK": fmt.Sprint(rank)}})
	}
	k.startHeld(2)
	k.restartWarm(2)
	standby := k.standby()
	k.Order(protocol.Order{Run: k.run, Want: protocol.Stop, Grace: time.Hour})
	must.Equal(t, "the cause", k.AwaitExit(k.run).Cause, protocol.Stopped)
	output := k.Log(tasklog.Name(k.run, tasklog.Stdout))
	must.Equal(t, "the saves, and the later commands, in "+output, []int{strings.Count(output, "saving"), strings.Count(output, "never")}, []int{2, 0})
	must.Equal(t, "the standby lives", harness.Alive(standby), true)

	k.Order(protocol.Order{Want: protocol.Quit})
	k.Wait()
	must.Equal(t, "the standby outlives its container", harness.Alive(standby), false)
}

func TestLossOfStandbyOrKeeperHarmsNoRank(t *testing.T) {
	t.Parallel()
	k := newTask(t, "python train.py", files{"train.py": "import heavy"})
	k.startHeld(1)
	pid, first := k.restartWarm(1)[0], k.standby()
	must.Succeed(t, syscall.Kill(first, syscall.SIGKILL))
	must.Eventually(t, "another standby", func() bool { return k.standby() != first })
	last := k.standby()
	must.Succeed(t, syscall.Kill(k.KeeperPID(), syscall.SIGKILL))
	must.Eventually(t, "the executor's standing in", func() bool { return harness.ParentOf(t, pid) == k.PID })
	must.Succeed(t, syscall.Kill(pid, syscall.SIGUSR1))
	must.Equal(t, "the exit code", k.AwaitExit(k.run).Code, 128+int(syscall.SIGUSR1))

	got, _ := k.finish()
	must.Equal(t, "the next run", got, result{})
	must.Equal(t, "the old keeper's standby lives", harness.Alive(last), false)
}

func TestStandbysKeepWithinTheTasksMemory(t *testing.T) {
	t.Parallel()
	const grow = `import heavy, large, signal
signal.signal(signal.SIGUSR1, lambda *_: globals().update(more=b"x" * (330 << 20)))`
	k := newTask(t, "python train.py", files{"site/large.py": `DATA = b"x" * (100 << 20)`, "train.py": grow})
	k.spec.Standby.MemoryMB = 600
	pid := k.startHeld(1)[0]
	standby := k.standby()
	must.Succeed(t, syscall.Kill(pid, syscall.SIGUSR1))
	k.await("its giving way", func(w framework.Warmth) bool { return strings.Contains(w.NoStandby, "gave way") })
	must.Eventually(t, "the standby's end", func() bool { return !harness.Alive(standby) })
	_, warmth := k.finish()
	must.Contain(t, warmth.ColdStart, "the task's 600 MB")

	small := inContainer(t, k.env, "python train.py")
	small.write(files{"train.py": grow})
	small.spec.Standby.MemoryMB = 300
	small.startHeld(1)
	importers := small.importers()
	small.await("the lack of room", func(w framework.Warmth) bool { return strings.Contains(w.NoStandby, "no room for a standby") })
	must.Equal(t, "the imports", small.importers(), importers)
}

func TestSpareWarmsUpFromAnotherContainersRecipe(t *testing.T) {
	t.Parallel()
	const command = "cd sub && SETTING=$HEDDLE_CONTAINER_DIR python train.py"
	own := files{"sub/train.py": "import os, setting, ranked\nprint(ranked.RANK, setting.VALUE == os.environ['HEDDLE_CONTAINER_DIR'])"}
	rank := newTask(t, command, own)
	rank.write(files{"site/setting.py": "import heavy\n" + readSetting, "site/ranked.py": "import os\nRANK = os.environ['RANK']"})
	rank.spec.Standby.Share = true
	rank.startHeld(1)
	var recipe protocol.Recipe
	must.Eventually(t, "a recipe", func() bool {
		for _, report := range rank.Reports() {
			recipe = cmp.Or(report.Standby.Recipe, recipe)
		}
		return recipe != ""
	})

	spare := inContainer(t, rank.env, command)
	spare.write(own)
	waiting := spare.spec
	waiting.Spare = true
	spare.Order(protocol.Order{Want: protocol.Prepare, Spec: &waiting})
	spare.AwaitPhase(0, protocol.Prepared)
	later := waiting
	later.Standby.Recipe = recipe
	spare.Order(protocol.Order{Want: protocol.Prepare, Spec: &later})
	spare.run = 0
	spare.awaitReady()
	spare.Order(protocol.Order{Want: protocol.Stop})
	spare.AwaitExit(0)

	importers := spare.importers()
	spare.spec.Env["RANK"] = "5"
	got, warmth := spare.finish()
	must.Equal(t, "the result", got, result{Stdout: "5 True\n"})
	must.Equal(t, "the warmth", warmth, framework.Warmth{StartedWarm: true, ColdStart: "ranked is not preloaded: it reads RANK when imported"})
	must.Equal(t, "the imports", spare.importers(), importers)
}

// withNativePackage installs one whose library has the name SETTING among its strings, and SYMBOL elsewhere.
func withNativePackage(t *testing.T, k *task) {
	libraries := must.Get(filepath.Glob("/usr/lib*/*/libz.so.1"))(t)
	if len(libraries) == 0 {
		libraries = []string{"/usr/lib64/libz.so.1"}
	}
	library := string(must.Get(os.ReadFile(libraries[0]))(t))
	k.write(files{
		"site/package/native.so":   strings.Replace(library, "stream end\x00", "SETTING\x00\x00\x00\x00", 1) + "SYMBOL\x00",
		"site/package/__init__.py": "import ctypes\nctypes.CDLL(__path__[0] + '/native.so')",
	})
}

func TestNativeCodeThatNamesChangedVariableStartsCold(t *testing.T) {
	t.Parallel()
	k := newTask(t, "SETTING=$HEDDLE_RESTART_COUNT python train.py", files{"train.py": "import heavy, package"})
	withNativePackage(t, k)
	k.startHeld(1)
	k.awaitReady()
	k.startHeld(1)
	k.await("the cold start", func(w framework.Warmth) bool { return strings.Contains(w.ColdStart, "SETTING has changed") })
	k.restartWarm(1) // The next standby does without that package.
}

// The libraries of PyTorch for GPUs have gigabytes of code and symbols, which are not to be searched.
func TestOnlyTheStringsOfNativeCodeCount(t *testing.T) {
	t.Parallel()
	k := newTask(t, "SYMBOL=$HEDDLE_RESTART_COUNT python train.py", files{"train.py": "import heavy, package"})
	withNativePackage(t, k)
	k.startHeld(1)
	k.awaitReady()
	_, warmth := k.finish()
	must.Equal(t, "the start is warm, with the reason "+warmth.ColdStart, warmth.StartedWarm, true)
}

func TestScriptStartsOverWhereNativeCodeHasMissedVariable(t *testing.T) {
	t.Parallel()
	k := newTask(t, "python train.py", files{
		"site/setter.py": "import os\ndef run(): os.environ['SETTING'] = os.environ['HEDDLE_RESTART_COUNT']",
		"train.py":       "import heavy, setter\n_ = setter.run()\nimport package\nprint('trained')",
	})
	withNativePackage(t, k)
	k.startHeld(1)
	k.awaitReady()
	got, warmth := k.finish()
	must.Equal(t, "the output", got.Stdout, "trained\n")
	must.Contain(t, got.Stderr, "starts again, cold")
	must.Equal(t, "the start is warm", warmth.StartedWarm, false)
	must.Contain(t, warmth.ColdStart, "at its import of package: it reads SETTING")
}

func TestHelperThatWatchesItsParentIsLeftAlone(t *testing.T) {
	t.Parallel()
	k := newTask(t, "python train.py", files{
		"train.py":  "import heavy, os, subprocess, sys\nsubprocess.call([sys.executable, 'helper.py', str(os.getpid())])",
		"helper.py": "import heavy, sys\nprint(open('/proc/self/stat').read().split()[3] == sys.argv[1])",
	})
	k.startHeld(1)
	k.awaitReady()
	got, warmth := k.finish()
	must.Equal(t, "the result", got, result{Stdout: "True\n"})
	must.Equal(t, "the warmth", warmth, framework.Warmth{StartedWarm: true})
}

func TestUnfinishedStandbyStillTakesOver(t *testing.T) {
	t.Parallel()
	k := newTask(t, "python train.py", files{
		"site/last.py": "print('last')",
		"train.py":     "import gate, last, os\nif os.environ['HEDDLE_RESTART_COUNT'] == '0': open('closed', 'w').close()",
	})
	k.write(files{"site/gate.py": "import os, heavy\nos.system('while [ -e closed ]; do sleep 0.01; done')"})
	k.startHeld(1)
	must.Eventually(t, "the standby's first import", func() bool { return len(k.importers()) == 2 })
	standby := k.importers()[1]
	go func() {
		must.Await(func() bool {
			score, _ := os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", standby))
			return string(score) != "1000\n"
		})
		_ = os.Remove(k.Dir + "/closed") // Otherwise the test fails below.
	}()
	got, warmth := k.finish()
	must.Equal(t, "the result", got, result{Stdout: "last\n"})
	must.Equal(t, "the start is warm", warmth.StartedWarm, true)
	must.Equal(t, "the imports", len(k.importers()), 2)
}

func TestStandbyRunsNoScriptIfItsHookFails(t *testing.T) {
	t.Parallel()
	k := newTask(t, "python train.py; HEDDLE_STANDBY=1 HEDDLE_PYTHON_HOOKS= python train.py", files{"train.py": "print('ran')"})
	got, _ := k.finish()
	must.Equal(t, "the result", got, result{Stdout: "ran\n", Code: 1})
}

// A rank that waits on a dead peer's socket cannot stop until the peer's children are gone too.
func TestFailedRanksChildrenGoAtOnce(t *testing.T) {
	t.Parallel()
	k := newTask(t, "python train.py", files{"train.py": `import heavy, fcntl, os, signal, sys
lock = open("lock" + os.environ["HEDDLE_RESTART_COUNT"], "a")
def stop(*_):
    fcntl.flock(lock, fcntl.LOCK_EX); print("stopped in time"); sys.exit()
if os.environ["HEDDLE_LOCAL_RANK"] == "0":
    signal.signal(signal.SIGTERM, stop)
else:
    fcntl.flock(lock, fcntl.LOCK_EX); open("victim", "w").write(str(os.getpid()))
    if os.fork() == 0: signal.signal(signal.SIGTERM, signal.SIG_IGN); signal.pause()
`})
	k.spec.Grace = time.Hour
	for rank := range 2 {
		k.spec.Processes = append(k.spec.Processes, protocol.Process{Rank: rank, Env: map[string]string{"HEDDLE_LOCAL_RANK": fmt.Sprint(rank)}})
	}
	for range 2 { // Cold, and then warm.
		k.startHeld(2)
		k.awaitReady()
		victim := 0
		must.Get(fmt.Sscan(string(must.Get(os.ReadFile(k.Dir+"/victim"))(t)), &victim))(t)
		must.Succeed(t, syscall.Kill(victim, syscall.SIGKILL))
		k.AwaitExit(k.run)
		must.Contain(t, k.Log(tasklog.Name(k.run, tasklog.Stdout)), "stopped in time")
	}
}
