package fairscheduler

import (
	"strconv"
	"time"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
)

// Scheduler holds the queues, applications, nodes and containers of a cluster.
type Scheduler struct {
	config Config
	file   *allocfile.File
	rules  []allocfile.Rule

	root   *queue
	queues map[string]*queue
	// treeStale says that a queue may be waiting to be removed or to change between
	// leaf and parent, which only an empty one can.
	treeStale bool

	apps map[string]*app
	// held are the applications that are not runnable, oldest first.
	held []*app
	// userApps counts each user's runnable applications.
	userApps map[string]int
	// resized are the applications whose size-based weight is out of date.
	resized map[*app]struct{}

	nodes map[string]*node
	// nodeOrder is by name, so that map order never shows.
	nodeOrder []*node
	cluster   amount
	// occupied is what containers take up on the nodes, released or not.
	occupied amount
	// largest never shrinks: an ask is not refused because the one node that
	// could hold it is away for a moment.
	largest amount

	containers map[string]*container
	granted    uint64

	// now is the latest time that the caller has passed in.
	now time.Time
	preemption
	// offered is reused to collect each Offer's grants, so that the result is allocated once.
	offered []Container
}

// New returns a scheduler with no nodes. A nil file means drf and a queue per user.
func New(config Config, file *allocfile.File, now time.Time) *Scheduler {
	s := &Scheduler{
		config:     config,
		queues:     map[string]*queue{},
		apps:       map[string]*app{},
		userApps:   map[string]int{},
		resized:    map[*app]struct{}{},
		nodes:      map[string]*node{},
		containers: map[string]*container{},
		now:        now,
	}
	if config.NameContainer == nil {
		s.config.NameContainer = func(string) string { return strconv.FormatUint(s.granted, 10) }
	}
	s.root = s.newQueue(allocfile.RootName, nil, false)
	s.Reload(file)
	return s
}

// Update is the periodic step. It tidies the queue tree, looks for starvation,
// chooses victims, and returns those whose wait is over. They are released already:
// the caller stops them, and then calls Vacate. Call OfferAll after it.
func (s *Scheduler) Update(now time.Time) (killed []Container) {
	s.now = now
	if s.treeStale {
		s.applyFile()
	}
	s.reweigh()
	s.refreshShares()
	s.expirePromises()
	for _, a := range s.findStarved() {
		s.preemptFor(a)
	}
	return s.killOverdue()
}
