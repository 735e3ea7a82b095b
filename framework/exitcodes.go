package framework

import "strings"

// The exit codes that Heddle itself assigns. A user's command exits with 0 to 255.
const (
	ExitSucceeded = 0

	ExitContainerInvalidExitStatus         = -7100
	ExitContainerNotAvailableExitStatus    = -7101
	ExitContainerNodeDisksFailed           = -7102
	ExitContainerPortConflict              = -7103
	ExitContainerAborted                   = -7110
	ExitContainerNodeLost                  = -7111
	ExitContainerExpired                   = -7112
	ExitContainerAbortedOnAMRestart        = -7113
	ExitContainerPreempted                 = -7120
	ExitContainerVirtualMemoryExceeded     = -7121
	ExitContainerPhysicalMemoryExceeded    = -7122
	ExitContainerKilledByAM                = -7123
	ExitContainerKilledByRM                = -7124
	ExitContainerKilledOnAppCompletion     = -7125
	ExitContainerExternalUtilizationSpiked = -7126
	ExitContainerKilledByNode              = -7127
	ExitContainerLogsExceeded              = -7128
	ExitContainerNMLaunchFailed            = -7150
	ExitContainerRMResyncLost              = -7151
	ExitContainerRMResyncExceeded          = -7152
	ExitContainerMigrateTaskRequested      = -7153
	ExitContainerAgentExpired              = -7154

	ExitHealthCheckFailed = -7160
	ExitHealthCheckFatal  = -7161
	ExitTaskHung          = -7162
	ExitMachineFault      = -7163
	ExitGangRestarted     = -7164
	ExitRolledOver        = -7165
	ExitNodeDrained       = -7166
	ExitScaledDown        = -7167
	ExitOutputsNotStored  = -7168
	ExitUpdateHalted      = -7169
	ExitExecutorLost      = -7170

	ExitAMRMHeartbeatYARNException     = -7200
	ExitAMRMHeartbeatIOException       = -7201
	ExitAMRMHeartbeatUnknownException  = -7202
	ExitAMRMHeartbeatShutdownRequested = -7203
	ExitAMUnknownException             = -7250
	ExitAMNonTransientException        = -7251
	ExitAMGangAllocationTimeout        = -7252
	ExitMaxRunTimeExceeded             = -7253

	ExitAppSubmissionYARNException            = -7300
	ExitAppSubmissionIOException              = -7301
	ExitAppSubmissionUnknownException         = -7302
	ExitAppKilledUnexpectedly                 = -7303
	ExitAppRMResyncLost                       = -7350
	ExitAppStopFrameworkRequested             = -7351
	ExitAppAMDiagnosticsLost                  = -7352
	ExitAppAMDiagnosticsDeserializationFailed = -7353

	ExitTaskStoppedOnAppCompletion = -7400
)

var builtInExits = map[int]struct {
	class       ExitType
	description string
}{
	ExitSucceeded: {Succeeded, "Succeeded"},

	ExitContainerInvalidExitStatus:         {TransientNormal, "The container ended before its command started"},
	ExitContainerNotAvailableExitStatus:    {TransientNormal, "The container's exit status is not available"},
	ExitContainerNodeDisksFailed:           {TransientNormal, "Too many of the node's disks failed"},
	ExitContainerPortConflict:              {TransientNormal, "Another program holds one of the task's ports"},
	ExitContainerAborted:                   {TransientNormal, "YARN took the container back"},
	ExitContainerNodeLost:                  {TransientNormal, "The container's node was lost"},
	ExitContainerExpired:                   {TransientConflict, "The container expired before it was used"},
	ExitContainerAbortedOnAMRestart:        {TransientConflict, "The container was lost while the ApplicationMaster restarted"},
	ExitContainerPreempted:                 {TransientNormal, "The container was preempted for another queue"},
	ExitContainerVirtualMemoryExceeded:     {NonTransient, "The task used too much virtual memory; CUDA maps far more than it uses, so set yarn.nodemanager.vmem-check-enabled to false, or raise memoryMB"},
	ExitContainerPhysicalMemoryExceeded:    {NonTransient, "The task used more memory than it asked for; raise memoryMB"},
	ExitContainerKilledByAM:                {TransientNormal, "The ApplicationMaster killed the container"},
	ExitContainerKilledByRM:                {TransientNormal, "The ResourceManager killed the container"},
	ExitContainerKilledOnAppCompletion:     {TransientNormal, "The container was killed because its application ended"},
	ExitContainerExternalUtilizationSpiked: {TransientNormal, "The container was killed because other programs overloaded the node"},
	ExitContainerKilledByNode:              {TransientNormal, "The NodeManager killed the container to make room for another"},
	ExitContainerLogsExceeded:              {NonTransient, "The task's log folder outgrew the limit of the NodeManager's container-log-monitor; print less, or write to the output folder"},
	ExitContainerNMLaunchFailed:            {TransientNormal, "The NodeManager could not start the container"},
	ExitContainerRMResyncLost:              {TransientNormal, "Nothing was heard of the container for too long"},
	ExitContainerRMResyncExceeded:          {NonTransient, "The container belongs to no task"},
	ExitContainerMigrateTaskRequested:      {TransientNormal, "The task was asked to migrate"},
	ExitContainerAgentExpired:              {TransientNormal, "The container's agent fell silent"},

	ExitHealthCheckFailed: {TransientNormal, "The task failed its health check"},
	ExitHealthCheckFatal:  {NonTransient, "The task failed its health check, which the descriptor marks as not transient"},
	ExitTaskHung:          {UnknownExit, "The task hung: it showed no progress in time"},
	ExitMachineFault:      {TransientNormal, "The task's GPU or node is faulty"},
	ExitGangRestarted:     {TransientNormal, "The task was stopped because another task failed or the gang was resized"},
	ExitRolledOver:        {TransientNormal, "The task was stopped for a rolling update"},
	ExitNodeDrained:       {TransientNormal, "The task was stopped because its node is being decommissioned"},
	ExitScaledDown:        {TransientNormal, "The task was stopped because its role was scaled down"},
	ExitOutputsNotStored:  {NonTransient, "The task's command succeeded, but its outputs could not be stored"},
	ExitUpdateHalted:      {NonTransient, "The submitted update halted, and it was an earlier version that succeeded"},
	ExitExecutorLost:      {UnknownExit, "The task's executor or keeper was killed; if that recurs, the command may be killing it, or exhausting the node's memory"},

	ExitAMRMHeartbeatYARNException:     {NonTransient, "The ResourceManager refused the ApplicationMaster's request"},
	ExitAMRMHeartbeatIOException:       {TransientNormal, "The ApplicationMaster could not reach the ResourceManager"},
	ExitAMRMHeartbeatUnknownException:  {TransientNormal, "The ApplicationMaster's heartbeat failed"},
	ExitAMRMHeartbeatShutdownRequested: {TransientNormal, "The ResourceManager told the ApplicationMaster to shut down"},
	ExitAMUnknownException:             {TransientNormal, "The ApplicationMaster failed"},
	ExitAMNonTransientException:        {NonTransient, "The ApplicationMaster cannot run the job as described"},
	ExitAMGangAllocationTimeout:        {TransientConflict, "The gang did not get all of its containers in time"},
	ExitMaxRunTimeExceeded:             {NonTransient, "The job ran for longer than maxRunTimeSec"},

	ExitAppSubmissionYARNException:            {NonTransient, "The ResourceManager refused the application"},
	ExitAppSubmissionIOException:              {TransientNormal, "The application could not be sent to the ResourceManager"},
	ExitAppSubmissionUnknownException:         {UnknownExit, "The application could not be submitted"},
	ExitAppKilledUnexpectedly:                 {TransientNormal, "The application was killed through YARN"},
	ExitAppRMResyncLost:                       {TransientNormal, "The ResourceManager no longer knows the application"},
	ExitAppStopFrameworkRequested:             {NonTransient, "The job was stopped on request"},
	ExitAppAMDiagnosticsLost:                  {TransientNormal, "The application failed and left no diagnostics"},
	ExitAppAMDiagnosticsDeserializationFailed: {TransientNormal, "The application failed with no report from its ApplicationMaster"},

	ExitTaskStoppedOnAppCompletion: {NonTransient, "The task was stopped because its application ended"},
}

// yarnExits maps YARN's container exit statuses. The first match wins, so rules
// that also need a phrase (in lower case) precede the general one.
var yarnExits = []struct {
	status int
	phrase string
	code   int
}{
	{-100, "container of a completed application", ExitContainerAbortedOnAMRestart},
	{-100, "container expired since it was unused", ExitContainerExpired},
	{-100, "container released on a *lost* node", ExitContainerNodeLost},
	{-100, "", ExitContainerAborted},
	{-101, "", ExitContainerNodeDisksFailed},
	{-102, "", ExitContainerPreempted},
	{-103, "", ExitContainerVirtualMemoryExceeded},
	{-104, "", ExitContainerPhysicalMemoryExceeded},
	{-105, "", ExitContainerKilledByAM},
	{-106, "", ExitContainerKilledByRM},
	{-107, "", ExitContainerKilledOnAppCompletion},
	{-108, "", ExitContainerKilledByNode},
	{-109, "", ExitContainerLogsExceeded},
	{-200, "", ExitContainerExternalUtilizationSpiked},
	{-210, "", ExitContainerPortConflict},
	{-1000, "", ExitContainerInvalidExitStatus},
	{-2517, "", ExitContainerNotAvailableExitStatus},
}

// ExitCodeOf translates YARN's exit status of a container. A status that YARN
// does not define is the command's own, and is returned unchanged.
func ExitCodeOf(yarnStatus int, diagnostics string) int {
	for _, rule := range yarnExits {
		if rule.status == yarnStatus && strings.Contains(strings.ToLower(diagnostics), rule.phrase) {
			return rule.code
		}
	}
	return yarnStatus
}
