package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
)

// LockDirVariable names the folder of a node's GPU locks.
const LockDirVariable = "HEDDLE_GPU_LOCK_DIR"

// LockDir is the folder of this node's GPU locks. The default ignores TMPDIR,
// since all users' containers have to agree on it.
func LockDir() string {
	return cmp.Or(os.Getenv(LockDirVariable), "/tmp/heddle-gpu-locks-"+url.PathEscape(os.Getenv("NM_HOST")))
}

// GPULocks are a container's locks on its GPUs. The kernel frees them when every
// process that shares them has ended.
type GPULocks struct {
	files []*os.File
}

// LockGPUs waits until the processes of the GPUs' last containers are gone.
// Taking the locks in ascending order rules out deadlock.
func LockGPUs(ctx context.Context, dir string, gpus framework.GPUSet) (*GPULocks, error) {
	locks := &GPULocks{}
	for _, index := range gpus.Indexes() {
		file, err := awaitLock(ctx, filepath.Join(dir, fmt.Sprintf("gpu%d.lock", index)))
		if err != nil {
			locks.Release()
			return nil, fmt.Errorf("lock GPU %d: %w", index, err)
		}
		locks.files = append(locks.files, file)
	}
	return locks, nil
}

// Release gives up this process's share in the locks.
func (l *GPULocks) Release() {
	for _, file := range l.files {
		file.Close()
	}
	l.files = nil
}

// awaitLock polls, since a blocked flock cannot be cancelled.
func awaitLock(ctx context.Context, path string) (*os.File, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		file, err := tryLock(path)
		switch {
		case errors.Is(err, unix.EWOULDBLOCK):
			err = fmt.Errorf("processes of another container still hold %s", path)
		case errors.Is(err, fs.ErrPermission), errors.Is(err, fs.ErrExist):
			// Another user is between creating the folder or file and opening it to all.
		default:
			return file, err
		}
		if pace.Sleep(ctx, pause) != nil {
			return nil, err
		}
	}
}

func tryLock(path string) (*os.File, error) {
	// In a sticky folder, Linux may refuse O_CREAT on another user's file.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = createLock(path)
	}
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// createLock makes a file that every user can lock, whatever the umask.
func createLock(path string) (*os.File, error) {
	dir := filepath.Dir(path)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
		if err := os.Chmod(dir, 0o777|fs.ModeSticky); err != nil {
			return nil, err
		}
	}
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return nil, err
	}
	if err := file.Chmod(0o444); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
