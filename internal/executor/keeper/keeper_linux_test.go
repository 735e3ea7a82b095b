package keeper

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/test/support/must"
)

// TestMain lets the test binary stand in for heddle. No test may run in parallel,
// since the end of a keeper kills all descendants of this process.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "keeper" {
		os.Exit(Main())
	}
	os.Exit(m.Run())
}

func launch(t *testing.T) *Keeper {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	k := must.Get(Launch())(t)
	t.Cleanup(k.Close)
	return k
}

// script is a started command and the file that holds its output.
type script struct {
	*Process
	t    *testing.T
	path string
}

func start(t *testing.T, k *Keeper, text string, env ...string) script {
	output := must.Get(os.Create(filepath.Join(t.TempDir(), "output")))(t)
	defer output.Close()
	process, err := k.Start(Command{
		Args: []string{"/bin/bash", "-c", text}, Env: append(env, "PATH="+os.Getenv("PATH")),
		Dir: t.TempDir(), Stdout: output, Stderr: output,
	})
	must.Succeed(t, err)
	return script{process, t, output.Name()}
}

func (s script) output() string { return string(must.Get(os.ReadFile(s.path))(s.t)) }

func (s script) await(text string) {
	s.t.Helper()
	if !must.Poll(time.Minute, time.Millisecond, func() bool { return strings.Contains(s.output(), text) }) {
		s.t.Fatalf("no %q in %q", text, s.output())
	}
}

func (s script) printedPID() process {
	s.await("\n")
	return process{pid: must.Get(strconv.Atoi(strings.TrimSpace(s.output())))(s.t)}
}

func TestStatusAndBytes(t *testing.T) {
	k := launch(t)
	for text, want := range map[string]int{"true": 0, "exit 3": 3, "kill -9 $$": killedCode, "kill 0": 143} {
		s := start(t, k, `printf %s "$V"; `+text, "V=\xff\n\"")
		<-s.Done
		if s.Code != want || s.Orphaned || s.output() != "\xff\n\"" {
			t.Errorf("%s: got %+v and %q", text, *s.Process, s.output())
		}
	}
	_, err := k.Start(Command{Args: []string{"/no/such/program"}, Stdout: os.Stdout, Stderr: os.Stderr})
	must.Match[error](t, "the error for a missing program", err, syscall.ENOENT)
}

const daemon = `(setsid bash -c 'trap "" TERM; echo $$; exec sleep 600' &)`

func TestDaemonDoesNotOutliveItsKeeper(t *testing.T) {
	for name, end := range map[string]func(*Keeper){
		"Kill":  (*Keeper).Kill,
		"Close": (*Keeper).Close,
		"the keeper is killed": func(k *Keeper) {
			process{pid: k.pid}.signal(syscall.SIGKILL)
			<-k.Empty()
		},
	} {
		t.Run(name, func(t *testing.T) {
			k := launch(t)
			s := start(t, k, daemon)
			stray := s.printedPID()
			<-s.Done
			if pace.Closed(k.Empty()) || stray.hasEnded() {
				t.Fatal("the daemon has not outlived its command")
			}
			end(k)
			must.Equal(t, "the daemon has ended", stray.hasEnded(), true)
		})
	}
}

func TestKillCatchesAProcessThatKeepsForking(t *testing.T) {
	k := launch(t)
	start(t, k, `hop() { sleep 600 & [ $1 = 5 ] && echo hopping; [ $1 -lt 200 ] && hop $(($1 + 1)) & }; hop 0`).await("hopping")
	k.Kill()
	must.Match(t, "the processes left", descendants(k.pid), nil)
}

func TestTreesTellASuspendedProcess(t *testing.T) {
	k := launch(t)
	s := start(t, k, `sleep 600 & echo $!; wait`)
	sleeper := s.printedPID()
	must.Equal(t, "suspended while it runs", k.Suspended(), false)
	must.Succeed(t, syscall.Kill(sleeper.pid, syscall.SIGSTOP))
	must.Eventually(t, "a suspended process", k.Suspended)
	tree := k.Trees([]*Process{s.Process})[0]
	must.Equal(t, "the shell", []any{tree.PID, tree.Launcher, tree.Suspended}, []any{s.PID, true, false})
	must.Equal(t, "its child", []any{tree.Children[0].PID, tree.Children[0].Suspended}, []any{sleeper.pid, true})
}

func TestTheKeeperSharesLocks(t *testing.T) {
	k := launch(t)
	share := func() gpulock.Name {
		name := gpulock.NodeLock(rand.Text(), 0)
		lock := must.Get(name.TryLock("own"))(t)
		must.Succeed(t, k.Hold([]*gpulock.Lock{lock}))
		lock.Release()
		must.Equal(t, "held by the keeper alone", name.Held(), true)
		return name
	}
	first := share()
	k.ReleaseLocks()
	second := share()
	must.Eventually(t, "the released lock to be free", func() bool { return !first.Held() })
	must.Equal(t, "the later lock is held", second.Held(), true)
	k.Close()
	must.Eventually(t, "the lock to end with the keeper", func() bool { return !second.Held() })
}
