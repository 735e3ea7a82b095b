package client

import (
	"context"
	"net/http"

	"github.com/heddle/heddle/framework"
)

// ServerInfo describes the server that answers.
type ServerInfo struct {
	Version string `json:"version"`
	// Embedded is nil on Hadoop.
	Embedded *EmbeddedInfo `json:"embedded"`
	// ResourceManagers are web addresses.
	ResourceManagers []string `json:"resourceManagers"`
	// ZooKeeper is empty for the embedded store, and HDFS where there is none.
	ZooKeeper     string `json:"zookeeper,omitempty"`
	ZooKeeperRoot string `json:"zookeeperRoot,omitempty"`
	HDFS          string `json:"hdfs,omitempty"`
	// FileSystem is nil on the embedded cluster.
	FileSystem *FileSystemInfo `json:"fileSystem,omitempty"`
	// ZooKeeperAccess is nil for the embedded store.
	ZooKeeperAccess *ZooKeeperAccess `json:"zookeeperAccess,omitempty"`
	// Outputs says in words where outputs are kept by default.
	Outputs string `json:"outputs,omitempty"`
	// AdvertiseURL is where containers reach this server.
	AdvertiseURL string `json:"advertiseUrl"`
	// Auth is "token" or "header".
	Auth           string `json:"auth"`
	LauncherCompat bool   `json:"launcherCompat"`
	// User is who the server takes the caller to be, and Admin whether that user
	// may change the cluster's settings.
	User  string `json:"user"`
	Admin bool   `json:"admin"`
	// Leader is whether this server is the one that submits applications.
	Leader bool `json:"leader"`
	// Background means that a command started the server, which exits when idle.
	Background bool   `json:"background"`
	PID        int    `json:"pid"`
	Limits     Limits `json:"limits"`
}

// FileSystemInfo is what a server found out about Hadoop's file systems when it started.
type FileSystemInfo struct {
	// Default is the one that a plain path is on. It is empty if the server cannot tell.
	Default string `json:"default,omitempty"`
	// Problem says what the server cannot do there, if anything.
	Problem string `json:"problem,omitempty"`
	// Binaries says in words where nodes fill their public caches from. It is empty if they cannot.
	Binaries string `json:"binaries,omitempty"`
	// BinariesProblem says why that is not the server's folder on HDFS, if it has one.
	BinariesProblem string `json:"binariesProblem,omitempty"`
}

// ZooKeeperAccess says how far the root in ZooKeeper is closed.
type ZooKeeperAccess struct {
	// State is "open", "closing", "changing" (its secret) or "closed".
	State string `json:"state"`
	// Servers and Jobs are those that hold it open, or open to a former secret.
	Servers []string `json:"servers,omitempty"`
	Jobs    []string `json:"jobs,omitempty"`
	// Summary says all this in words. Remedy is empty if there is nothing to do or to wait for.
	Summary string `json:"summary"`
	Remedy  string `json:"remedy,omitempty"`
}

// EmbeddedInfo describes the embedded cluster.
type EmbeddedInfo struct {
	DataDir string `json:"dataDir"`
	// Nodes is their number. The sizes are those of the first.
	Nodes        int   `json:"nodes"`
	NodeGPUs     int   `json:"nodeGpus"`
	NodeCPUs     int   `json:"nodeCpus"`
	NodeMemoryMB int64 `json:"nodeMemoryMB"`
	// GPUs are those of all nodes, in order.
	GPUs []EmbeddedGPU `json:"gpus,omitempty"`
	// NoOwnAccounts says why personal tokens' tasks cannot run as their own Unix users. If it is
	// empty they do, and UsersDir holds their files.
	NoOwnAccounts string `json:"noOwnAccounts,omitempty"`
	UsersDir      string `json:"usersDir,omitempty"`
	// AccountsRemedy says what an admin can do about NoOwnAccounts.
	AccountsRemedy string `json:"accountsRemedy,omitempty"`
	// SharedAccount says that those which cannot are run as the server's user, and are not refused.
	SharedAccount bool `json:"sharedAccount,omitempty"`
	// Account is the one that the caller's tasks run under, if the caller has a personal token.
	Account *UnixAccount `json:"account,omitempty"`
}

// UnixAccount is a user of the embedded cluster's machine.
type UnixAccount struct {
	UID    int    `json:"uid"`
	Groups []int  `json:"groups"`
	Home   string `json:"home"`
	// Shared says that it is the server's, and not the caller's own. Home is then empty.
	Shared bool `json:"shared,omitempty"`
}

// EmbeddedGPU is a GPU of the embedded cluster.
type EmbeddedGPU struct {
	// Index is its number on its Node, and Device its number in CUDA_VISIBLE_DEVICES.
	Node   string `json:"node"`
	Index  int    `json:"index"`
	Device int    `json:"device"`
	// UUID is empty for a GPU that is only declared.
	UUID string `json:"uuid,omitempty"`
}

// Limits are what a server refuses to go beyond.
type Limits struct {
	MaxBodyBytes       int64 `json:"maxBodyBytes"`
	MaxUploadBytes     int64 `json:"maxUploadBytes"`
	MaxTotalTaskNumber int   `json:"maxTotalTaskNumber"`
}

const launcherRequestPath = "/v1/LauncherRequest"

// Server describes the server.
func (c *Client) Server(ctx context.Context) (ServerInfo, error) {
	return get[ServerInfo](ctx, c, "/v1/Server", nil)
}

// Ready returns nil if the server can reach its store and the cluster.
func (c *Client) Ready(ctx context.Context) error {
	return c.send(ctx, http.MethodGet, "/readyz", nil)
}

// LauncherStatus returns the server's settings.
func (c *Client) LauncherStatus(ctx context.Context) (framework.LauncherStatus, error) {
	return get[framework.LauncherStatus](ctx, c, "/v1/LauncherStatus", nil)
}

// LauncherRequest returns the cluster and ACL configurations and the data deployment versions.
func (c *Client) LauncherRequest(ctx context.Context) (framework.LauncherRequest, error) {
	return get[framework.LauncherRequest](ctx, c, launcherRequestPath, nil)
}

// SetClusterConfiguration replaces the cluster configuration, and returns the server's warnings.
func (c *Client) SetClusterConfiguration(ctx context.Context, configuration framework.ClusterConfiguration) ([]string, error) {
	return c.exchange(ctx, call{method: http.MethodPut, path: launcherRequestPath + "/ClusterConfiguration", body: configuration}, nil)
}

// SetACLConfiguration replaces the ACL configuration.
func (c *Client) SetACLConfiguration(ctx context.Context, configuration framework.ACLConfiguration) error {
	return c.send(ctx, http.MethodPut, launcherRequestPath+"/AclConfiguration", configuration)
}

// SetDataDeploymentVersion stores a version of type LAUNCHING or LAUNCHED, which has no effect.
func (c *Client) SetDataDeploymentVersion(ctx context.Context, versionType, version string) error {
	return c.send(ctx, http.MethodPut, launcherRequestPath+"/DataDeploymentVersion",
		framework.DataDeploymentRequest{Type: versionType, Version: version})
}
