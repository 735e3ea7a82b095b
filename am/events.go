package am

import (
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/requestmanager"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// event is something that happened, for the job to apply.
type event interface{ applyTo(j *job) }

type (
	requestChanged requestmanager.Change
	RMReplied      yarn.AllocateResponse
	capacityFreed  struct{}
	// RMUnreachable says whether the RM has stopped answering.
	RMUnreachable bool

	// proposed answers a placement.
	proposed []proposal
	// leased answers claims.
	leased []leaseResult
	// portsReplaced answers portReplacements.
	portsReplaced []replacementResult
	// PendingChecked answers a standing.
	PendingChecked struct {
		olderGangWaits bool
		// hopeless, unless empty, says why the role's tasks can never run together.
		role, hopeless string
	}

	reported struct {
		container string
		report    protocol.Report
	}
	launchFailed struct {
		container string
		err       error
	}
)

// Ready is what the job wants done. None of it may be acted on before save is
// in the store.
type Ready struct {
	save zkstore.Update

	// orders are by container. One with no Version disowns its container.
	orders map[string]protocol.Order
	peers  *protocol.PeerFiles
	// launches come after orders, so that no executor finds itself unknown.
	launches []launch

	allocate  yarn.AllocateRequest
	Allocator AllocatorWork
	// served are the migration requests that may be deleted.
	served []string
	// awaitsCapacity says whether the job wants to hear of freed capacity.
	awaitsCapacity bool
	awaitsGrants   bool
	finish         *framework.ApplicationExit
}

// launch is a container in which to start an executor.
type launch struct {
	container yarn.Container
	// enforceMemory is false for a task whose size nobody chose.
	enforceMemory bool
	// runtimeEnv selects a container runtime. No other variable of the user's is shown to YARN.
	runtimeEnv map[string]string
}

// AllocatorWork are the placer's work. It does them in the order of the fields, so that
// a placement sees what was freed and quarantined before it.
type AllocatorWork struct {
	// inherited, unless nil, are the containers that keep their leases when an
	// attempt takes over. The application's other leases are left over.
	inherited    map[string]bool
	quarantines  []quarantine
	frees        []Allocation
	topologies   map[string]string
	replacements []portReplacement
	claims       []claim
	Asks         *AskBatch
	Pending      *PendingJob
}

// TaskRequest is what one task wants of a node.
type TaskRequest struct {
	ask      int64
	role     string
	index    int
	version  int
	resource framework.Resource
	label    *string
	gpuType  *string
	// rendezvous is how many ports the runtime needs.
	rendezvous int
	// samePort makes the role's tasks share their ports: sharedPorts, once chosen.
	samePort    bool
	sharedPorts framework.PortSet
	avoid       avoidance
}

// kind is shared by needs that the same nodes suit. While a role is updated, its
// tasks are of two kinds.
type kind struct {
	role    string
	version int
}

func (n TaskRequest) kind() kind { return kind{n.role, n.version} }

func (n TaskRequest) amount() yarn.Resource { return capacity.Amount(n.resource, 1) }

// Constraints is how a job's tasks relate to each other and to other jobs.
type Constraints struct {
	gang         bool
	antiAffinity bool
	wantsGPUs    bool
	// allowedGPUs, unless nil, are the only ones that the job may have, by node.
	allowedGPUs map[string]framework.GPUSet
	submitted   int64
	// underway says that some task has run.
	underway bool
}

// AskBatch asks for the asks of a batch of tasks to be set up.
type AskBatch struct {
	Constraints
	// hosts are where the job's tasks are or are about to be, by role.
	hosts map[string][]string
	New   []TaskRequest
	// widen are needs whose ask for one host has gone unanswered.
	widen []TaskRequest
	// whole is what a gang needs at once, if it would wait for that without end.
	whole []GangPart
}

// proposal is the ask to make for a need, or the reason that there is none.
type proposal struct {
	ask int64
	// viable says that an ask should be made: for hosts, or any host if none.
	viable bool
	hosts  []yarn.Host
	// Placement is set when the ask names the one host on which it was chosen.
	Placement *Placement
	// incomplete says that hosts lacks some that could serve once capacity is freed.
	incomplete bool
	// contested says that another AM took the spot first.
	contested bool
	// reason says why the task is likely to wait.
	reason string
}

// claim asks for GPUs and ports to be leased to a granted container.
type claim struct {
	TaskRequest
	Constraints Constraints
	container   yarn.Container
	// wanted is the spot that the ask was made for, if any.
	wanted *Placement
}

type leaseResult struct {
	container yarn.Container
	Placement Placement
	ip        string
	// refusal, unless empty, says why nothing was leased, and lasting that asking
	// again is no use.
	refusal string
	lasting bool
}

// portReplacement asks for a seat's stale ports to be swapped for others.
type portReplacement struct {
	TaskRequest
	Allocation Allocation
}

type replacementResult struct {
	container string
	Placement Placement
	ok        bool
}

// quarantine sets GPUs aside, or the whole node if there are none.
type quarantine struct {
	host   string
	gpus   framework.GPUSet
	reason string
}

// PendingJob tells other AMs that this job waits, and for what. One with no
// copies withdraws it.
type PendingJob struct {
	Constraints
	largest TaskRequest
	// copies of largest wait, and whole is all that must run together.
	copies  int
	whole   []GangPart
	starved bool
}

// GangPart is so many tasks of a role.
type GangPart struct {
	TaskRequest
	tasks int
}
