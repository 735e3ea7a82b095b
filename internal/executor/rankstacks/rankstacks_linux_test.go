package rankstacks

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

// TestMain lets the test binary stand in for heddle. No test may run in parallel,
// since the end of a keeper kills all descendants of this process.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "keeper" {
		os.Exit(keeper.Main())
	}
	os.Exit(m.Run())
}

// The script's argument names what it does.
const script = `
import multiprocessing, os, signal, subprocess, sys, threading, time
def train(rank=None):
    if rank is not None:
        os.environ["RANK"] = str(rank)
    time.sleep(600)
def serve():
    time.sleep(600)
def copy(**variables):
    return subprocess.Popen([sys.executable, "main.py", "train"], env=dict(os.environ, **variables))
def pool():
    workers = multiprocessing.get_context("fork").Pool(2)
    train()
def spawn(method="spawn"):
    ranks = [multiprocessing.get_context(method).Process(target=train, args=[rank]) for rank in range(2)]
    [rank.start() for rank in ranks]
    [rank.join() for rank in ranks]
def fork():
    spawn("fork")
def forkserver():
    spawn("forkserver")
def poll():
    copy(RANK="5"), copy(RANK="6")
    time.sleep(600)
def lightning():
    copy(LOCAL_RANK="1")
    train()
def tool():
    copy().wait()
def thread():
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    threading.Thread(target=train).start()
def stop():
    os.kill(os.getpid(), signal.SIGSTOP)
def secret():
    exec(compile("def with_hunter22():\n time.sleep(600)\nwith_hunter22()", "\x1b[2J\u202e\u2066\u200fhunter22.py", "exec"))
if __name__ == "__main__":
    globals()[sys.argv[1]]()
`

func TestRanksAreToldFromTheProcessesAroundThem(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		shareddata.Missing(t, "python3 is not installed")
	}
	dir := t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "main.py"), []byte(script), 0o644))
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "torchrun"), []byte(`import subprocess, sys; subprocess.run([sys.executable, "main.py", "train"])`), 0o644))
	masked := secrets.NewMask("hunter22").Text("hunter22")
	for command, want := range map[string][]string{
		"python3 main.py train":                                  {"5 main.py:train"},
		"python3 -I main.py train | cat":                         {"5 main.py:train"},
		"python3 torchrun":                                       {"5 main.py:train"},
		"python3 main.py serve & python3 main.py train; true":    {"5 main.py:train"},
		"python3 main.py train & RANK=6 python3 main.py serve":   {"5 main.py:train", "6 main.py:serve"},
		"python3 main.py train & python3 main.py train & wait":   {"-1 main.py:train", "-1 main.py:train"},
		"python3 main.py pool":                                   {"5 main.py:train"},
		"python3 main.py spawn":                                  {"0 main.py:train", "1 main.py:train"},
		"python3 main.py fork":                                   {"0 main.py:train", "1 main.py:train"},
		"python3 main.py forkserver":                             {"0 main.py:train", "1 main.py:train"},
		"python3 main.py poll":                                   {"5 main.py:train", "6 main.py:train"},
		"python3 main.py lightning":                              {"10 main.py:train", "11 main.py:train"},
		"python3 main.py tool":                                   {"5 subprocess.py:_try_wait"},
		"python3 main.py thread":                                 {"5 main.py:train"},
		"python3 main.py stop":                                   {"5 main.py:stop suspended"},
		"python3 main.py secret":                                 {"5 ?[2J???" + masked + ".py:with_" + masked},
		"sleep 600":                                              {"-1 it is not Python"},
		"sleep 600 & kill -STOP $!; python3 main.py train; true": {"-1 it is not Python suspended", "5 main.py:train"},
	} {
		t.Run(command, func(t *testing.T) {
			t.Setenv("GORACE", "atexit_sleep_ms=0")
			k := must.Get(keeper.Launch())(t)
			defer k.Close()
			started := must.Get(k.Start(keeper.Command{
				Args: []string{"/bin/bash", "-c", command}, Env: append(os.Environ(), "RANK=5"), Dir: dir, Stdout: os.Stderr, Stderr: os.Stderr,
			}))(t)
			task := Task{Dirs: []string{dir}, Mask: secrets.NewMask("hunter22")}
			var got []string
			defer func() { must.Equal(t, "the ranks", got, want) }()
			must.Eventually(t, "the ranks", func() bool {
				got = summarize(task.Read(k.Trees([]*keeper.Process{started}))[0])
				return slices.Equal(got, want)
			})
		})
	}
}

// summarize has a line for each rank, with its innermost call, and for each process that was not read.
func summarize(found []protocol.Stack) (lines []string) {
	for _, stack := range found {
		p, text := stack.Processes[0], stack.Reason
		if stack.Part == protocol.RankStack && len(stack.Frames) > 0 {
			last := stack.Frames[len(stack.Frames)-1]
			text = last.File[strings.LastIndex(last.File, "/")+1:] + ":" + last.Function
		}
		if p.Suspended {
			text += " suspended"
		}
		if text != "" {
			lines = append(lines, fmt.Sprint(ptr.Or(p.Rank, -1), " ", text))
		}
	}
	slices.Sort(lines)
	return lines
}
