package framework

// MaxTaskNumber is the most tasks that a role may have.
const MaxTaskNumber = 50000

var executionTypes = names(Start, Stop)

func init() {
	describe(NewDescriptor, rules{
		"name":                       {doc: "The job's name. Only files use it; the default is the file's base name.", pattern: namePattern},
		"description":                {doc: "Free text.", freeText: true},
		"version":                    {doc: "Any change restarts the job. A submission raises it when that is needed."},
		"executionType":              {doc: "STOP ends the job.", enum: executionTypes},
		"retryPolicy":                {doc: "Which exits of the whole job are retried."},
		"parentFramework":            {doc: "Ties this job's life to another's."},
		"user":                       {doc: "Who the job is submitted as."},
		"taskRoles":                  {doc: "The roles, by name.", required: true, keys: namePattern},
		"platformSpecificParameters": {doc: "Queue, placement and health checks."},
		"env":                        {doc: "Variables for every task.", keys: variablePattern},
		"secrets":                    {doc: "Variables for every task that are stored encrypted, never returned, and masked in logs. Null takes the value from your shell, or keeps the job's.", keys: variablePattern, nullableEntries: true},
		"runtime":                    {doc: "The library whose rendezvous variables tasks get.", enum: RuntimeNames()},
		"restartScope":               {doc: "What one task's failure restarts. The default is gang with a runtime or a minTaskNumber, else task.", enum: names(RestartTask, RestartGang)},
		"warmRestart":                {doc: "Whether Python tasks keep a standby interpreter, to restart without importing again. The default is true with a runtime."},
		"maxRunTimeSec":              {doc: "How long an attempt of the job may run; 0 is no limit.", bounds: atLeast(0), seconds: true},
		"outputDir":                  {doc: "Where the job's outputs go: an absolute path that all nodes share, or an hdfs:// URL."},
		"caller":                     {doc: "Set by the command line for a job on its own machine: what the job takes from the shell."},
	})
	describe[Caller](nil, rules{
		"files": {doc: "Digests of the scripts that tasks read in place, by role and path, so that a submission sees an edit.", keys: nonEmptyPattern},
		"env":   {doc: "The upload with the variables that tasks inherit, encrypted.", pattern: hashPattern},
		"key":   {doc: "The secret that decrypts env."},
		"gpus":  {doc: "The only GPUs that tasks may get, as a bit mask for each node.", keys: nonEmptyPattern},
	})
	describe[RetryPolicy](nil, rules{
		"fancyRetryPolicy": {doc: "Always retry transient failures, and never retry non-transient ones."},
		"maxRetryCount":    {doc: "How many failures are retried; -1 is no limit, and -2 retries successes too.", bounds: atLeast(-2)},
	})
	describe[ParentFramework](nil, rules{
		"parentFrameworkName":   {doc: "The parent's name.", required: true, pattern: namePattern},
		"deleteOnParentDeleted": {doc: "Delete this job when the parent is deleted.", nullOmits: true},
		"stopOnParentStopped":   {doc: "Stop this job when the parent is stopped.", nullOmits: true},
	})
	describe(defaultUser, rules{
		"name": {doc: "The user's name.", pattern: namePattern},
	})

	describe(defaultPlatform, rules{
		"amResource":                        {doc: "The ApplicationMaster's container."},
		"amNodeLabel":                       {doc: "The ApplicationMaster's node label, and the default for tasks."},
		"taskNodeLabel":                     {doc: "The tasks' node label."},
		"taskNodeGpuType":                   {doc: "The GPU types that tasks accept, separated by commas.", pattern: gpuTypesPattern},
		"queue":                             {doc: "The YARN queue."},
		"containerConnectionMaxLostCount":   {doc: "For how many checks in a row a container may be silent; -1 is no limit, and -2 the server's default.", bounds: atLeast(-2)},
		"containerConnectionMaxExceedCount": {ignored: true, bounds: atLeast(0)},
		"antiaffinityAllocation":            {doc: "Put each task on a node of its own."},
		"gangAllocation":                    {doc: "Start no task until all have a container."},
		"skipLocalTriedResource":            {ignored: true},
		"amType":                            {ignored: true, enum: []string{"DEFAULT", "AGENT"}},
		"agentUseHeartbeat":                 {ignored: true},
		"agentHeartbeatIntervalSec":         {ignored: true, seconds: true},
		"agentExpiryIntervalSec":            {ignored: true, seconds: true},
		"agentUseHealthCheck":               {ignored: true},
		"taskServiceHealthCheck":            {doc: "A probe for every task."},
	})
	describe(defaultHealthCheck, rules{
		"healthCheckType":        {doc: "COMMAND runs entryPoint; WEB fetches webUrl.", enum: names(CommandCheck, WebCheck)},
		"entryPoint":             {doc: "A command that exits 0 while the task is healthy."},
		"webUrl":                 {doc: "A URL that answers with success while the task is healthy."},
		"delaySeconds":           {doc: "The wait before the first probe.", seconds: true},
		"intervalSeconds":        {doc: "The wait between probes.", seconds: true},
		"timeoutSeconds":         {doc: "How long a probe may take.", seconds: true},
		"consecutiveFailures":    {doc: "How many failed probes in a row end the task."},
		"gracePeriodSeconds":     {doc: "Failed probes are ignored for this long after the start.", seconds: true},
		"healthCheckFailureType": {doc: "How the retry policy sees the failure.", enum: names(NonTransientError, TransientError)},
	})

	describe(defaultTaskRole, rules{
		"taskNumber":                  {doc: "How many tasks run.", required: true, bounds: between(0, MaxTaskNumber)},
		"minTaskNumber":               {doc: "Makes a gang elastic: it runs with as few tasks as this, and grows to taskNumber when there is room.", bounds: between(0, MaxTaskNumber)},
		"growAfterSec":                {doc: "How long an elastic gang runs before it may restart to grow. The default is 60.", bounds: atLeast(0), seconds: true},
		"spareTaskNumber":             {doc: "How many more containers wait to take the place of a lost task.", bounds: between(0, MaxSpareTaskNumber)},
		"scaleUnitNumber":             {doc: "An elastic gang's size is a multiple of this."},
		"scaleUnitTimeoutSec":         {ignored: true, seconds: true},
		"taskRetryPolicy":             {doc: "Which exits of a task are retried."},
		"applicationCompletionPolicy": {doc: "How many finished tasks of this role end the job's attempt."},
		"taskService":                 {doc: "What each task runs.", required: true},
		"platformSpecificParameters":  {doc: "This role's placement."},
		"dependsOn":                   {doc: "Roles whose tasks must be ready, or have succeeded, before this role's tasks start."},
		"rollingUpdate":               {doc: "The pace at which tasks move to a new taskService.version."},
	})
	describe(defaultCompletionPolicy, rules{
		"minFailedTaskCount":    {doc: "This many failed tasks fail the attempt; null is no limit.", bounds: atLeast(1)},
		"minSucceededTaskCount": {doc: "This many successful tasks end it with success; null is no limit.", bounds: atLeast(1)},
	})
	describe[RolePlatform](nil, rules{
		"taskNodeLabel":      {doc: "Overrides the job's node label."},
		"taskNodeGpuType":    {doc: "Overrides the job's GPU types.", pattern: gpuTypesPattern},
		"samePortAllocation": {doc: "Give all tasks of the role the same dynamic ports. The role waits for ports that enough nodes allow, if there are any."},
	})
	describe(func() RollingUpdate { return defaultRollingUpdate }, rules{
		"maxUnavailable": {doc: "How many tasks may be not ready at once.", bounds: atLeast(1)},
		"minReadySec":    {doc: "How long a task must stay ready before it counts as updated.", bounds: atLeast(0), seconds: true},
		"timeoutSec":     {doc: "The update halts if a task takes longer than this to be updated.", bounds: atLeast(1), seconds: true},
	})
	describe(defaultTaskService, rules{
		"version":            {doc: "Any change starts a rolling update of the role. A submission raises it when that is needed."},
		"entryPoint":         {doc: "The command, which bash runs.", required: true, pattern: nonEmptyPattern},
		"sourceLocations":    {doc: "Files, folders and archives that appear in the container's folder."},
		"resource":           {doc: "What each task needs."},
		"env":                {doc: "Variables for this role's tasks, which override the job's.", keys: variablePattern},
		"workingDir":         {doc: "Where the command runs: a path on the node, or one relative to the container's folder."},
		"stopGraceSec":       {doc: "The time between SIGTERM and SIGKILL. The default is 10.", bounds: atLeast(0), seconds: true},
		"progressTimeoutSec": {doc: "How long a task may show no progress; 0 is no limit.", bounds: atLeast(0), seconds: true},
		"startupTimeoutSec":  {doc: "How long a task may take to show its first progress.", bounds: atLeast(0), seconds: true},
		"processes":          {doc: "How many copies of the command each task runs: 1 to 256, or gpu for one for each GPU. The default is 1."},
	})

	describe(func() Resource { return Resource{DiskType: "HDD"} }, rules{
		"cpuNumber":       {doc: "Virtual cores.", required: true, bounds: atLeast(1)},
		"memoryMB":        {doc: "Memory, in MB or with a unit such as 8Gi.", required: true, bounds: atLeast(1), megabytes: true},
		"gpuNumber":       {doc: "Whole GPUs.", bounds: atLeast(0)},
		"gpuAttribute":    {doc: "Exactly which GPUs, as a bit mask; 0 is any.", bounds: atLeast(0)},
		"portDefinitions": {doc: "Ports, by label."},
		"diskType":        {ignored: true, enum: []string{"HDD", "SSD"}},
		"diskMB":          {ignored: true, bounds: atLeast(0), megabytes: true},
		"defaulted":       {doc: "Set by Heddle when the resource is omitted. The embedded node then does not enforce the memory."},
	})
	describe[PortDefinition](nil, rules{
		"start": {doc: "The first port; 0 lets Heddle choose.", bounds: between(0, MaxPort)},
		"count": {doc: "How many ports.", required: true, bounds: between(1, maxTaskPorts)},
	})
}
