package fairscheduler

import (
	"fmt"
	"time"
)

type container struct {
	Container
	// serial rises with each container, so a higher one is newer.
	serial uint64
	node   *node
	// app is nil once the container is released.
	app *app
	// slots are its positions in its application's and its node's sets.
	slots [2]int
	// killAt is set once it is chosen for preemption.
	warned bool
	killAt time.Time
}

func (c *container) size() amount { return amount(c.Resource) }

// The sets that a container is in.
const (
	inApp = iota
	inNode
)

// containerSet is an unordered set that adds and removes without hashing.
type containerSet []*container

func (set *containerSet) add(c *container, slot int) {
	c.slots[slot] = len(*set)
	*set = append(*set, c)
}

func (set *containerSet) remove(c *container, slot int) {
	items, last := *set, len(*set)-1
	items[last].slots[slot] = c.slots[slot]
	items[c.slots[slot]] = items[last]
	items[last] = nil
	*set = items[:last]
}

// track starts counting a container. The caller accounts for it in its queue.
func (s *Scheduler) track(described Container, a *app, n *node) {
	c := &container{Container: described, serial: s.granted, node: n, app: a}
	s.containers[c.ID] = c
	a.containers.add(c, inApp)
	n.containers.add(c, inNode)
	n.used = n.used.plus(c.size())
	s.occupied = s.occupied.plus(c.size())
	a.served = true
	if c.AM {
		a.leaf.amUsed = a.leaf.amUsed.plus(c.size())
	}
}

// Restore counts a container that outlived a restart, whatever limit it breaks.
// Its node and application come first, and the application becomes runnable.
// Restoring a known container does nothing.
func (s *Scheduler) Restore(survivor Container) error {
	a, n, size := s.apps[survivor.AppID], s.nodes[survivor.Node], amount(survivor.Resource)
	switch {
	case a == nil:
		return fmt.Errorf("restore container %s: unknown application %s", survivor.ID, survivor.AppID)
	case n == nil:
		return fmt.Errorf("restore container %s: unknown node %s", survivor.ID, survivor.Node)
	case !size.isValid():
		return fmt.Errorf("restore container %s: %v is not a size", survivor.ID, size)
	case s.containers[survivor.ID] != nil:
		return nil
	}
	if !a.runnable {
		s.held = without(s.held, a)
		s.makeRunnable(a)
	}
	s.granted++
	s.track(survivor, a, n)
	s.account(a, size, size)
	return nil
}

// Release takes a container out of its queue's usage. It fills its node until
// Vacate. Both ignore a container that they do not know.
func (s *Scheduler) Release(containerID string) {
	if c := s.containers[containerID]; c != nil {
		s.release(c)
	}
}

func (s *Scheduler) release(c *container) {
	a := c.app
	if a == nil {
		return
	}
	c.app = nil
	a.containers.remove(c, inApp)
	if c.AM {
		a.leaf.amUsed = a.leaf.amUsed.minus(c.size())
	}
	if c.warned {
		a.preempting = a.preempting.minus(c.size())
	}
	s.account(a, c.size().negated(), c.size().negated())
}

// Vacate records that a container has left its node, releasing it if need be.
func (s *Scheduler) Vacate(containerID string) {
	c := s.containers[containerID]
	if c == nil {
		return
	}
	s.release(c)
	delete(s.containers, containerID)
	c.node.containers.remove(c, inNode)
	c.node.used = c.node.used.minus(c.size())
	s.occupied = s.occupied.minus(c.size())
	c.node = nil
}
