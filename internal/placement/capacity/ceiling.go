package capacity

import (
	"slices"

	"github.com/heddle/heddle/yarn"
)

// Ceiling says what would keep a tenant from holding an AM and all these containers at
// once, even if nothing else ran. It finds no obstacle where it cannot be sure of one.
// Limits that are percentages follow the nodes, so a later snapshot may find none.
func (s *Snapshot) Ceiling(tenant Tenant, master Containers, want ...Containers) Obstacle {
	found := s.ceilingIn(tenant, master, want)
	if !found.Blocks() || !tenant.Guessed {
		return found
	}
	if s.createsQueues() {
		return s.ceilingIn(Tenant{Queue: anyNewQueue, User: tenant.User}, master, want)
	}
	for queue := range s.Queues.Root.All() {
		// The partitions are those of the guessed queue, and another's default may differ.
		if queue.DefaultLabel != s.Label(nil, tenant.Queue) || !s.ceilingIn(Tenant{Queue: queue.Name, User: tenant.User}, master, want).Blocks() {
			return Obstacle{}
		}
	}
	return found
}

// anyNewQueue is a name that no queue can have.
const anyNewQueue = " "

func (s *Snapshot) ceilingIn(tenant Tenant, master Containers, want []Containers) Obstacle {
	budget := s.Budget()
	all := slices.DeleteFunc(append([]Containers{master}, want...), func(c Containers) bool { return c.Count <= 0 })
	var labels []string
	for _, containers := range all {
		at := budget.standing(tenant, containers.Label)
		if refusal := at.refusal(containers); refusal.Blocks() {
			return refusal
		}
		if !slices.Contains(labels, at.label) {
			labels = append(labels, at.label)
		}
	}
	for _, label := range labels {
		at := budget.standing(tenant, label)
		found := at.ceiling(at.needOf(master, want))
		if found.Blocks() {
			return found
		}
	}
	return Obstacle{}
}

// need is what a job holds at once in one partition, as YARN counts it.
type need struct {
	master, tasks yarn.Resource
	// sizes has that of each kind of task.
	sizes []yarn.Resource
}

func (at *standing) needOf(master Containers, want []Containers) (n need) {
	here := func(c Containers) bool {
		return c.Count > 0 && (c.Label == at.label || len(at.snapshot.Queues.Root.Partitions) == 0)
	}
	if here(master) {
		n.master = at.size(master.Each)
	}
	for _, containers := range want {
		if here(containers) {
			size := at.size(containers.Each)
			n.tasks = n.tasks.Plus(size.Times(containers.Count))
			n.sizes = append(n.sizes, size)
		}
	}
	return n
}

func (n need) total() yarn.Resource { return n.master.Plus(n.tasks) }

func (n need) withMaster(k Kind) string {
	if k.of(n.master) == 0 {
		return ""
	}
	return ", with the ApplicationMaster"
}

func (at *standing) ceiling(n need) Obstacle {
	for _, queue := range at.path {
		found := at.overMaximum(queue, n)
		if found.Blocks() {
			return found
		}
	}
	return at.overUserCeiling(n)
}

func (at *standing) overMaximum(queue *yarn.Queue, n need) Obstacle {
	maximum := queue.In(at.label).Max
	for _, k := range at.snapshot.counted() {
		switch {
		case !at.binds(k, queue) || k.of(n.total()) <= k.of(maximum):
		case queue != &at.snapshot.Queues.Root:
			return k.lacking(QueueMaximum, queue.Name, "%s has a maximum of %s, and it needs %d at once%s (%s)",
				at.named(queue), k.format(maximum), k.of(n.total()), n.withMaster(k), at.setting("maximum-capacity", "maxResources"))
		// Tasks that are too many by themselves are left to the selector, which explains them better.
		case k.of(n.tasks) <= k.of(maximum):
			return k.lacking(ClusterFull, queue.Name, "%s has %s, and it needs %d at once%s", at.snapshot.nodesNamed(at.label), k.format(maximum), k.of(n.total()), n.withMaster(k))
		}
	}
	return Obstacle{}
}

// overUserCeiling supposes the best: the highest weight, and whichever task is granted last.
func (at *standing) overUserCeiling(n need) Obstacle {
	// Without the rounding, the limit would come out too low.
	if !at.limitsUsers() || len(n.sizes) == 0 || at.snapshot.Queues.Rounding == (yarn.Rounding{}) {
		return Obstacle{}
	}
	by := at.snapshot.calculator()
	if _, tooMany := by.excess(n.tasks, at.total); tooMany {
		return Obstacle{}
	}
	weight, highest := at.weights()
	least := n.total()
	for _, last := range n.sizes {
		least = by.lesser(least, n.total().Plus(last.Times(-1)))
	}
	// YARN picks the limit by shares of the partition, and applies it by shares of the cluster.
	most := at.weighted(at.userCeiling(), highest)
	if by.compare(least, most) <= 0 || at.inPartition().compare(least.Plus(at.snapshot.Queues.Rounding.Minimum), most) <= 0 {
		return Obstacle{}
	}
	limit := at.weighted(at.userCeiling(), weight)
	k, _ := by.excess(least, limit)
	return k.lacking(UserLimit, at.Queue, "%s lets one user go only one container over %s, and it needs %d at once%s (%s)",
		at.named(at.leaf), k.format(limit), k.of(n.total()), n.withMaster(k), at.ceilingSetting())
}
