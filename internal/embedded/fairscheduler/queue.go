package fairscheduler

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
)

type queue struct {
	schedulable
	parent *queue
	isLeaf bool
	// declared is nil for a queue that the allocation file does not have.
	declared *allocfile.Queue
	limits

	// children is ordered by name. A leaf has apps instead.
	children []*queue
	apps     map[*app]struct{}
	waiting  waitingList

	// wanted is the sum of the children's demands, before the cap at max.
	wanted amount
	// runnable counts the runnable applications in the subtree.
	runnable    int
	amUsed      amount
	sharesStale bool

	// atMinShare is when a check last found the leaf to have its minimum, and
	// checked is when one last looked.
	atMinShare, checked time.Time
}

// limits are a queue's settings after defaults and inheritance.
type limits struct {
	policy             allocfile.Policy
	maxApps            int
	maxAMShare         float32
	maxContainer       amount
	minShareTimeout    time.Duration
	fairShareTimeout   time.Duration
	fairShareThreshold float32
	protected          bool
	labels             []string
	defaultLabel       string
}

func (s *Scheduler) newQueue(name string, parent *queue, isLeaf bool) *queue {
	q := &queue{parent: parent, isLeaf: isLeaf, apps: map[*app]struct{}{}, atMinShare: s.now}
	q.schedulable = schedulable{name: name, queue: q}
	s.queues[name] = q
	if parent != nil {
		i, _ := slices.BinarySearchFunc(parent.children, name, func(c *queue, name string) int { return cmp.Compare(c.name, name) })
		parent.children = slices.Insert(parent.children, i, q)
	}
	return q
}

// walk visits q and everything beneath it, parents first.
func (q *queue) walk(visit func(*queue)) {
	visit(q)
	for _, child := range q.children {
		child.walk(visit)
	}
}

func (q *queue) holdsApps() bool {
	return len(q.apps) > 0 || slices.ContainsFunc(q.children, (*queue).holdsApps)
}

func (q *queue) contains(other *queue) bool {
	for other != nil && other != q {
		other = other.parent
	}
	return other == q
}

// overMax returns the lowest queue, from q upward, that size would push over
// its maximum.
func (q *queue) overMax(size amount) *queue {
	for q != nil && q.used.plus(size).fitsIn(q.max) {
		q = q.parent
	}
	return q
}

func (q *queue) mayUse(label string) bool {
	return label == "" || slices.Contains(q.labels, "*") || slices.Contains(q.labels, label)
}

// amLimit is the most that a leaf's ApplicationMasters may hold together.
func (s *Scheduler) amLimit(q *queue) amount {
	const disabled = -1
	if math.Abs(float64(q.maxAMShare-disabled)) < 0.0001 {
		return unlimited
	}
	base := q.share
	for k := range kindCount {
		if base.of(k) == 0 {
			base.set(k, s.cluster.beyond(s.occupied).atMost(q.max).of(k))
		}
	}
	return base.scaled(max(q.maxAMShare, 0), math.Ceil)
}

// withinAMShare always admits an AM of no size.
func (s *Scheduler) withinAMShare(q *queue, size amount) bool {
	return size.isZero() || q.amUsed.plus(size).fitsIn(s.amLimit(q))
}

// leafNamed finds a leaf queue, or creates it along with any missing parents.
func (s *Scheduler) leafNamed(name string) (*queue, error) {
	if q := s.queues[name]; q != nil {
		if !q.isLeaf {
			return nil, fmt.Errorf("queue %s is a parent, and only a leaf queue holds applications", name)
		}
		return q, nil
	}
	if err := checkQueueName(name); err != nil {
		return nil, err
	}
	// Whatever is created before a failure is empty, and goes at the next Update.
	s.treeStale = true
	parent := s.root
	parts := strings.Split(name, ".")
	for i := 1; i < len(parts); i++ {
		childName := parent.name + "." + parts[i]
		child := s.queues[childName]
		if child == nil {
			var err error
			child, err = s.createChild(parent, childName, i == len(parts)-1)
			if err != nil {
				return nil, fmt.Errorf("queue %s cannot be created: %w", childName, err)
			}
		}
		parent = child
	}
	return parent, nil
}

func (s *Scheduler) createChild(parent *queue, name string, isLeaf bool) (*queue, error) {
	if parent.isLeaf {
		return nil, fmt.Errorf("%s is a leaf queue", parent.name)
	}
	declared := parent.declaredChild(name)
	if declared != nil {
		isLeaf = !declared.IsParent
	}
	if err := parent.policy.CheckChild(s.policyOf(declared), !isLeaf); err != nil {
		return nil, err
	}
	q := s.newQueue(name, parent, isLeaf)
	q.declared = declared
	s.configure(q)
	return q, nil
}

func (q *queue) declaredChild(name string) *allocfile.Queue {
	for _, child := range ptr.Value(q.declared).Children {
		if child.Name == name {
			return child
		}
	}
	return nil
}

func checkQueueName(name string) error {
	parts := strings.Split(name, ".")
	if len(name) > allocfile.MaxNameBytes || len(parts) > allocfile.MaxDepth {
		return fmt.Errorf("queue name %.40q... is too long: the limits are %d bytes and %d levels",
			name, allocfile.MaxNameBytes, allocfile.MaxDepth)
	}
	for _, part := range parts {
		if part == "" || part != strings.TrimSpace(part) {
			return fmt.Errorf("queue name %q has a part that is empty, or starts or ends with a space", name)
		}
	}
	return nil
}
