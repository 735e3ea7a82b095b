package job

import (
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/requestmanager"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// Event is something that happened, for the job to apply.
type Event interface{ applyTo(j *Job) }

type (
	RequestChanged requestmanager.Change
	RMReplied      yarn.AllocateResponse
	CapacityFreed  struct{}
	// RMUnreachable says whether the RM has stopped answering.
	RMUnreachable bool

	// AsksProposed answers a placement.
	AsksProposed []Proposal
	// Leased answers claims.
	Leased []LeaseResult
	// PortsReplaced answers portReplacements.
	PortsReplaced []ReplacementResult
	// PendingChecked answers a standing.
	PendingChecked struct {
		OlderGangWaits bool
		// NeverFits, unless empty, says why the Role's tasks can never run together.
		Role, NeverFits string
	}

	Reported struct {
		Container string
		Report    protocol.Report
	}
	LaunchFailed struct {
		Container string
		Err       error
	}
)

// Ready is what the job wants done. None of it may be acted on before save is
// in the store.
type Ready struct {
	Save zkstore.Update

	// Orders are by container. One with no Version disowns its container.
	Orders map[string]protocol.Order
	Peers  *protocol.PeerFiles
	// Launches come after orders, so that no executor finds itself unknown.
	Launches []Launch

	Allocate  yarn.AllocateRequest
	Allocator AllocatorWork
	// ServedMigrations are the migration requests that may be deleted.
	ServedMigrations []string
	// AwaitsCapacity says whether the job wants to hear of freed capacity.
	AwaitsCapacity bool
	AwaitsGrants   bool
	Finish         *framework.ApplicationExit
}

// Launch is a container in which to start an executor.
type Launch struct {
	Container yarn.Container
	// EnforceMemory is false for a task whose size nobody chose.
	EnforceMemory bool
	// RuntimeEnv selects a container runtime. No other variable of the user's is shown to YARN.
	RuntimeEnv map[string]string
}

// AllocatorWork are the placer's work. It does them in the order of the fields, so that
// a placement sees what was freed and quarantined before it.
type AllocatorWork struct {
	// Inherited, unless nil, are the containers that keep their leases when an
	// attempt takes over. The application's other leases are left over.
	Inherited    map[string]bool
	Quarantines  []Quarantine
	Frees        []Allocation
	Topologies   map[string]string
	Replacements []PortReplacement
	Claims       []Claim
	Asks         *AskBatch
	Pending      *PendingJob
}

// TaskRequest is what one task wants of a node.
type TaskRequest struct {
	Ask      int64
	Role     string
	Index    int
	Version  int
	Resource framework.Resource
	Label    *string
	GPUType  *string
	// Rendezvous is how many ports the runtime needs.
	Rendezvous int
	// SamePort makes the role's tasks share their ports: sharedPorts, once chosen.
	SamePort    bool
	SharedPorts framework.PortSet
	Avoid       Avoidance
}

func (n TaskRequest) Amount() yarn.Resource { return capacity.Amount(n.Resource, 1) }

// Constraints is how a job's tasks relate to each other and to other jobs.
type Constraints struct {
	Gang         bool
	AntiAffinity bool
	WantsGPUs    bool
	// AllowedGPUs, unless nil, are the only ones that the job may have, by node.
	AllowedGPUs map[string]framework.GPUSet
	Submitted   int64
	// Underway says that some task has run.
	Underway bool
}

// AskBatch asks for the asks of a batch of tasks to be set up.
type AskBatch struct {
	Constraints
	// Hosts are where the job's tasks are or are about to be, by role.
	Hosts map[string][]string
	New   []TaskRequest
	// Widen are needs whose ask for one host has gone unanswered.
	Widen []TaskRequest
	// Whole is what a gang needs at once, if it would wait for that without end.
	Whole []GangPart
}

// Proposal is the ask to make for a need, or the reason that there is none.
type Proposal struct {
	Ask int64
	// Viable says that an ask should be made: for hosts, or any host if none.
	Viable bool
	Hosts  []yarn.Host
	// Placement is set when the ask names the one host on which it was chosen.
	Placement *Placement
	// Incomplete says that hosts lacks some that could serve once capacity is freed.
	Incomplete bool
	// Contested says that another AM took the spot first.
	Contested bool
	// Reason says why the task is likely to wait.
	Reason string
}

// Claim asks for GPUs and ports to be leased to a granted container.
type Claim struct {
	TaskRequest
	Constraints Constraints
	Container   yarn.Container
	// Wanted is the spot that the ask was made for, if any.
	Wanted *Placement
}

type LeaseResult struct {
	Container yarn.Container
	Placement Placement
	IP        string
	// Refusal, unless empty, says why nothing was leased, and lasting that asking
	// again is no use.
	Refusal string
	Lasting bool
}

// PortReplacement asks for a seat's stale ports to be swapped for others.
type PortReplacement struct {
	TaskRequest
	Allocation Allocation
}

type ReplacementResult struct {
	Container string
	Placement Placement
	OK        bool
}

// Quarantine sets GPUs aside, or the whole node if there are none.
type Quarantine struct {
	Host   string
	GPUs   framework.GPUSet
	Reason string
}

// PendingJob tells other AMs that this job waits, and for what. One with no
// copies withdraws it.
type PendingJob struct {
	Constraints
	Largest TaskRequest
	// Copies of largest wait, and whole is all that must run together.
	Copies  int
	Whole   []GangPart
	Starved bool
}

// GangPart is so many tasks of a role.
type GangPart struct {
	TaskRequest
	Tasks int
}

func (c *AllocatorWork) IsEmpty() bool {
	return len(c.Quarantines)+len(c.Frees)+len(c.Topologies)+len(c.Replacements)+len(c.Claims) == 0 &&
		c.Inherited == nil && c.Asks == nil && c.Pending == nil
}
