// Package coordinator is the AM's part in saving local output folders: it finds a moment
// at which they stand still together, commits what they then hold, and keeps commits
// and restores apart.
//
//	coordinator.go  the members, their calls, and their restores
//	round.go        when to save, and one round of saving
//
// It keeps nothing that a new AM needs: the executors report again, and the job says
// again who its members are.
package coordinator

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/protocol"
)

// silentAfter is how long an executor may go unheard before others stop waiting for it.
// A gang waits on, until the job gives the container up.
const silentAfter = protocol.PollPeriod + 15*time.Second

// lossPeriods is how long other tasks' changes wait after an independent task is lost. They
// may follow files that went with it, so its next run had better restore without them.
const lossPeriods = 3

// Config is what a Coordinator works with.
type Config struct {
	Tree  outputs.Tree
	Epoch framework.Epoch
	// Period is RoundPeriod, or less in a test.
	Period time.Duration
	// Patience is how long a run that has ended, or waits to start, bears with failures.
	Patience time.Duration
	// Trouble is told why the outputs cannot be stored or restored, or "" once they can.
	Trouble func(reason string)
	// Notice is told what a commit has set aside, by topic.
	Notice func(topic, text string)
	Log    logrus.FieldLogger
}

// Coordinator serves the executors of one AM.
type Coordinator struct {
	Config
	// prefix keeps the ids of its orders from those of other AMs.
	prefix string

	mu sync.Mutex
	// changed has a value when Run may have something to do.
	changed chan struct{}
	members map[string]*member
	orders  int
	// store is a copy of the Store's public state, or nil while it is not open.
	store *outputs.Store
	// A commit that is queued holds back new restores, and waits for those under way. Then
	// it is applied.
	queued, applying bool
	// torn is the job's word. See isTorn.
	torn bool
	// spoiledBy is a member that has said so itself. The job learns of it when its run ends.
	spoiledBy *member
	lostAt    time.Time
	// abandoned are the staging folders of runs that were lost.
	abandoned []string
	// trouble is why the last round failed, and troubledSince when the first in a row did.
	trouble       string
	troubledSince time.Time
}

// member is a container, from its first run or call until its run ends.
type member struct {
	id string
	// task is nil until the job has started the run.
	task    *protocol.Saver
	report  protocol.SaveReport
	heardAt time.Time
	// waitingSince is when its run ended, or began to wait for its restore.
	waitingSince time.Time
	// finished says that its run has ended with nothing unsaved.
	finished bool

	order     protocol.SaveOrder
	committed protocol.Commit
	// ordered is closed, and replaced, with each order.
	ordered chan struct{}
}

// New returns a Coordinator. It gives no order until Run is called.
func New(config Config) *Coordinator {
	return &Coordinator{Config: config, prefix: rand.Text()[:8], changed: make(chan struct{}, 1), members: map[string]*member{}}
}

// Update takes the job's word on whose runs have started and ended.
func (c *Coordinator) Update(savers protocol.Savers) {
	defer c.lock()()
	c.torn = savers.Torn
	for _, saver := range savers.Changes {
		m := c.member(saver.Container)
		switch {
		case !saver.Ended:
			m.task = &saver
			m.heardAt = time.Now()
		case m.report.Run > saver.Run:
			m.task = nil
		default:
			m.finished = !saver.Lost
			delete(c.members, m.id)
		}
		if saver.Lost {
			c.abandoned = append(c.abandoned, protocol.StagingName(saver.Container, saver.Run))
		}
		if saver.Lost && !saver.Gang {
			c.lostAt = time.Now()
		}
		c.noteSpoiled(m)
		c.guideRestore(m)
	}
}

func (c *Coordinator) noteSpoiled(m *member) {
	if m.report.Spoiled && m.started() && m.inGang() && c.members[m.id] == m {
		c.spoiledBy = m
	}
}

// Exchange answers protocol.SavePath.
func (c *Coordinator) Exchange(ctx context.Context, container string, report protocol.SaveReport) (protocol.SaveOrder, error) {
	m := c.receive(container, report)
	poll := time.NewTimer(protocol.PollPeriod)
	defer poll.Stop()
	for expired := false; ; {
		c.mu.Lock()
		order, ordered := m.order, m.ordered
		c.mu.Unlock()
		order.Epoch = c.Epoch
		order.Now = time.Now().UnixMilli()
		if expired || order.ID != "" && order.ID != report.Seen {
			return order, nil
		}
		select {
		case <-ordered:
		case <-poll.C:
			expired = true
		case <-ctx.Done():
			return protocol.SaveOrder{}, ctx.Err()
		}
	}
}

func (c *Coordinator) receive(container string, report protocol.SaveReport) *member {
	defer c.lock()()
	m := c.member(container)
	if report.Serial < m.report.Serial {
		return m
	}
	if report.Run != m.report.Run || report.State != m.report.State {
		m.waitingSince = time.Now()
	}
	m.report = report
	m.heardAt = time.Now()
	c.noteSpoiled(m)
	c.guideRestore(m)
	return m
}

// lock returns the function that unlocks, and has Run look at what has changed.
func (c *Coordinator) lock() (unlock func()) {
	c.mu.Lock()
	return func() {
		c.mu.Unlock()
		pace.Nudge(c.changed)
	}
}

func (c *Coordinator) member(container string) *member {
	m := c.members[container]
	if m == nil {
		m = &member{id: container, ordered: make(chan struct{})}
		c.members[container] = m
	}
	return m
}

func (c *Coordinator) give(m *member, order protocol.SaveOrder) {
	if m.order.Step == protocol.GiveUp && m.order.Run == m.report.Run {
		return
	}
	c.orders++
	order.ID = fmt.Sprintf("%s.%d", c.prefix, c.orders)
	order.Run = m.report.Run
	order.Torn = m.inGang() && c.isTorn()
	if c.store != nil {
		order.Staging = c.store.Staging
		order.Version = c.store.Version
		order.Empty = c.store.Empty
		order.Committed = cmp.Or(m.committed, protocol.Commit{ID: c.store.Version})
	}
	m.order = order
	close(m.ordered)
	m.ordered = make(chan struct{})
}

// isTorn reports whether a member of the gang has lost files that the others' may depend on.
func (c *Coordinator) isTorn() bool {
	return c.torn || c.spoiledBy != nil && c.members[c.spoiledBy.id] == c.spoiledBy
}

// guideRestore gives a run that waits to start its next order. It may go once its folder
// has the Version that the store has, which proves that no commit came in between.
func (c *Coordinator) guideRestore(m *member) {
	if !m.restores() || m.owes() || c.store == nil || c.applying {
		return
	}
	current := m.report.Has != nil && *m.report.Has == c.store.Version
	switch {
	case m.report.Error != "" && m.order.Step == protocol.Restore && time.Since(m.waitingSince) > c.Patience:
		c.give(m, protocol.SaveOrder{Step: protocol.GiveUp, Reason: m.report.Error})
	case !current && c.queued:
	case !current:
		c.give(m, protocol.SaveOrder{Step: protocol.Restore})
	case m.report.State == protocol.Warming || m.started():
		c.give(m, protocol.SaveOrder{Step: protocol.Go})
	}
}

func (m *member) restores() bool {
	return m.report.State == protocol.Warming || m.report.State == protocol.Restoring
}

// owes reports whether it has yet to answer an order for its present run.
func (m *member) owes() bool {
	return m.order.ID != "" && m.order.Run == m.report.Run && m.report.Done != m.order.ID
}

func (m *member) started() bool { return m.task != nil && m.task.Run == m.report.Run }

func (m *member) inGang() bool { return m.task != nil && m.task.Gang }

func (m *member) silent() bool { return time.Since(m.heardAt) > silentAfter }

// mayWrite reports whether its command may have begun.
func (m *member) mayWrite() bool {
	if m.report.State == "" {
		return m.task != nil && m.task.Inherited
	}
	return m.started() && (!m.restores() || m.report.State == protocol.Restoring && m.order.Step == protocol.Go && m.order.Run == m.report.Run)
}

// listens reports whether its executor is ready for the orders of a round.
func (m *member) listens() bool {
	return m.report.State == protocol.Writing || m.report.State == protocol.Ended
}
