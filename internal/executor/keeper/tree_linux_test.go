package keeper

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/shareddata"

	"github.com/heddle/heddle/test/support/must"
)

// pythonPath is the interpreter itself, where python3 is a version manager's script.
func pythonPath(t *testing.T) string {
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	if err != nil {
		shareddata.Missing(t, "python3 is not installed")
	}
	return string(python)
}

func TestKindOfProgram(t *testing.T) {
	for line, want := range map[string]kind{
		"/env/bin/python3.11 /env/bin/torchrun train.py":     wrapper,
		"python -u -W ignore -m torch.distributed.run a.py":  wrapper,
		"python -m torch.distributed.launch --nproc 2 a.py":  wrapper,
		"python -X importtime -m accelerate.commands.launch": wrapper,
		"/usr/bin/timeout 1h python train.py":                wrapper,
		"python train.py torchrun":                           program,
		"python timeout.py":                                  program,
		"/bin/bash /env/bin/torchrun":                        shell,
		"gzip -9":                                            helper,
	} {
		args := strings.Fields(line)
		must.Equal(t, line, kindOf(process{}, args[0], fromScript(args)[0]), want)
	}
}

func TestOnlyStrangersArePassedOver(t *testing.T) {
	child := exec.Command("sleep", "600")
	must.Succeed(t, child.Start())
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	isRead := func(pid int) bool {
		return slices.ContainsFunc(readOwnTable().all(), func(p process) bool { return p.pid == pid })
	}
	must.Eventually(t, "the test's parent to be passed over", func() bool { return !isRead(os.Getppid()) })
	must.Equal(t, "its child is read", isRead(child.Process.Pid), true)

	strangers.Store(&listing{child.Process.Pid: listProcesses()[child.Process.Pid] + 1})
	must.Equal(t, "a child that has an ended stranger's pid is read", isRead(child.Process.Pid), true)
}

func TestOnlyCleanReadOnlyFilesAreShed(t *testing.T) {
	var smaps string
	for _, m := range [][3]string{
		{"1000-2000 r-xp 0 fe:00 7 /heddle (deleted)", "0", "0"},
		{"2000-3000 r--p 0 fe:00 7 /relocated", "4", "0"},
		{"3000-4000 r--p 0 fe:00 7 /relocated and swapped", "0", "4"},
		{"4000-5000 rw-p 0 fe:00 7 /data", "0", "0"},
		{"5000-6000 r--p 0 00:00 0", "0", "0"},
		{"6000-7000 r-xp 0 00:00 0 [vdso]", "0", "0"},
	} {
		smaps += m[0] + "\nRss: 4 kB\nAnonymous: " + m[1] + " kB\nSwap: " + m[2] + " kB\nVmFlags: rd\n"
	}
	must.Equal(t, "the clean mappings", cleanMappings(strings.NewReader(smaps)), []mapping{{0x1000, 0x2000}})
}

// A process chooses its own name, and may use that to pose as another's child.
func FuzzParseStat(f *testing.F) {
	line := must.Get(os.ReadFile("/proc/self/stat"))(f)
	fields := string(line[strings.LastIndexByte(string(line), ')'):])
	f.Add("x) Z 1 1 (\n")
	f.Add("")
	f.Fuzz(func(t *testing.T, name string) {
		if p, ok := parseStat(7, []byte("7 ("+name+fields)); !ok || p.ppid != os.Getppid() {
			t.Errorf("read %+v, %v", p, ok)
		}
		parseStat(7, []byte(name))
	})
}
