// Package protocol is what the service, an AM and its executors tell each other:
// the settings each is started with, their secrets, and the protocol between an
// AM and its executors.
//
// That protocol carries states, not commands. An executor posts a Report of
// where it stands to SyncPath. The AM holds the reply until its Order for that
// container differs from the one the report names, or for at most PollPeriod.
// An executor whose state changes abandons the call and posts again. So any
// message may be lost or repeated, and a new AM learns all that it needs from
// the next report.
//
// A container hosts runs 0, 1, 2… of the user's command, one at a time:
//
//	Preparing ──► Prepared ──► Running ──► Saving ──► Exited
//	    └────────────┴────────────┴─────────────────────▲
//
// The executor starts each run at most once, and reports Exited until an order
// names a later run or says Quit.
package protocol

import (
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/secrets"
)

// The AM's routes for executors. Calls are sealed: see Call and Serve.
const (
	// SyncPath takes a Report and returns an Order.
	SyncPath = "/v1/sync"
	// PeersPath takes an empty object and returns packed PeerFiles.
	PeersPath = "/v1/peers"
)

// PollPeriod is the longest that an AM holds a reply.
const PollPeriod = 30 * time.Second

// FaultGrace caps the grace period of ranks that have lost a peer. They are mostly
// stuck in a collective, where they cannot handle a signal anyway.
const FaultGrace = 2 * time.Second

// Phase is how far a run has come.
type Phase string

// The phases of a run. An executor that has had no order yet is Idle.
const (
	Idle      Phase = "idle"
	Preparing Phase = "preparing"
	// Prepared means that the sources are in place, the GPU locks are held and
	// every port could be bound.
	Prepared Phase = "prepared"
	Running  Phase = "running"
	// Saving means that the command has ended as Report.Exit says, or is sure to, and that its outputs are
	// on their way. A run that is quick about it skips this phase.
	Saving Phase = "saving"
	// Exited means that the command has ended and its outputs are dealt with, or that it
	// will never start.
	Exited Phase = "exited"
)

// Report is an executor's state.
type Report struct {
	// Seen is the Version of the last order that the executor took.
	Seen string `json:"seen,omitempty"`
	// Serial rises with each report of a container, so that a late one is dropped.
	Serial int64 `json:"serial"`
	// Timing is nil from an executor of a build that did not send it.
	Timing *Timing `json:"timing,omitempty"`

	Run    int              `json:"run"`
	Phase  Phase            `json:"phase"`
	PID    int              `json:"pid,omitempty"`
	Health framework.Health `json:"health,omitempty"`
	// Activity is what a run that has yet to start is doing with what ActivitySource names.
	Activity       framework.Activity `json:"activity,omitempty"`
	ActivitySource string             `json:"activitySource,omitempty"`
	// Progressed is set once the run has written output or touched its progress file.
	Progressed bool `json:"progressed,omitempty"`
	// Lull is zero unless it has done neither for LullAfter.
	Lull Lull `json:"lull,omitzero"`
	// SilentSince is the time of the last progress, set only while the run is
	// past its progress or startup timeout. The AM decides whether it hangs.
	SilentSince int64 `json:"silentSince,omitempty"`
	// Suspended says, beside SilentSince, that one of its processes is stopped.
	Suspended bool  `json:"suspended,omitempty"`
	Exit      *Exit `json:"exit,omitempty"`
	// FaultText quotes, one to a line, the different signs of bad hardware in the run's stderr so far.
	FaultText string `json:"faultText,omitempty"`

	Standby StandbyReport `json:"standby,omitzero"`

	// LogPort is where the executor serves the container's logs, or 0.
	LogPort int `json:"logPort,omitempty"`

	// Topology is the node's `nvidia-smi topo -m`, if Spec.ReportTopology asked.
	Topology string `json:"topology,omitempty"`
	// IsolatedGPUs are the devices that the NM's GPU plugin chose, if it did.
	IsolatedGPUs *framework.GPUSet `json:"isolatedGpus,omitempty"`
}

// Cause is why a run ended.
type Cause string

// The causes of a run's end.
const (
	// Finished means that the command ended unasked.
	Finished Cause = "finished"
	// Stopped means that it was still alive, or not yet started, when told to stop.
	Stopped Cause = "stopped"
	// KeeperLost means that it was killed because its keeper had been.
	KeeperLost Cause = "keeperLost"
	// Unhealthy means that the executor stopped it for failing its health check.
	Unhealthy Cause = "unhealthy"
	// PortsTaken means that it never started, since Exit.Ports could not be bound.
	PortsTaken Cause = "portsTaken"
	// GPUTaken means that it never started, since another server's job has Exit.Hold.
	GPUTaken Cause = "gpuTaken"
	// GPUQuarantined means that it never started, since Report.IsolatedGPUs has one of Spec.QuarantinedGPUs.
	GPUQuarantined Cause = "gpuQuarantined"
	// BadSpec means that it never started and never could: a missing or damaged
	// source, two sources of one name, no such working directory.
	BadSpec Cause = "badSpec"
	// SetupFailed means that it never started, but might elsewhere or later.
	SetupFailed Cause = "setupFailed"
)

// Exit is the end of a run.
type Exit struct {
	Cause Cause `json:"cause"`
	// Code is the command's status, 128+n for signal n.
	Code      int   `json:"code"`
	Timestamp int64 `json:"timestamp"`
	// Ended is the Timestamp on the executor's monotonic clock. It travels as Timing.ExitAge.
	Ended time.Time `json:"-"`
	// Rank is the process whose Code and Timestamp these are, if it failed and
	// the task has several.
	Rank *int `json:"rank,omitempty"`
	// Message explains any cause but Finished and Stopped.
	Message string            `json:"message,omitempty"`
	Ports   framework.PortSet `json:"ports,omitzero"`
	Hold    ForeignHold       `json:"hold,omitzero"`
	// StderrTail is the last StderrTailBytes of the run's stderr.
	StderrTail string `json:"stderrTail,omitempty"`
	// Unsaved is why some of its outputs are not stored, and LeftOut names the files of its
	// working folder that were too much to keep. CutOff names those that may be half-written.
	Unsaved string `json:"unsaved,omitempty"`
	LeftOut string `json:"leftOut,omitempty"`
	CutOff  string `json:"cutOff,omitempty"`
	// Habit is what a Lull would have had at the end.
	Habit time.Duration `json:"habit,omitempty"`
}

// StderrTailBytes bounds Exit.StderrTail.
const StderrTailBytes = 16 << 10

// StderrHeading parts the cause of a failure from the end of stderr, in its diagnostics.
const StderrHeading = "\nThe end of stderr:\n"

// Want is where the AM wants a run to be.
type Want string

// What an AM may want.
const (
	// Prepare readies the run and waits at the gang's barrier.
	Prepare Want = "prepare"
	// Start readies the run, if that is still to do, and starts the command.
	Start Want = "start"
	// Stop ends the run and keeps the container.
	Stop Want = "stop"
	// Quit ends the run as Stop does, and then the executor. It is also the
	// answer to a container that the AM disowns, so its Run means nothing.
	Quit Want = "quit"
)

// Order is what the AM wants of an executor. It is saved before it is given.
type Order struct {
	// Epoch fences old AMs: an executor ignores an order below the highest seen.
	Epoch framework.Epoch `json:"epoch"`
	// Version is opaque, and changes whenever the order does.
	Version string  `json:"version"`
	Clock   Reading `json:"clock,omitzero"`

	// Run is the run that Want is about. An earlier run that is still alive is
	// killed first; a later run's order is never taken back.
	Run  int  `json:"run"`
	Want Want `json:"want"`
	// Spec comes with Prepare and Start. Start may add to Prepare's Env.
	Spec *Spec `json:"spec,omitempty"`
	// Grace is the time between SIGTERM and SIGKILL for Stop and Quit. A later
	// order may shorten it.
	Grace time.Duration `json:"grace,omitempty"`
	// DumpStacks has the stacks that were read last written to stderr before the stop.
	DumpStacks bool `json:"dumpStacks,omitempty"`
	// ReadStacks names a request for the run's stacks, which is to be answered once at StacksPath.
	ReadStacks string `json:"readStacks,omitempty"`

	// PeersVersion changes when PeersPath has something new.
	PeersVersion string `json:"peersVersion,omitempty"`
	// ServiceURLs replace those of the executor's Boot.
	ServiceURLs []string `json:"serviceUrls,omitempty"`
}

// Spec is one run of the user's command.
type Spec struct {
	EntryPoint string `json:"entryPoint"`
	// Env is laid over the inherited variables. The executor adds what only the
	// node knows, such as LAUNCHER_LOG_DIR.
	Env map[string]string `json:"env"`
	// Defaults names those of Env that yield to an inherited variable.
	Defaults []string `json:"defaults,omitempty"`
	// CallerEnv is the hash of an upload with the variables to inherit, which CallerKey
	// opens. Without it they are the executor's own, less its private ones.
	CallerEnv string           `json:"callerEnv,omitempty"`
	CallerKey framework.Secret `json:"callerKey,omitzero"`
	// Secrets are further variables. They and CallerKey are sealed with JobKey.
	Secrets framework.Secrets `json:"secrets,omitempty"`
	JobKey  secrets.Key       `json:"jobKey,omitempty"`
	// Processes are the copies of the command to start, if there are several.
	Processes []Process `json:"processes,omitempty"`
	// Spare marks a run that is prepared only to make its container ready. It never starts:
	// the task that takes the container begins a later run.
	Spare   bool        `json:"spare,omitempty"`
	Standby StandbySpec `json:"standby,omitzero"`
	// Hint is a line for the top of stderr.
	Hint       string `json:"hint,omitempty"`
	WorkingDir string `json:"workingDir,omitempty"`
	// Sources are the descriptor's sourceLocations. They are fetched again only
	// when they or ServiceVersion change.
	Sources        []string `json:"sources,omitempty"`
	ServiceVersion int      `json:"serviceVersion"`
	// HDFS is the default file system's URL, or empty if there is none.
	HDFS string `json:"hdfs,omitempty"`
	User string `json:"user"`
	// Compat runs EntryPoint as FrameworkLauncher did, and unpacks no archive.
	Compat bool `json:"compat,omitempty"`

	GPUs framework.GPUSet `json:"gpus"`
	// NodeGPUs is how many the node has, or 0 if that is not known.
	NodeGPUs int `json:"nodeGpus,omitempty"`
	// QuarantinedGPUs matter where the NodeManager chooses in place of the AM, and NodeWeb may tell its choice.
	QuarantinedGPUs framework.GPUSet `json:"quarantinedGpus,omitempty"`
	NodeWeb         NodeWeb          `json:"nodeWeb,omitzero"`
	// Ports must all be bindable before the command starts.
	Ports   framework.PortSet `json:"ports,omitzero"`
	Runtime framework.Runtime `json:"runtime,omitempty"`
	// Ranked says that the task meets others at the Runtime's rendezvous.
	Ranked bool `json:"ranked,omitempty"`
	// OutputDir is a shared folder to create and name in HEDDLE_OUTPUT_DIR. Given Mirror,
	// that names a local one.
	OutputDir string  `json:"outputDir,omitempty"`
	Mirror    *Mirror `json:"mirror,omitempty"`
	// CloseOutputDir gives OutputDir mode 700, if it has to be created.
	CloseOutputDir bool `json:"closeOutputDir,omitempty"`
	// Task names its folders in the outputs. WorkFilesBytes bounds what is kept of its
	// working folder, and with 0 nothing is.
	Task           string `json:"task,omitempty"`
	WorkFilesBytes int64  `json:"workFilesBytes,omitempty"`

	HealthCheck     *framework.HealthCheck `json:"healthCheck,omitempty"`
	ProgressTimeout time.Duration          `json:"progressTimeout,omitempty"`
	StartupTimeout  time.Duration          `json:"startupTimeout,omitempty"`
	// GPUFaults and NodeFaults are those of Settings, for Report.FaultText.
	GPUFaults  []string `json:"gpuFaults,omitempty"`
	NodeFaults []string `json:"nodeFaults,omitempty"`
	// Grace applies when the executor stops the run unasked.
	Grace          time.Duration `json:"grace"`
	LogLimitBytes  int64         `json:"logLimitBytes,omitempty"`
	ReportTopology bool          `json:"reportTopology,omitempty"`
}

// Process is one of several copies of a task's command.
type Process struct {
	Rank int `json:"rank"`
	// Env is laid over the task's variables.
	Env map[string]string `json:"env"`
	// Devices, unless empty, are the only GPUs that it sees, numbered from 0 among the task's.
	Devices framework.GPUSet `json:"devices,omitempty"`
}
