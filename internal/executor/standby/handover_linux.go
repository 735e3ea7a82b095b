package standby

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/executor/keeper"
)

const (
	// answerTime is how long a standby may take over an offer: it checks each file that it has
	// read, and may be in the middle of an import. A cold start would do as much.
	answerTime = 30 * time.Second
	// callTime is how long a caller may take to speak.
	callTime = 10 * time.Second
)

func (p *Pool) accept(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(longestTick) // It is out of descriptors, and the caller will start cold.
			continue
		}
		go p.serve(line{conn})
	}
}

// serve takes one call. Anyone on the machine may connect, so it hears only the keeper's descendants.
func (p *Pool) serve(caller line) {
	defer caller.Close()
	p.mu.Lock()
	k := p.run.Keeper
	p.mu.Unlock()
	peer := caller.peer()
	if peer == nil || int(peer.Uid) != os.Geteuid() {
		return
	}
	pid := int(peer.Pid)
	ancestors, isDescendant := k.Ancestors(pid)
	if !isDescendant {
		return
	}
	_ = caller.SetReadDeadline(time.Now().Add(callTime)) // It fails only on a closed line.
	first := caller.receive()
	_ = caller.SetReadDeadline(time.Time{})
	if first.word == "python" {
		p.serveStart(start{line: caller, pid: pid, ancestors: ancestors, keeper: k}, first)
		return
	}
	first.closeFiles()
	switch first.word {
	case "standby":
		p.serveStandby(caller, pid)
	case "over":
		p.noteStartingOver(pid, first.text)
	case "failing":
		p.noteFailing(pid)
	}
}

// start is a Python that waits in its hook.
type start struct {
	line
	program
	pid       int
	ancestors []int
	keeper    *keeper.Keeper
	// headsGroup says that its parent has given it a process group, as torchrun does in order to signal all of that.
	headsGroup bool
}

// target is where the signals go that the Python gets as the stand-in of a rank.
func (c *start) target(rank int) int {
	if c.headsGroup {
		return -rank
	}
	return rank
}

func (p *Pool) serveStart(c start, call message) {
	group, _ := unix.Getpgid(c.pid) // It fails only if the Python has ended.
	c.headsGroup = group == c.pid && len(c.ancestors) > 0
	standby := p.place(&c, call)
	call.closeFiles() // A pipe's reader would wait for these.
	if standby == nil {
		return
	}
	// The stand-in and the standby end together, whichever of them is killed.
	go func() {
		c.receive()
		if !pace.Closed(standby.Done) {
			_ = unix.Kill(c.target(standby.PID), unix.SIGKILL) // It may have ended just now.
		}
	}()
	<-standby.Done
	if standby.Signaled {
		c.send("signal", strconv.Itoa(standby.Code-128))
	} else {
		c.send("exit", strconv.Itoa(standby.Code))
	}
}

// place returns the standby that has taken the Python's place, or nil once the Python is told to go on.
func (p *Pool) place(c *start, call message) *interpreter {
	fields := strings.SplitN(call.text, "\x00", 3)
	if len(fields) < 3 {
		return nil
	}
	var err error
	c.program, err = readProgram(c.pid, fields[0], fields[1])
	if err != nil {
		p.Log.WithError(err).Warn("A Python of the task cannot be followed")
		return nil
	}
	s, standby, reason := p.claim(c)
	if s == nil {
		return nil
	}
	var position int64
	if standby != nil {
		c.send("wait", "")
		standby.priority.match(c.pid)
		standby.line.send("offer", fields[2], call.fds...)
		position, reason = standby.awaitAnswer()
	}
	if position > 0 && c.keeper.Promote(standby.Process, c.pid) == nil {
		standby.priority.match(c.pid) // An import may have started threads meanwhile.
		c.send("warm", fmt.Sprint(standby.PID, c.target(standby.PID)))
		if c.receive().word == "go" {
			standby.line.send("go", p.noteWarm(s, c, standby, position))
			return standby
		}
	}
	if standby != nil {
		standby.kill()
	}
	c.send("cold", p.noteCold(s, c, reason))
	return nil
}

// claim finds the Python's slot, and takes its standby. If it has none, the reason is returned.
func (p *Pool) claim(c *start) (s *slot, standby *interpreter, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.progress.open || !p.mayReplace(c) {
		return nil, nil, ""
	}
	index := slices.IndexFunc(p.slots, func(s *slot) bool { return c.succeeds(s.program) && !s.isTakenByOtherThan(c.pid) })
	if index < 0 {
		return p.addSlot(c)
	}
	s = p.slots[index]
	s.look(time.Now())
	reason = cmp.Or(s.obstacle, s.lastLoss, tooSoon)
	if !s.importsPackages() {
		p.progress.otherwise = noPackages
		reason = ""
	}
	if p.isActing(c.pid) { // It has called exec, and has a stand-in already.
		s.dismiss()
	}
	s.owner = c.pid
	if s.standby != nil && s.standby.line != nil {
		standby = s.standby
		standby.answers = make(chan message, 1)
		s.standby = nil
	}
	s.dismiss()
	s.obstacle = ""
	s.isOffered = true
	return s, standby, reason
}

func (p *Pool) addSlot(c *start) (s *slot, _ *interpreter, reason string) {
	if len(p.slots) >= maxSlots {
		p.dropSlots((*slot).isOver)
	}
	if len(p.slots) >= maxSlots {
		return nil, nil, ""
	}
	s, err := newSlot(c.program)
	if err != nil {
		p.Log.WithError(err).Warn("A Python of the task cannot be followed")
		return nil, nil, ""
	}
	if slices.ContainsFunc(p.slots, func(s *slot) bool { return s.owner == 0 }) {
		reason = newProgram
	}
	s.owner = c.pid
	p.slots = append(p.slots, s)
	p.progress.newSlotAt = cmp.Or(p.progress.newSlotAt, time.Now())
	return s, nil, reason
}

func (s *slot) isTakenByOtherThan(pid int) bool {
	return s.owner != 0 && s.owner != pid && !s.isOver()
}

// isOver reports whether the slot's Python has ended in the present run.
func (s *slot) isOver() bool { return s.owner != 0 && unix.Kill(s.owner, 0) != nil }

func (p *Pool) isActing(pid int) bool {
	return slices.Contains(slices.Collect(maps.Values(p.progress.acting)), pid)
}

// mayReplace leaves alone the helpers that a script starts. Many watch their parent, or tell it their pid.
func (p *Pool) mayReplace(c *start) bool {
	for _, ancestor := range c.ancestors {
		for _, s := range p.slots {
			if s.owner == ancestor {
				return keeper.IsLauncher(ancestor) || s.Env[localRank] != c.Env[localRank]
			}
		}
	}
	return true
}

// awaitAnswer returns how far the standby has followed the journal, or 0 and why it will not do.
func (i *interpreter) awaitAnswer() (position int64, reason string) {
	_ = unix.Kill(i.PID, unix.SIGCONT) // Someone may have suspended it.
	select {
	case answer := <-i.answers:
		if answer.word != "accept" {
			return 0, answer.text
		}
		position, _ = strconv.ParseInt(answer.text, 10, 64)
		return position, "the standby ended as it took over"
	case <-time.After(answerTime):
		return 0, "the standby did not answer within " + answerTime.String()
	}
}

// noteWarm returns the journal's path.
func (p *Pool) noteWarm(s *slot, c *start, standby *interpreter, position int64) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.owner != c.pid { // The run is over.
		return ""
	}
	p.progress.acting[c.pid] = standby.PID
	p.progress.otherwise = ""
	p.progress.cold = cmp.Or(p.progress.cold, s.Why)
	if s.spawns() {
		p.progress.cold = cmp.Or(p.progress.cold, spawned)
	}
	if position < s.size {
		p.progress.cold = cmp.Or(p.progress.cold, unfinished)
	}
	s.begin(c.program, standby.PID, position)
	p.Log.WithField("pid", standby.PID).Info("A standby has taken over")
	p.publish()
	pace.Nudge(p.wake)
	return s.journalPath()
}

// noteCold returns the journal's path.
func (p *Pool) noteCold(s *slot, c *start, reason string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.owner != c.pid {
		return ""
	}
	if reason != "" {
		p.Log.WithField("pid", c.pid).Info("A Python starts cold: " + reason)
	}
	if len(p.progress.acting) > 0 {
		p.progress.otherwise = ""
	}
	p.progress.cold = cmp.Or(p.progress.cold, reason)
	s.begin(c.program, c.pid, 0)
	p.publish()
	pace.Nudge(p.wake)
	return s.journalPath()
}

// noteStartingOver is for a rank that has found, only at an import, that its preloaded module will not do.
func (p *Pool) noteStartingOver(pid int, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	module, reason, _ := strings.Cut(text, "\t")
	for _, s := range p.slots {
		if s.owner == pid {
			s.dismiss()
			s.leaveOut([]string{module}, reason)
			p.progress.cold = "the script started again, cold, at its import of " + module + ": " + reason
			p.progress.startedOver = true
		}
	}
	p.publish()
}

// noteFailing is for a launcher that has given up its workers. Behind a shell, the command may yet go on.
func (p *Pool) noteFailing(pid int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first := p.progress.first; pid == cmp.Or(p.progress.acting[first], first) {
		pace.Nudge(p.progress.failing)
	}
}
