package api

import (
	"fmt"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/yarn"
)

func (a *API) dryRun(c *call, descriptor framework.Descriptor) (client.Plan, error) {
	if _, err := a.newRequest(c, descriptor); err != nil {
		return client.Plan{}, err
	}
	stored, _ := a.index.Summary(c.name())
	if stored.FrameworkState == framework.FrameworkCompleted {
		stored.TotalTaskNumber = 0 // Its tasks no longer count.
	}
	claim := a.quota.begin()
	err := claim.add(taskCount(&descriptor) - stored.TotalTaskNumber)
	claim.end()
	if err != nil {
		return client.Plan{}, err
	}
	snapshot, err := a.config.Capacity.Snapshot(c.ctx)
	if err != nil {
		return client.Plan{}, err
	}
	plan := planOf(&descriptor, capacity.DryRun(snapshot, &descriptor, a.config.Master))
	warnOfQueue(c, snapshot.Queues, &descriptor)
	plan.Warnings = append([]string{}, c.warnings...)
	return plan, nil
}

func planOf(descriptor *framework.Descriptor, outcomes []capacity.Outcome) client.Plan {
	plan := client.Plan{Placements: []client.Placement{}, Unplaced: []client.Unplaced{}}
	for _, outcome := range outcomes {
		ports := descriptor.TaskRoles[outcome.Role].TaskService.Resource.PortDefinitions
		for index, placed := range outcome.Placed {
			plan.Placements = append(plan.Placements, client.Placement{
				Role: outcome.Role, Index: index, Host: placed.Node,
				GPUs: append([]int{}, placed.GPUs.Indexes()...), Ports: ports.Assign(placed.Ports).String(),
			})
		}
		if outcome.Waiting > 0 {
			plan.Unplaced = append(plan.Unplaced, client.Unplaced{Role: outcome.Role, TaskNumber: outcome.Waiting, Reason: outcome.Reason, Never: outcome.Never})
		}
	}
	plan.Fits = len(plan.Unplaced) == 0
	return plan
}

// queueProblem says why YARN is sure to refuse a framework's application, or is "".
func queueProblem(queues yarn.Scheduler, descriptor *framework.Descriptor) string {
	name := capacity.ExpectedQueue(queues, descriptor)
	switch queue, found := queues.Find(name); {
	case len(queue.Children) > 0:
		return fmt.Sprintf("queue %s is a parent, and only a leaf queue holds applications", queue.Name)
	case !found && queues.Type == yarn.CapacityScheduler:
		return fmt.Sprintf("the cluster has no queue %q", name)
	}
	return ""
}

// warnOfQueue tells what would keep a framework's AM from starting.
func warnOfQueue(c *call, queues yarn.Scheduler, descriptor *framework.Descriptor) {
	if problem := queueProblem(queues, descriptor); problem != "" {
		c.warn("%s", problem)
	}
	name := capacity.ExpectedQueue(queues, descriptor)
	if _, found := queues.Find(name); !found && name == descriptor.Platform.Queue && queues.Type == yarn.FairScheduler {
		c.warn("the cluster has no queue %q yet; its placement rules may create it", name)
	}
	for _, limit := range admissionLimits(queues, descriptor, "") {
		c.warn("%s", limit)
	}
}
