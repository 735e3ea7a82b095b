package service

import (
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/zkstore"
)

// cascadeState is what must be known of a parent, and of its child, to decide whether
// the parent's stop or deletion cascades. The zero value is a framework that does not
// exist.
type cascadeState struct {
	request zkstore.Stat
	stopped bool
	// replaced says that the request took the place of an earlier run's, which is no deletion.
	replaced bool
}

func cascadeStateOf(snapshot *zkstore.Snapshot) cascadeState {
	request := ptr.Value(effectiveRequest(snapshot))
	return cascadeState{request: snapshot.RequestStat, stopped: request.Descriptor.ExecutionType == framework.Stop, replaced: request.Run > 0}
}

// cascade returns what a child's parent demands of it: deleteRequest,
// stopRequest or rest. Each is a write of the child's request, which in turn
// reaches the child's own children.
func cascade(ties *framework.ParentFramework, child, parent cascadeState) action {
	// If the parent was created after the child's last write, then the parent that the
	// child named has been deleted, and this is a new one of the same name.
	parentGone := parent.request.Created == 0 || parent.request.Created > child.request.Modified && !parent.replaced
	switch {
	case ties == nil:
		return rest
	case ties.DeleteOnParentDeleted && parentGone:
		return deleteRequest
	case ties.StopOnParentStopped && parent.stopped && !child.stopped:
		return stopRequest
	}
	return rest
}
