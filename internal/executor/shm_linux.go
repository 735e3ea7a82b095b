package executor

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// tinyShmBytes is twice what Docker gives a container by default.
	tinyShmBytes = 128 << 20
	busErrorCode = 128 + int(unix.SIGBUS)
)

// shmFailure matches what PyTorch, NCCL and Python print when shared memory runs out.
var shmFailure = lazy.Regexp(`(?i)shared memory|\bshm\b|bus error|SIGBUS|unable to write to file </torch_`)

// shmAdvice says what to do about a tiny /dev/shm, and is "" if that is large enough.
func shmAdvice() string {
	var stat unix.Statfs_t
	if unix.Statfs(protocol.ShmPath, &stat) != nil {
		return ""
	}
	size := stat.Blocks * uint64(stat.Bsize) // A tmpfs with no limit has no blocks.
	if size == 0 || size > tinyShmBytes {
		return ""
	}
	remedy := "Give the node's container a larger one, as with docker run --shm-size"
	if underYARNsDocker() {
		remedy = "Mount a larger one: put " + protocol.ShmPath + " in " + protocol.DockerTmpfsVariable + " in the job's env, and in no other mount"
	}
	return fmt.Sprintf("%s holds only %d MB here, which is too little for PyTorch's DataLoader workers and for NCCL. "+
		"%s. Or do without it: num_workers=0 and NCCL_SHM_DISABLE=1.", protocol.ShmPath, size>>20, remedy)
}

func underYARNsDocker() bool { return os.Getenv(protocol.RuntimeTypeVariable) == "docker" }

// shmHintAtStart leaves alone the tasks that show no sign of needing shared memory.
func shmHintAtStart(spec *protocol.Spec) string {
	if spec.GPUs == 0 && spec.Runtime == "" && !underYARNsDocker() {
		return ""
	}
	return shmAdvice()
}

// shmHintAfter is for a run whose failure looks like a lack of shared memory.
func shmHintAfter(exit protocol.Exit) string {
	if exit.Code == 0 {
		return ""
	}
	advice := shmAdvice()
	if advice == "" {
		return ""
	}
	// The hint at the start has those words too.
	if exit.Code != busErrorCode && !shmFailure().MatchString(strings.ReplaceAll(exit.StderrTail, advice, "")) {
		return ""
	}
	return advice
}
