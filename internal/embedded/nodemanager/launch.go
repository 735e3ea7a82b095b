package nodemanager

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/yarn"
)

// maxArgumentBytes keeps a command or a variable within Linux's limit of 128 KiB on one string.
const maxArgumentBytes = 127 << 10

// Launch says what a container runs.
type Launch struct {
	yarn.LaunchContext
	// Tokens go into the token file beside the secrets.
	Tokens map[string]credentials.Token
}

// shellScript is the first process of a container. Its arguments are the exit
// file, bash, and the launch line.
//
// It starts nothing until the node has recorded its pid and says so on standard
// input, so no crash leaves a process that no record names. It outlasts the
// SIGTERM of a stop, whose grace the node then times. Otherwise it takes the
// rest of its group with it, even while no server runs.
const shellScript = `HEDDLE_STOPPING=; trap 'HEDDLE_STOPPING=1' TERM INT HUP
read -r _ || { echo -100 >"$1"; exit; }
"$2" -c "$3" </dev/null; status=$?
echo $status >"$1" && [ -z "$HEDDLE_STOPPING" ] && kill -KILL 0
exit $status`

// CheckLaunch says why no container could run launch, or returns nil.
func CheckLaunch(launch yarn.LaunchContext) error {
	if strings.TrimSpace(launch.Command) == "" {
		return errors.New("the command is empty")
	}
	if err := checkArgument("the command", launch.Command); err != nil {
		return err
	}
	for name, value := range launch.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return fmt.Errorf("the variable name %q is empty, or holds = or a NUL byte", name)
		}
		if err := checkArgument("the variable "+name, name+"="+value); err != nil {
			return err
		}
	}
	for name, file := range launch.Files {
		if err := checkFile(name, file); err != nil {
			return err
		}
	}
	return nil
}

func checkArgument(what, text string) error {
	if len(text) > maxArgumentBytes {
		return fmt.Errorf("%s has %d bytes; the limit is %d", what, len(text), maxArgumentBytes)
	}
	if strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s holds a NUL byte", what)
	}
	return nil
}

// launch prepares the container's folders and starts its shell.
func (m *Manager) launch(c *container, launch Launch) (process, error) {
	if err := m.prepare(c, launch); err != nil {
		return process{}, err
	}
	line, err := m.launchLine(c.ID, launch.Command)
	if err != nil {
		return process{}, err
	}
	shell, gate, err := m.spawn(c.ID, line, m.environment(c.ID, launch.Env))
	if err != nil {
		return process{}, err
	}
	defer gate.Close()
	err = m.recordProcess(c, shell)
	if err == nil {
		_, err = gate.WriteString("\n")
	}
	if err != nil {
		discard(shell.PID)
		return process{}, err
	}
	return shell, nil
}

func (m *Manager) prepare(c *container, launch Launch) error {
	for _, dir := range []string{m.dirs.work(c.ID), m.dirs.logs(c.ID)} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	tokens := credentials.Credentials{Tokens: launch.Tokens, Secrets: launch.Secrets}
	if err := os.WriteFile(m.dirs.tokens(c.ID), tokens.Marshal(), 0o600); err != nil {
		return err
	}
	for name, file := range launch.Files {
		if err := m.localize(c.ctx, c.ID, name, file); err != nil {
			return fmt.Errorf("localize %q: %w", name, err)
		}
	}
	return nil
}

func (m *Manager) recordProcess(c *container, shell process) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := c.ctx.Err(); err != nil {
		return err
	}
	c.Process = &shell
	return m.dirs.save(c.record)
}

var plainPath = lazy.Regexp(`^[\w/.+@:=-]+$`)

// launchLine puts the command between double quotes after bash -c, as Hadoop
// does, so that one command means the same on both clusters.
func (m *Manager) launchLine(id, command string) (string, error) {
	logs := m.dirs.logs(id)
	if !plainPath().MatchString(logs) {
		// No quoting suits every place where <LOG_DIR> may stand, so a path with
		// spaces or quotes is reached through the working folder of the container's shell.
		const link = ".logs"
		if err := os.Symlink(logs, filepath.Join(m.dirs.work(id), link)); err != nil {
			return "", err
		}
		logs = "/proc/$PPID/cwd/" + link
	}
	command = expand(command, logs, func(name string) string { return "${" + name + "}" })
	return `exec "$0" -c "` + command + `"`, nil
}

// spawn starts the container's shell, which waits for a line on gate.
func (m *Manager) spawn(id, line string, env []string) (shell process, gate *os.File, err error) {
	bash, err := exec.LookPath("bash")
	if err != nil {
		bash = "/bin/bash"
	}
	stdout, err := os.Create(filepath.Join(m.dirs.logs(id), "prelaunch.out"))
	if err != nil {
		return process{}, nil, err
	}
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(m.dirs.logs(id), "prelaunch.err"))
	if err != nil {
		return process{}, nil, err
	}
	defer stderr.Close()
	stdin, gate, err := os.Pipe()
	if err != nil {
		return process{}, nil, err
	}
	defer stdin.Close()

	// os/exec would tie up a thread in wait for as long as the container runs.
	pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", shellScript, id, m.dirs.exit(id), bash, line}, &syscall.ProcAttr{
		Dir:   m.dirs.work(id),
		Env:   env,
		Files: []uintptr{stdin.Fd(), stdout.Fd(), stderr.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		gate.Close()
		return process{}, nil, fmt.Errorf("start /bin/sh: %w", err)
	}
	stat, err := readStat(pid)
	if err != nil {
		gate.Close()
		discard(pid)
		return process{}, nil, err
	}
	return processOf(stat), gate, nil
}

// discard ends and reaps a shell that has not passed its gate.
func discard(pid int) {
	_ = syscall.Kill(pid, syscall.SIGKILL)
	for {
		if _, err := syscall.Wait4(pid, nil, 0, nil); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
