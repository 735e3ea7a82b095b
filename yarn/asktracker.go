package yarn

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// exitAborted is YARN's exit status for a container that was released, expired or lost.
const exitAborted = -100

// batch is the changes that one allocate call carries.
type batch struct {
	asks []Ask
	// cancels are whole asks, because Hadoop withdraws one entry by entry.
	cancels  []Ask
	releases []string
	progress float32
}

// askTracker record what the ApplicationMaster wants and holds, and how much of that
// the RM has been told. They do no I/O.
//
// An ask is unsent, then open, until it is granted, refused or cancelled. A
// container is held from its grant until its completion. An RM that restarts
// forgets every ask, every release under way and every container not yet started.
type askTracker struct {
	asks     map[int64]Ask
	unsent   map[int64]bool
	cancels  []Ask
	releases map[string]bool
	// unreported is what the caller has yet to hear.
	unreported AllocateResponse

	// mu guards what the container calls share with the heartbeat.
	mu       sync.Mutex
	held     map[string]*heldContainer
	restarts int
}

type heldContainer struct {
	// restarts is how many RM restarts came before the grant.
	restarts int
	// started is set from before the node is called, since it may start unheard.
	started  bool
	released bool
}

func newAskTracker() *askTracker {
	return &askTracker{asks: map[int64]Ask{}, unsent: map[int64]bool{}, releases: map[string]bool{}, held: map[string]*heldContainer{}}
}

// record takes charge of the caller's changes.
func (b *askTracker) record(request AllocateRequest) {
	for _, ask := range request.Asks {
		b.cancel(ask.ID)
		if reason := ask.problem(); reason != "" {
			b.unreported.Refused = append(b.unreported.Refused, Refusal{AskID: ask.ID, Reason: reason})
			continue
		}
		ask.Hosts = slices.Clone(ask.Hosts)
		b.asks[ask.ID] = ask
		b.unsent[ask.ID] = true
	}
	for _, id := range request.Cancel {
		b.cancel(id)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range request.Release {
		b.releases[id] = true
		if container := b.held[id]; container != nil {
			container.released = true
		}
	}
}

// problem finds the mistakes that the RM would answer with silence.
func (a Ask) problem() string {
	if a.ID <= 0 {
		return fmt.Sprintf("the ask's id is %d; it must be positive", a.ID)
	}
	for _, host := range a.Hosts {
		if host.Name == "" || host.Rack == "" {
			return fmt.Sprintf("host %q in rack %q: both must be named, as the RM's node list names them", host.Name, host.Rack)
		}
	}
	return ""
}

func (b *askTracker) cancel(id int64) {
	if ask, ok := b.asks[id]; ok && !b.unsent[id] {
		b.cancels = append(b.cancels, ask)
	}
	b.forget(id)
}

func (b *askTracker) forget(id int64) {
	delete(b.asks, id)
	delete(b.unsent, id)
}

func (b *askTracker) hasUnsent() bool { return len(b.unsent)+len(b.cancels)+len(b.releases) > 0 }

// take empties the unsent changes into a batch. With oneShape it takes only the
// asks that have the size and label of the first.
func (b *askTracker) take(oneShape bool) batch {
	next := batch{cancels: b.cancels, releases: slices.Sorted(maps.Keys(b.releases))}
	b.cancels = nil
	clear(b.releases)
	for _, id := range slices.Sorted(maps.Keys(b.unsent)) {
		if ask := b.asks[id]; !oneShape || len(next.asks) == 0 || sameShape(ask, next.asks[0]) {
			next.asks = append(next.asks, ask)
			delete(b.unsent, id)
		}
	}
	return next
}

// sameShape reports whether the RM would judge two asks alike.
func sameShape(a, b Ask) bool {
	return a.Resource == b.Resource && (a.Label == b.Label || a.Label != nil && b.Label != nil && *a.Label == *b.Label)
}

// putBack undoes take, for a batch that the RM did not apply.
func (b *askTracker) putBack(rejected batch) {
	for _, ask := range rejected.asks {
		if _, wanted := b.asks[ask.ID]; wanted {
			b.unsent[ask.ID] = true
		}
	}
	b.cancels = append(b.cancels, rejected.cancels...)
	for _, id := range rejected.releases {
		b.releases[id] = true
	}
}

func (b *askTracker) refuse(asks []Ask, reason string) {
	for _, ask := range asks {
		if _, wanted := b.asks[ask.ID]; wanted {
			b.forget(ask.ID)
			b.unreported.Refused = append(b.unreported.Refused, Refusal{AskID: ask.ID, Reason: reason})
		}
	}
}

// apply enters the RM's reply.
func (b *askTracker) apply(reply AllocateResponse) {
	b.unreported.Recovered = append(b.unreported.Recovered, b.adopt(reply.Recovered)...)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, container := range reply.Granted {
		b.held[container.ID] = &heldContainer{restarts: b.restarts}
		// The RM counts down only the entries of the host that it chose.
		if len(b.asks[container.AskID].Hosts) > 1 {
			b.cancel(container.AskID)
		}
		b.forget(container.AskID)
	}
	for _, status := range reply.Completed {
		delete(b.held, status.ID)
	}
	for _, refusal := range reply.Refused {
		b.forget(refusal.AskID)
	}
	b.unreported.Granted = append(b.unreported.Granted, reply.Granted...)
	b.unreported.Completed = append(b.unreported.Completed, reply.Completed...)
	b.unreported.Refused = append(b.unreported.Refused, reply.Refused...)
	b.unreported.Nodes = append(b.unreported.Nodes, reply.Nodes...)
	b.unreported.Preempting = slices.Compact(slices.Sorted(slices.Values(append(b.unreported.Preempting, reply.Preempting...))))
	b.unreported.Headroom = reply.Headroom
}

// adopt enters running containers, and returns those that are not being released.
func (b *askTracker) adopt(containers []Container) []Container {
	b.mu.Lock()
	defer b.mu.Unlock()
	var kept []Container
	for _, container := range containers {
		if b.held[container.ID] == nil {
			b.held[container.ID] = &heldContainer{restarts: b.restarts, started: true}
		}
		if !b.held[container.ID].released {
			kept = append(kept, container)
		}
	}
	return kept
}

// restate marks as unsent all that a restarted RM has forgotten.
func (b *askTracker) restate() {
	b.cancels = nil
	for id := range b.asks {
		b.unsent[id] = true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.restarts++
	for id, container := range b.held {
		if container.released {
			b.releases[id] = true
		}
	}
}

// takeUnreported also completes the unstarted grants of an earlier RM. Nodes refuse to
// start those, and the present RM, which never knew them, would not report them.
func (b *askTracker) takeUnreported() AllocateResponse {
	news := b.unreported
	b.unreported = AllocateResponse{}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.restarts == 0 {
		return news
	}
	var void []string
	for id, container := range b.held {
		if !container.started && container.restarts < b.restarts {
			void = append(void, id)
		}
	}
	slices.Sort(void)
	for _, id := range void {
		delete(b.held, id)
		news.Completed = append(news.Completed, ContainerStatus{
			ID: id, ExitStatus: exitAborted, Diagnostics: "The ResourceManager restarted before the container was started.",
		})
	}
	return news
}

// setStarted may be called from any goroutine. It returns the earlier value.
func (b *askTracker) setStarted(id string, started bool) (was bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if container := b.held[id]; container != nil {
		was = container.started
		container.started = started
	}
	return was
}
