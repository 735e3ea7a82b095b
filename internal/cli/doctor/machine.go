package doctor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// machine checks what the embedded cluster needs.
func (c *checker) machine(ctx context.Context) {
	c.note("cluster", "no cluster is named, so jobs would run on this machine").fix("To check Hadoop, give --yarn and --zookeeper, --config or --server.")
	if runtime.GOOS != "linux" {
		c.fail("machine", "jobs run only on Linux, and this is %s", runtime.GOOS).fix("Name a server with --server or HEDDLE_SERVER.")
		return
	}
	if shell, err := exec.LookPath("bash"); err != nil {
		c.fail("shell", "bash, which runs every task's command, is not on the PATH").fix("Install bash.")
	} else {
		c.ok("shell", "tasks run under %s", shell)
	}
	if err := writable(c.Config.DataDir); err != nil {
		c.fail("data-dir", "%s cannot be written: %v", c.Config.DataDir, err).fix("Give another --data-dir.")
	} else {
		c.ok("data-dir", "state is kept in %s", c.Config.DataDir)
	}

	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	listing, err := exec.CommandContext(ctx, "nvidia-smi", "-L").CombinedOutput()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		c.note("gpus", "nvidia-smi is not on the PATH, so no GPU is offered").fix("--node-gpus declares GPUs without hardware.")
	case err != nil:
		c.warn("gpus", "nvidia-smi fails (%v): %.200s", err, strings.TrimSpace(string(listing))).fix("Repair the driver; until then no GPU is offered.")
	default:
		c.ok("gpus", "nvidia-smi lists %d", strings.Count("\n"+string(listing), "\nGPU "))
	}
}

// writable tests the folder or, if it has yet to be made, the nearest above it.
func writable(dir string) error {
	stat, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir:
		return writable(filepath.Dir(dir))
	case err != nil:
		return err
	case !stat.IsDir():
		return unix.ENOTDIR
	}
	return unix.Access(dir, unix.W_OK|unix.X_OK)
}
