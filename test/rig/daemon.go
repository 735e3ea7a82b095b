package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Daemon names one process of a cluster.
type Daemon string

// The daemons of HDFS.
const (
	NameNode Daemon = "nn"
	DataNode Daemon = "dn"
)

func dataNode(n int) Daemon { return numbered(string(DataNode), n) }

// ResourceManager names a ResourceManager, counting from 1: rm, rm2.
func ResourceManager(n int) Daemon { return numbered("rm", n) }

// ZooKeeperServer names a ZooKeeper server, counting from 1: zk, zk2, zk3.
func ZooKeeperServer(n int) Daemon { return numbered("zk", n) }

// NodeManager names a NodeManager, counting from 1: nm1, nm2 and so on.
func NodeManager(n int) Daemon { return Daemon("nm" + strconv.Itoa(n)) }

func numbered(name string, n int) Daemon {
	if n == 1 {
		return Daemon(name)
	}
	return Daemon(name + strconv.Itoa(n))
}

// Daemons lists the cluster's daemons, whether they run or not.
func (c *Cluster) Daemons() (daemons []Daemon) {
	files, _ := os.ReadDir(c.dir)
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".cmd"); ok {
			daemons = append(daemons, Daemon(name))
		}
	}
	return daemons
}

func (c *Cluster) has(daemon Daemon) bool { return slices.Contains(c.Daemons(), daemon) }

func (c *Cluster) file(daemon Daemon, suffix string) string {
	return filepath.Join(c.dir, string(daemon)+suffix)
}

// LogFile returns the path of a daemon's output.
func (c *Cluster) LogFile(daemon Daemon) string { return c.file(daemon, ".log") }

// Running reports whether a daemon's process exists, paused or not.
func (c *Cluster) Running(daemon Daemon) bool { return c.pid(daemon) != 0 }

// PID is a daemon's process id, or 0 if it does not run.
func (c *Cluster) PID(daemon Daemon) int { return c.pid(daemon) }

// pid returns 0 unless the recorded process still works in the cluster's folder,
// so a reused process id is never signalled.
func (c *Cluster) pid(daemon Daemon) int {
	text, _ := os.ReadFile(c.file(daemon, ".pid"))
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return 0
	}
	// A process keeps its ports until its last thread has gone.
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/cwd", pid))
	for _, thread := range threads {
		if dir, _ := os.Readlink(thread); dir == c.dir {
			return pid
		}
	}
	return 0
}

// Start starts a daemon that was stopped or killed. It does not wait: see [Cluster.Ready].
func (c *Cluster) Start(daemon Daemon) error {
	if err := c.mayDisturb(daemon); err != nil {
		return err
	}
	if c.Running(daemon) {
		return fmt.Errorf("%s is running already", daemon)
	}
	return c.launch(daemon)
}

// Stop shuts a daemon down in good order and waits until it has gone. A
// NodeManager kills its containers first.
func (c *Cluster) Stop(daemon Daemon) error {
	return c.end(daemon, syscall.SIGTERM, syscall.SIGCONT)
}

// Kill ends a daemon as a crash would and waits until it has gone. A
// NodeManager's containers live on.
func (c *Cluster) Kill(daemon Daemon) error { return c.end(daemon, syscall.SIGKILL) }

// Pause freezes a daemon, which keeps its connections open and answers nothing.
func (c *Cluster) Pause(daemon Daemon) error { return c.signal(daemon, syscall.SIGSTOP) }

// Resume undoes Pause.
func (c *Cluster) Resume(daemon Daemon) error { return c.signal(daemon, syscall.SIGCONT) }

// Restart kills a daemon if it runs, starts it, and waits until the cluster is ready.
func (c *Cluster) Restart(ctx context.Context, daemon Daemon) error {
	if c.Running(daemon) {
		if err := c.Kill(daemon); err != nil {
			return err
		}
	}
	if err := c.Start(daemon); err != nil {
		return err
	}
	return c.Ready(ctx)
}

// Down kills every daemon and every container. The folder stays.
func (c *Cluster) Down() error {
	if c.shared {
		return errShared
	}
	var errs []error
	for _, daemon := range c.Daemons() {
		if c.Running(daemon) {
			errs = append(errs, c.Kill(daemon))
		}
	}
	errs = append(errs, poll(context.Background(), "the containers to end", func() (bool, error) {
		pids := ProcessesWith("LOCAL_DIRS=" + filepath.Join(c.dir, "nm")) // The NodeManagers give it to every container.
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have gone by itself.
		}
		return len(pids) == 0, nil
	}))
	errs = append(errs, c.removeNetwork())
	if c.claim != nil {
		errs = append(errs, c.claim.Close())
		c.claim = nil
	}
	return errors.Join(errs...)
}

// ProcessesWith finds those that have a variable whose NAME=VALUE begins with prefix.
func ProcessesWith(prefix string) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, file := range files {
		environment, _ := os.ReadFile(file) // The process may have gone.
		pid, err := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		if err == nil && strings.Contains("\x00"+string(environment), "\x00"+prefix) {
			pids = append(pids, pid)
		}
	}
	return pids
}

var errShared = errors.New("other tests share this cluster: use rig.Start for one that may be disturbed")

func (c *Cluster) mayDisturb(daemon Daemon) error {
	if c.shared {
		return errShared
	}
	if !c.has(daemon) {
		return fmt.Errorf("the cluster has no daemon %q; it has %v", daemon, c.Daemons())
	}
	return nil
}

func (c *Cluster) signal(daemon Daemon, signals ...syscall.Signal) error {
	if err := c.mayDisturb(daemon); err != nil {
		return err
	}
	pid := c.pid(daemon)
	if pid == 0 {
		return fmt.Errorf("%s is not running", daemon)
	}
	for _, signal := range signals {
		if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
			return fmt.Errorf("signal %s: %w", daemon, err)
		}
	}
	return nil
}

func (c *Cluster) end(daemon Daemon, signals ...syscall.Signal) error {
	if err := c.signal(daemon, signals...); err != nil {
		return err
	}
	if err := poll(context.Background(), string(daemon)+" to end", func() (bool, error) { return !c.Running(daemon), nil }); err != nil {
		return err
	}
	// A daemon without this file was ended on purpose, and Ready does not wait for it.
	return os.Remove(c.file(daemon, ".pid"))
}

func (c *Cluster) launch(daemon Daemon) error {
	var argv []string
	text, err := os.ReadFile(c.file(daemon, ".cmd"))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &argv); err != nil || len(argv) == 0 {
		return fmt.Errorf("%s is not a JSON list of arguments", c.file(daemon, ".cmd"))
	}
	home, err := JavaHome()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(c.LogFile(daemon), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir = c.dir
	command.Stdout = log
	command.Stderr = log
	command.Env = append(os.Environ(),
		"JAVA_HOME="+home, "HADOOP_CONF_DIR="+c.ConfDir(), "HADOOP_HOME="+c.dir)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if c.attached {
		endWithParent(command.SysProcAttr)
	}
	started := make(chan error)
	go func() {
		// The kernel takes the end of this thread for the parent's. So it is kept from goroutines that would end it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- command.Start()
		_ = command.Wait() // Only to reap it: Ready reports a daemon that exits.
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", daemon, err)
	}
	return os.WriteFile(c.file(daemon, ".pid"), []byte(strconv.Itoa(command.Process.Pid)), 0o644)
}
