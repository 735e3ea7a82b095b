package nodemanager

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/heddle/heddle/framework"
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
	// Account is that of the application, if a personal token gave it its work.
	Account framework.Account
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
	t, err := m.house(c, launch)
	if err != nil {
		return process{}, err
	}
	var start startup
	defer start.close()
	if err := t.do(func() error { return m.prepare(c, t, launch, &start) }); err != nil {
		return process{}, err
	}
	shell, gate, err := m.spawn(c.ID, t, &start, m.environment(c.ID, t, launch.Env))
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

// startup is what a container's shell is started with.
type startup struct {
	bash, line     string
	stdout, stderr *os.File
}

func (s *startup) close() {
	s.stdout.Close() // Either may be nil.
	s.stderr.Close()
}

// prepare does all that is done inside the container's folders.
func (m *Manager) prepare(c *container, t *tenancy, launch Launch, start *startup) (err error) {
	tokens := credentials.Credentials{Tokens: launch.Tokens, Secrets: launch.Secrets}
	if err := writeNew(t.tokens, tokens.Marshal()); err != nil {
		return err
	}
	for name, file := range launch.Files {
		if err := m.localize(c.ctx, c.ID, t.work, name, file); err != nil {
			return fmt.Errorf("localize %q: %w", name, err)
		}
	}
	start.line, err = launchLine(t, launch.Command)
	if err != nil {
		return err
	}
	start.bash, err = exec.LookPath("bash")
	if err != nil {
		start.bash = "/bin/bash"
	}
	start.stdout, err = os.OpenFile(filepath.Join(t.logs, "prelaunch.out"), fresh, 0o666)
	if err != nil {
		return err
	}
	start.stderr, err = os.OpenFile(filepath.Join(t.logs, "prelaunch.err"), fresh, 0o666)
	return err
}

// fresh opens only a new file. The folder is its user's by then, who may have put a pipe there.
const fresh = os.O_WRONLY | os.O_CREATE | os.O_EXCL

func writeNew(path string, data []byte) error {
	file, err := os.OpenFile(path, fresh, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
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
func launchLine(t *tenancy, command string) (string, error) {
	logs := t.logs
	if !plainPath().MatchString(logs) {
		// No quoting suits every place where <LOG_DIR> may stand, so a path with
		// spaces or quotes is reached through the working folder of the container's shell.
		const link = ".logs"
		if err := os.Symlink(logs, filepath.Join(t.work, link)); err != nil {
			return "", err
		}
		logs = "/proc/$PPID/cwd/" + link
	}
	command = expand(command, logs, func(name string) string { return "${" + name + "}" })
	return `exec "$0" -c "` + command + `"`, nil
}

// spawn starts the container's shell, which waits for a line on gate.
func (m *Manager) spawn(id string, t *tenancy, start *startup, env []string) (shell process, gate *os.File, err error) {
	sys := &syscall.SysProcAttr{Setsid: true}
	script := shellScript
	if t.account != nil {
		sys.Credential = t.account.Credential()
		script = "umask 077; " + script // The server's is no choice of this user's.
	}
	stdin, gate, err := os.Pipe()
	if err != nil {
		return process{}, nil, err
	}
	defer stdin.Close()

	// os/exec would tie up a thread in wait for as long as the container runs.
	pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", script, id, t.exit, start.bash, start.line}, &syscall.ProcAttr{
		Dir:   t.work,
		Env:   env,
		Files: []uintptr{stdin.Fd(), start.stdout.Fd(), start.stderr.Fd()},
		Sys:   sys,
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
