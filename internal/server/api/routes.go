package api

import (
	"math"
	"net/http"
	"slices"

	"github.com/heddle/heddle/internal/outputs/remote"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/service"
)

const (
	frameworkPath = "/v1/Frameworks/{name}"
	launcherPath  = "/v1/LauncherRequest"
	nodePath      = "/v1/Nodes/{host}"
	uploadPath    = "/v1/Uploads/{sha256}"

	accepted = http.StatusAccepted
)

var binaryPath = protocol.BinaryPath("{sha256}")

func (a *API) routeTable() []route {
	inherited := a.inheritedRoutes()
	for i := range inherited {
		inherited[i].inherited = true
	}
	return slices.Concat(inherited, a.frameworkRoutes(), a.outputRoutes(), a.clusterRoutes(), a.serverRoutes(), a.containerRoutes())
}

// inheritedRoutes are FrameworkLauncher's.
func (a *API) inheritedRoutes() []route {
	return []route{
		get("/", users, "Name the server", stream(textType, a.getRoot)),
		get("/v1", users, "Name the server", stream(textType, a.getRoot)),
		get("/v1/Frameworks", users, "List frameworks in order of name", read(a.listFrameworks),
			nameParameter("UserName", "Only this user's"),
			choiceParameter("LaunchClientType", clientTypes, "Only those sent by this kind of client"),
			listOf(choiceParameter("State", service.States, "Only those in these states")),
			textParameter("Queue", "Only those of this queue"),
			textParameter("Search", "Only those whose name holds this text, in any letter case"),
			choiceParameter("Runs", []string{"latest", "all"}, "With all, earlier runs too, named NAME@N"),
			choiceParameter("Deleting", []string{"true", "false"}, "Deleted ones whose tasks are still ending, too: true by default, but for --launcher-compat"),
			numberParameter("Recent", 1, "Of those that have ended, only so many: the last to end"),
			numberParameter("Limit", 1, "The size of a page; by default there is one page"),
			textParameter("After", "The value of next in the page before")),

		put(frameworkPath, owners, accepted, "Create or replace a framework", writeDecoded(a.decodeDescriptor, a.putFramework)),
		get(frameworkPath, readers, "Get a framework's request and status", read(a.getInfo)),
		remove(frameworkPath, owners, accepted, "Stop and forget a framework", command(a.deleteFramework), graceParameter),
		get(frameworkPath+"/FrameworkStatus", readers, "Get a framework's status", read(a.getStatus)),
		get(frameworkPath+"/AggregatedFrameworkStatus", readers, "Get its status with its tasks'", read(a.getAggregatedStatus)),
		get(frameworkPath+"/FrameworkRequest", readers, "Get a framework's request", read(a.getRequest)),
		get(frameworkPath+"/AggregatedFrameworkRequest", readers, "Get its request with overrides and migrations", read(a.getAggregatedRequest)),
		put(frameworkPath+"/ExecutionType", owners, accepted, "Start or stop a framework", write(a.putExecutionType), graceParameter),
		put(frameworkPath+"/TaskRoles/{role}/TaskNumber", owners, accepted, "Scale a role", write(a.putTaskNumber)),
		put(frameworkPath+"/ApplicationProgress", owners, accepted, "Override the progress", write(a.putProgress)),
		put(frameworkPath+"/MigrateTasks/{containerId}", owners, accepted, "Move a task", write(a.putMigration)),
		remove(frameworkPath+"/MigrateTasks/{containerId}", owners, accepted, "Withdraw a migration", command(a.deleteMigration)),

		get("/v1/LauncherStatus", users, "Get the server's settings", read(a.getLauncherStatus)),
		get(launcherPath, users, "Get the cluster-wide requests", read(a.getLauncherRequest)),
		get(launcherPath+"/ClusterConfiguration", users, "Get the nodes' configuration", read(a.getClusterConfiguration)),
		put(launcherPath+"/ClusterConfiguration", admins, accepted, "Replace the nodes' configuration", write(a.putClusterConfiguration)),
		get(launcherPath+"/AclConfiguration", users, "Get the ACLs", read(a.getACLConfiguration)),
		put(launcherPath+"/AclConfiguration", admins, http.StatusOK, "Replace the ACLs", write(a.putACLConfiguration)),
		put(launcherPath+"/DataDeploymentVersion", admins, http.StatusOK, "Store a version, to no effect", write(a.putDataDeployment)),
		get("/v1/Logs", readers, "List the server's log files", read(a.listServiceLogs)),
		get("/v1/Logs/{file}", readers, "Download a log file", stream(gzipType, a.getServiceLog)),
	}
}

func (a *API) frameworkRoutes() []route {
	logParameters := []parameter{
		numberParameter("FrameworkAttempt", 0, "By default the latest"),
		numberParameter("Attempt", 0, "By default the latest that has a log"),
		numberParameter("Offset", -math.MaxInt32, "Bytes from the start or, if negative, from the end"),
		numberParameter("Limit", 1, "The most bytes to return: 1 MiB by default, and never more than 16 MiB"),
	}
	return []route{
		get(frameworkPath+"/Tasks", readers, "Get or await the status with a page of tasks", read(a.getTasks),
			textParameter("Revision", "Hold the answer until its revision differs from this one"),
			numberParameter("WaitSec", 0, "The longest to hold it: 30 by default, and never more than 300"),
			nameParameter("Role", "Only this role's tasks"),
			listOf(choiceParameter("State", taskStates, "Only tasks in these states")),
			choiceParameter("Failed", []string{"true", "false"}, "Only tasks that have, or have not, failed"),
			numberParameter("Offset", 0, "The number of selected tasks to skip"),
			numberParameter("Limit", 0, "The most tasks to return; by default all")).compacted(),
		get(frameworkPath+"/History", readers, "List finished attempts, oldest first", read(a.getHistory),
			nameParameter("Role", "Only this role's task attempts"),
			numberParameter("Index", 0, "Only those of this index"),
			numberParameter("Limit", 0, "Only so many of the latest")),
		get(frameworkPath+"/TaskRoles/{role}/Tasks/{index}/Logs/{stream}", readers, "Read a task's stdout, stderr or executor log",
			stream(textType, a.getTaskLog), logParameters...),
		get(frameworkPath+"/Master/Logs/{stream}", readers, "Read the ApplicationMaster's stdout or stderr",
			stream(textType, a.getMasterLog), logParameters...),
		get(frameworkPath+"/Stacks", readers, "Read the stacks of a running framework's Python processes", read(a.getStacks)),
		get(frameworkPath+"/Why", readers, "Explain what a framework waits for", read(a.getWhy)),
		post(frameworkPath+"/Submit", owners, "Run a descriptor as written: create, update or run anew",
			ask(a.decodeDescriptor, a.submit), dryRunParameter,
			choiceParameter("Replace", []string{"true", "false"}, "Start a new run even if the job is live or, for an admin, is another user's"),
			choiceParameter("Resume", []string{"true", "false"}, "Give a new run the outputs of the last one, if there is one"),
			textParameter("Origin", "Where the descriptor came from, such as HOST:PATH")),
		post(frameworkPath+"/Resume", owners, "Run an ended job again with the same outputs", ask(decodeResumption, a.resume), dryRunParameter),
		post(frameworkPath+"/DryRun", owners, "Check a descriptor and place its tasks, changing nothing",
			ask(a.decodeDescriptor, a.dryRun)),
		get(uploadPath, users, "Check for an upload, and keep it for another hour", read(a.getUpload)),
		put(uploadPath, users, http.StatusCreated, "Upload a file for sourceLocations", receive(a.putUpload)),
		remove("/v1/Uploads", users, http.StatusOK, "Drop the caller's uploads that no job needs", command(a.deleteUploads)),
	}
}

func (a *API) clusterRoutes() []route {
	return []route{
		get("/v1/Nodes", users, "List nodes and reservations, with each GPU's holder or quarantine", read(a.listNodes)),
		put(nodePath+"/Quarantine", admins, http.StatusOK, "Keep new tasks off a node or its GPUs",
			writeDecoded(decodeQuarantine, a.putQuarantine)),
		remove(nodePath+"/Quarantine", admins, http.StatusOK, "Lift a quarantine, and get the node with those that remain", read(a.deleteQuarantine),
			listOf(numberParameter("Gpus", 0, "Those of these GPUs; by default that of the node as a whole"))),
		put(nodePath+"/Decommission", admins, accepted, "Drain an embedded node and take it out of service", command(a.decommission)),
		remove(nodePath+"/Decommission", admins, accepted, "Put an embedded node back in service", command(a.restore)),
		get("/v1/Queues", users, "Get the queue tree", read(a.getQueues)),
		post("/v1/Queues/Reload", admins, "Reload the embedded cluster's allocation file", command(a.reloadQueues)),
	}
}

func (a *API) serverRoutes() []route {
	return []route{
		get("/v1/Server", users, "Describe the server and the caller", read(a.getServer)),
		post("/v1/Tokens", admins, "Issue a personal token", ask(decodeTokenRequest, a.issueToken)),
		get("/v1/Tokens", users, "List the caller's personal tokens or, for an admin, all", read(a.listTokens)),
		remove("/v1/Tokens/{id}", users, http.StatusOK, "Revoke one of those tokens", command(a.revokeToken)),
		get(openAPIPath, anyone, "Get this document", read(a.getOpenAPI)),
		get("/v1/descriptor.schema.json", anyone, "Get the descriptor's JSON Schema, for editors", stream(jsonType, a.getDescriptorSchema)),
		get("/healthz", anyone, "Check that the server answers", stream(textType, a.getHealth)),
		get("/readyz", anyone, "Check that it reaches its store and the cluster", stream(textType, a.getReadiness)),
		// Metrics name no framework, and a scraper should not hold a token that starts processes.
		get("/metrics", anyone, "Get metrics for Prometheus", stream(textType, a.getMetrics)),
	}
}

func (a *API) containerRoutes() []route {
	return []route{
		// NodeManagers fetch files with no credentials.
		get(binaryPath, anyone, "Fetch Heddle's binary", stream(bytesType, a.getBinary)),
		get(protocol.LocatePath, containers, "Find the caller's ApplicationMaster", read(a.locateMaster)).compacted(),
		get(protocol.UploadsPath+"{sha256}", containers, "Fetch an upload of the caller's framework", stream(bytesType, a.getOwnUpload)),
		get(protocol.CapacityPath, containers, "Get the snapshot of nodes and leases", stream(jsonType, a.getCapacity)),
		post(protocol.TokensPath, containers, "Renew and replace the caller's Hadoop delegation tokens", stream(bytesType, a.grantTokens)),
		post(protocol.LogsPath, containers, "Have the leading server copy the caller's logs", ask(decodeLogsOffer, a.takeLogs)).compacted(),
		post(remote.Path+"{operation}", containers, "Read or change the caller's outputs in the blob folder", stream(bytesType, a.serveOwnOutputs)),
	}
}

func get(path string, access access, summary string, action action, query ...parameter) route {
	return route{method: http.MethodGet, path: path, access: access, status: http.StatusOK, summary: summary, action: action, query: query}
}

func put(path string, access access, status int, summary string, action action, query ...parameter) route {
	return route{method: http.MethodPut, path: path, access: access, status: status, summary: summary, action: action, query: query}
}

func remove(path string, access access, status int, summary string, action action, query ...parameter) route {
	return route{method: http.MethodDelete, path: path, access: access, status: status, summary: summary, action: action, query: query}
}

func post(path string, access access, summary string, action action, query ...parameter) route {
	return route{method: http.MethodPost, path: path, access: access, status: http.StatusOK, summary: summary, action: action, query: query}
}

func (r route) compacted() route {
	r.compact = true
	return r
}
