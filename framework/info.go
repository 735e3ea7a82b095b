package framework

import "cmp"

// Info is all that is known of a framework.
type Info struct {
	Summary Summary           `json:"summarizedFrameworkInfo"`
	Request AggregatedRequest `json:"aggregatedFrameworkRequest"`
	Status  AggregatedStatus  `json:"aggregatedFrameworkStatus"`
}

// NewInfo joins a framework's request and status.
func NewInfo(request AggregatedRequest, status AggregatedStatus) Info {
	// This summary stays FrameworkLauncher's. The status beside it has the real queue, and the reason.
	summary := Summarize(&request.Request, &status.Status)
	summary.Queue = request.Request.Descriptor.Platform.Queue
	summary.WaitingReason = ""
	return Info{summary, request, status}
}

// Summary is a framework's line in a list.
type Summary struct {
	FrameworkName               string        `json:"frameworkName"`
	FrameworkVersion            int           `json:"frameworkVersion"`
	ExecutionType               ExecutionType `json:"executionType"`
	FrameworkDescription        *string       `json:"frameworkDescription"`
	UserName                    string        `json:"userName"`
	Queue                       string        `json:"queue"`
	TotalGPUNumber              int           `json:"totalGpuNumber"`
	TotalTaskNumber             int           `json:"totalTaskNumber"`
	TotalTaskRoleNumber         int           `json:"totalTaskRoleNumber"`
	FirstRequestTimestamp       int64         `json:"firstRequestTimestamp"`
	LastRequestTimestamp        int64         `json:"lastRequestTimestamp"`
	FrameworkState              State         `json:"frameworkState"`
	RetryState                  RetryState    `json:"frameworkRetryPolicyState"`
	FrameworkCompletedTimestamp *int64        `json:"frameworkCompletedTimestamp"`
	ApplicationExitCode         *int          `json:"applicationExitCode"`
	Run                         int           `json:"run,omitempty"`
	Deleting                    bool          `json:"deleting,omitempty"`
	// WaitingReason is the cause in the status's, without the names of the jobs in the way.
	WaitingReason string `json:"waitingReason,omitempty"`
	// Silence is set while the job seems to hang.
	Silence *Silence `json:"silence,omitempty"`
	// MinTaskNumber and PresentTaskNumber are set for a job with an elastic role, whose TotalTaskNumber
	// is the most that it can have. It has no present number until its application has begun.
	MinTaskNumber     int `json:"minTaskNumber,omitempty"`
	PresentTaskNumber int `json:"presentTaskNumber,omitempty"`
	// SpareTaskNumber counts the spare containers that it holds.
	SpareTaskNumber int `json:"spareTaskNumber,omitempty"`
}

// Summarize condenses a framework's request and status.
func Summarize(request *Request, status *Status) Summary {
	descriptor := &request.Descriptor
	summary := Summary{
		FrameworkName:               request.FrameworkName,
		FrameworkVersion:            descriptor.Version,
		ExecutionType:               descriptor.ExecutionType,
		FrameworkDescription:        descriptor.Description,
		UserName:                    descriptor.User.Name,
		Queue:                       descriptor.Platform.Queue,
		TotalTaskRoleNumber:         len(descriptor.TaskRoles),
		FirstRequestTimestamp:       request.FirstRequestTimestamp,
		LastRequestTimestamp:        request.LastRequestTimestamp,
		FrameworkState:              status.FrameworkState,
		RetryState:                  status.RetryState,
		FrameworkCompletedTimestamp: status.FrameworkCompletedTimestamp,
		ApplicationExitCode:         status.ExitCode,
		Run:                         status.Run,
		Deleting:                    status.Deleting,
		WaitingReason:               status.WaitingReason,
		Silence:                     status.Silence,
		SpareTaskNumber:             len(status.Spares),
	}
	// A job that went where it asked to go keeps its spelling of the queue.
	if status.Queue != "" && !SameQueue(status.Queue, summary.Queue) {
		summary.Queue = status.Queue
	}
	least, present, elastic := 0, 0, false
	for name, role := range descriptor.TaskRoles {
		size, known := status.ElasticSizes[name]
		if !known {
			size = role.TaskNumber
		}
		present += size
		least += cmp.Or(role.MinTaskNumber, role.TaskNumber)
		elastic = elastic || role.MinTaskNumber > 0
		summary.TotalTaskNumber += role.TaskNumber
		summary.TotalGPUNumber += role.TaskNumber * role.TaskService.Resource.GPUNumber
	}
	if elastic {
		summary.MinTaskNumber = least
	}
	if elastic && len(status.ElasticSizes) > 0 {
		summary.PresentTaskNumber = present
	}
	summary.TotalGPUNumber = max(summary.TotalGPUNumber+status.ExtraGPUNumber, 0)
	return summary
}

// SummaryList is the answer of the list route.
type SummaryList struct {
	Summaries []Summary `json:"summarizedFrameworkInfos"`
}

// AggregatedStatus is the status of a framework and of all its tasks.
type AggregatedStatus struct {
	Status Status `json:"frameworkStatus"`
	// Roles is empty, never nil, until the AM has reported.
	Roles map[string]AggregatedRoleStatus `json:"aggregatedTaskRoleStatuses"`
}

// AggregatedRoleStatus is the status of a role and of its tasks.
type AggregatedRoleStatus struct {
	Status TaskRoleStatus `json:"taskRoleStatus"`
	Tasks  TaskStatuses   `json:"taskStatuses"`
}

// TaskStatuses are a role's tasks.
type TaskStatuses struct {
	TaskRoleName     string `json:"taskRoleName"`
	FrameworkVersion int    `json:"frameworkVersion"`
	// Array holds each task at its index.
	Array []TaskStatus `json:"taskStatusArray"`
}

// LauncherStatus describes the service.
type LauncherStatus struct {
	// Configuration holds the settings under frameworklauncher.yml's keys.
	Configuration map[string]any `json:"launcherConfiguration"`
	ExitSpec      *ExitSpecFile  `json:"userContainerExitSpec"`
	LoggedInUser  User           `json:"loggedInUser"`
	SupportsGPU   bool           `json:"hadoopLibrarySupportsGpu"`
	SupportsPort  bool           `json:"hadoopLibrarySupportsPort"`
	ServiceHost   string         `json:"serviceHost"`
	ServiceIP     string         `json:"serviceIp"`
}

// ExitSpecFile is the content of user-container-exit-spec.yml.
type ExitSpecFile struct {
	Spec ExitSpec `json:"spec"`
}
