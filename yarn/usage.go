package yarn

import (
	"context"
	"net"
	"slices"
	"strings"
)

// Usage is what a live application has and wants in one partition.
type Usage struct {
	Application string
	// Type is the kind that its submitter gave, such as SPARK.
	Type, User, Queue string
	// Partition is "" for the default one. Only CapacityScheduler tells them apart.
	Partition string
	// Used includes the AM's container. Reserved is the room that YARN keeps on nodes for
	// containers that do not fit there yet. Only CapacityScheduler counts the GPUs of
	// either, and gives Pending. FairScheduler gives no amounts if ACLs hide the application.
	Used, Reserved, Pending Resource
	// LastReservedHost is the node of CapacityScheduler's latest reservation, if that is one of these.
	LastReservedHost string
	// Running says that its AM has registered.
	Running bool
}

// Usages lists the use of every application that has been accepted, and has not ended.
func (c *Client) Usages(ctx context.Context) ([]Usage, error) {
	query := withoutAsks()
	setList(query, "states", []ApplicationState{ApplicationAccepted, ApplicationRunning})
	var reply struct{ Apps boxed[usageJSON] }
	if err := getList(ctx, c, "/apps", query, &reply, &reply.Apps); err != nil {
		return nil, wrap(err, "list what the applications hold")
	}
	var usages []Usage
	for _, application := range reply.Apps {
		usages = append(usages, application.usages()...)
	}
	if slices.ContainsFunc(usages, Usage.reserves) {
		return usages, wrap(c.noteLastReservation(ctx, usages), "read the latest reservation")
	}
	return usages, nil
}

func (u Usage) reserves() bool { return u.Reserved != Resource{} }

// noteLastReservation reads CapacityScheduler's health report, the only one that names a reserved
// node. It gives the queue but not the application, which is known if only one there reserves.
func (c *Client) noteLastReservation(ctx context.Context, usages []Usage) error {
	var reply struct {
		Scheduler struct {
			SchedulerInfo struct {
				Health struct {
					OperationsInfo list[struct{ Operation, NodeID, Queue string }]
				}
			}
		}
	}
	if err := c.get(ctx, "/scheduler", nil, &reply); err != nil {
		return err
	}
	for _, last := range reply.Scheduler.SchedulerInfo.Health.OperationsInfo {
		// Hadoop 3.3 gives an application's queue by its last part.
		isCandidate := func(u Usage) bool { return u.reserves() && strings.HasSuffix("."+last.Queue, "."+u.Queue) }
		first := slices.IndexFunc(usages, isCandidate)
		if last.Operation == "last-reservation" && first >= 0 && !slices.ContainsFunc(usages[first+1:], isCandidate) {
			usages[first].LastReservedHost, _, _ = net.SplitHostPort(last.NodeID)
		}
	}
	return nil
}

type usageJSON struct {
	ID, ApplicationType, User, Queue string
	State                            ApplicationState

	AllocatedMB, AllocatedVCores, ReservedMB, ReservedVCores integer

	ResourceInfo boxed[partitionUsageJSON]
}

type partitionUsageJSON struct {
	PartitionName           string
	Used, Reserved, Pending resourceJSON
}

func (u usageJSON) usages() []Usage {
	whole := Usage{
		Application: u.ID, Type: u.ApplicationType, User: u.User, Queue: u.Queue, Running: u.State == ApplicationRunning,
		// An amount that the RM does not know is -1.
		Used:     Resource{MemoryMB: int64(max(u.AllocatedMB, 0)), VCores: int64(max(u.AllocatedVCores, 0))},
		Reserved: Resource{MemoryMB: int64(max(u.ReservedMB, 0)), VCores: int64(max(u.ReservedVCores, 0))},
	}
	if len(u.ResourceInfo) == 0 {
		return []Usage{whole}
	}
	return convert(u.ResourceInfo, func(partition partitionUsageJSON) Usage {
		part := whole
		part.Partition = partition.PartitionName
		part.Used = partition.Used.resource()
		part.Reserved = partition.Reserved.resource()
		part.Pending = partition.Pending.resource()
		return part
	})
}
