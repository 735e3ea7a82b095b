package harness

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

// LockGPUs gives the test all of a cluster's GPUs until it ends, waiting for
// those of any process that has them. Every test that uses a GPU of a shared
// cluster needs it, since each server keeps leases of its own. Start calls it
// if Options.GPUs is set.
func LockGPUs(t testing.TB, cluster *rig.Cluster) {
	t.Helper()
	lock := must.Get(lockFile(filepath.Join(cluster.Dir(), "gpus.lock")))(t)
	t.Cleanup(func() { _ = lock.Close() })
}

// lockFile waits for a lock, which ends when the file is closed or the process dies.
func lockFile(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
