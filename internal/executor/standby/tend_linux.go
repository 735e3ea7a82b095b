package standby

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// A standby starts once the journal has been still for a while, so that it does not slow the
	// run's own start. A warm start is soon over.
	stillAfterCold = 2 * time.Second
	stillAfterWarm = 500 * time.Millisecond
	// longestTick is the time between two looks at the journals and the memory. It is shorter where memory is tight.
	longestTick = 200 * time.Millisecond
	// maxLosses bounds the standbys that are tried for one run. Each module that is left out costs one.
	maxLosses = 20
	// firstPause is the wait after a standby was lost by no fault of its own. It grows with each.
	firstPause = time.Second
	// unclaimedTime is how long a slot is kept once the command has started other Pythons instead.
	unclaimedTime = 30 * time.Second
)

// tend keeps a standby in each slot, for as long as the pool lives.
func (p *Pool) tend(spec *protocol.Spec) {
	p.room = &room{Limits: p.Limits(spec), machine: findMachine()}
	for {
		var due <-chan time.Time
		if pause := p.tick(); pause > 0 {
			due = time.After(pause)
		}
		select {
		case <-p.closed:
			return
		case <-p.wake:
		case <-due:
		}
	}
}

// tick returns the time until the next, or 0 if there is nothing to watch.
func (p *Pool) tick() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pace.Closed(p.closed) || !p.run.Spec.Standby.Enabled {
		return 0
	}
	now := time.Now()
	if !p.hasRun {
		p.borrow()
	}
	if at := p.progress.newSlotAt; p.progress.open && !at.IsZero() && now.Sub(at) > unclaimedTime {
		p.dropSlots(func(s *slot) bool { return s.owner == 0 })
	}
	pause := p.giveWay()
	for _, s := range p.slots {
		p.follow(s, now)
	}
	p.publish()
	if len(p.slots) == 0 && now.Sub(p.progress.began) > firstCallTime+longestTick {
		return 0
	}
	return pause
}

// follow passes a journal's growth on, or starts the slot's standby if that is due.
func (p *Pool) follow(s *slot, now time.Time) {
	still := stillAfterCold
	if s.warm {
		still = stillAfterWarm
	}
	grew := s.look(now)
	if grew && s.hasNothingToDo {
		s.hasNothingToDo = false
		s.obstacle = ""
	}
	switch {
	case s.isOffered:
	case s.standby != nil:
		if grew && s.standby.line != nil {
			s.standby.priority.setBusy(true)
			s.standby.line.send("more", "")
		}
	case s.obstacle != "" && (s.retryAt.IsZero() || now.Before(s.retryAt)):
	case !s.borrowed && (!p.progress.open || now.Sub(s.grewAt) < still):
	case !s.importsPackages():
		s.giveUp(noPackages)
		s.hasNothingToDo = true
	default:
		p.startStandby(s, now)
	}
}

func (p *Pool) startStandby(s *slot, now time.Time) {
	if lack := p.lackOfRoom(s); lack != "" {
		s.obstacle = lack
		s.retryAt = now.Add(firstPause)
		return
	}
	// The command may have removed the hook's files.
	err := p.install(s.Env)
	if err == nil {
		s.standby, err = startInterpreter(p.run.Keeper, s.program, p.run.Umask)
	}
	if err != nil {
		s.lose("a standby could not be started: "+err.Error(), firstPause)
		return
	}
	s.obstacle = ""
	go func(standby *interpreter) {
		<-standby.Done
		p.mu.Lock()
		defer p.mu.Unlock()
		if s.standby == standby && standby.line == nil {
			s.lose(standby.ending(), firstPause)
		}
	}(s.standby)
}

// lose records the end of a slot's standby, and when to try another.
func (s *slot) lose(reason string, pause time.Duration) {
	s.dismiss()
	s.losses++
	s.obstacle = reason
	s.retryAt = time.Now().Add(pause * time.Duration(s.losses))
	if s.losses >= maxLosses {
		s.retryAt = time.Time{}
	}
}

// giveUp leaves a slot without a standby until its next run.
func (s *slot) giveUp(reason string) {
	s.dismiss()
	s.obstacle = reason
	s.retryAt = time.Time{}
}

func (i *interpreter) ending() string {
	<-i.Done
	return fmt.Sprintf("a standby ended with status %d", i.Code)
}

// serveStandby gives a standby its task, and follows its news.
func (p *Pool) serveStandby(caller line, pid int) {
	s, standby := p.instruct(caller, pid)
	if s == nil {
		return
	}
	for {
		news := caller.receive()
		news.closeFiles()
		if news.word == "" {
			news = message{word: "ended", text: standby.ending()}
		}
		if !p.hear(s, standby, news) {
			<-standby.Done // It would take a hang-up for its dismissal.
			return
		}
	}
}

func (p *Pool) instruct(caller line, pid int) (*slot, *interpreter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	index := slices.IndexFunc(p.slots, func(s *slot) bool { return s.standby != nil && s.standby.PID == pid })
	if index < 0 {
		return nil, nil
	}
	s := p.slots[index]
	var outputs [2]*os.File
	for i := range outputs {
		output, err := newMemoryFile("file for output")
		if err != nil {
			return nil, nil
		}
		defer output.Close()
		outputs[i] = output
	}
	var manner []string
	if s.borrowed || p.run.Spec.Standby.Roving {
		manner = append(manner, "roving")
	}
	if !s.standby.priority.nice {
		manner = append(manner, "polite")
	}
	lines := []string{s.journalPath(), strings.Join(manner, "\t"), strings.Join(s.LeftOut, "\t"), strings.Join(s.Changing, "\t")}
	caller.send("follow", strings.Join(lines, "\n"), int(outputs[0].Fd()), int(outputs[1].Fd()))
	s.standby.line = &caller
	return s, s.standby
}

// hear takes a standby's news, and reports whether more may come.
func (p *Pool) hear(s *slot, standby *interpreter, news message) (goesOn bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.publish()
	switch news.word {
	case "ready":
		p.noteReady(s, standby, news.text)
		return true
	case "changing":
		s.Changing = append(s.Changing, news.text)
		return true
	case "leave":
		modules, reason, _ := strings.Cut(news.text, "\t")
		s.leaveOut(strings.Fields(modules), reason)
		p.Log.Infof("Standbys leave out %s: %s", modules, reason)
		news.text = s.Why
	}
	switch {
	case standby.answers != nil:
		standby.answers <- news
	case s.standby != standby:
	case news.word == "failed":
		s.giveUp(news.text)
	case news.word == "ended":
		s.lose(news.text, firstPause)
	default: // The next has learnt from it, or finds other files.
		s.lose(news.text, 0)
		if s.losses < maxLosses {
			s.obstacle = ""
			s.lastLoss = news.text
		}
		pace.Nudge(p.wake)
	}
	return false
}

func (p *Pool) noteReady(s *slot, standby *interpreter, text string) {
	if _, err := fmt.Sscan(text, &standby.position, &standby.packages); err != nil || s.standby != standby || standby.position < s.size {
		return
	}
	standby.priority.setBusy(false)
	s.footprint = usageOf(standby.PID)
	if standby.packages == 0 {
		s.giveUp(cmp.Or(s.Why, noPackages))
		s.hasNothingToDo = true
	}
}
