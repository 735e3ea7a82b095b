package capacity

import "fmt"

// Limit is a kind of limit of YARN's.
type Limit int

// The limits. Callers use them to tell who competes for what is missing.
const (
	NoLimit Limit = iota
	// QueueClosed is a queue that is stopped, is a parent, does not exist, or may not use the partition.
	QueueClosed
	// ContainerSize is the largest container that the queue grants.
	ContainerSize
	// ClusterFull is the sum of the partition's nodes. The selector explains it better.
	ClusterFull
	QueueMaximum
	UserLimit
	// MasterShare is the part of a queue that AMs may hold, and UserMasterShare one user's part of that.
	MasterShare
	UserMasterShare
	// RunningApps is the number of applications that a queue may run, and UserRunningApps a user.
	RunningApps
	UserRunningApps
)

// Obstacle is a limit that is in the way. The zero value is none.
type Obstacle struct {
	Limit Limit
	// Queue is the full name of the queue that has the limit. It may be a parent of the tenant's.
	Queue string
	// Resource is the one that runs out, or 0 if the limit is not on an amount.
	Resource Kind
	// Reason names the limit, its value and its setting.
	Reason string
	// Unsure says that the limit rests on a guess, which only an application in YARN can
	// settle. A job must not wait for good on such an obstacle.
	Unsure bool
}

// Blocks reports whether there is an obstacle.
func (o Obstacle) Blocks() bool { return o.Limit != NoLimit }

func obstacle(limit Limit, queue, format string, values ...any) Obstacle {
	return Obstacle{Limit: limit, Queue: queue, Reason: fmt.Sprintf(format, values...)}
}

// lacking is an obstacle that is a limit on this resource.
func (k Kind) lacking(limit Limit, queue, format string, values ...any) Obstacle {
	found := obstacle(limit, queue, format, values...)
	found.Resource = k
	return found
}
