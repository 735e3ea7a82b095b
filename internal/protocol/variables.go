package protocol

import "strings"

// ContainerVariables are those by which a NodeManager describes a container.
var ContainerVariables = []string{"CONTAINER_ID", "NM_HOST", "NM_PORT", "NM_HTTP_PORT", "LOCAL_DIRS", "LOG_DIRS", "HADOOP_TOKEN_FILE_LOCATION"}

// DefaultsVariable lists, with commas, the variables that a task got only because
// its user had not set them. A job that the task submits does not inherit those.
const DefaultsVariable = "HEDDLE_DEFAULTED"

// ContainerDirVariable names the container's folder. Every task has it.
const ContainerDirVariable = "HEDDLE_CONTAINER_DIR"

// MemoryEnforcedVariable is "false" where the embedded node is to count a
// container's memory without enforcing it. Hadoop ignores it.
const MemoryEnforcedVariable = "HEDDLE_MEMORY_ENFORCED"

// AccountVariable holds the framework.Account of all an application's containers, in its
// submission to the embedded cluster.
const AccountVariable = "HEDDLE_ACCOUNT"

// UmaskVariable carries the caller's umask, in octal, among a job's inherited variables.
// The task's processes get the umask, and not the variable.
const UmaskVariable = "HEDDLE_UMASK"

// PortVariable names a label's first port: HEDDLE_PORT_WEB_UI for "web-ui".
func PortVariable(label string) string {
	return "HEDDLE_PORT_" + strings.NewReplacer("-", "_", ".", "_", "~", "_").Replace(strings.ToUpper(label))
}
