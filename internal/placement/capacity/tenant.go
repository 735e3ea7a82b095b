package capacity

import (
	"maps"
	"strings"
	"sync"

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
	name, seen := s.routes[asked]
	if !seen || s.Queues.Type == yarn.CapacityScheduler && s.Queues.Path(name) == nil {
		name = ExpectedQueue(s.Queues, descriptor)
		seen = false
	}
	if path := s.Queues.Path(name); path != nil {
		name = path[0].Name
	}
	return Tenant{Queue: name, User: asked.User, Guessed: !seen && asked.Queue == defaultQueue && s.hasChoiceOfQueues()}
}

// ExpectedQueue is where a framework is likely to go, before YARN has placed it.
// FairScheduler's default rules take "default" to mean the user's own queue.
func ExpectedQueue(queues yarn.Scheduler, descriptor *framework.Descriptor) string {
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

// Routes remembers where YARN last put each user's applications. The zero value is
// empty, and it is safe for concurrent use.
type Routes struct {
	mu sync.Mutex
	// placed is replaced rather than changed, since snapshots share it.
	placed map[Tenant]string
}

// Learn records that an application which asked for one queue was placed in another, or in that one.
func (r *Routes) Learn(user, asked, placed string) {
	if r == nil || placed == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	tenant := Tenant{Queue: asked, User: user}
	if r.placed[tenant] == placed {
		return
	}
	next := make(map[Tenant]string, len(r.placed)+1)
	maps.Copy(next, r.placed)
	next[tenant] = placed
	r.placed = next
}

func (r *Routes) known() map[Tenant]string {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.placed
}
