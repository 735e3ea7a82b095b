package capacity

import (
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/yarn"
)

// MayBeDenied reports whether the ACLs of a job's queue may keep its user out. Only a submission
// can tell, since the RM shows neither a user's groups nor whether it enforces ACLs. So this is
// false once YARN has taken such a job.
func (s *Snapshot) MayBeDenied(descriptor *framework.Descriptor) bool {
	user := descriptor.User.Name
	if _, taken := s.routes[Tenant{Queue: descriptor.Platform.Queue, User: user}]; taken {
		return false
	}
	path := s.Queues.Path(s.TenantOf(descriptor).Queue)
	if path == nil {
		path = []*yarn.Queue{&s.Queues.Root}
	}
	names := func(acl string) bool {
		users, groups, _ := strings.Cut(acl, " ")
		return users == "*" || strings.TrimSpace(groups) == "*" || slices.Contains(strings.Split(users, ","), user)
	}
	return !slices.ContainsFunc(path, func(queue *yarn.Queue) bool { return queue.ACLs == nil || slices.ContainsFunc(queue.ACLs, names) })
}
