package resourcemanager

import (
	"slices"

	"github.com/heddle/heddle/internal/embedded/nodemanager"
	"github.com/heddle/heddle/yarn"
)

// exitLog holds an application's container exits, oldest first, until no AM can need them.
//
//	unsent ─ send ─► sent ─ acknowledge ─► acknowledged ─ forgetDue ─► gone, from the node too
//	  ▲──────────────── rewind, for a new AM ───┘
type exitLog struct {
	exits []exit
	// The first sent exits have been in a reply.
	sent int
}

type exit struct {
	status yarn.ContainerStatus
	node   *nodemanager.Manager
	// forget is set on acknowledgement.
	forget timer
}

func (l *exitLog) add(e exit) { l.exits = append(l.exits, e) }

func (l *exitLog) send() []yarn.ContainerStatus {
	var statuses []yarn.ContainerStatus
	for _, e := range l.exits[l.sent:] {
		statuses = append(statuses, e.status)
	}
	l.sent = len(l.exits)
	return statuses
}

// acknowledge notes that the AM has everything that was sent.
func (l *exitLog) acknowledge(forget timer) {
	for i := l.sent - 1; i >= 0 && l.exits[i].forget == 0; i-- {
		l.exits[i].forget = forget
	}
}

func (l *exitLog) rewind() {
	for i := range l.sent {
		l.exits[i].forget = 0
	}
	l.sent = 0
}

func (l *exitLog) forgetDue(clock clock) {
	due := 0
	for due < l.sent && clock.reached(l.exits[due].forget) {
		l.exits[due].node.Forget(l.exits[due].status.ID)
		due++
	}
	l.exits = slices.Delete(l.exits, 0, due)
	l.sent -= due
}

func (l *exitLog) forgetAll() {
	for _, e := range l.exits {
		e.node.Forget(e.status.ID)
	}
	*l = exitLog{}
}
