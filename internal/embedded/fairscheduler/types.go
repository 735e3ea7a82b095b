package fairscheduler

import (
	"time"

	"github.com/heddle/heddle/yarn"
)

// Node is a machine, or a virtual part of one.
type Node struct {
	// Name identifies the node, and is what an ask's hosts are matched against.
	Name string
	// Label is the node's partition. It serves only asks with the same label.
	Label    string
	Capacity yarn.Resource
	// Draining keeps the node's containers but grants no more.
	Draining bool
}

// User is someone whom placement rules and ACLs judge.
type User struct {
	Name string
	// Groups starts with the primary group.
	Groups []string
}

// App is a submitted application.
type App struct {
	ID   string
	User User
	// Queue is the queue asked for. Empty means "default".
	Queue string
	// Placed says that Queue is where the application ran before a restart, so
	// that placement rules and ACLs do not apply again.
	Placed bool
	// Label is inherited by asks that have none. Nil inherits the queue's.
	Label *string
	// Submitted orders applications that are otherwise equal.
	Submitted time.Time
}

// Ask requests one container. Memory is rounded up to MemoryStepMB; anything
// else, a zero included, is counted as given.
type Ask struct {
	yarn.Ask
	// AM marks the ApplicationMaster's container. It is served before the
	// application's other asks, within the queue's maxAMShare, and its ID may be
	// 0. An application whose AM runs in process needs no such ask.
	AM bool
}

// Container is a part of a node that an application holds.
type Container struct {
	ID       string
	AppID    string
	AskID    int64
	Node     string
	Resource yarn.Resource
	AM       bool
}

// QueueAccess is what a user may do in a queue.
type QueueAccess struct {
	Queue      string `json:"queueName"`
	Submit     bool   `json:"submitApplications"`
	Administer bool   `json:"administerQueue"`
}

// AppInfo is an application's current state.
type AppInfo struct {
	// Runnable is false while a running-application limit holds it. Its asks
	// are kept, and served once it is admitted.
	Runnable               bool
	Used, Demand, Reserved yarn.Resource
	Asks, ReservedNodes    int
	// Maximum is the largest container that it may ask for.
	Maximum yarn.Resource
}

// NodeInfo is a node's current state. Used includes released containers that have
// not yet left it.
type NodeInfo struct {
	Node
	Used, Free, Reserved yarn.Resource
}
