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

// askTracker records what the ApplicationMaster wants and holds, and how much of that
// the RM has been told. It does no I/O.
//
// An ask is unsent, then open, until it is granted, refused or cancelled. A
// container is held from its grant until its completion. An RM that restarts
// forgets every ask, every release under way and every container not yet started.
type askTracker struct {
	asks     map[int64]Ask
	unsent   map[int64]bool
	cancels  []Ask
	releases map[string]bool
	// unreported is what Allocate has yet to return.
	unreported AllocateResponse

	// mu guards what StartContainer shares with the heartbeat.
	mu       sync.Mutex
	held     map[string]*heldContainer
	restarts int
}

type heldContainer struct {
	// restarts is how many RM restarts came before the grant.
	restarts int
	// started is set before the node is called, since the container may start even if the
	// reply is lost.
	started  bool
	released bool
}

func newAskTracker() *askTracker {
	return &askTracker{asks: map[int64]Ask{}, unsent: map[int64]bool{}, releases: map[string]bool{}, held: map[string]*heldContainer{}}
}

// record enters the caller's changes as unsent.
func (t *askTracker) record(request AllocateRequest) {
	for _, ask := range request.Asks {
		t.cancel(ask.ID)
		if reason := ask.problem(); reason != "" {
			t.unreported.Refused = append(t.unreported.Refused, Refusal{AskID: ask.ID, Reason: reason})
			continue
		}
		ask.Hosts = slices.Clone(ask.Hosts)
		t.asks[ask.ID] = ask
		t.unsent[ask.ID] = true
	}
	for _, id := range request.Cancel {
		t.cancel(id)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range request.Release {
		t.releases[id] = true
		if container := t.held[id]; container != nil {
			container.released = true
		}
	}
}

// problem names a mistake for which the RM would neither grant nor refuse the ask.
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

func (t *askTracker) cancel(id int64) {
	if ask, ok := t.asks[id]; ok && !t.unsent[id] {
		t.cancels = append(t.cancels, ask)
	}
	t.forget(id)
}

func (t *askTracker) forget(id int64) {
	delete(t.asks, id)
	delete(t.unsent, id)
}

func (t *askTracker) hasUnsent() bool { return len(t.unsent)+len(t.cancels)+len(t.releases) > 0 }

// take empties the unsent changes into a batch. With oneShape it takes only the
// asks that have the size and label of the first.
func (t *askTracker) take(oneShape bool) batch {
	next := batch{cancels: t.cancels, releases: slices.Sorted(maps.Keys(t.releases))}
	t.cancels = nil
	clear(t.releases)
	for _, id := range slices.Sorted(maps.Keys(t.unsent)) {
		if ask := t.asks[id]; !oneShape || len(next.asks) == 0 || sameShape(ask, next.asks[0]) {
			next.asks = append(next.asks, ask)
			delete(t.unsent, id)
		}
	}
	return next
}

// sameShape reports whether the RM would judge two asks alike.
func sameShape(a, b Ask) bool {
	return a.Resource == b.Resource && (a.Label == b.Label || a.Label != nil && b.Label != nil && *a.Label == *b.Label)
}

// putBack undoes take, for a batch that the RM did not apply.
func (t *askTracker) putBack(rejected batch) {
	for _, ask := range rejected.asks {
		if _, wanted := t.asks[ask.ID]; wanted {
			t.unsent[ask.ID] = true
		}
	}
	t.cancels = append(t.cancels, rejected.cancels...)
	for _, id := range rejected.releases {
		t.releases[id] = true
	}
}

func (t *askTracker) refuse(asks []Ask, reason string) {
	for _, ask := range asks {
		if _, wanted := t.asks[ask.ID]; wanted {
			t.forget(ask.ID)
			t.unreported.Refused = append(t.unreported.Refused, Refusal{AskID: ask.ID, Reason: reason})
		}
	}
}

// apply enters the RM's reply.
func (t *askTracker) apply(reply AllocateResponse) {
	t.adoptLate(reply.Recovered)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, container := range reply.Granted {
		t.held[container.ID] = &heldContainer{restarts: t.restarts}
		// The RM counts down only the entries of the host that it chose.
		if len(t.asks[container.AskID].Hosts) > 1 {
			t.cancel(container.AskID)
		}
		t.forget(container.AskID)
	}
	for _, status := range reply.Completed {
		delete(t.held, status.ID)
	}
	for _, refusal := range reply.Refused {
		t.forget(refusal.AskID)
	}
	t.unreported.Granted = append(t.unreported.Granted, reply.Granted...)
	t.unreported.Completed = append(t.unreported.Completed, reply.Completed...)
	t.unreported.Refused = append(t.unreported.Refused, reply.Refused...)
	t.unreported.Nodes = append(t.unreported.Nodes, reply.Nodes...)
	t.unreported.Preempting = slices.Compact(slices.Sorted(slices.Values(append(t.unreported.Preempting, reply.Preempting...))))
	t.unreported.Headroom = reply.Headroom
}

// adoptLate adopts running containers that the RM has only now learnt of, and reports them.
func (t *askTracker) adoptLate(containers []Container) {
	t.unreported.Recovered = append(t.unreported.Recovered, t.adopt(containers)...)
}

// adopt enters running containers, and returns those that are not being released.
func (t *askTracker) adopt(containers []Container) []Container {
	t.mu.Lock()
	defer t.mu.Unlock()
	var kept []Container
	for _, container := range containers {
		if t.held[container.ID] == nil {
			t.held[container.ID] = &heldContainer{restarts: t.restarts, started: true}
		}
		if !t.held[container.ID].released {
			kept = append(kept, container)
		}
	}
	return kept
}

// restate marks as unsent all that a restarted RM has forgotten.
func (t *askTracker) restate() {
	t.cancels = nil
	for id := range t.asks {
		t.unsent[id] = true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.restarts++
	for id, container := range t.held {
		if container.released {
			t.releases[id] = true
		}
	}
}

// takeUnreported returns what the caller has yet to hear. A container that was granted
// before the RM restarted, and not started, is reported as completed: its node would
// refuse to start it, and the new RM does not know of it.
func (t *askTracker) takeUnreported() AllocateResponse {
	response := t.unreported
	t.unreported = AllocateResponse{}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.restarts == 0 {
		return response
	}
	var void []string
	for id, container := range t.held {
		if !container.started && container.restarts < t.restarts {
			void = append(void, id)
		}
	}
	slices.Sort(void)
	for _, id := range void {
		delete(t.held, id)
		response.Completed = append(response.Completed, ContainerStatus{
			ID: id, ExitStatus: exitAborted, Diagnostics: "The ResourceManager restarted before the container was started.",
		})
	}
	return response
}

// setStarted may be called from any goroutine. It returns the earlier value.
func (t *askTracker) setStarted(id string, started bool) (was bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if container := t.held[id]; container != nil {
		was = container.started
		container.started = started
	}
	return was
}
