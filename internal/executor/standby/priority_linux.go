package standby

import (
	"errors"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/executor/keeper"
)

const (
	// niceness leaves a standby a tenth of a contended CPU. With the least, its imports would take minutes.
	niceness = 10
	// groupNiceness leaves it a quarter. A whole rank, with all its threads and workers, is one session.
	groupNiceness = 5
	// firstToBeKilled is the highest oom_score_adj.
	firstToBeKilled = "1000"
	// groupRetry is how often Linux lets users other than root change the niceness of any session.
	groupRetry = 100 * time.Millisecond
)

// priority is a standby's claim on CPUs and memory. It is lowered only in ways that can be undone,
// since a rank must have that of a cold start. A call that fails is passed over: the process has
// ended, or the kernel lacks the feature.
type priority struct {
	pid int
	// nice says that its threads' niceness is raised. Few users may lower that again.
	nice bool
	// group is the wanted niceness of its session. Where Linux shares CPUs between
	// sessions first, only that counts.
	group   atomic.Int64
	changed chan struct{}
}

func lower(process *keeper.Process) *priority {
	p := &priority{pid: process.PID, changed: make(chan struct{}, 1)}
	_ = os.WriteFile(procPath(p.pid, "oom_score_adj"), []byte(firstToBeKilled), 0)
	if own, err := unix.SchedGetAttr(p.pid, 0); err == nil {
		p.nice = unix.Setpriority(unix.PRIO_PROCESS, p.pid, int(own.Nice)-1) == nil
		own.Policy = unix.SCHED_BATCH
		if p.nice {
			own.Nice = min(own.Nice+niceness, 19)
		}
		_ = unix.SchedSetAttr(p.pid, own, 0)
	}
	go p.followGroup(process.Done)
	p.setBusy(true)
	return p
}

// setBusy keeps the session's niceness raised only during imports, since it may take a while to undo.
func (p *priority) setBusy(busy bool) {
	var wanted int64
	if busy {
		wanted = groupNiceness
	}
	p.group.Store(wanted)
	pace.Nudge(p.changed)
}

func (p *priority) followGroup(ended <-chan struct{}) {
	var retry <-chan time.Time
	for {
		select {
		case <-ended:
			return
		case <-p.changed:
		case <-retry:
		}
		err := os.WriteFile(procPath(p.pid, "autogroup"), strconv.AppendInt(nil, p.group.Load(), 10), 0)
		if errors.Is(err, unix.EAGAIN) {
			retry = time.After(groupRetry)
		}
	}
}

// match gives the standby, with all its threads, the priority of another process.
func (p *priority) match(other int) {
	p.setBusy(false)
	if score, err := os.ReadFile(procPath(other, "oom_score_adj")); err == nil {
		_ = os.WriteFile(procPath(p.pid, "oom_score_adj"), score, 0)
	}
	wanted, err := unix.SchedGetAttr(other, 0)
	if err != nil {
		return
	}
	threads, _ := os.ReadDir(procPath(p.pid, "task"))
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			_ = unix.SchedSetAttr(id, &unix.SchedAttr{Policy: wanted.Policy, Nice: wanted.Nice, Priority: wanted.Priority}, 0)
		}
	}
}
