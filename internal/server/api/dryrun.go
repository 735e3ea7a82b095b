package api

import (
	"slices"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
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
	warnOfQueue(c, snapshot, &descriptor, plan)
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

// warnOfQueue tells of a queue that is yet to be made, which may be a misspelt one.
func warnOfQueue(c *call, snapshot *capacity.Snapshot, descriptor *framework.Descriptor, plan client.Plan) {
	tenant := snapshot.TenantOf(descriptor)
	refused := slices.ContainsFunc(plan.Unplaced, func(tasks client.Unplaced) bool { return tasks.Never })
	if !refused && tenant.Queue == descriptor.Platform.Queue && snapshot.Queues.Type != "" && snapshot.Queues.Path(tenant.Queue) == nil {
		c.warn("the cluster has no queue %q yet; its placement rules may create it", tenant.Queue)
	}
}
