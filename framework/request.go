package framework

// Request is a descriptor as stored, with who sent it and when.
type Request struct {
	FrameworkName         string     `json:"frameworkName"`
	Descriptor            Descriptor `json:"frameworkDescriptor"`
	LaunchClientType      string     `json:"launchClientType"`
	LaunchClientHostName  string     `json:"launchClientHostName"`
	LaunchClientUserName  string     `json:"launchClientUserName"`
	FirstRequestTimestamp int64      `json:"firstRequestTimestamp"`
	LastRequestTimestamp  int64      `json:"lastRequestTimestamp"`
	// ResumedRun is the earlier run of the name whose outputs this one goes on with, or 0.
	ResumedRun int `json:"resumedRun,omitempty"`
	// Run is this run's number, if the request took the place of an earlier run's. That
	// run was then replaced, and not deleted.
	Run int `json:"run,omitempty"`
	// Update counts the submissions that gave the run other work while it was live. The
	// run does not end before the last of them has run.
	Update int `json:"update,omitempty"`
	// Outright holds, by role, the service version that a submission put in the place of all
	// earlier ones. The role's tasks move to it at once, and never fall back.
	Outright map[string]int `json:"outright,omitempty"`
	// Origin is nil unless the submitter said where the descriptor came from.
	Origin *Origin `json:"origin,omitempty"`
	// Account is set by an embedded cluster's server if a personal token gave the job its work.
	// Without one, tasks run as the server's user, with its environment.
	Account Account `json:"account,omitempty"`
}

// Account says as which Unix user the embedded cluster runs a personal token's tasks.
type Account string

// The accounts.
const (
	// OwnAccount is the Unix user whom the descriptor's user names.
	OwnAccount Account = "own"
	// SharedAccount is the server's user, under --shared-account.
	SharedAccount Account = "shared"
)

// Origin is where a descriptor came from.
type Origin struct {
	// Place names a file or folder, with its host.
	Place string `json:"place"`
	// Version and ServiceVersions, by role, are those that were written there. The server
	// raises its own, so only these can tell that someone has changed one by hand.
	Version         int            `json:"version,omitempty"`
	ServiceVersions map[string]int `json:"serviceVersions,omitempty"`
}

// AggregatedRequest is all that has been asked of one framework.
type AggregatedRequest struct {
	Request          Request           `json:"frameworkRequest"`
	OverrideProgress *ProgressOverride `json:"overrideApplicationProgressRequest"`
	// Migrations are keyed by container id.
	Migrations map[string]Migration `json:"migrateTaskRequests"`
}

// ProgressOverride replaces the progress that an AM reports.
type ProgressOverride struct {
	ApplicationProgress float32 `json:"applicationProgress"`
}

// Migration asks that a task leave its container.
type Migration struct {
	AntiAffinityLevel *AntiAffinityLevel `json:"antiAffinityLevel"`
}

// AntiAffinityLevel says how far a migrating task must move.
type AntiAffinityLevel string

// The anti-affinity levels.
const (
	AnyLevel  AntiAffinityLevel = "ANY"
	NodeLevel AntiAffinityLevel = "NODE"
	RackLevel AntiAffinityLevel = "RACK"
)

// LauncherRequest holds the settings that admins give the whole cluster.
type LauncherRequest struct {
	LaunchingDataDeploymentVersion *string              `json:"launchingDataDeploymentVersion"`
	LaunchedDataDeploymentVersion  *string              `json:"launchedDataDeploymentVersion"`
	ClusterConfiguration           ClusterConfiguration `json:"clusterConfiguration"`
	ACLConfiguration               ACLConfiguration     `json:"aclConfiguration"`
}

// ClusterConfiguration holds what YARN does not know about nodes, by host name.
type ClusterConfiguration struct {
	Nodes map[string]*NodeConfiguration `json:"nodes"`
}

// NodeConfiguration describes one node.
type NodeConfiguration struct {
	GPUType *string `json:"gpuType"`
	// GPUNumber overrides YARN's count, or stands in where YARN counts no GPUs.
	GPUNumber *int `json:"gpuNumber,omitempty"`
	// GPUTopology is the output of `nvidia-smi topo -m`.
	GPUTopology string `json:"gpuTopology,omitempty"`
	// PortRanges are the ports that tasks may use.
	PortRanges []PortRange `json:"portRanges,omitempty"`
}

// ACLConfiguration says who may write to each namespace.
type ACLConfiguration struct {
	NamespaceACLs    map[string]AccessControlList `json:"namespaceAcls"`
	NormalAdminUsers []User                       `json:"normalAdminUsers"`
}

// AccessControlList is a set of users.
type AccessControlList struct {
	Users []User `json:"users"`
}

// ExecutionTypeRequest starts or stops a framework.
type ExecutionTypeRequest struct {
	ExecutionType ExecutionType `json:"executionType"`
}

// TaskNumberRequest scales a role.
type TaskNumberRequest struct {
	TaskNumber int `json:"taskNumber"`
}

// DataDeploymentRequest sets one of LauncherRequest's two versions.
type DataDeploymentRequest struct {
	// Type is "LAUNCHING" or "LAUNCHED".
	Type    string `json:"dataDeploymentVersionType"`
	Version string `json:"dataDeploymentVersion"`
}
