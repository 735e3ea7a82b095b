package framework

import "cmp"

// State is where a framework is in its life.
type State string

// The states of a framework.
const (
	FrameworkWaiting                 State = "FRAMEWORK_WAITING"
	ApplicationCreated               State = "APPLICATION_CREATED"
	ApplicationLaunched              State = "APPLICATION_LAUNCHED"
	ApplicationWaiting               State = "APPLICATION_WAITING"
	ApplicationRunning               State = "APPLICATION_RUNNING"
	ApplicationRetrievingDiagnostics State = "APPLICATION_RETRIEVING_DIAGNOSTICS"
	ApplicationCompleted             State = "APPLICATION_COMPLETED"
	FrameworkCompleted               State = "FRAMEWORK_COMPLETED"
)

// Status is a framework's status, which the service writes.
type Status struct {
	FrameworkName                string     `json:"frameworkName"`
	FrameworkVersion             int        `json:"frameworkVersion"`
	FrameworkState               State      `json:"frameworkState"`
	RetryState                   RetryState `json:"frameworkRetryPolicyState"`
	FrameworkCreatedTimestamp    int64      `json:"frameworkCreatedTimestamp"`
	FrameworkCompletedTimestamp  *int64     `json:"frameworkCompletedTimestamp"`
	ApplicationID                *string    `json:"applicationId"`
	ApplicationProgress          *float32   `json:"applicationProgress"`
	ApplicationTrackingURL       *string    `json:"applicationTrackingUrl"`
	ApplicationLaunchedTimestamp *int64     `json:"applicationLaunchedTimestamp"`
	ApplicationCompletedTime     *int64     `json:"applicationCompletedTimestamp"`
	ApplicationExit

	// Queue is where YARN has put the application, as YARN names it. A mapping, a placement rule
	// or an admin may have chosen another than the descriptor's.
	Queue string `json:"applicationQueue,omitempty"`
	// WaitingReason says why the application or some task has not started.
	WaitingReason string `json:"waitingReason,omitempty"`
	// RequestError says why the stored request is being ignored.
	RequestError string `json:"requestError,omitempty"`
	// RestartCount and RestartReason tell of the gang's restarts in place.
	RestartCount  int    `json:"restartCount,omitempty"`
	RestartReason string `json:"restartReason,omitempty"`
	// HangReport tells of the last hang, with the ranks' stacks.
	HangReport string `json:"hangReport,omitempty"`
	// Goodput covers all the applications of the run.
	Goodput Goodput `json:"goodput,omitzero"`
	// ElasticSizes are the numbers of tasks that the elastic roles have, or had at the end.
	ElasticSizes map[string]int `json:"elasticSizes,omitempty"`
	// Silence is set while the job seems to hang.
	Silence *Silence `json:"silence,omitempty"`
	// Spares are the containers that it holds beyond its tasks'.
	Spares []Spare `json:"spares,omitempty"`
	// ExtraGPUNumber is how many more GPUs the tasks have than the descriptor says. It is
	// 0, unless some have not followed an edit, and may be negative.
	ExtraGPUNumber int `json:"extraGpuNumber,omitempty"`
	// Run numbers the runs of the name from 1.
	Run int `json:"run,omitempty"`
	// OutputDir names the place of the outputs: a path, or a URL.
	OutputDir string `json:"outputDir,omitempty"`
	// OutputWarning says why outputs cannot be stored, or what was left out of them.
	OutputWarning string `json:"outputWarning,omitempty"`
	// MasterWarning says that the ApplicationMaster has failed lately, how often and why.
	MasterWarning string `json:"masterWarning,omitempty"`
	// KillError says that YARN refuses to end the application, and why.
	KillError string `json:"killError,omitempty"`
	// Deleting says that the framework has been deleted, and its tasks are still ending.
	Deleting bool `json:"deleting,omitempty"`
}

// ApplicationExit says how an application ended.
type ApplicationExit struct {
	ExitCode            *int      `json:"applicationExitCode"`
	ExitDescription     *string   `json:"applicationExitDescription"`
	ExitDiagnostics     *string   `json:"applicationExitDiagnostics"`
	ExitType            *ExitType `json:"applicationExitType"`
	TriggerMessage      *string   `json:"applicationExitTriggerMessage"`
	TriggerTaskRoleName *string   `json:"applicationExitTriggerTaskRoleName"`
	TriggerTaskIndex    *int      `json:"applicationExitTriggerTaskIndex"`
	// TriggerRank is the process that failed, if that task had several.
	TriggerRank *int `json:"applicationExitTriggerRank,omitempty"`
}

// RetryState counts the retries of a task or framework.
type RetryState struct {
	// RetriedCount counts only the retries that MaxRetryCount limits.
	RetriedCount                  int `json:"retriedCount"`
	SucceededRetriedCount         int `json:"succeededRetriedCount"`
	TransientNormalRetriedCount   int `json:"transientNormalRetriedCount"`
	TransientConflictRetriedCount int `json:"transientConflictRetriedCount"`
	NonTransientRetriedCount      int `json:"nonTransientRetriedCount"`
	UnknownRetriedCount           int `json:"unKnownRetriedCount"`
}

// Epoch identifies one run of an AM. Within a life of a name it only rises.
type Epoch struct {
	// UID tells this life of the framework's name from earlier ones.
	UID string `json:"uid"`
	// FrameworkAttempt rises with each application, across versions too.
	FrameworkAttempt int `json:"frameworkAttempt"`
	// MasterAttempt is YARN's attempt number within the application.
	MasterAttempt int `json:"masterAttempt"`
}

// Compare orders two epochs of one UID.
func (e Epoch) Compare(other Epoch) int {
	return cmp.Or(cmp.Compare(e.FrameworkAttempt, other.FrameworkAttempt), cmp.Compare(e.MasterAttempt, other.MasterAttempt))
}

// JobStatus is what an AM reports beside its tasks' statuses.
type JobStatus struct {
	Epoch         Epoch  `json:"epoch"`
	ApplicationID string `json:"applicationId"`
	// MasterURL is where executors reach the AM.
	MasterURL     string                    `json:"masterUrl"`
	Roles         map[string]TaskRoleStatus `json:"roles"`
	WaitingReason string                    `json:"waitingReason,omitempty"`
	RestartCount  int                       `json:"restartCount,omitempty"`
	RestartReason string                    `json:"restartReason,omitempty"`
	OutputWarning string                    `json:"outputWarning,omitempty"`
	Silence       *Silence                  `json:"silence,omitempty"`
	Spares        []Spare                   `json:"spares,omitempty"`
	// HangReport is as in Status.
	HangReport string `json:"hangReport,omitempty"`
	// Goodput covers the time since the application's first AM started.
	Goodput Goodput `json:"goodput,omitzero"`
	// StartedTimestamp is when the first task started, from which maxRunTimeSec counts.
	StartedTimestamp int64 `json:"startedTimestamp,omitempty"`
	// SavingOutputs says that the application has an Outcome, and waits for some task's outputs.
	SavingOutputs bool `json:"savingOutputs,omitempty"`
	// ExtraGPUNumber is as in Status.
	ExtraGPUNumber int `json:"extraGpuNumber,omitempty"`
	// Update is the last Request.Update that has reached every task, or has halted.
	Update int `json:"update,omitempty"`
	// Outcome is set once the AM has decided to end the application. Its tasks may then
	// still be using their grace period. It changes only if their outputs cannot be stored.
	Outcome *ApplicationExit `json:"outcome,omitempty"`
}
