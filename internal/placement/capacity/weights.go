package capacity

import (
	"maps"
	"sync"
	"time"

	"github.com/heddle/heddle/yarn"
)

// weights remembers the users' weights, which the RM shows only while a user has an application
// in the queue. Without it, a job that is too large would be admitted to find out again and again.
type weights struct {
	mu   sync.Mutex
	seen map[Tenant]seenWeight
}

type seenWeight struct {
	weight float64
	at     time.Time
}

// complete notes the users that the RM has just listed, and adds those of earlier lists.
func (w *weights) complete(queues *yarn.Scheduler, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen == nil {
		w.seen = map[Tenant]seenWeight{}
	}
	maps.DeleteFunc(w.seen, func(_ Tenant, old seenWeight) bool { return now.Sub(old.at) >= routeLife })
	shared := map[string]*yarn.UserLimits{}
	for queue := range queues.Root.All() {
		// YARN allows no weight above 1 where one user may have the whole queue.
		if queue.UserLimits == nil || queue.UserLimits.MinPercent >= 100 {
			continue
		}
		shared[queue.Name] = queue.UserLimits
		for name, user := range queue.UserLimits.Users {
			w.seen[Tenant{Queue: queue.Name, User: name}] = seenWeight{user.Weight, now}
		}
	}
	for tenant, last := range w.seen {
		limits := shared[tenant.Queue]
		if limits == nil {
			continue
		}
		if _, listed := limits.Users[tenant.User]; !listed {
			limits.Users[tenant.User] = yarn.QueueUser{Weight: last.weight}
		}
	}
}
