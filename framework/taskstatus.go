package framework

// TaskState is where a task is in its life.
type TaskState string

// The states of a task.
const (
	TaskWaiting        TaskState = "TASK_WAITING"
	ContainerRequested TaskState = "CONTAINER_REQUESTED"
	ContainerAllocated TaskState = "CONTAINER_ALLOCATED"
	ContainerLaunched  TaskState = "CONTAINER_LAUNCHED"
	ContainerRunning   TaskState = "CONTAINER_RUNNING"
	ContainerCompleted TaskState = "CONTAINER_COMPLETED"
	TaskCompleted      TaskState = "TASK_COMPLETED"
)

// TaskStatus is a task's status, which the AM writes.
type TaskStatus struct {
	TaskIndex              int               `json:"taskIndex"`
	TaskRoleName           string            `json:"taskRoleName"`
	TaskState              TaskState         `json:"taskState"`
	RetryState             RetryState        `json:"taskRetryPolicyState"`
	TaskCreatedTimestamp   int64             `json:"taskCreatedTimestamp"`
	TaskCompletedTimestamp *int64            `json:"taskCompletedTimestamp"`
	TaskServiceStatus      TaskServiceStatus `json:"taskServiceStatus"`
	ContainerStatus

	// Attempt numbers the runs of the task's command from 0. It rises with every
	// restart, whether or not that spends a retry or takes a new container.
	Attempt int `json:"taskAttempt,omitempty"`
}

// TaskServiceStatus says which version of its role's service a task runs.
type TaskServiceStatus struct {
	ServiceVersion int `json:"serviceVersion"`
}

// ContainerStatus is the part of a task's status that a retry clears.
type ContainerStatus struct {
	ContainerID         *string   `json:"containerId"`
	Host                *string   `json:"containerHost"`
	IP                  *string   `json:"containerIp"`
	Ports               *string   `json:"containerPorts"`
	GPUs                *GPUSet   `json:"containerGpus"`
	LogHTTPAddress      *string   `json:"containerLogHttpAddress"`
	ConnectionLostCount *int      `json:"containerConnectionLostCount"`
	IsDecommissioning   *bool     `json:"containerIsDecommissioning"`
	LaunchedTimestamp   *int64    `json:"containerLaunchedTimestamp"`
	CompletedTimestamp  *int64    `json:"containerCompletedTimestamp"`
	ExitCode            *int      `json:"containerExitCode"`
	ExitDescription     *string   `json:"containerExitDescription"`
	ExitDiagnostics     *string   `json:"containerExitDiagnostics"`
	ExitType            *ExitType `json:"containerExitType"`

	// NodeHTTPAddress is the host:port that serves the container's logs.
	NodeHTTPAddress string `json:"containerNodeHttpAddress,omitempty"`
	// LogPort is where the container serves them itself while it lives, to Heddle's servers alone.
	LogPort int `json:"containerLogPort,omitempty"`
	// Run numbers the runs in this container from 0, and selects their log files.
	Run    int    `json:"containerRun,omitempty"`
	PID    int    `json:"containerPid,omitempty"`
	Health Health `json:"containerHealth,omitempty"`
	// Outdated says that the run began with another command, source, variable or resource
	// than the descriptor now has.
	Outdated bool `json:"containerOutdated,omitempty"`
	// ExitRank is the process whose failure ended the run, in a task of several.
	ExitRank *int `json:"containerExitRank,omitempty"`
	// Activity is set while the container is busy before or after its command.
	// ActivitySource is the name of the source that it is busy with, or "outputs".
	Activity       Activity `json:"containerActivity,omitempty"`
	ActivitySource string   `json:"containerActivitySource,omitempty"`
	// Warmth says how the run started, and how the next would.
	Warmth Warmth `json:"containerWarmth,omitzero"`
}

// Activity is what a container is doing with one of its sources, or its outputs.
type Activity string

// The activities.
const (
	Fetching  Activity = "FETCHING"
	Unpacking Activity = "UNPACKING"
	Restoring Activity = "RESTORING"
	Saving    Activity = "SAVING"
)

// Health is the verdict of a task's health check. It is empty before the first.
type Health string

// The verdicts of a health check.
const (
	Healthy   Health = "HEALTHY"
	Unhealthy Health = "UNHEALTHY"
)

// TaskAttempt is the record of one finished run of a task.
type TaskAttempt struct {
	FrameworkAttempt int    `json:"frameworkAttempt"`
	TaskRoleName     string `json:"taskRoleName"`
	TaskIndex        int    `json:"taskIndex"`
	Attempt          int    `json:"taskAttempt"`
	ServiceVersion   int    `json:"serviceVersion"`
	ContainerStatus
	StderrTail string `json:"stderrTail,omitempty"`
}

// TaskRoleStatus is a role's status.
type TaskRoleStatus struct {
	TaskRoleName     string        `json:"taskRoleName"`
	FrameworkVersion int           `json:"frameworkVersion"`
	Rollout          RolloutStatus `json:"taskRoleRolloutStatus"`
}

// RolloutState is how far a rolling update has come.
type RolloutState string

// The states of a rolling update. A role that never had one is RolloutUnknown.
const (
	RolloutUnknown    RolloutState = "UNKNOWN"
	RolloutInProgress RolloutState = "IN_PROGRESS"
	RolloutSucceeded  RolloutState = "SUCCEEDED"
	RolloutFailed     RolloutState = "FAILED"
)

// RolloutStatus tells of a role's latest rolling update, and of its current step.
type RolloutStatus struct {
	OverallServiceVersion *int         `json:"overallRolloutServiceVersion"`
	OverallStatus         RolloutState `json:"overallRolloutStatus"`
	OverallStartTimestamp *int64       `json:"overallRolloutStartTimestamp"`
	OverallEndTimestamp   *int64       `json:"overallRolloutEndTimestamp"`
	CurrentScaleUnit      *int         `json:"currentRolloutScaleUnit"`
	CurrentTaskIndexes    []int        `json:"currentRolloutTaskIndexes"`
	CurrentStatus         RolloutState `json:"currentRolloutStatus"`
	CurrentStartTimestamp *int64       `json:"currentRolloutStartTimestamp"`
	CurrentEndTimestamp   *int64       `json:"currentRolloutEndTimestamp"`
	// Message says why the update halted.
	Message string `json:"rolloutMessage,omitempty"`
}
