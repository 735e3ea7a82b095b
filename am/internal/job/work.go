package job

import (
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// AllocatorWork is what needs the cluster's nodes or the lease ledger, and so is
// left to the allocator. It is done in the order of the fields, so that new asks
// see what was quarantined and freed before them.
type AllocatorWork struct {
	// Inherited is set when a new AM takes over, to the containers that it keeps.
	// The application's other leases are ended.
	Inherited    map[string]bool
	Quarantines  []Quarantine
	Verdicts     []Verdict
	TakenGPUs    []TakenGPU
	LeasesToFree []Allocation
	Isolated     []IsolatedGPUs
	// Topologies are the output of `nvidia-smi topo -m`, by host.
	Topologies   map[string]string
	Replacements []PortReplacement
	Claims       []Claim
	// Review asks whether the nodes have changed since the open asks were made.
	Review    bool
	Asks      *AskBatch
	Spares    *SpareBatch
	Pending   *PendingJob
	Shortfall *Shortfall
	Borrowing *Borrowing
}

// IsEmpty reports whether there is nothing to do.
func (w *AllocatorWork) IsEmpty() bool {
	return len(w.Quarantines)+len(w.Verdicts)+len(w.TakenGPUs)+len(w.LeasesToFree)+len(w.Isolated)+len(w.Topologies)+len(w.Replacements)+len(w.Claims) == 0 &&
		w.Inherited == nil && !w.Review && w.Asks == nil && w.Spares == nil && w.Pending == nil && w.Shortfall == nil && w.Borrowing == nil
}

// TakenGPU is one that an executor found held by another server's job.
type TakenGPU struct {
	Host string
	protocol.ForeignHold
}

// TaskRequest is what one task wants of a node.
type TaskRequest struct {
	// Ask is the id under which YARN is to be asked.
	Ask      int64
	Role     string
	Index    int
	RoleSize int
	Version  int
	Resource framework.Resource
	Label    *string
	GPUType  *string
	// Rendezvous is how many ports the runtime needs.
	Rendezvous int
	// SamePort gives all the role's tasks the same ports: SharedPorts, once chosen.
	SamePort    bool
	SharedPorts framework.PortSet
	Avoid       Avoidance
}

// Amount is the size of the task's container.
func (r TaskRequest) Amount() yarn.Resource { return capacity.Amount(r.Resource, 1) }

// Constraints say how a job's tasks relate to each other and to other jobs.
type Constraints struct {
	// Descriptor tells whose job it is, and how large its AM. It must not be changed.
	Descriptor   *framework.Descriptor
	Gang         bool
	AntiAffinity bool
	WantsGPUs    bool
	// AllowedGPUs, unless nil, are the only ones that the job may have, by node.
	AllowedGPUs map[string]framework.GPUSet
	Submitted   int64
	// Underway says that some task has run.
	Underway bool
	// Sweep says that it is no gang, and that some role has both completed tasks and waiting ones.
	Sweep bool
	// Starved says that the job has waited for am.starved-after, and so may reserve.
	Starved bool
}

// GangPart is some of one role's tasks, such as those that it adds to a gang.
type GangPart struct {
	TaskRequest
	Tasks int
}

// AskBatch is the tasks for which nodes are to be chosen.
type AskBatch struct {
	Constraints
	// Hosts are where the job's other tasks are or are about to be, by role.
	Hosts map[string][]string
	// Closed are the nodes that no task is to get, and LastResort those for a task that fits nowhere else.
	Closed, LastResort Avoidance
	// New are tasks with no ask, and Widen those whose ask has gone unanswered.
	New, Widen []TaskRequest
	// Asking are the job's other tasks that YARN has yet to answer.
	Asking []GangPart
	// Whole is all that a gang needs at once.
	Whole  []GangPart
	Waited time.Duration
}

// GangVerdict says why none of a gang's tasks is asked for.
type GangVerdict int

// The zero GangVerdict says nothing of the gang.
const (
	// NotNow is a gang for which others have to make room, and Never one that the cluster could not hold.
	NotNow GangVerdict = iota + 1
	Never
)

// Proposal is the ask to make for a task, or the reason that there is none.
type Proposal struct {
	Ask int64
	// Viable says that YARN should be asked: for Hosts, or for any host if there are none.
	Viable bool
	Hosts  []yarn.Host
	// Placement is set when the ask names one host, with GPUs and ports chosen on it.
	Placement *Placement
	// Incomplete says that Hosts lacks some that could serve once capacity is freed.
	Incomplete bool
	// Contested says that another AM took the placement first.
	Contested bool
	// Demand marks an ask that there is no room for. It is made so that YARN makes some.
	Demand bool
	// TakesTurns says that a node serves one ask in a heartbeat, those of smaller applications first.
	TakesTurns bool
	// Recheck, unless zero, is for how long the proposal holds at most.
	Recheck time.Duration
	Gang    GangVerdict
	// Reason says why the task is likely to wait.
	Reason string
}

// Claim asks for GPUs and ports to be leased to a granted container.
type Claim struct {
	TaskRequest
	Constraints Constraints
	Container   yarn.Container
	// Wanted is the placement that the ask was made for, if any.
	Wanted *Placement
}

// LeaseResult answers a Claim.
type LeaseResult struct {
	Container yarn.Container
	Placement Placement
	IP        string
	// Refusal, unless empty, says why nothing was leased. If it is Lasting, asking
	// again is no use.
	Refusal string
	Lasting bool
	// Outage says that the Refusal is no fault of the node.
	Outage bool
}

// PortReplacement asks for an allocation's stale ports to be swapped for others, and for its lease
// to be that of the task: in its name, and with as many ports for the runtime as it needs.
type PortReplacement struct {
	TaskRequest
	Allocation Allocation
}

// ReplacementResult answers a PortReplacement.
type ReplacementResult struct {
	Container string
	// Index is that of the task which the lease now names.
	Index     int
	Placement Placement
	OK        bool
}

// Quarantine sets GPUs aside, or the whole node if it names none.
type Quarantine struct {
	// Evidence names it for its Verdict.
	Evidence string
	Sighting ledger.Sighting
	Host     string
	GPUs     framework.GPUSet
	// Reason is for every user, and FullReason for admins.
	Reason, FullReason string
	// Needs is what must still fit for the task to be tried elsewhere.
	Needs       []GangPart
	Constraints Constraints
}

// Verdict says what is to become of a Quarantine.
type Verdict struct {
	Evidence string
	Standing ledger.Standing
}

// PendingJob tells other AMs that this job waits, and for what. The zero value says
// that it no longer does.
type PendingJob struct {
	Constraints
	// Missing are the tasks that it waits for, the largest first, and Whole all that must run together.
	Missing, Whole []GangPart
	// Demand are the tasks whose asks are a Proposal's Demand.
	Demand []GangPart
	// Holds says that some of its tasks have containers. Of a sweep, only the role that is Missing counts.
	Holds bool
	// MovesOn says of a sweep that its tasks get containers as others of them end.
	MovesOn bool
	Waited  time.Duration
}
