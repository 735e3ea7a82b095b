package yarn

import (
	"context"
	"errors"
)

// Resource is an amount of what YARN counts.
type Resource struct {
	MemoryMB int64 `json:"memoryMB"`
	VCores   int64 `json:"vCores"`
	GPUs     int64 `json:"gpus"`
}

// Plus adds another amount.
func (r Resource) Plus(other Resource) Resource {
	return Resource{r.MemoryMB + other.MemoryMB, r.VCores + other.VCores, r.GPUs + other.GPUs}
}

// Times is the amount of so many containers of this size. The count may be negative.
func (r Resource) Times(count int) Resource {
	n := int64(count)
	return Resource{n * r.MemoryMB, n * r.VCores, n * r.GPUs}
}

// Master is what an ApplicationMaster needs from a cluster. Hadoop is reached
// over IPC and the embedded ResourceManager over REST.
//
// Register, Allocate and Finish are called from one goroutine. StartContainer
// may be called from many.
type Master interface {
	// Register announces the attempt and learns what earlier attempts left running.
	// After [ErrUnreachable] it may be called again. Hadoop takes one registration
	// an attempt, so if only the reply was lost, the next is refused: exit then,
	// and the next attempt learns what this one could not.
	Register(ctx context.Context, request RegisterRequest) (Registration, error)

	// Allocate is the heartbeat. The request holds only changes, and the Master
	// takes charge of them even when it returns an error: it repeats a lost call,
	// and after an RM restart it registers again and restates every open ask and
	// unconfirmed release. So the caller never sends a change twice. An ask that
	// the RM refuses comes back in Refused and does not hold up the others.
	//
	// A grant that had not been started when the RM restarted can no longer be,
	// and comes back in Completed with status -100. A completion may be reported
	// twice, and for a container that was never reported as granted.
	Allocate(ctx context.Context, request AllocateRequest) (AllocateResponse, error)

	// Finish ends the application for good, repeating until the RM confirms.
	Finish(ctx context.Context, status FinalStatus, diagnostics string) error

	// StartContainer launches a granted container. It settles a lost reply by
	// asking the node, so nil means started and starting twice is harmless.
	StartContainer(ctx context.Context, container Container, launch LaunchContext) error

	// Close drops the connections.
	Close() error
}

// ErrAttemptOver means that the RM no longer accepts this attempt: the
// application ended or a later attempt replaced it.
var ErrAttemptOver = errors.New("yarn: the application attempt is over")

// RegisterRequest says where the ApplicationMaster listens.
type RegisterRequest struct {
	Host        string `json:"host"`
	Port        int    `json:"port"`
	TrackingURL string `json:"trackingUrl"`
}

// Registration is the RM's answer to Register.
type Registration struct {
	Queue string `json:"queue"`
	// Maximum is the largest container that the RM grants.
	Maximum Resource `json:"maximum"`
	// CountsGPUs is false where yarn.io/gpu is not a resource type, in which
	// case the RM drops GPUs from asks without a word.
	CountsGPUs bool `json:"countsGpus"`
	// Containers are those that outlived earlier attempts.
	Containers []Container `json:"containers"`
	// ListsAll says that no other container of an earlier attempt runs. Hadoop's RM cannot
	// promise that, since after a restart it hears from its nodes one by one.
	ListsAll bool `json:"listsAll,omitempty"`
}

// Host is a node as an ask names it. Rack must be the RM's own string. Name is
// [Node].Host, or Node.ID where yarn.scheduler.include-port-in-node-name is true.
type Host struct {
	Name string `json:"name"`
	Rack string `json:"rack"`
}

// Ask requests exactly one container.
type Ask struct {
	// ID is positive, unique within the attempt, and echoed by the grant. Lower
	// ids are served first.
	ID       int64    `json:"id"`
	Resource Resource `json:"resource"`
	// Hosts are the only nodes that will do. Empty means any node.
	Hosts []Host `json:"hosts,omitempty"`
	// Label is the partition. Nil inherits the application's or the queue's.
	Label *string `json:"label,omitempty"`
}

// AllocateRequest holds the changes since the last heartbeat.
type AllocateRequest struct {
	Asks []Ask `json:"asks,omitempty"`
	// Cancel withdraws asks by id. A grant may already be on its way.
	Cancel []int64 `json:"cancel,omitempty"`
	// Release gives containers back by id, killing them if they run.
	Release  []string `json:"release,omitempty"`
	Progress float32  `json:"progress"`
}

// AllocateResponse is what happened since the last heartbeat.
type AllocateResponse struct {
	Granted   []Container       `json:"granted,omitempty"`
	Completed []ContainerStatus `json:"completed,omitempty"`
	Refused   []Refusal         `json:"refused,omitempty"`
	// Recovered are live containers of earlier attempts, or of this attempt
	// before an RM restart, that the RM has only now learnt of.
	Recovered []Container `json:"recovered,omitempty"`
	// Preempting are the containers that the scheduler is about to take.
	Preempting []string `json:"preempting,omitempty"`
	// Nodes are the nodes whose state changed.
	Nodes []NodeUpdate `json:"nodes,omitempty"`
	// Headroom is what the application may still get in its queue.
	Headroom Resource `json:"headroom"`
}

// Refusal is an ask that the RM will not take, with its reason.
type Refusal struct {
	AskID  int64  `json:"askId"`
	Reason string `json:"reason"`
}

// NodeUpdate is a node's new state.
type NodeUpdate struct {
	Host  string    `json:"host"`
	State NodeState `json:"state"`
}

// NodeState is a node's state as the RM names it.
type NodeState string

// The states of a node.
const (
	NodeNew             NodeState = "NEW"
	NodeRunning         NodeState = "RUNNING"
	NodeUnhealthy       NodeState = "UNHEALTHY"
	NodeDecommissioning NodeState = "DECOMMISSIONING"
	NodeDecommissioned  NodeState = "DECOMMISSIONED"
	NodeLost            NodeState = "LOST"
	NodeRebooted        NodeState = "REBOOTED"
	NodeShutdown        NodeState = "SHUTDOWN"
)

// Container is a grant. The Master keeps the tokens that start it.
type Container struct {
	ID    string `json:"id"`
	AskID int64  `json:"askId"`
	// Host and Port are the node's id.
	Host string `json:"host"`
	Port int    `json:"port"`
	// HTTPAddress is the host:port of the node's web server.
	HTTPAddress string   `json:"httpAddress"`
	Resource    Resource `json:"resource"`
}

// ContainerStatus is the end of a container.
type ContainerStatus struct {
	ID          string `json:"id"`
	ExitStatus  int    `json:"exitStatus"`
	Diagnostics string `json:"diagnostics"`
}

// LaunchContext says what a container runs. YARN pastes Command, Env and the
// names of Files into a shell script unescaped, so none may hold users' text.
type LaunchContext struct {
	Command string            `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
	// Files are fetched into the working directory under their keys.
	Files map[string]LocalFile `json:"files,omitempty"`
	// Secrets reach the container in its token file.
	Secrets map[string][]byte `json:"secrets,omitempty"`
	// TokenFile, in Hadoop's format, holds delegation tokens to put beside them.
	// The embedded ResourceManager ignores it, and Operator.
	TokenFile []byte `json:"-"`
	// Operator is a user who, like the owner, may see the application and its
	// logs and kill it, where YARN's access lists are on.
	Operator string `json:"-"`
}

// LocalFile is a file for the node to fetch.
type LocalFile struct {
	URL  string `json:"url"`
	Size int64  `json:"size"`
	// ModifiedMillis must equal the file's modification time, which is 0 over HTTP.
	ModifiedMillis int64 `json:"modifiedMillis"`
	// Public has Hadoop keep one copy on each node for all users. The file must be open to all.
	Public bool `json:"-"`
}

// FinalStatus is how an application ended.
type FinalStatus string

// The final statuses of an application.
const (
	Undefined FinalStatus = "UNDEFINED"
	Succeeded FinalStatus = "SUCCEEDED"
	Failed    FinalStatus = "FAILED"
	Killed    FinalStatus = "KILLED"
)
