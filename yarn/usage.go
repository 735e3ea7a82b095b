package yarn

import "context"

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
	return usages, nil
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
