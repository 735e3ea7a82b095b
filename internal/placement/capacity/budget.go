package capacity

import (
	"maps"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/yarn"
)

// Containers are so many containers of one size in one partition.
type Containers struct {
	// Label is the partition, as [Snapshot.Label] gives it.
	Label string
	// Each is the size that is asked for. It need not be rounded.
	Each  yarn.Resource
	Count int
}

// MasterOf is the container of a framework's AM. Its size is zero where the AM costs nothing.
func (s *Snapshot) MasterOf(descriptor *framework.Descriptor, queue string) Containers {
	platform := &descriptor.Platform
	master := Containers{Label: ptr.Value(platform.AMNodeLabel), Each: Amount(platform.AMResource, 1), Count: 1}
	master.Each.GPUs = 0 // A submission over REST cannot ask for any.
	// Such a submission goes to the default partition unless it names another. A queue
	// that is guaranteed nothing there could run only one AM at a time, or none.
	if path := s.Queues.Path(queue); platform.AMNodeLabel == nil && path != nil && path[0].DefaultLabel != "" &&
		path[0].In("").Min == (yarn.Resource{}) && !s.TenantOf(descriptor).Guessed {
		master.Label = path[0].DefaultLabel
	}
	if s.Queues.Embedded && master.Each == usualMaster {
		master.Each = yarn.Resource{}
	}
	return master
}

var usualMaster = Amount(framework.NewDescriptor().Platform.AMResource, 1)

// Budget is what YARN's limits leave to each tenant: a snapshot, plus the grants that
// the caller supposes. It knows nothing of single nodes, which are the selector's.
// It is not safe for concurrent use.
type Budget struct {
	snapshot *Snapshot
	charges  map[account]charge
}

// account is one user's, or with no user everybody's, in a queue and a partition.
// Applications are counted in the default partition.
type account struct{ queue, user, label string }

type charge struct {
	held, masters yarn.Resource
	apps          int
}

// Budget returns a budget with nothing charged.
func (s *Snapshot) Budget() *Budget { return &Budget{snapshot: s, charges: map[account]charge{}} }

// Clone returns a budget that can be charged without changing this one.
func (b *Budget) Clone() *Budget {
	return &Budget{snapshot: b.snapshot, charges: maps.Clone(b.charges)}
}

// Charge supposes that containers have been granted. A negative count gives them back.
func (b *Budget) Charge(tenant Tenant, granted Containers) {
	at := b.standing(tenant, granted.Label)
	at.add(at.label, charge{held: at.size(granted.Each).Times(granted.Count)})
}

// ChargeMaster supposes that an application has started, with this AM.
func (b *Budget) ChargeMaster(tenant Tenant, master Containers) {
	at := b.standing(tenant, master.Label)
	amount := at.size(master.Each).Times(master.Count)
	at.add(at.label, charge{held: amount, masters: amount})
	at.add("", charge{apps: master.Count})
}

// Headroom is how many of the containers YARN's limits allow now, and what keeps back the rest.
func (b *Budget) Headroom(tenant Tenant, want Containers) (int, Obstacle) {
	at := b.standing(tenant, want.Label)
	count, obstacle := at.headroom(want)
	return count, at.qualified(obstacle)
}

// HeadroomForAll says what keeps YARN's limits from allowing all these containers now.
func (b *Budget) HeadroomForAll(tenant Tenant, want ...Containers) Obstacle {
	for _, i := range b.snapshot.GrantOrder(want) {
		_, obstacle := b.Headroom(tenant, want[i])
		if obstacle.Blocks() {
			return obstacle
		}
		b.Charge(tenant, want[i])
		defer b.Charge(tenant, Containers{Label: want[i].Label, Each: want[i].Each, Count: -want[i].Count})
	}
	return Obstacle{}
}

// GrantOrder gives the indexes of the containers, smallest first. A user may go over
// their limit by the last container, so that one should be the largest.
func (s *Snapshot) GrantOrder(want []Containers) []int {
	order, by := make([]int, len(want)), s.calculator()
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return by.compare(s.Rounded(want[a].Each), s.Rounded(want[b].Each)) })
	return order
}

// MasterObstacle says what keeps YARN from starting another application, with this AM, now.
func (b *Budget) MasterObstacle(tenant Tenant, master Containers) Obstacle {
	at := b.standing(tenant, master.Label)
	return at.qualified(at.masterObstacle(master))
}
