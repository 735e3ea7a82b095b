package keeper

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/base/pace"
)

// pauseTimeout is how long a process may take to stop. One in a long system call takes longer.
const pauseTimeout = 50 * time.Millisecond

// Writer is the first of the processes that have a file open. Appends says that all only append to it.
type Writer struct {
	PID     int
	Appends bool
}

// Writers has the files under dir that descendants hold open for writing, by path.
func (k *Keeper) Writers(dir string) map[string]Writer {
	writers := map[string]Writer{}
	if pace.Closed(k.Empty()) {
		return writers
	}
	for _, p := range k.descendants() {
		descriptors, _ := os.ReadDir(procPath(p.pid, "fd")) // It may have ended since it was listed.
		for _, descriptor := range descriptors {
			path := p.link("fd/" + descriptor.Name())
			if !strings.HasPrefix(path, dir+"/") {
				continue
			}
			flags := p.openFlags(descriptor.Name())
			if flags&unix.O_ACCMODE == unix.O_RDONLY {
				continue
			}
			writer := cmp.Or(writers[path], Writer{PID: p.pid, Appends: true})
			writer.Appends = writer.Appends && flags&unix.O_APPEND != 0
			writers[path] = writer
		}
	}
	return writers
}

// openFlags is O_RDONLY for a descriptor that has been closed.
func (p process) openFlags(descriptor string) uint64 {
	info, _ := os.ReadFile(procPath(p.pid, "fdinfo/"+descriptor))
	_, rest, _ := strings.Cut(string(info), "flags:")
	line, _, _ := strings.Cut(rest, "\n")
	flags, _ := strconv.ParseUint(strings.TrimSpace(line), 8, 64)
	return flags
}

// Pause suspends the descendants the moment that aim returns, until resume is called. Those that
// were suspended already stay so.
func (k *Keeper) Pause(aim func()) (resume func()) {
	all := k.descendants()
	aim()
	var paused []process
	for _, p := range all {
		if !p.isStopped() {
			p.signal(unix.SIGSTOP)
			paused = append(paused, p)
		}
	}
	deadline := time.Now().Add(pauseTimeout)
	for _, p := range paused {
		p.awaitState(time.Until(deadline), process.isStopped)
	}
	return func() {
		for _, p := range paused {
			p.signal(unix.SIGCONT)
		}
	}
}
