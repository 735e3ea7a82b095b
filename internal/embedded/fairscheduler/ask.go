package fairscheduler

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/yarn"
)

type ask struct {
	id    int64
	size  amount
	label string
	hosts []yarn.Host
	am    bool
}

func (k *ask) names(n *node) bool {
	return slices.ContainsFunc(k.hosts, func(host yarn.Host) bool { return host.Name == n.Name })
}

// order puts the AM first and the rest by id.
func (k *ask) order() int64 {
	if k.am {
		return math.MinInt64
	}
	return k.id
}

func (a *app) findAsk(order int64) (int, bool) {
	if n := len(a.asks); n == 0 || a.asks[n-1].order() < order {
		return n, false
	}
	return slices.BinarySearchFunc(a.asks, order, func(k *ask, order int64) int { return cmp.Compare(k.order(), order) })
}

// AddAsk opens an ask, replacing an open one with the same ID, or the open AM
// ask if it is one. An error refuses it, and says why it could never be granted.
func (s *Scheduler) AddAsk(appID string, request Ask) error {
	a := s.apps[appID]
	if a == nil {
		return fmt.Errorf("unknown application %s", appID)
	}
	size, err := s.containerSize(a.leaf, amount(request.Resource))
	if err != nil {
		return err
	}
	k := &ask{id: request.ID, size: size, hosts: slices.Clone(request.Hosts), am: request.AM}
	k.label = ptr.Or(request.Label, ptr.Or(a.label, a.leaf.defaultLabel))
	if !a.leaf.mayUse(k.label) {
		return fmt.Errorf("queue %s may not use nodes labelled %q; its accessibleNodeLabels are %q", a.leaf.name, k.label, a.leaf.labels)
	}
	i, repeated := a.findAsk(k.order())
	if repeated {
		s.account(a, amount{}, a.closeAsk(i).size.negated())
	}
	a.asks = slices.Insert(a.asks, i, k)
	s.account(a, amount{}, size)
	return nil
}

// containerSize rounds an ask up to a step, but not past the largest container.
func (s *Scheduler) containerSize(leaf *queue, asked amount) (amount, error) {
	if !asked.isValid() {
		return amount{}, fmt.Errorf("cannot ask for %v: each amount must be from 0 to %d", asked, int64(maxQuantity))
	}
	largest := leaf.maxContainer
	if k, over := asked.excess(largest); over {
		return amount{}, fmt.Errorf("a container of %s exceeds the maxContainerAllocation of queue %s, %s", asked.format(k), leaf.name, largest.format(k))
	}
	// Before any node registers there is nothing to hold the ask against.
	if !s.largest.isZero() {
		largest = largest.atMost(s.largest)
		if k, over := asked.excess(largest); over {
			return amount{}, fmt.Errorf("a container of %s exceeds the largest node, which has %s", asked.format(k), largest.format(k))
		}
		for k := range kindCount {
			if asked.of(k) > 0 && leaf.max.of(k) == 0 && s.cluster.of(k) > 0 {
				return amount{}, fmt.Errorf("a container of %s exceeds the maxResources of queue %s, %s", asked.format(k), leaf.name, leaf.max.format(k))
			}
		}
	}
	asked.MemoryMB = (asked.MemoryMB + MemoryStepMB - 1) / MemoryStepMB * MemoryStepMB
	return asked.atMost(largest), nil
}

// CancelAsk withdraws an ask, if it is still open.
func (s *Scheduler) CancelAsk(appID string, askID int64) {
	a := s.apps[appID]
	if a == nil {
		return
	}
	i, found := a.findAsk(askID)
	if !found && len(a.asks) > 0 && a.asks[0].id == askID {
		i = 0
		found = true
	}
	if found {
		s.account(a, amount{}, a.closeAsk(i).size.negated())
	}
}

// closeAsk removes an ask and its reservations. The caller accounts for it.
func (a *app) closeAsk(i int) *ask {
	k := a.asks[i]
	if i == 0 {
		a.asks[0] = nil
		a.asks = a.asks[1:]
	} else {
		a.asks = slices.Delete(a.asks, i, i+1)
	}
	for j := len(a.reservations) - 1; j >= 0; j-- {
		if n := a.reservations[j]; n.reservation.ask == k {
			n.unreserve()
		}
	}
	return k
}

// servable returns the asks that may be served: only the AM's while it is open.
func (a *app) servable() []*ask {
	if len(a.asks) > 0 && a.asks[0].am {
		return a.asks[:1]
	}
	return a.asks
}

// suits reports whether an ask could ever be granted on a node. An AM of size
// zero runs on no node, so labels do not apply to it.
func (a *app) suits(k *ask, n *node) bool {
	if n.Draining || !k.size.fitsIn(n.capacity()) {
		return false
	}
	if sizeless := k.am && k.size.isZero(); !sizeless && (k.label != n.Label || !a.leaf.mayUse(n.Label)) {
		return false
	}
	return len(k.hosts) == 0 || k.names(n)
}
