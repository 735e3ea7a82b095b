package standby_test

import (
	"cmp"
	"maps"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

const (
	showSelf = `import sys, os, signal
print("heavy" in sys.modules, sorted(name for name in sys.modules if name != "sitecustomize"))
import heavy, __main__
print(sys.argv, sys.path, __name__, sorted(vars(__main__)), __file__, __spec__ and __spec__.name, sys.flags)
print(os.getcwd(), os.umask(0), os.listdir("/proc/self/fd"), os.nice(0), os.sched_getscheduler(0), sys.stdout.seekable())
print([(name, value) for name, value in os.environ.items() if not name.startswith(("HEDDLE_PYTHON", "PYTHONPATH"))])
print([signal.getsignal(number) for number in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, []))
print([open("/proc/self/" + name).read().strip("\0") for name in ("cmdline", "comm", "oom_score_adj")])
print([line for line in open("/proc/self/limits") if "locks" not in line])
`
	showValue   = "import heavy, package\nprint(package.VALUE)\n"
	readSetting = "import os\nVALUE = os.environ.get('SETTING')\n"
	restarted   = `os.environ["HEDDLE_RESTART_COUNT"] != "0"`
)

// situations are ways to start a script, and things that it or a package does.
var situations = map[string]struct {
	// command is `python train.py` unless it is given.
	command string
	files   files
	// edits and variables come between the runs.
	edits     files
	variables map[string]string
	// isCold says that no standby takes over, and reason is a part of what the status then says.
	// A warm start has a reason if it has left something out.
	isCold bool
	reason string
	// shows is a part of the output that proves the situation to have come about.
	shows string
}{
	"a script": {command: "python train.py one 'two words' ''", files: files{"train.py": showSelf}, shows: "False"},
	"a module": {command: "python -u -X faulthandler -m own.train x", files: files{"own/__init__.py": "", "own/train.py": showSelf}},
	"a command": {
		command: `python -c "$(cat train.py)" x`, files: files{"train.py": "import sys, heavy\nprint(sys.argv, sys.path)"}, shows: "['-c', 'x']",
	},
	"a program with a shebang": {command: "./train.py", files: files{"train.py": "#!/usr/bin/env python\n" + showSelf}},
	"a wrapper": {
		command: "bash run.sh",
		files: files{
			"run.sh":       "cd sub; umask 027; ulimit -Sn 500; trap '' HUP; FOO=1 nice python train.py 7</dev/null | cat & wait; echo done",
			"sub/train.py": showSelf,
		},
		shows: "done",
	},
	"input from a pipe": {command: "echo text | python train.py", files: files{"train.py": "import heavy\nprint(input())"}, shows: "text"},
	"an exception": {
		files: files{"train.py": "import heavy, os\ndef fail(): 1 / 0\nif " + restarted + ": fail()"}, shows: "ZeroDivisionError",
	},
	"an exit code and atexit": {
		command: "python train.py; echo $?", shows: "bye\n143",
		files: files{"train.py": "import heavy, os, sys, atexit\natexit.register(print, 'bye')\nif " + restarted + ": sys.exit(143)"},
	},
	"an end by a signal": {
		command: `python -S -c "import subprocess; print(subprocess.call(['python', 'train.py']))"`, shows: "-10",
		files: files{"train.py": "import heavy, os\nif " + restarted + ": os.kill(os.getpid(), 10)"},
	},
	"multiprocessing": {
		files: files{"site/package.py": "def double(n): return 2 * n", "train.py": `import heavy, multiprocessing, sys
def work(n):
    import package
    return package.double(n), __name__
if __name__ != "__main__":
    import os; os.environ["HOLD"] = "/nowhere"
else:
    import package
    for method in "fork", "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool: print(pool.map(work, [1]))
`},
		reason: "multiprocessing spawns", shows: "(2, '__mp_main__')",
	},
	"a lazy import": {
		files: files{
			"site/package/__init__.py": "def use():\n    from . import part", "site/package/part.py": "import heavy\nprint('loaded')",
			"train.py": "import package, sys\nprint(hasattr(package, 'part'), 'heavy' in sys.modules)\npackage.use()\nprint(package.part.__name__)",
		},
		shows: "False False\nloaded",
	},
	"an import that only the first run makes": {
		files: files{
			"site/package.py": "import os\nos.environ['SET'] = '1'\nprint('loaded')",
			"train.py":        "import os, sys\nif not " + restarted + ": import package\nimport heavy\nprint('package' in sys.modules, os.getenv('SET'))",
		},
		shows: "False None",
	},
	"what an import does": {
		files: files{
			"site/package.py": `import os, sys, signal, warnings, random
os.environ["SET"] = "1"; sys.path.append("/added"); signal.signal(10, print); random.seed(1)
print("out"); print("err", file=sys.stderr); warnings.warn("shown"); warnings.warn("hidden"); warnings.simplefilter("error")`,
			"train.py": `import heavy, os, sys, signal, warnings, random
def show(): print(os.getenv("SET"), sys.path[-1], signal.getsignal(10), warnings.filters[0][0])
warnings.filterwarnings("ignore", "hidden")
show()
import package
show(); print(random.random())`,
		},
		shows: "1 /added <built-in function print> error",
	},

	"an edit": {
		files: files{"train.py": "import own\nprint(own.VALUE, 'old')", "own.py": "import heavy\nVALUE = 1"},
		edits: files{"train.py": "import own\n\nprint(own.VALUE, 'new')", "own.py": "import heavy\nVALUE = 2"}, shows: "2 new",
	},
	"an edit that sets a variable": {
		files: files{"site/package.py": readSetting, "train.py": showValue},
		edits: files{"train.py": "import os\nos.environ['SETTING'] = 'new'\n" + showValue}, isCold: true, reason: "an edit of train.py", shows: "new",
	},
	"an editable install": {
		files: files{"site/own.pth": "../../../src", "site/../../../src/package.py": "VALUE = 1", "train.py": showValue},
		edits: files{"site/../../../src/package.py": "VALUE = 22"}, shows: "22",
	},
	"a package that imports the user's code": {
		files: files{"site/package.py": "from own import VALUE", "own.py": "VALUE = 1", "train.py": showValue},
		edits: files{"own.py": "VALUE = 22"}, reason: "imports own", shows: "22",
	},
	"a new module in a package's way": {
		files: files{"site/package.py": "VALUE = 1", "train.py": showValue},
		edits: files{"package.py": "VALUE = 22"}, isCold: true, reason: "a new module package", shows: "22",
	},
	"an upgrade": {
		files: files{"site/package.py": "VALUE = 1", "train.py": showValue},
		edits: files{"site/package.py": "VALUE = 2"}, isCold: true, reason: "package.py has changed", shows: "2",
	},
	"a new optional package": {
		files: files{"site/package.py": "try: from extra import VALUE\nexcept ImportError: VALUE = 1", "train.py": showValue},
		edits: files{"site/extra.py": "VALUE = 22"}, isCold: true, reason: "installed or removed", shows: "22",
	},
	"a file that a package looks for": {
		files: files{"site/package.py": "import os\nVALUE = os.path.exists('flag')", "train.py": showValue},
		edits: files{"flag": ""}, isCold: true, reason: "flag has changed", shows: "True",
	},

	"a constant variable before an import": {
		files: files{"site/package.py": readSetting, "train.py": "import os\nos.environ['SETTING'] = 'set'\n" + showValue}, shows: "set",
	},
	"a variable after an import": {
		files: files{"site/package.py": readSetting, "train.py": "import os\n" + showValue + "os.environ['SETTING'] = str(os.getpid())"}, shows: "None",
	},
	"a variable that only a restart sets": {
		files: files{
			"site/package.py": readSetting, "own.py": "from os import environ as e\ndef prepare(value): e.update(SETTING=value)",
			"train.py": "import os, own\nprint('once')\nif " + restarted + ": own.prepare('late')\n" + showValue,
		},
		reason: "SETTING, which the script may set", shows: "once\nlate",
	},
	"a variable that is set unseen": {
		files: files{
			"site/package.py": readSetting, "site/setter.py": "import os\ndef run(value): os.environ['SETTING'] = value",
			"train.py": "import os, setter\n_ = setter.run(os.environ['HEDDLE_RESTART_COUNT'])\n" + showValue,
		},
		shows: "1",
	},
	"a path that only a restart adds": {
		files: files{
			"site/package.py": "VALUE = 1", "vendor/package.py": "VALUE = 22",
			"train.py": "import os, sys\nif " + restarted + ": sys.path.insert(0, 'vendor')\n" + showValue,
		},
		shows: "22",
	},
	"a seed before an import": {
		files:  files{"site/package.py": "import random\nVALUE = random.random()", "train.py": "import random\nrandom.seed(1)\n" + showValue},
		reason: "random numbers", shows: "0.134",
	},
	"a package that is configured before another's import": {
		files: files{
			"site/base.py": "SIZE = 1", "site/package.py": "import base\nVALUE = base.SIZE", "train.py": "import heavy, base\nbase.SIZE = 22\n" + showValue,
		},
		reason: "uses base", shows: "22",
	},
	"a package that reads the restart count": {
		files:  files{"site/package.py": "import os, heavy\nVALUE = os.getenv('HEDDLE_RESTART_COUNT')", "train.py": "import package\nprint(package.VALUE)"},
		reason: "package is not preloaded: it reads HEDDLE_RESTART_COUNT", shows: "1",
	},
	"a package that copies all variables": {
		files:  files{"site/package.py": "import os\nVALUE = dict(os.environ)['HEDDLE_RESTART_COUNT']", "train.py": showValue},
		reason: "reads all variables", shows: "1",
	},
	"a package that asks the C library": {
		files: files{
			"site/package.py": "import ctypes\nget = ctypes.CDLL(None).getenv\nget.restype = ctypes.c_char_p\nVALUE = get(b'HEDDLE_RESTART_COUNT')",
			"train.py":        showValue,
		},
		reason: "the C library", shows: "b'1'",
	},
	"a package that asks a shell": {
		files:  files{"site/package.py": "import subprocess\nVALUE = subprocess.getoutput('echo $HEDDLE_RESTART_COUNT')", "train.py": showValue},
		reason: "reads HEDDLE_RESTART_COUNT", shows: "1",
	},
	"a package that pip has put in a folder": {
		command: "PYTHONPATH=$PYTHONPATH:deps python train.py",
		files: files{
			"deps/package/__init__.py": "import os\nVALUE = os.getenv('HEDDLE_RESTART_COUNT')", "deps/package-1.dist-info/RECORD": "package/__init__.py,,",
			"train.py": showValue,
		},
		reason: "package is not preloaded", shows: "1",
	},
	"a package that reads the same rank": {files: files{"site/package.py": "import os\nVALUE = os.environ['RANK']", "train.py": showValue}, shows: "0"},
	"a package that reads another rank": {
		files:     files{"site/package.py": "import os\nVALUE = os.environ['RANK']", "train.py": showValue},
		variables: map[string]string{"RANK": "7"}, isCold: true, reason: "RANK has changed", shows: "7",
	},
	"another rank": {
		files: files{"train.py": "import heavy, os\nprint(os.environ['RANK']); os.system('echo $RANK')"}, variables: map[string]string{"RANK": "7"}, shows: "7\n7",
	},
	"a package that starts a thread": {
		files: files{
			"site/package.py": "import threading, time\nVALUE = 1\nthreading.Thread(target=time.sleep, args=[600], daemon=True).start()", "train.py": showValue,
		},
		reason: "starts a thread",
	},
	"a package that uses a GPU": {
		files: files{
			"site/torch/__init__.py": "from . import _C, cuda", "site/torch/_C.py": "def _cuda_init(): print('a context')", "site/torch/cuda.py": "",
			"site/package.py": "import torch\nVALUE = torch._C._cuda_init()", "train.py": showValue,
		},
		reason: "uses a GPU", shows: "a context",
	},
	"a package that empties the running job's file": {
		files: files{
			"site/package.py": "LOG = open('metrics', 'w')",
			"train.py":        "import heavy, os\nif os.path.exists('metrics'): os.system('cp -n metrics first; cat first')\nimport package\nprint('step', file=package.LOG, flush=True)",
		},
		reason: "metrics when imported", shows: "step",
	},
	"a package that takes a lock": {
		files: files{
			"lock": "", "site/package.py": "import fcntl\nVALUE = 'locked'\nFILE = open('lock')\nfcntl.flock(FILE, fcntl.LOCK_EX)", "train.py": showValue,
		},
		reason: "it locks", shows: "locked",
	},
	"a package that removes a file": {
		files:  files{"site/package.py": "import os\nVALUE = os.unlink('stale')", "train.py": "open('stale', 'w').close()\n" + showValue},
		reason: "stale when imported",
	},
	"a package that makes a folder": {
		files: files{
			"site/package.py": "import os\nos.makedirs('work', exist_ok=True)\nVALUE = 1",
			"train.py":        "import shutil\nshutil.rmtree('work', True)\n" + showValue + "print(open('work/made', 'w').name)",
		},
		shows: "work/made",
	},
	"a package that probes the temporary folder": {
		files: files{
			"site/package.py": "import tempfile\nwith tempfile.TemporaryDirectory() as d, open(d + '/probe', 'w') as f: VALUE = f.write('four')",
			"train.py":        showValue,
		},
		shows: "4",
	},
	"a package that lists a folder": {
		files: files{"saved/1": "", "site/package.py": "import glob\nVALUE = sorted(glob.glob('saved/*'))", "train.py": showValue},
		edits: files{"saved/2": ""}, isCold: true, reason: "saved/* has changed", shows: "saved/2",
	},
	"a package that reads the script's name": {
		files:  files{"site/package.py": "import __main__\nVALUE = getattr(__main__, '__file__', None)", "train.py": showValue},
		reason: "reads __main__.__file__", shows: "train.py",
	},
	"a package that patches another": {
		files: files{
			"site/base.py": "class Layer: size = 1", "site/package.py": "import base\nbase.Layer.size = 22",
			"train.py": "import heavy, base\nprint(base.Layer.size)\nimport package\nprint(base.Layer.size)",
		},
		reason: "changes base.Layer.size", shows: "1\n22",
	},
	"a patch that only the first run imports": {
		files: files{
			"site/base.py": "SIZE = 1", "site/package.py": "import base\nbase.SIZE = 22",
			"train.py": "import heavy, os\nif not " + restarted + ":\n    import package\nimport base\nprint('size', base.SIZE)",
		},
		shows: "size 1",
	},
	"a handler that only the first run imports": {
		files: files{
			"site/package.py": "import atexit\natexit.register(print, 'never')", "site/other.py": "import atexit\natexit.register(print, 'bye')",
			"train.py": "import heavy, os, other\nif not " + restarted + ":\n    import package",
		},
		shows: "bye",
	},
	"a package that changes settings": {
		files: files{
			"site/torch.py":   "_type = 32\ndef get_default_dtype(): return _type\ndef set_default_dtype(new): globals().update(_type=new)",
			"site/package.py": "import sys, torch\nsys.setrecursionlimit(9000); torch.set_default_dtype(64)",
			"train.py": `import heavy, sys
from torch import get_default_dtype
show = lambda get=get_default_dtype: print(sys.getrecursionlimit(), get())
show()
import package
show()`,
		},
		shows: "1000 32\n9000 64",
	},
	"a package that only warns of nondeterminism": {
		files: files{
			"site/torch/__init__.py": "from . import _C",
			"site/torch/_C.py": `STATE = [False, False]
def _get_deterministic_algorithms(): return STATE[0]
def _get_deterministic_algorithms_warn_only(): return STATE[1]
def _set_deterministic_algorithms(mode, *, warn_only=False): STATE[:] = mode, warn_only`,
			"site/package.py": "import torch\ntorch._C._set_deterministic_algorithms(True, warn_only=True)",
			"train.py":        "import heavy\nfrom torch._C import STATE\nshow = lambda state=STATE: print(state)\nshow()\nimport package\nshow()",
		},
		shows: "[False, False]\n[True, True]",
	},
	"a package that sets a backend back to its default": {
		files: files{
			"site/base.py": "class backends: benchmark = False", "site/package.py": "import base\nbase.backends.benchmark = False",
			"train.py": "import heavy, base\nbase.backends.benchmark = True\nimport package\nprint(base.backends.benchmark)",
		},
		reason: "uses base", shows: "False",
	},
	"a package that sets a limit back to its default": {
		files: files{
			"site/package.py": "import sys\ndef prepare(): sys.setrecursionlimit(1000)\nprepare()",
			"train.py":        "import heavy, sys\nsys.setrecursionlimit(9000)\nimport package\nprint(sys.getrecursionlimit())",
		},
		reason: "calls setrecursionlimit", shows: "1000",
	},
	"a package whose import fails": {
		files: files{"site/package.py": "raise ValueError", "train.py": "import heavy\ntry: import package\nexcept ValueError: print('without it')"},
		shows: "without it",
	},
	"a package that replaces the output": {
		files:  files{"site/package.py": "import io, sys\nVALUE = 22\nsys.stdout = io.TextIOWrapper(sys.stdout.detach())", "train.py": showValue},
		reason: "a standard stream", shows: "22",
	},
	"a temporary folder that the command removes": {
		command: "mkdir -p t; rm -rf t/*; TMPDIR=$PWD/t python train.py",
		files: files{
			"site/package.py": "import tempfile\nFOLDER = tempfile.mkdtemp()",
			"train.py":        "import heavy, package\nprint(open(package.FOLDER + '/file', 'w').write('four'))",
		},
		isCold: true, reason: "has changed", shows: "4",
	},
	"a file that the script writes before an import": {
		files: files{
			"site/package.py": "VALUE = open('config').read()",
			"train.py":        "import os\nwith open('config', 'w') as file: file.write(str(" + restarted + "))\n" + showValue,
		},
		shows: "True",
	},
	"an upgrade by the script": {
		files: files{
			"site/package.py": "VALUE = 1",
			"train.py":        "import os\nif " + restarted + ": os.system('sed -i s/1/22/ ${HOLD%/*}/lib/*/site-packages/package.py')\n" + showValue,
		},
		shows: "22",
	},
	"a call into a package before another's import": {
		files: files{
			"site/base.py": "MODE = 1\ndef use(mode): globals().update(MODE=mode)", "site/package.py": "import base\nVALUE = base.MODE",
			"train.py": "import heavy, base\nold = base.use(22)\n" + showValue,
		},
		reason: "uses base", shows: "22",
	},
	"logging that is configured before an import": {
		files: files{
			"site/package.py": "import logging\nVALUE = logging.getLogger().hasHandlers()", "train.py": "import logging\nlogging.basicConfig()\n" + showValue,
		},
		reason: "uses logging", shows: "True",
	},
	"a module that the script makes up": {
		files: files{
			"site/package.py": "try: from config import VALUE\nexcept ImportError: VALUE = 1",
			"train.py":        "import sys\nmade = type(sys)('config'); made.VALUE = 22\nsys.modules.update(config=made)\n" + showValue,
		},
		shows: "22",
	},
	"a script that makes a process group": {
		command: "python train.py; echo $?", files: files{"train.py": "import heavy, os\nos.setpgrp()"}, isCold: true, reason: "its process group", shows: "0",
	},
	"a wrapper that makes a process group": {
		command: "timeout 600 python train.py; echo $?", files: files{"train.py": "import heavy"}, isCold: true, reason: "another process group",
	},
	"a launcher that signals a worker's group": {
		command: `python -S launch.py`, shows: "the child has ended",
		files: files{
			"launch.py": `import os, subprocess
worker = subprocess.Popen(["python", "train.py"], stdout=subprocess.PIPE, start_new_session=True)
worker.stdout.readline()
if ` + restarted + `: os.killpg(worker.pid, 15)
worker.stdout.read(); print("the child has ended")`,
			"train.py": "import heavy, os\nif " + restarted + ": os.system('echo; sleep 600')",
		},
	},
	"a pipe for a script with native packages": {
		command: `cp "$(python -S -c 'import _json; print(_json.__file__)')" "$(dirname "$HOLD")"/lib/*/site-packages/native/ -n; echo text | python train.py`,
		files:   files{"site/native/__init__.py": "from . import _json", "train.py": "import heavy, native\nprint(input())"},
		isCold:  true, reason: "reads a pipe", shows: "text",
	},
	"streams that are files": {
		command: "python train.py <train.py >out; cat out",
		files:   files{"train.py": "import heavy, sys\nprint(sys.stdin.seekable(), sys.stdin.buffer.tell(), flush=True)\nprint(sys.stdout.tell(), sys.stdout)"},
		shows:   "True 0\n7",
	},
	"another hash seed": {
		files:     files{"train.py": "import heavy\nprint(hash('text'))"},
		variables: map[string]string{"PYTHONHASHSEED": "1"}, isCold: true, reason: "PYTHONHASHSEED has changed",
	},
	"an isolated Python": {command: "python -I train.py", files: files{"train.py": "import heavy"}, isCold: true, reason: "without -E, -I or -S"},
	"no package":         {files: files{"train.py": "import json"}, isCold: true, reason: "imports no installed package"},
}

// TestWarmStartIsLikeColdOne compares each restart with the same one where standbys are off.
func TestWarmStartIsLikeColdOne(t *testing.T) {
	t.Parallel()
	for name, s := range situations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := newTask(t, cmp.Or(s.command, "python train.py"), s.files)
			k.startHeld(1)
			k.await("word of the standbys", func(w framework.Warmth) bool { return w.StandbyReady || w.NoStandby != "" })
			k.write(s.edits)
			maps.Copy(k.spec.Env, s.variables)
			importers := k.importers()

			got, warmth := k.finish()
			must.Equal(t, "the start is warm, with the reason "+warmth.ColdStart, warmth.StartedWarm, !s.isCold)
			must.Contain(t, warmth.ColdStart, s.reason)
			if s.reason == "" {
				must.Equal(t, "the reason", warmth.ColdStart, "")
			}
			if !s.isCold && !strings.Contains(s.files["train.py"], "multiprocessing") {
				must.Equal(t, "the imports of heavy", k.importers(), importers)
			}
			k.spec.Standby.Enabled = false
			want, _ := k.finish()
			must.Equal(t, "the result", got, want)
			must.Contain(t, got.Stdout+got.Stderr, s.shows)
		})
	}
}
