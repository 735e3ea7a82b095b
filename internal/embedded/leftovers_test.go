//go:build linux

package embedded_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestAContainerThatEndsAbnormallyLeavesNothing(t *testing.T) {
	for name, end := range map[string]func(c *cluster, am *master, container yarn.Container, command int){
		"stopped": func(_ *cluster, am *master, container yarn.Container, _ int) { am.release(container) },
		"killed": func(c *cluster, _ *master, _ yarn.Container, command int) {
			must.Succeed(c.t, syscall.Kill(command, syscall.SIGKILL))
		},
		"killed while no server runs": func(c *cluster, _ *master, _ yarn.Container, command int) {
			shell := must.Get(syscall.Getpgid(command))(c.t)
			c.close()
			must.Succeed(c.t, syscall.Kill(command, syscall.SIGKILL))
			must.Eventually(c.t, "the shell to end", func() bool { return !alive(shell) })
			c.open()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, dir := start(t), t.TempDir()
			am := c.run(yarn.Submission{KeepContainers: true})
			script := `cd ` + dir + `; (setsid sh -c 'echo $$ >daemon; kill -STOP $$' &); echo $$ >command; exec sleep 600`
			must.Succeed(t, os.WriteFile(filepath.Join(dir, "task.sh"), []byte(script), 0o600))
			container := am.launch(am.get(anywhere), "exec sh "+dir+"/task.sh")
			daemon, command := awaitPID(t, dir+"/daemon"), awaitPID(t, dir+"/command")
			neighbour := am.startTask(anywhere)
			namesake := exec.CommandContext(t.Context(), "sleep", "600")
			namesake.Env = []string{"CONTAINER_ID=" + container.ID, "LOCAL_DIRS=/another/server/work/" + container.ID}
			must.Succeed(t, namesake.Start())
			t.Cleanup(func() { _ = namesake.Wait() })

			end(c, am, container, command)
			must.Eventually(t, "the daemon to end", func() bool { return !alive(daemon) })
			must.Equal(t, "the node's other container lives", alive(neighbour.pid), true)
			must.Equal(t, "another server's container of that id lives", alive(namesake.Process.Pid), true)
		})
	}
}

func awaitPID(t *testing.T, file string) (pid int) {
	t.Helper()
	must.Eventually(t, "a pid in "+file, func() bool {
		text, _ := os.ReadFile(file)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid != 0
	})
	return pid
}
