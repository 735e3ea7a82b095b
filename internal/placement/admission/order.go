package admission

import (
	"cmp"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/yarn"
)

// sortByTurn puts first the queue that is furthest below its due, as YARN would, then the
// user who holds least, then the oldest job.
func (p *pass) sortByTurn(waiting []*candidate) {
	slices.SortFunc(waiting, func(a, b *candidate) int {
		if order := cmp.Or(cmp.Compare(a.load.part, b.load.part), cmp.Compare(a.holdings.part, b.holdings.part)); order != 0 {
			return order
		}
		return compareAge(a, b)
	})
}

// share is what a queue or a user has, of what is its due.
type share struct {
	used, due yarn.Resource
	// part is the largest of used over due, among the resources of which any is due.
	part float64
}

func (s *share) add(amount yarn.Resource) {
	s.used = s.used.Plus(amount)
	for _, pair := range pairs(s.used, s.due) {
		if pair[1] > 0 {
			s.part = max(s.part, float64(pair[0])/float64(pair[1]))
		}
	}
}

// covers reports whether an amount more is still within the due.
func (s *share) covers(amount yarn.Resource) bool {
	after := *s
	after.add(amount)
	return s.due != yarn.Resource{} && after.part <= 1
}

func pairs(a, b yarn.Resource) [3][2]int64 {
	return [3][2]int64{{a.MemoryMB, b.MemoryMB}, {a.VCores, b.VCores}, {a.GPUs, b.GPUs}}
}

// shares are the queues' loads and the users' holdings.
type shares struct {
	queues          yarn.Scheduler
	cluster         yarn.Resource
	byQueue, byUser map[string]*share
}

func newShares(snapshot *capacity.Snapshot) shares {
	s := shares{queues: snapshot.Queues, byQueue: map[string]*share{}, byUser: map[string]*share{}}
	for i := range snapshot.Nodes {
		if node := &snapshot.Nodes[i]; node.State == yarn.NodeRunning {
			s.cluster = s.cluster.Plus(yarn.Resource{MemoryMB: node.Total.MemoryMB, VCores: node.Total.VCores, GPUs: int64(node.GPUs)})
		}
	}
	return s
}

// count adds an admitted job. Its user is taken to hold all that it asks for.
func (p *pass) count(c *candidate) {
	c.holdings.add(c.total)
	if c.Stage < Asking {
		c.load.add(p.snapshot.Total(c.first.containers()...))
	}
}

func (s *shares) holdingsOf(user string) *share {
	if s.byUser[user] == nil {
		s.byUser[user] = &share{due: s.cluster}
	}
	return s.byUser[user]
}

func (s *shares) loadOf(name string) *share {
	if s.byQueue[name] == nil {
		queue, _ := s.queues.Find(name)
		load := &share{due: queue.Share}
		if s.queues.Type == yarn.FairScheduler {
			load.due = s.fairShare(name)
		}
		load.add(queue.Used)
		s.byQueue[name] = load
	}
	return s.byQueue[name]
}

// fairShare estimates what FairScheduler owes a queue while it has an application. The
// scheduler reports that only for queues that have one, and this one may not even exist yet.
func (s *shares) fairShare(name string) yarn.Resource {
	queue, fraction := s.queues.Root, 1.0
	policy := queue.Policy
	for step := range strings.SplitSeq(strings.TrimPrefix(name, "root."), ".") {
		parent := queue
		policy = cmp.Or(parent.Policy, policy)
		queue = yarn.Queue{Name: parent.Name + "." + step, Weight: 1}
		var rivals, lightest float64
		for _, child := range parent.Children {
			lightest = min(cmp.Or(lightest, s.weight(child)), s.weight(child))
			if child.Name == queue.Name {
				queue = child
			} else if child.RunningApps+child.PendingApps > 0 {
				rivals += s.weight(child)
			}
		}
		if own := cmp.Or(s.weight(queue), lightest); rivals > 0 {
			fraction *= own / (own + rivals)
		}
	}
	part := func(whole, least int64) int64 { return max(int64(float64(whole)*fraction+0.999), least) }
	due := yarn.Resource{MemoryMB: part(s.cluster.MemoryMB, queue.Min.MemoryMB)}
	if strings.EqualFold(policy, "drf") {
		due.VCores = part(s.cluster.VCores, queue.Min.VCores)
		due.GPUs = part(s.cluster.GPUs, queue.Min.GPUs)
	}
	return due
}

// weight goes by the steady share on Hadoop, which reports no weights.
func (s *shares) weight(queue yarn.Queue) float64 {
	if s.queues.Embedded {
		return queue.Weight
	}
	return float64(queue.SteadyShare.MemoryMB)
}
