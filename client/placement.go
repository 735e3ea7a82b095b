package client

import (
	"context"
	"net/http"

	"github.com/heddle/heddle/framework"
)

// Explanation says why a framework waits.
type Explanation struct {
	FrameworkName  string          `json:"frameworkName"`
	FrameworkState framework.State `json:"frameworkState"`
	// Waiting is whether the application or any of its tasks has yet to start.
	Waiting bool `json:"waiting"`
	// Reasons are sentences, the most telling first. There is at least one.
	Reasons []string `json:"reasons"`
}

// Plan says where a framework's tasks would go if it were submitted now.
type Plan struct {
	// Fits is whether every task would be placed now.
	Fits       bool        `json:"fits"`
	Placements []Placement `json:"placements"`
	Unplaced   []Unplaced  `json:"unplaced"`
	// Warnings are those that Put would return.
	Warnings []string `json:"warnings"`
}

// Placement is where one task would go.
type Placement struct {
	Role  string `json:"taskRoleName"`
	Index int    `json:"taskIndex"`
	Host  string `json:"host"`
	GPUs  []int  `json:"gpus"`
	// Ports has the form of CONTAINER_PORTS. Dynamic ones are only examples.
	Ports string `json:"ports"`
}

// Unplaced stands for the tasks of a role that would have to wait.
type Unplaced struct {
	Role       string `json:"taskRoleName"`
	TaskNumber int    `json:"taskNumber"`
	Reason     string `json:"reason"`
	// Never means that no node could hold such a task even if it were empty.
	Never bool `json:"never"`
}

// Why explains what a framework is waiting for.
func (c *Client) Why(ctx context.Context, name string) (Explanation, error) {
	return get[Explanation](ctx, c, frameworkPath(name)+"/Why", nil)
}

// DryRun checks a descriptor as Put would and places its tasks, but changes
// nothing. The uploads that it names need not exist.
func (c *Client) DryRun(ctx context.Context, name string, descriptor *framework.Descriptor) (Plan, error) {
	return replyTo[Plan](ctx, c, call{method: http.MethodPost, path: frameworkPath(name) + "/DryRun", body: descriptor})
}
