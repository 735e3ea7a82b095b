package coordinator

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// RoundPeriod paces the rounds while tasks run, so that a file that changes at every step
	// does not burden the NameNode. A run's end waits for no turn.
	RoundPeriod = 5 * time.Second
	roundBurst  = 10

	// maxScans is how often a round scans in search of three that agree.
	maxScans = 24
	// Folders that have not stood still for so long are made to: their tasks are paused
	// while they are scanned. That takes at most one part in pauseShare of their time.
	pausePeriods    = 2
	pauseAfterAtEnd = time.Second
	pauseShare      = 100

	firstRetry   = 50 * time.Millisecond
	longestRetry = 5 * time.Second
	// lookPeriod is how often Run looks for what only time brings.
	lookPeriod = time.Second
)

var (
	errMoving  = errors.New("the folders keep changing")
	errChanged = errors.New("a task has started or ended")
)

// saver is the state of Run.
type saver struct {
	*Coordinator
	open  *outputs.Store
	turns *rate.Limiter
	// beganTorn says that the gang was torn when the present round began.
	beganTorn bool
	// movingSince is when rounds began to find no still moment, and nextPause is when
	// the tasks may be paused again.
	movingSince, nextPause time.Time
}

// Run saves the members' outputs whenever they ask, until ctx ends.
func (c *Coordinator) Run(ctx context.Context) error {
	s := &saver{Coordinator: c, turns: rate.NewLimiter(rate.Every(c.Period), roundBurst)}
	for retry := firstRetry; ctx.Err() == nil; {
		err := s.step(ctx)
		switch {
		case err == nil || errors.Is(err, errChanged):
			retry = firstRetry
		case errors.Is(err, errMoving):
			pace.Pause(ctx, firstRetry)
		case ctx.Err() == nil:
			s.noteFailure(err)
			pace.Pause(ctx, retry)
			retry = min(2*retry, longestRetry)
		}
	}
	return nil
}

func (s *saver) step(ctx context.Context) error {
	if s.open == nil {
		store, err := outputs.Open(ctx, s.Tree)
		if err != nil {
			return err
		}
		s.setStore(store)
		return nil
	}
	var members []*member
	var urgent bool
	err := s.await(ctx, func() bool {
		s.lookAround()
		members, urgent = s.due()
		s.beganTorn = s.isTorn()
		return len(members) > 0 && (urgent || time.Since(s.lostAt) > lossPeriods*s.Period && s.turns.Allow())
	})
	if err != nil {
		return err
	}
	defer s.rest(members)
	if err := s.findStillMoment(ctx, members, urgent); err != nil {
		return err
	}
	return s.stageAndCommit(ctx, members)
}

// await returns once done, which is called under the lock, reports true.
func (s *saver) await(ctx context.Context, done func() bool) error {
	look := time.NewTicker(lookPeriod)
	defer look.Stop()
	for {
		s.mu.Lock()
		met := done()
		s.mu.Unlock()
		if met {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.changed:
		case <-look.C:
		}
	}
}

// setStore publishes the state of the store, or that it is not open, and lets restores go on.
func (s *saver) setStore(store *outputs.Store) {
	defer s.lock()()
	s.open = store
	s.store = nil
	if store != nil {
		s.store = new(*store)
	}
	s.queued = false
	s.applying = false
	for _, m := range s.members {
		s.guideRestore(m)
	}
}

// due returns who takes part in a round, if any of them asks for one. It is urgent if a run has ended.
func (s *saver) due() (members []*member, urgent bool) {
	asked := false
	for _, m := range s.members {
		asks := m.report.Dirty && !m.owes() && m.mayWrite() && !m.silent()
		if !asks && !s.takesPart(m) {
			continue
		}
		members = append(members, m)
		asked = asked || asks
		urgent = urgent || asks && m.report.State == protocol.Ended
	}
	if !asked {
		return nil, false
	}
	return members, urgent
}

// takesPart reports whether the others' changes may depend on a member's files.
func (s *saver) takesPart(m *member) bool {
	if !m.mayWrite() || m.inGang() && s.isTorn() {
		return false
	}
	alone := m.report.Alone || m.report.State == "" && m.task.Alone
	return m.inGang() || !alone && !m.silent()
}

// ask gives all members an order, and returns their answers. One that finishes meanwhile
// had nothing to add.
func (s *saver) ask(ctx context.Context, members []*member, order protocol.SaveOrder) (answers []protocol.SaveReport, err error) {
	given := map[*member]bool{}
	waitErr := s.await(ctx, func() bool {
		answers = nil
		awaited := 0
		for _, m := range members {
			switch {
			case m.finished:
			case s.hasDropped(m):
				err = errChanged
				return true
			case given[m] && !m.owes():
				answers = append(answers, m.report)
			case !given[m] && m.listens():
				given[m] = true
				s.give(m, order)
				fallthrough
			default:
				awaited++
			}
		}
		return awaited == 0
	})
	for _, answer := range answers {
		if answer.Error != "" {
			return nil, errors.New(answer.Error)
		}
	}
	return answers, errors.Join(waitErr, err)
}

// hasDropped reports whether a member of the round can no longer see it through.
func (s *saver) hasDropped(m *member) bool {
	return s.members[m.id] != m || !m.mayWrite() || m.silent() && !s.takesPart(m) || s.isTorn() != s.beganTorn
}

func allStill(answers []protocol.SaveReport) bool {
	return !slices.ContainsFunc(answers, func(answer protocol.SaveReport) bool { return !answer.Still })
}

// findStillMoment has the members scan their folders until three scans in a row agree.
// No scan begins before all of the last have ended. So whatever a task wrote before a
// file of the middle scan, its own last scan would have found.
func (s *saver) findStillMoment(ctx context.Context, members []*member, urgent bool) error {
	order := protocol.SaveOrder{Step: protocol.Scan, Pause: s.shouldPause(urgent)}
	began, scans := time.Now(), maxScans
	if order.Pause {
		scans = 4
		defer func() { s.nextPause = time.Now().Add(pauseShare * time.Since(began)) }()
	}
	for agreed := 0; agreed < 2; scans-- {
		if scans == 0 {
			return s.noteMoving()
		}
		answers, err := s.ask(ctx, members, order)
		if err != nil {
			return err
		}
		agreed++
		if !allStill(answers) {
			agreed = 0
		}
	}
	scanned := map[*member]bool{}
	for _, m := range members {
		scanned[m] = true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members {
		if s.takesPart(m) && !scanned[m] {
			return errChanged
		}
	}
	return nil
}

func (s *saver) shouldPause(urgent bool) bool {
	if s.movingSince.IsZero() {
		return false
	}
	moving := time.Since(s.movingSince)
	return urgent && moving > pauseAfterAtEnd || moving > pausePeriods*s.Period && time.Now().After(s.nextPause)
}

func (s *saver) noteMoving() error {
	if s.movingSince.IsZero() {
		s.movingSince = time.Now()
	}
	return errMoving
}

func (s *saver) stageAndCommit(ctx context.Context, members []*member) error {
	id := rand.Text()
	answers, err := s.ask(ctx, members, protocol.SaveOrder{Step: protocol.Stage, Commit: id, SeveralRename: s.severalRename()})
	if err != nil {
		return err
	}
	if !allStill(answers) {
		return s.noteMoving()
	}
	s.movingSince = time.Time{}
	var changes []string
	for _, answer := range answers {
		if answer.Changes != "" {
			changes = append(changes, answer.Changes)
		}
	}
	commit := protocol.Commit{ID: id}
	if len(changes) == 1 {
		commit.After = new(s.open.Version)
	}
	if len(changes) > 0 {
		if err := s.commit(ctx, id, changes); err != nil {
			return err
		}
	}
	defer s.lock()()
	for _, m := range members {
		m.committed = commit
	}
	s.setTrouble("")
	return nil
}

func (s *saver) severalRename() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := 0
	for _, m := range s.members {
		if m.report.Renames {
			count++
		}
	}
	return count > 1
}

func (s *saver) commit(ctx context.Context, id string, changes []string) error {
	err := s.await(ctx, func() bool {
		s.queued = true
		for _, m := range s.members {
			if m.order.Step == protocol.Restore && m.owes() && !m.silent() {
				return false
			}
		}
		s.applying = true
		return true
	})
	var notices map[string]string
	if err == nil {
		notices, err = s.open.Commit(ctx, id, changes)
	}
	for topic, text := range notices {
		s.Notice(topic, text)
	}
	if err == nil {
		err = outputs.InParallel(ctx, s.spentFolders(changes), s.Tree.RemoveAll)
	}
	if err != nil {
		s.forgetCommits()
		s.setStore(nil)
		return err
	}
	s.setStore(s.open)
	return nil
}

// spentFolders are the staging folders that no later commit needs.
func (s *saver) spentFolders(changes []string) (folders []string) {
	defer s.lock()()
	for _, name := range changes {
		folders = append(folders, path.Dir(name))
	}
	for _, name := range s.abandoned {
		folders = append(folders, path.Join(s.open.Staging, name))
	}
	s.abandoned = nil
	return folders
}

// forgetCommits is for a commit that may have happened. The store's Version will tell.
func (s *saver) forgetCommits() {
	defer s.lock()()
	for _, m := range s.members {
		m.committed = protocol.Commit{}
	}
}

// rest ends a round. It lets paused tasks go on, and tells all how the round went.
func (s *saver) rest(members []*member) {
	defer s.lock()()
	for _, m := range members {
		if m.listens() {
			s.give(m, protocol.SaveOrder{Step: protocol.Rest})
		}
	}
}

// noteFailure tells the job, and releases the runs that have waited long enough.
func (s *saver) noteFailure(err error) {
	defer s.lock()()
	reason := strings.ReplaceAll(err.Error(), "\n", "; ")
	s.setTrouble("The outputs cannot be stored: " + reason)
	for _, m := range s.members {
		waits := m.report.State == protocol.Ended || m.restores() && s.store == nil
		if waits && min(time.Since(m.waitingSince), time.Since(s.troubledSince)) > s.Patience {
			s.give(m, protocol.SaveOrder{Step: protocol.GiveUp, Reason: reason})
		}
	}
}

// lookAround reports restores that fail, and forgets containers that the job has given up.
func (s *saver) lookAround() {
	dirty, trouble := false, ""
	for _, m := range s.members {
		if m.task == nil && m.silent() {
			delete(s.members, m.id)
		}
		if m.restores() && m.report.Error != "" {
			trouble = fmt.Sprintf("The outputs cannot be restored: %s", m.report.Error)
		}
		dirty = dirty || m.report.Dirty
	}
	if !dirty {
		s.movingSince = time.Time{}
	}
	if trouble != "" || !dirty {
		s.setTrouble(trouble)
	}
}

func (s *saver) setTrouble(trouble string) {
	if trouble == s.trouble {
		return
	}
	if s.trouble == "" {
		s.troubledSince = time.Now()
		s.Log.Warn(trouble)
	}
	s.trouble = trouble
	s.Trouble(trouble)
}
