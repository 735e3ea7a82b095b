package fairscheduler

import (
	"encoding/json"
	"math"

	"github.com/heddle/heddle/yarn"
)

// Report is the body of GET /ws/v1/cluster/scheduler.
type Report struct {
	Scheduler struct {
		Info struct {
			Type string    `json:"type"`
			Root QueueInfo `json:"rootQueue"`
			// Embedded is not in Hadoop's report. It stands for what Hadoop tells at /conf.
			Embedded struct {
				MemoryStepMB int64 `json:"memoryStepMB"`
			} `json:"embedded"`
		} `json:"schedulerInfo"`
	} `json:"scheduler"`
}

// Root returns the top of the queue tree.
func (r Report) Root() QueueInfo { return r.Scheduler.Info.Root }

// QueueInfo is a queue in the shape of Hadoop's REST API.
type QueueInfo struct {
	// LeafInfo is nil for a parent.
	*LeafInfo
	Name                   string   `json:"queueName"`
	Policy                 string   `json:"schedulingPolicy"`
	Preemptable            bool     `json:"preemptable"`
	MaxApps                int      `json:"maxApps"`
	PendingContainers      int      `json:"pendingContainers"`
	AllocatedContainers    int      `json:"allocatedContainers"`
	ReservedContainers     int      `json:"reservedContainers"`
	Min                    Resource `json:"minResources"`
	Max                    Resource `json:"maxResources"`
	Used                   Resource `json:"usedResources"`
	AMUsed                 Resource `json:"amUsedResources"`
	AMMax                  Resource `json:"amMaxResources"`
	Demand                 Resource `json:"demandResources"`
	SteadyShare            Resource `json:"steadyFairResources"`
	FairShare              Resource `json:"fairResources"`
	Cluster                Resource `json:"clusterResources"`
	Reserved               Resource `json:"reservedResources"`
	MaxContainerAllocation Resource `json:"maxContainerAllocation"`

	// Hadoop has no such fields. A starvation is absent unless the last Update
	// found one; a parent shows the sum over its leaves.
	Weight              float32   `json:"weight"`
	FairShareStarvation *Resource `json:"fairShareStarvation,omitempty"`
	MinShareStarvation  *Resource `json:"minShareStarvation,omitempty"`
	// Preempts says that preemption is on, and that the queue has a timeout for it.
	Preempts bool `json:"preempts,omitempty"`
	// ACLs are as CapacityScheduler shows them. They are absent while everybody may submit anywhere.
	ACLs *QueueACLs `json:"queueAcls,omitempty"`

	ChildQueues *ChildQueues `json:"childQueues,omitempty"`
}

// LeafInfo holds the fields that only a leaf queue has.
type LeafInfo struct {
	Type string `json:"type"`
	// PendingApps are not runnable or have had no container yet.
	PendingApps int `json:"numPendingApps"`
	ActiveApps  int `json:"numActiveApps"`
}

// QueueACLs lists those of one queue.
type QueueACLs struct {
	List []QueueACL `json:"queueAcl"`
}

// QueueACL is who may do one kind of thing.
type QueueACL struct {
	Type string `json:"accessType"`
	Text string `json:"accessControlList"`
}

// ChildQueues lists a parent's children by name.
type ChildQueues struct {
	Queues []QueueInfo `json:"queue"`
}

// Flatten returns the queue and everything beneath it, parents first.
func (q QueueInfo) Flatten() []QueueInfo {
	all := []QueueInfo{q}
	if q.ChildQueues != nil {
		for _, child := range q.ChildQueues.Queues {
			all = append(all, child.Flatten()...)
		}
	}
	return all
}

// Resource is a yarn.Resource whose JSON has the shape of Hadoop's REST API.
type Resource yarn.Resource

type resourceJSON struct {
	Memory int64 `json:"memory"`
	VCores int64 `json:"vCores"`
	Types  struct {
		List []resourceTypeJSON `json:"resourceInformation"`
	} `json:"resourceInformations"`
}

type resourceTypeJSON struct {
	Name       string   `json:"name"`
	Value      int64    `json:"value"`
	Units      string   `json:"units"`
	Type       string   `json:"resourceType"`
	Minimum    int64    `json:"minimumAllocation"`
	Maximum    int64    `json:"maximumAllocation"`
	Attributes struct{} `json:"attributes"`
}

const gpuTypeName = "yarn.io/gpu"

// MarshalJSON lists every resource type.
func (r Resource) MarshalJSON() ([]byte, error) {
	countable := func(name, units string, value int64) resourceTypeJSON {
		return resourceTypeJSON{Name: name, Value: value, Units: units, Type: "COUNTABLE", Maximum: math.MaxInt64}
	}
	out := resourceJSON{Memory: r.MemoryMB, VCores: r.VCores}
	out.Types.List = []resourceTypeJSON{
		countable("memory-mb", "Mi", r.MemoryMB),
		countable("vcores", "", r.VCores),
		countable(gpuTypeName, "", r.GPUs),
	}
	return json.Marshal(out)
}
