package capacity

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/yarn"
)

// defaultQueue is the name that leaves the choice of a queue to YARN's mappings and placement rules.
const defaultQueue = "default"

// Tenant is whom YARN charges for a container.
type Tenant struct {
	Queue, User string
	// Guessed says that YARN may choose another queue. The RM does not show its rules for that.
	Guessed bool
}

// TenantOf is whom YARN will charge for a framework that it has not placed yet.
func (s *Snapshot) TenantOf(descriptor *framework.Descriptor) Tenant {
	asked := Tenant{Queue: descriptor.Platform.Queue, User: descriptor.User.Name}
	last, seen := s.routes[asked]
	if !seen || s.Queues.Type == yarn.CapacityScheduler && s.Queues.Path(last.queue) == nil {
		last = route{queue: expectedQueue(s.Queues, descriptor)}
	}
	known := !last.at.IsZero() && s.Taken.Sub(last.at) < routeLife
	tenant := Tenant{Queue: last.queue, User: asked.User}
	tenant.Guessed = !known && (asked.Queue == defaultQueue || !last.at.IsZero() && !framework.SameQueue(asked.Queue, last.queue)) && s.hasChoiceOfQueues()
	if path := s.Queues.Path(last.queue); path != nil {
		tenant.Queue = path[0].Name
	}
	return tenant
}

// expectedQueue is where a framework is likely to go, before YARN has placed it.
// FairScheduler's default rules take "default" to mean the user's own queue.
func expectedQueue(queues yarn.Scheduler, descriptor *framework.Descriptor) string {
	name := descriptor.Platform.Queue
	if name == defaultQueue && queues.Type == yarn.FairScheduler && queues.Path(name) == nil {
		return "root." + strings.ReplaceAll(descriptor.User.Name, ".", "_dot_")
	}
	return name
}

func (s *Snapshot) hasChoiceOfQueues() bool {
	root := &s.Queues.Root
	return s.createsQueues() || len(root.Children) > 1 || len(root.Children) == 1 && len(root.Children[0].Children) > 0
}

func (s *Snapshot) createsQueues() bool {
	if s.Queues.Type != yarn.CapacityScheduler {
		return true
	}
	for queue := range s.Queues.Root.All() {
		if queue.CreatesChildren {
			return true
		}
	}
	return false
}

// routeLife is how long an application shows how YARN will treat the next. An admin may change the rules.
const routeLife = 24 * time.Hour

// route is where an application went, and when.
type route struct {
	queue string
	at    time.Time
}

// Routes remembers where YARN last put each user's applications. The zero value is
// empty, and it is safe for concurrent use.
type Routes struct {
	mu     sync.Mutex
	latest map[Tenant]route
}

// Learn records in which queue YARN placed an application that asked for this one.
func (r *Routes) Learn(asked Tenant, placed string, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest == nil {
		r.latest = map[Tenant]route{}
	}
	if !at.Before(r.latest[asked].at) {
		r.latest[asked] = route{placed, at}
	}
}

func (r *Routes) known() map[Tenant]route {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.latest)
}
