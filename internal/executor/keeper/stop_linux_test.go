package keeper

import (
	"compress/gzip"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/must"
)

// saver counts its signals, and takes long enough over its checkpoint for a
// second signal, or the death of what it needs, to show. Its arguments are files
// that name the processes that it needs. Like a data loader, it has a child that
// handles SIGTERM by dying.
const saver = `
import os, signal, sys, time
def alive(pid):
    try:
        return open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
ready, told = os.pipe()
worker = os.fork()
if worker == 0:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(1))
    os.write(told, b".")
    time.sleep(600)
os.read(ready, 1)
for name in sys.argv[1:]:
    while not (os.path.exists(name) and os.path.getsize(name)):
        time.sleep(0.01)
needed = [worker] + [int(open(name).read()) for name in sys.argv[1:]]
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
os.write(int(os.environ.get("READY", 1)), b"ready\n")
while not signals:
    time.sleep(0.01)
time.sleep(float(os.environ.get("SAVING", 0.15)))
os.write(1, f"saved after {len(signals)} signal, helpers alive: {all(map(alive, needed))}\n".encode())
os.kill(worker, signal.SIGKILL)
sys.exit(int(os.environ.get("STATUS", 0)))
`

const saved = "saved after 1 signal, helpers alive: True\n"

// cache is a server that shuts down on SIGTERM.
const cache = `
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
open("cache.pid", "w").write(str(os.getpid()))
time.sleep(600)
`

// launcher stands for a script of the user's that runs another, and copies its output.
const launcher = `
import subprocess, sys
for line in subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True).stdout:
    print(line, end="", flush=True)
`

// stopScript starts a command line, stops it once it has printed "ready" so many
// times, and returns the rest of its output when nothing is left of it.
func stopScript(t *testing.T, text string, programs int) (output, dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range map[string]string{"train.py": saver, "cache.py": cache, "launch.py": launcher} {
		must.Succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	must.Succeed(t, os.Symlink(pythonPath(t), filepath.Join(dir, "python")))
	k := launch(t)
	s := start(t, k, "cd $DIR; PATH=$DIR:$PATH; "+text, "DIR="+dir)
	s.await(strings.Repeat("ready\n", programs))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	k.Terminate(ctx, s.Process)
	if ctx.Err() != nil {
		t.Errorf("%+v outlasted the grace", descendants(k.pid))
	}
	return strings.ReplaceAll(s.output(), "ready\n", ""), dir
}

func TestTheProgramThatSavesIsSignalledOnce(t *testing.T) {
	for name, test := range map[string]struct{ line, want string }{
		"alone":                                    {"python train.py", saved},
		"before another command":                   {"python train.py && echo done; echo next", saved},
		"in a loop":                                {"while :; do python train.py; done", saved},
		"in nested shells":                         {`sh -c 'bash -c "python train.py; echo inner"; echo outer'; echo next`, saved},
		"through tee":                              {"python train.py 2>&1 | tee log | cat", saved},
		"into a loop":                              {`python train.py | while read -r line; do echo "$line"; done`, saved},
		"with all output redirected":               {"exec > >(tee log); python train.py; echo next", saved},
		"fed by a pipe":                            {"yes | gzip | python train.py", saved},
		"under timeout":                            {"timeout 1h python train.py; echo next", saved},
		"under xargs":                              {"echo 1 2 | xargs -n 1 sh -c 'python train.py' 2>/dev/null", saved},
		"under a Python launcher":                  {"python launch.py python train.py", saved},
		"in a sweep":                               {`python -c 'import os; [os.system("python train.py") for _ in "12"]'`, saved},
		"in a session of its own":                  {"setsid -w python train.py; echo next", saved},
		"as a daemon":                              {"(setsid python train.py &); sleep 600", saved},
		"in the background":                        {"python train.py & wait; echo next", saved},
		"behind a follower of its log":             {"python train.py & tail -f /dev/null", saved},
		"beside a server":                          {"python cache.py & python train.py cache.pid; echo next", saved},
		"last, after a server":                     {"python cache.py & exec python train.py cache.pid", saved},
		"beside a daemon":                          {"(setsid python cache.py &); python train.py cache.pid", saved},
		"beside a helper with no handler":          {"sleep 600 & echo $! >pid; python train.py pid & wait", saved},
		"beside a server under timeout":            {"timeout 1h python cache.py & python train.py cache.pid; echo next", saved},
		"beside a server in a subshell":            {"(cd . && python cache.py) & python train.py cache.pid; echo next", saved},
		"beside a server, with job control":        {"exec 2>/dev/null; set -m; python cache.py & python train.py cache.pid; echo next", saved},
		"after a server in the background":         {`python cache.py & python train.py cache.pid & trap "kill $! 2>/dev/null; wait $!" TERM; wait $!`, saved},
		"beside a server that its launcher starts": {`python -c 'import subprocess as s, os; s.Popen(["python", "cache.py"]); os.system("python train.py cache.pid")'`, saved},
		"fed by a program with a handler":          {`perl -e '$SIG{TERM} = sub { exit }; open(F, ">pid"); print F $$; close(F); sleep 600' | python train.py pid`, saved},
		"logged by a program with a handler":       {`python train.py | perl -pe 'BEGIN { $| = 1; $SIG{TERM} = sub { exit } }'`, saved},
		"in a sweep that reads its output":         {`python -c 'import subprocess as s; [print(s.run(["python", "train.py"], stderr=s.PIPE)) for _ in "12"]'`, saved},
		"under a shell that forwards":              {`trap 'kill $p 2>/dev/null' TERM; python train.py & p=$!; wait`, saved},
		"under a shell that kills all":             {`trap 'trap - TERM; kill 0' TERM; python train.py & wait`, saved},
		"under a shell that cleans up":             {`trap 'echo cleaned' EXIT; python train.py; echo next`, saved + "cleaned\n"},
		"under a shell with a trap":                {`trap 'echo trapped; exit' TERM; python train.py; echo next`, saved + "trapped\n"},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := stopScript(t, test.line, 1)
			must.Equal(t, test.line, got, test.want)
		})
	}
}

func TestRanksThatWereStartedByHandSaveTogether(t *testing.T) {
	for _, line := range []string{
		"python train.py ./a & echo $! >b; echo $$ >a; exec python train.py ./b",
		"python train.py ./a & echo $! >b; sh -c 'echo $$ >a; exec python train.py ./b'; echo next",
	} {
		// Each needs the other, so only the first to finish can find it alive.
		got, _ := stopScript(t, "export SAVING=0.5; "+line, 2)
		if !strings.HasPrefix(got, saved) || strings.Count(got, "saved after 1 signal") != 2 {
			t.Errorf("%s wrote %q", line, got)
		}
	}
}

func TestARankThatLeavesEarlyDoesNotStopTheOneThatSaves(t *testing.T) {
	// It does as torch.multiprocessing.spawn and torchrun do.
	const supervise = `python -c 'import os, subprocess as s
ranks = [s.Popen(["python", "train.py"], env=dict(os.environ, SAVING=t, STATUS="143")) for t in ("0", "0.7")]
ranks[0].wait()
ranks[1].terminate()
ranks[1].wait()'`
	got, _ := stopScript(t, supervise, 2)
	must.Equal(t, "what the ranks wrote", got, saved+saved)
}

func TestAShellMayBeTheProgramThatSaves(t *testing.T) {
	const trap = `trap 'sleep 0.1; kill -0 $server && echo saved; exit' TERM; `
	for _, line := range []string{
		"sleep 600 & server=$!; until grep -q sleep /proc/$server/comm; do :; done; echo ready; wait",
		"python cache.py & server=$!; until [ -s cache.pid ]; do sleep 0.01; done; sh -c 'echo ready; sleep 600; echo next'",
	} {
		got, _ := stopScript(t, "exec 2>/dev/null; "+trap+line, 1)
		must.Equal(t, line, got, "saved\n")
	}
}

func TestACheckpointThatIsPipedIsWrittenWhole(t *testing.T) {
	_, dir := stopScript(t, "READY=2 python train.py | (sleep 0.8; exec gzip >checkpoint.gz)", 1)
	file := must.Get(os.Open(filepath.Join(dir, "checkpoint.gz")))(t)
	defer file.Close()
	unpacked := must.Get(gzip.NewReader(file))(t)
	must.Equal(t, "the checkpoint", string(must.Get(io.ReadAll(unpacked))(t)), saved)
}

func TestWhatCannotSaveIsStoppedWithoutWaiting(t *testing.T) {
	const wait = "sh -c 'echo ready; exec sleep 600'"
	for _, line := range []string{wait, wait + "; echo next", wait + " & wait; echo next", wait + " | cat", "yes | " + wait, "(sleep 600 &); " + wait} {
		got, _ := stopScript(t, "exec 2>/dev/null; "+line, 1)
		must.Equal(t, line, got, "")
	}
}
