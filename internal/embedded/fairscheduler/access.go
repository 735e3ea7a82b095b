package fairscheduler

import (
	"strings"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
)

// Access lists what a user may do in every queue, parents first.
func (s *Scheduler) Access(user User) []QueueAccess {
	var all []QueueAccess
	s.root.walk(func(q *queue) { all = append(all, s.accessTo(q.name, user)) })
	return all
}

// MayAdminister reports whether a user may kill others' applications in a queue.
func (s *Scheduler) MayAdminister(user User, queue string) bool {
	return s.accessTo(allocfile.FullName(queue), user).Administer
}

// accessTo takes a name, since the queue need not exist yet. What any
// ancestor grants is granted, and administering implies submitting.
func (s *Scheduler) accessTo(name string, user User) QueueAccess {
	access := QueueAccess{Queue: name}
	for ; name != ""; name = parentName(name) {
		if q := s.queues[name]; q != nil && q.declared != nil {
			access.Administer = access.Administer || q.declared.Administer.Allows(user.Name, user.Groups)
			access.Submit = access.Submit || access.Administer || q.declared.Submit.Allows(user.Name, user.Groups)
		}
	}
	return access
}

// parentName is "" for root.
func parentName(name string) string { return name[:max(0, strings.LastIndex(name, "."))] }
