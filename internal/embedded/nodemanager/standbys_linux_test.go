package nodemanager

import (
	"os/exec"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/heddle/heddle/test/support/must"
)

func TestOnlyStandbysAreKilledFirst(t *testing.T) {
	var commands []*exec.Cmd
	var tree []procfs.ProcStat
	for _, name := range []string{"python", "standby"} {
		command := exec.CommandContext(t.Context(), "sleep", "600")
		command.Args[0] = name
		must.Succeed(t, command.Start())
		t.Cleanup(func() { _ = command.Wait() }) // The test's end kills it.
		process := must.Get(procfs.NewProc(command.Process.Pid))(t)
		must.Eventually(t, "its command line", func() bool { return len(must.Get(process.CmdLine())(t)) == 2 })
		commands = append(commands, command)
		tree = append(tree, must.Get(process.Stat())(t))
	}
	must.Equal(t, "a standby is found in a container without one", killStandbys(tree[:1]), false)
	must.Equal(t, "a standby is found", killStandbys(tree), true)
	must.Contain(t, commands[1].Wait().Error(), "killed")
	must.Equal(t, "the rank lives", processOf(tree[0]).alive(), true)
}
