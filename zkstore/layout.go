package zkstore

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// The children of the root. Open creates all but the ephemeral leaderPath.
const (
	requestsPath   = "/Requests"
	deletionsPath  = "/Deletions"
	activePath     = "/Active"
	statusesPath   = "/Statuses"
	ledgerPath     = "/Ledger"
	privatePath    = "/Private"
	serversPath    = "/Servers"
	leaderPath     = "/Leader"
	termPath       = "/Term"
	clusterKeyPath = "/ClusterKey"
)

// These children of the root exist once it has a secret. See keyring.go.
const (
	keyringPath = "/Keyring"
	policyPath  = "/Policy"
)

// These children of the root are created when first needed.
const (
	runsPath   = "/Runs"
	namesPath  = "/Names"
	tenantPath = "/Tenant"
)

// ownPaths are all of the above. Any other child of the root is somebody else's, such as another root.
var ownPaths = []string{
	requestsPath, deletionsPath, activePath, statusesPath, ledgerPath, privatePath, serversPath, leaderPath, termPath, clusterKeyPath,
	keyringPath, policyPath, runsPath, namesPath, tenantPath,
}

// The folders of a framework in which an AM creates or deletes.
const (
	migrationsNode = "MigrateTaskRequests"
	tasksNode      = "Tasks"
	historyNode    = "History"
)

func requestPath(name string) string { return requestsPath + "/" + element(name) }
func overridePath(name string) string {
	return requestPath(name) + "/OverrideApplicationProgressRequest"
}
func migrationsPath(name string) string { return requestPath(name) + "/" + migrationsNode }
func markPath(name string) string       { return activePath + "/" + element(name) }
func recordPath(name string) string     { return statusesPath + "/" + element(name) }
func jobPath(name string) string        { return recordPath(name) + "/Job" }
func revisionPath(name string) string   { return recordPath(name) + "/Revision" }
func tasksPath(name string) string      { return recordPath(name) + "/" + tasksNode }
func historyPath(name string) string    { return recordPath(name) + "/" + historyNode }

func runPath(earlier string) string             { return runsPath + "/" + element(earlier) }
func namePath(name string) string               { return namesPath + "/" + element(name) }
func tombstonePath(name string, run int) string { return namePath(name) + "/" + strconv.Itoa(run) }

// gatePath is the node whose version fences the AMs of one framework attempt.
// A re-created node starts again at version 0, so no such path is used twice.
func gatePath(name, uid string, attempt int) string {
	return recordPath(name) + "/Gate-" + element(uid) + "-" + strconv.Itoa(attempt)
}

// pulsePath is written whenever the job record is, and servers watch it in that record's
// place. The ZooKeeper client cannot remove a watch, but this node is deleted when the
// attempt ends, and its watches go with it.
func pulsePath(name string) string { return recordPath(name) + "/Pulse" }

// element makes one path element of any text. Valid names of frameworks and
// roles are unchanged, except "." and "..", which ZooKeeper forbids.
func element(text string) string {
	switch text {
	case "":
		return "%"
	case ".", "..":
		return strings.Repeat("%2E", len(text))
	}
	return url.PathEscape(text)
}

// decodeElements reverses element, in place, and sorts. It leaves out nodes that
// element could not have named, since no call could reach them.
func decodeElements(nodes []string) []string {
	texts := nodes[:0]
	for _, node := range nodes {
		if text, err := url.PathUnescape(node); err == nil && element(text) == node {
			texts = append(texts, text)
		}
	}
	slices.Sort(texts)
	return texts
}
