package executor

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/executor/cache"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	homesName = cache.OutputHomesDir
	// homePatience is how long a task waits for its last container on this node to leave.
	homePatience = 5 * time.Second
)

// claimOutputsHome returns an empty folder for a task's local outputs, whose path is the same
// in each of its containers:
//
//	ROOT/heddle-outputs/JOB/TASK
//
// Libraries store that path in their checkpoints, with links resolved. Lightning, finding it
// changed, would stop rotating them and leave last.ckpt behind. YARN does not remove such a
// folder, so the keeper does. Where none can be had, it is in the container's folder.
func (c *container) claimOutputsHome(ctx context.Context, spec *protocol.Spec) (string, error) {
	job := cache.Key(spec.Mirror.Place.Path)
	root := c.outputsRoot(job)
	var retry backoff
	for giveUp := time.Now().Add(homePatience); root != "" && time.Now().Before(giveUp); {
		home, err := claimHome(root, filepath.Join(root, job, spec.Task))
		if errors.Is(err, fs.ErrExist) && pause(ctx, retry.next(), nil) {
			continue
		}
		if err != nil {
			return "", err
		}
		if first := spec.Mirror.First; first != "" {
			// Lightning also has every rank write to rank 0's path. This fails if that is there.
			_ = os.Symlink(spec.Task, filepath.Join(root, job, first))
		}
		c.outputsHome = home
		return home.Name(), c.keeper.RemoveAtEnd(home)
	}
	return c.private(""), nil
}

// outputsRoot is on one of YARN's disks, and is empty if this account can use none. It is the
// same on nodes that have the same disks. Nodes that work under /tmp, as they do by default,
// mostly have a folder of their own there, so /tmp itself is taken.
func (c *container) outputsRoot(job string) string {
	disks := slices.DeleteFunc(slices.Sorted(strings.SplitSeq(os.Getenv("LOCAL_DIRS"), ",")), func(dir string) bool { return !isApplicationDir(dir) })
	var root, beside string
	switch {
	case strings.HasPrefix(c.dir, "/tmp/") && len(disks) <= 1:
		root = fmt.Sprintf("/tmp/%s-%d", homesName, os.Getuid())
		beside = c.dir
	case len(disks) > 0:
		beside = disks[crc32.ChecksumIEEE([]byte(job))%uint32(len(disks))]
		root = filepath.Join(beside, "../..", homesName)
	default: // The embedded cluster, as in findStores.
		root = filepath.Join(c.dir, "../..", homesName)
		beside = c.dir
	}
	_ = os.Mkdir(root, 0o700) // It may be there.
	// Under Docker the path may be in the image, and in /tmp it may be another account's.
	var own, disk unix.Stat_t
	if unix.Lstat(root, &own) != nil || unix.Stat(beside, &disk) != nil ||
		own.Dev != disk.Dev || int(own.Uid) != os.Getuid() || own.Mode&(unix.S_IFMT|0o077) != unix.S_IFDIR {
		return ""
	}
	return root
}

// claimHome makes and locks a folder, or fails with fs.ErrExist if it is in use. It first
// removes those whose executor and keeper have both been killed.
func claimHome(root, home string) (*os.File, error) {
	turn, err := lockDir(root, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	jobs, _ := os.ReadDir(root) // Sweeping can wait for the next.
	for _, job := range jobs {
		sweepHomes(filepath.Join(root, job.Name()))
	}
	if _, err := os.Readlink(home); err == nil {
		_ = os.Remove(home) // If it stays, Mkdir says so.
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(home), 0o700), os.Mkdir(home, 0o700)); err != nil {
		return nil, err
	}
	return lockDir(home, unix.LOCK_EX)
}

func sweepHomes(job string) {
	homes, _ := os.ReadDir(job)
	for _, home := range homes {
		path := filepath.Join(job, home.Name())
		unused, err := lockDir(path, unix.LOCK_EX|unix.LOCK_NB)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			_ = os.RemoveAll(path)
			unused.Close()
		}
	}
	_ = os.Remove(job) // This fails unless it is empty.
}

func lockDir(path string, how int) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), how); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}
