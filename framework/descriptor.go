package framework

import (
	"cmp"

	"github.com/heddle/heddle/internal/base/ptr"
)

// Descriptor describes a framework: its roles, their tasks and what they need.
type Descriptor struct {
	// Name is read from files only. The API takes the name from the path.
	Name            string               `json:"name,omitempty"`
	Description     *string              `json:"description"`
	Version         int                  `json:"version"`
	ExecutionType   ExecutionType        `json:"executionType"`
	RetryPolicy     RetryPolicy          `json:"retryPolicy"`
	ParentFramework *ParentFramework     `json:"parentFramework"`
	User            User                 `json:"user"`
	TaskRoles       map[string]*TaskRole `json:"taskRoles"`
	Platform        Platform             `json:"platformSpecificParameters"`

	Env           map[string]string `json:"env,omitempty"`
	Secrets       Secrets           `json:"secrets,omitempty"`
	Runtime       Runtime           `json:"runtime,omitempty"`
	RestartScope  RestartScope      `json:"restartScope,omitempty"`
	MaxRunTimeSec int               `json:"maxRunTimeSec,omitempty"`
	WarmRestart   *bool             `json:"warmRestart,omitempty"`
	Caller        *Caller           `json:"caller,omitempty"`
	// OutputDir is an absolute path that all nodes share, or an hdfs:// URL. By default
	// the server chooses.
	OutputDir string `json:"outputDir,omitempty"`
}

// Caller is what a job on the embedded cluster takes from the shell that submitted it.
type Caller struct {
	// Env is the SHA-256 of an upload with the variables that tasks inherit in
	// place of the server's. Key decrypts it, and is left out of a server's replies.
	Env string  `json:"env,omitempty"`
	Key *Secret `json:"key,omitempty"`
	// GPUs, unless empty, are the only GPUs that tasks may get, by node.
	GPUs map[string]GPUSet `json:"gpus,omitempty"`
	// Files are digests of the code that tasks read where it lies, by role and path. A
	// submission restarts a role if one of them has changed.
	Files map[string]map[string]string `json:"files,omitempty"`
}

// AllowedGPUs are the caller's GPUs, or nil if the job may have any.
func (d *Descriptor) AllowedGPUs() map[string]GPUSet {
	if d.Caller == nil || len(d.Caller.GPUs) == 0 {
		return nil
	}
	return d.Caller.GPUs
}

// RestartsAsGang reports whether one task's failure restarts the others.
func (d *Descriptor) RestartsAsGang() bool {
	return d.RestartScope == RestartGang || d.RestartScope == "" && (d.Runtime != "" || d.hasElasticRole())
}

// RestartsWarm reports whether Python tasks keep standby interpreters.
func (d *Descriptor) RestartsWarm() bool { return ptr.Or(d.WarmRestart, d.Runtime != "") }

// NodeLabel is the partition of a role's tasks, or nil for the queue's default.
func (d *Descriptor) NodeLabel(role *TaskRole) *string {
	return cmp.Or(role.Platform.TaskNodeLabel, d.Platform.TaskNodeLabel, d.Platform.AMNodeLabel)
}

// GPUType is the comma-separated GPU types that a role accepts, or nil for any.
func (d *Descriptor) GPUType(role *TaskRole) *string {
	return cmp.Or(role.Platform.TaskNodeGPUType, d.Platform.TaskNodeGPUType)
}

// ExecutionType says whether a framework should run.
type ExecutionType string

// The execution types.
const (
	Start ExecutionType = "START"
	Stop  ExecutionType = "STOP"
)

// Runtime names the training library whose rendezvous variables tasks get.
type Runtime string

// The runtimes.
const (
	PyTorch    Runtime = "pytorch"
	TensorFlow Runtime = "tensorflow"
	JAX        Runtime = "jax"
)

// RuntimeNames lists every runtime. Each has an adapter in internal/runtimes.
func RuntimeNames() []string { return names(PyTorch, TensorFlow, JAX) }

// RestartScope says what a task's failure restarts.
type RestartScope string

// The restart scopes.
const (
	RestartTask RestartScope = "task"
	RestartGang RestartScope = "gang"
)

// RetryPolicy says which exits of a task or framework are retried.
type RetryPolicy struct {
	// FancyRetryPolicy lets the type of an exit decide first: a transient one is
	// always retried, whatever MaxRetryCount says, and a non-transient one never.
	FancyRetryPolicy bool `json:"fancyRetryPolicy"`
	// MaxRetryCount is -1 for no limit, and -2 to retry successes too.
	MaxRetryCount int `json:"maxRetryCount"`
}

// ParentFramework ties a framework's life to another's.
type ParentFramework struct {
	ParentFrameworkName   string `json:"parentFrameworkName"`
	DeleteOnParentDeleted bool   `json:"deleteOnParentDeleted"`
	StopOnParentStopped   bool   `json:"stopOnParentStopped"`
}

// User names a user.
type User struct {
	Name string `json:"name"`
}

// Platform holds a framework's settings for YARN.
type Platform struct {
	AMResource                        Resource     `json:"amResource"`
	AMNodeLabel                       *string      `json:"amNodeLabel"`
	TaskNodeLabel                     *string      `json:"taskNodeLabel"`
	TaskNodeGPUType                   *string      `json:"taskNodeGpuType"`
	Queue                             string       `json:"queue"`
	ContainerConnectionMaxLostCount   int          `json:"containerConnectionMaxLostCount"`
	ContainerConnectionMaxExceedCount int          `json:"containerConnectionMaxExceedCount"`
	AntiaffinityAllocation            bool         `json:"antiaffinityAllocation"`
	GangAllocation                    bool         `json:"gangAllocation"`
	SkipLocalTriedResource            bool         `json:"skipLocalTriedResource"`
	AMType                            string       `json:"amType"`
	AgentUseHeartbeat                 bool         `json:"agentUseHeartbeat"`
	AgentHeartbeatIntervalSec         int          `json:"agentHeartbeatIntervalSec"`
	AgentExpiryIntervalSec            int          `json:"agentExpiryIntervalSec"`
	AgentUseHealthCheck               bool         `json:"agentUseHealthCheck"`
	TaskServiceHealthCheck            *HealthCheck `json:"taskServiceHealthCheck"`
}

// HealthCheck probes every task of a framework.
type HealthCheck struct {
	HealthCheckType        HealthCheckType   `json:"healthCheckType"`
	EntryPoint             *string           `json:"entryPoint"`
	WebURL                 *string           `json:"webUrl"`
	DelaySeconds           int               `json:"delaySeconds"`
	IntervalSeconds        int               `json:"intervalSeconds"`
	TimeoutSeconds         int               `json:"timeoutSeconds"`
	ConsecutiveFailures    int               `json:"consecutiveFailures"`
	GracePeriodSeconds     int               `json:"gracePeriodSeconds"`
	HealthCheckFailureType HealthFailureType `json:"healthCheckFailureType"`
}

// HealthCheckType says how a task is probed.
type HealthCheckType string

// The kinds of probe.
const (
	CommandCheck HealthCheckType = "COMMAND"
	WebCheck     HealthCheckType = "WEB"
)

// HealthFailureType says how the retry policy sees a failed health check.
type HealthFailureType string

// The kinds of health failure.
const (
	NonTransientError HealthFailureType = "NON_TRANSIENT_ERROR"
	TransientError    HealthFailureType = "TRANSIENT_ERROR"
)

// TaskRole is a set of like tasks.
type TaskRole struct {
	TaskNumber          int              `json:"taskNumber"`
	ScaleUnitNumber     int              `json:"scaleUnitNumber"`
	ScaleUnitTimeoutSec int              `json:"scaleUnitTimeoutSec"`
	TaskRetryPolicy     RetryPolicy      `json:"taskRetryPolicy"`
	CompletionPolicy    CompletionPolicy `json:"applicationCompletionPolicy"`
	TaskService         TaskService      `json:"taskService"`
	Platform            RolePlatform     `json:"platformSpecificParameters"`

	// DependsOn names roles whose tasks must all be ready, or have succeeded,
	// before this role's start. A task is ready when it runs and, if there is a
	// health check, has passed it.
	DependsOn     []string       `json:"dependsOn,omitempty"`
	RollingUpdate *RollingUpdate `json:"rollingUpdate,omitempty"`

	// MinTaskNumber, unless 0, makes the role elastic: it runs with any number of tasks
	// from that to TaskNumber.
	MinTaskNumber int  `json:"minTaskNumber,omitempty"`
	GrowAfterSec  *int `json:"growAfterSec,omitempty"`
	// SpareTaskNumber is how many more containers wait to take a lost task's place.
	SpareTaskNumber int `json:"spareTaskNumber,omitempty"`
}

// RollingUpdate paces the move of a role's tasks to a new service version.
type RollingUpdate struct {
	// MaxUnavailable is how many tasks may be not ready at once. It is at least 1.
	MaxUnavailable int `json:"maxUnavailable"`
	// MinReadySec is how long an updated task must stay ready to count.
	MinReadySec int `json:"minReadySec"`
	// TimeoutSec is how long it may take to count before the update halts.
	TimeoutSec int `json:"timeoutSec"`
}

// Rollout is the role's rolling update, or the default one.
func (r *TaskRole) Rollout() RollingUpdate {
	return ptr.Or(r.RollingUpdate, defaultRollingUpdate)
}

var defaultRollingUpdate = RollingUpdate{MaxUnavailable: 1, MinReadySec: 1, TimeoutSec: 600}

// CompletionPolicy says how many finished tasks of a role end the application.
// A nil count never does.
type CompletionPolicy struct {
	MinFailedTaskCount    *int `json:"minFailedTaskCount"`
	MinSucceededTaskCount *int `json:"minSucceededTaskCount"`
}

// RolePlatform holds a role's settings for YARN.
type RolePlatform struct {
	TaskNodeLabel      *string `json:"taskNodeLabel"`
	TaskNodeGPUType    *string `json:"taskNodeGpuType"`
	SamePortAllocation bool    `json:"samePortAllocation"`
}

// TaskService is what each task of a role runs.
type TaskService struct {
	Version         int      `json:"version"`
	EntryPoint      string   `json:"entryPoint"`
	SourceLocations []string `json:"sourceLocations"`
	Resource        Resource `json:"resource"`

	Env map[string]string `json:"env,omitempty"`
	// WorkingDir is where the command runs: an absolute path on the node, or one
	// relative to the container's folder.
	WorkingDir         string `json:"workingDir,omitempty"`
	StopGraceSec       *int   `json:"stopGraceSec,omitempty"`
	ProgressTimeoutSec int    `json:"progressTimeoutSec,omitempty"`
	StartupTimeoutSec  int    `json:"startupTimeoutSec,omitempty"`

	Processes Processes `json:"processes,omitempty"`
}

const defaultStopGraceSec = 10

// GraceSec is the time that a task has between SIGTERM and SIGKILL.
func (s *TaskService) GraceSec() int { return ptr.Or(s.StopGraceSec, defaultStopGraceSec) }

// Resource is what one task needs.
type Resource struct {
	CPUNumber int `json:"cpuNumber"`
	MemoryMB  int `json:"memoryMB"`
	GPUNumber int `json:"gpuNumber"`
	// GPUAttribute, unless empty, is exactly the GPUs that the task must get.
	GPUAttribute    GPUSet          `json:"gpuAttribute"`
	PortDefinitions PortDefinitions `json:"portDefinitions"`
	DiskType        string          `json:"diskType"`
	DiskMB          int             `json:"diskMB"`

	// Defaulted marks the resource of a descriptor that named none. The embedded
	// node counts its memory but does not enforce it.
	Defaulted bool `json:"defaulted,omitempty"`
}
