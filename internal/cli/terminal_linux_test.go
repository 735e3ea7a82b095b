package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// onTerminal runs a command on a pseudo-terminal, and returns what that received.
func onTerminal(t *testing.T, box *harness.Sandbox, env string, args ...string) string {
	screen := must.Get(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))(t)
	defer screen.Close()
	must.Succeed(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number := must.Get(unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN))(t)
	terminal := must.Get(os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0))(t)
	command := exec.Command(box.Binary, args...)
	command.Dir = box.Dir
	command.Stdout = terminal
	command.Stderr = terminal
	command.Env = slices.Concat(box.Env, []string{"TERM=xterm", env})
	must.Succeed(t, command.Start())
	must.Succeed(t, terminal.Close())
	shown, _ := io.ReadAll(screen) // It ends in EIO.
	must.Succeed(t, command.Wait())
	return string(shown)
}

func TestATerminalGetsALiveLineThatLeavesNoTrace(t *testing.T) {
	box := localSandbox(t)
	for env, coloured := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false} {
		shown := onTerminal(t, box, env, "run", fmt.Sprintf("--name=%t-job", coloured), "--", "sleep 1; echo out")
		if !strings.Contains(shown, "job [") || strings.Contains(shown, "\x1b[0m") != coloured {
			t.Errorf("with %s the terminal got %q", env, shown)
		}
		var left []string
		for line := range strings.SplitSeq(shown, "\r\n") {
			parts := strings.Split(line, eraseLine)
			left = append(left, parts[len(parts)-1])
		}
		if len(left) != 4 || left[0] != "out" || !strings.HasPrefix(left[1], "Outputs: ") || !strings.Contains(left[2], "job succeeded") || left[3] != "" {
			t.Errorf("with %s the screen ends as %q", env, left)
		}
	}
}

func TestATerminalGetsOnlyTheLastJobsToEnd(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Embedded, harness.Options{})
	for i := range shownEnded + 2 {
		server.Submit(fmt.Sprint("job-", i), "{executionType: STOP, taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: x}}}}").AwaitEnd()
	}
	must.Eventually(t, "a pipe to get every job", func() bool { return strings.Count(server.Output("list"), "stopped") == shownEnded+2 })
	for flag, want := range map[string]int{"--latest=false": shownEnded, "--state=stopped": shownEnded, "--all": shownEnded + 2} {
		shown := onTerminal(t, server.Sandbox, "NO_COLOR=1", "list", flag)
		if strings.Count(shown, "stopped") != want || strings.Contains(shown, "and 2 more") != (want == shownEnded) || !strings.Contains(shown, "job-51 ") {
			t.Errorf("with %s the terminal got %s", flag, shown)
		}
	}
}
