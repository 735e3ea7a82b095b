// Package configs owns the server's settings: their names, defaults and limits,
// and how they are read. A flag beats a HEDDLE_* variable, which beats the
// config file. A setting has one name in all three: data-dir in the file is
// --data-dir and HEDDLE_DATA_DIR.
//
// The file may also be FrameworkLauncher's frameworklauncher.yml.
package configs

import (
	"os"
	"path/filepath"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/zkstore"
)

// Config is everything that a server can be told. Start from Default or Load.
type Config struct {
	// Listen is the API's host:port. Port 0 picks a free one.
	Listen string
	// AdvertiseURL is how containers reach the server. If empty it is worked out.
	AdvertiseURL string
	// DataDir is absolute.
	DataDir string
	// BlobDir holds binaries and uploads. If empty it is under DataDir.
	BlobDir string
	// OutputRoot holds each framework's HEDDLE_OUTPUT_DIR. If empty it is under
	// DataDir on the embedded cluster, and there is none on Hadoop.
	OutputRoot string
	// IdleExit, unless 0, ends a server that has had nothing to do for so long.
	IdleExit time.Duration

	// Auth is AuthToken or AuthHeader.
	Auth string
	// Token is the admin's token. If empty, one is kept in DataDir.
	Token string
	// AllowOpen lets AuthHeader and the embedded ResourceManager, which check
	// nothing on reads, listen beyond loopback.
	AllowOpen bool
	ACL       ACL
	TLS       TLS

	// LogLevel is a logrus level, and LogFormat "text" or "json".
	LogLevel  string
	LogFormat string

	// ZooKeeper lists host:port pairs. It is empty for the embedded store.
	ZooKeeper        []string
	ZooKeeperRoot    string
	ZooKeeperTimeout time.Duration
	// ZooKeeperTakeOver is the code, from a refusal to start, of a cluster that is given up.
	ZooKeeperTakeOver string
	// ZooKeeperSecurity holds what its files do, not their names.
	ZooKeeperSecurity zkstore.Security
	// ZooKeeperSecretFile is where its secret came from, if from a file.
	ZooKeeperSecretFile string
	// ZooKeeperOpen keeps the root open to clients with no password.
	ZooKeeperOpen bool

	// YARN lists the ResourceManagers' URLs. It is empty for the embedded cluster.
	YARN []string
	// HadoopConfDir defaults to $HADOOP_CONF_DIR.
	HadoopConfDir string
	// HDFS is the default file system, as hdfs://host:port or hdfs://nameservice.
	// If empty it is HadoopConfDir's, if any.
	HDFS     string
	HDFSRoot string
	Kerberos Kerberos

	Service  Service
	Limits   Limits
	Embedded Embedded
	// Master is what AMs are told. Its Compat is --launcher-compat, and its
	// ExitSpec is never empty unless the admin's file is.
	Master protocol.Settings
}

// The ways of telling who calls the API.
const (
	AuthToken  = "token"
	AuthHeader = "header"
)

// ACL holds FrameworkLauncher's switches for namespaces.
type ACL struct {
	Enable                 bool
	IgnoreWithoutNamespace bool
	RootAdmins             []string
}

// Service holds the timings of the framework state machines.
type Service struct {
	// ResyncInterval is how often the RM is asked for all applications, and
	// RequestPullInterval how often the store is read in case a watch was lost.
	ResyncInterval      time.Duration
	RequestPullInterval time.Duration
	ConflictBackoff     framework.ConflictBackoff
	// RetainCompleted is how long a completed framework is kept.
	RetainCompleted time.Duration
	// KeptLogBytes is how much of each stream of each attempt is kept with it.
	KeptLogBytes int64

	AMPriority int
	// YARN gives up on an AM that fails AMMaxAttempts times in AMFailureWindow.
	AMMaxAttempts   int
	AMFailureWindow time.Duration
}

// Limits bound what users may ask of the API.
type Limits struct {
	// MaxTotalTasks bounds the sum of taskNumber over the frameworks that have not ended.
	MaxTotalTasks  int
	MaxUploadBytes int64
	// UserUploadBytes and UserOutputBytes bound what one user keeps in the blob folder.
	UserUploadBytes, UserOutputBytes int64
	// RequestsPerSecond and RequestBurst bound each caller. A rate of 0 is no limit.
	RequestsPerSecond float64
	RequestBurst      int
}

// Embedded describes the cluster that is used when Config.YARN is empty.
type Embedded struct {
	// Nodes is empty for one node as detected.
	Nodes []Node
	// Listen is the ResourceManager's host:port, or empty for a free loopback port.
	Listen string
	// AllocationFile is a fair-scheduler.xml.
	AllocationFile string
	Scheduler      Scheduler
	// SharedAccount lets a personal token's tasks run as the server's user, where they cannot run as their own.
	SharedAccount bool
	// UsersDir holds the files of tasks that run as their own users. It is empty for the default.
	UsersDir string
}

// Default is the configuration of a server that is told nothing.
func Default() Config {
	master := protocol.DefaultSettings()
	master.ExitSpec = framework.DefaultExitSpec()
	return Config{
		Listen:           "127.0.0.1:9086",
		DataDir:          defaultDataDir(),
		Auth:             AuthToken,
		LogLevel:         "info",
		LogFormat:        "text",
		ZooKeeperRoot:    "/heddle",
		ZooKeeperTimeout: 10 * time.Second,
		HadoopConfDir:    os.Getenv("HADOOP_CONF_DIR"),
		HDFSRoot:         "/heddle",
		Service: Service{
			ResyncInterval:      time.Second,
			RequestPullInterval: 30 * time.Second,
			ConflictBackoff:     framework.ConflictBackoff{Min: 10 * time.Minute, Max: time.Hour},
			RetainCompleted:     30 * 24 * time.Hour,
			KeptLogBytes:        64 << 20,
			AMPriority:          1,
			AMMaxAttempts:       3,
			AMFailureWindow:     10 * time.Second,
		},
		Limits: Limits{
			MaxTotalTasks:     500_000,
			MaxUploadBytes:    8 << 30,
			UserUploadBytes:   32 << 30,
			UserOutputBytes:   256 << 30,
			RequestsPerSecond: 1000,
			RequestBurst:      5000,
		},
		Embedded: Embedded{Scheduler: DefaultScheduler()},
		Master:   master,
	}
}

// defaultDataDir is empty if the user has no home, which Load reports.
func defaultDataDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "heddle")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".local", "state", "heddle")
}

// WantsHDFSRoot reports whether the admin has given any setting that asks for a folder on HDFS.
func (c Config) WantsHDFSRoot() bool {
	return c.HDFS != "" || c.HadoopConfDir != "" || c.HDFSRoot != Default().HDFSRoot
}
