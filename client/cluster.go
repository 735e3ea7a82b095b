package client

import (
	"context"
	"net/http"

	"github.com/heddle/heddle/yarn"
)

// Node is a node as YARN reports it, with what Heddle has leased on it.
type Node struct {
	yarn.Node
	GPUType string `json:"gpuType,omitempty"`
	GPUs    []GPU  `json:"gpus"`
	// Quarantine is set while the whole node is put aside.
	Quarantine *Quarantine `json:"quarantine,omitempty"`
	// ReservedFor names the job, or other application, for which the node's idle room is kept.
	ReservedFor string `json:"reservedFor,omitempty"`
}

// NodeList is the cluster's nodes, and what is reserved in it.
type NodeList struct {
	Nodes        []Node        `json:"nodes"`
	Reservations []Reservation `json:"reservations,omitempty"`
}

// Reservation is idle room that Heddle or YARN keeps for something that waits: nodes, or a queue.
type Reservation struct {
	// FrameworkName is empty for an application that is not Heddle's.
	FrameworkName string `json:"frameworkName,omitempty"`
	// Description says in a sentence what is reserved, and for whom.
	Description string `json:"description"`
}

// GPU is one device of a node.
type GPU struct {
	Index      int         `json:"index"`
	Holder     *Holder     `json:"holder,omitempty"`
	Quarantine *Quarantine `json:"quarantine,omitempty"`
	// OtherServer is set while a job of another server on the same machine has the GPU.
	OtherServer *OtherServer `json:"otherServer,omitempty"`
}

// OtherServer is the process by which another server's job holds a GPU. Its fields
// are zero if the system does not tell them.
type OtherServer struct {
	User string `json:"user,omitempty"`
	PID  int    `json:"pid,omitempty"`
	// Leftover says that the task was this server's own: it has ended, but not all its processes have.
	Leftover bool `json:"leftover,omitempty"`
}

// Holder is the task that has leased a GPU.
type Holder struct {
	FrameworkName string `json:"frameworkName"`
	Role          string `json:"taskRoleName"`
	Index         int    `json:"taskIndex"`
	// Spare says that the container is one of the role's spares, which has no index.
	Spare bool `json:"spare,omitempty"`
	// ContainerID is empty while the task still waits for YARN's grant.
	ContainerID string `json:"containerId,omitempty"`
}

// Quarantine says why a node or GPU gets no new task.
type Quarantine struct {
	Reason string `json:"reason"`
	// UntilTimestamp is in epoch milliseconds, or 0 for until it is lifted.
	UntilTimestamp int64 `json:"untilTimestamp"`
}

// QuarantineRequest puts a node, or some of its GPUs, aside. Running tasks stay.
type QuarantineRequest struct {
	// GPUs are indexes. None means the whole node.
	GPUs   []int  `json:"gpus,omitempty"`
	Reason string `json:"reason,omitempty"`
	// DurationSec is 0 for until it is lifted.
	DurationSec int `json:"durationSec,omitempty"`
}

func nodePath(host string) string { return "/v1/Nodes/" + segment(host) }

// Nodes lists the cluster's nodes by host.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	list, err := c.NodeList(ctx)
	return list.Nodes, err
}

// NodeList is Nodes with the reservations.
func (c *Client) NodeList(ctx context.Context) (NodeList, error) {
	return get[NodeList](ctx, c, "/v1/Nodes", nil)
}

// Quarantine keeps new tasks off a node or some of its GPUs.
func (c *Client) Quarantine(ctx context.Context, host string, request QuarantineRequest) error {
	return c.send(ctx, http.MethodPut, nodePath(host)+"/Quarantine", request)
}

// LiftQuarantine ends the quarantines of the given GPUs or, given none, that of the node
// as a whole. Neither touches the other; [Client.Nodes] shows what remains.
func (c *Client) LiftQuarantine(ctx context.Context, host string, gpus ...int) error {
	lift := call{method: http.MethodDelete, path: nodePath(host) + "/Quarantine", query: query{}.text("Gpus", commaList(gpus))}
	_, err := c.exchange(ctx, lift, nil)
	return err
}

// Decommission drains a node of the embedded cluster and takes it out of service.
func (c *Client) Decommission(ctx context.Context, host string) error {
	return c.send(ctx, http.MethodPut, nodePath(host)+"/Decommission", nil)
}

// Restore puts a decommissioned node of the embedded cluster back in service.
func (c *Client) Restore(ctx context.Context, host string) error {
	return c.send(ctx, http.MethodDelete, nodePath(host)+"/Decommission", nil)
}

// Queues returns the queue tree.
func (c *Client) Queues(ctx context.Context) (yarn.Scheduler, error) {
	return get[yarn.Scheduler](ctx, c, "/v1/Queues", nil)
}

// ReloadQueues makes the embedded cluster read its allocation file again, and
// returns the file's warnings. A bad file is [ErrInvalid] and changes nothing.
func (c *Client) ReloadQueues(ctx context.Context) ([]string, error) {
	return c.exchange(ctx, call{method: http.MethodPost, path: "/v1/Queues/Reload"}, nil)
}
