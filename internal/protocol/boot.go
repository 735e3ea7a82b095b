package protocol

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/internal/outputs"
)

// BootVariable is the environment variable that holds an encoded MasterConfig
// or Boot. Neither holds a secret, since YARN publishes launch scripts.
const BootVariable = "HEDDLE_BOOT"

// Encode renders settings in characters that YARN's launch script leaves alone.
func Encode(settings any) (string, error) {
	text, err := json.Marshal(settings)
	return base64.RawURLEncoding.EncodeToString(text), err
}

// Decode reverses Encode.
func Decode(encoded string, settings any) error {
	if encoded == "" {
		return fmt.Errorf("%s is not set: only Heddle starts this command", BootVariable)
	}
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if err == nil {
		err = json.Unmarshal(text, settings)
	}
	if err != nil {
		return fmt.Errorf("decode %s: %w", BootVariable, err)
	}
	return nil
}

// Boot is what an executor needs to find its AM.
type Boot struct {
	ApplicationID string  `json:"applicationId"`
	MasterURL     string  `json:"masterUrl"`
	Service       Service `json:"service"`
	// Cluster labels the container's locks on its GPUs.
	Cluster gpulock.Cluster `json:"cluster,omitempty"`
	// FileSystems is the MasterConfig's.
	FileSystems map[string]string `json:"fileSystems,omitempty"`
}

// MasterConfig is what the service tells an AM. A running AM outlives upgrades
// of the service, so fields may be added but never change their meaning.
type MasterConfig struct {
	Framework        string `json:"framework"`
	FrameworkVersion int    `json:"frameworkVersion"`
	UID              string `json:"uid"`
	FrameworkAttempt int    `json:"frameworkAttempt"`

	// ZooKeeper is empty for the embedded store.
	ZooKeeper     string `json:"zookeeper,omitempty"`
	ZooKeeperRoot string `json:"zookeeperRoot,omitempty"`
	// ResourceManagers are web addresses, and Schedulers the host:port of IPC.
	ResourceManagers []string `json:"resourceManagers"`
	Schedulers       []string `json:"schedulers,omitempty"`
	Service          Service  `json:"service"`
	TrackingURL      string   `json:"trackingUrl,omitempty"`
	// BinarySHA256 is the hash of the binary that the AM runs and serves.
	BinarySHA256 string `json:"binarySha256,omitempty"`
	// PublicBinary, unless nil, is a copy of it for the nodes' public caches.
	PublicBinary *PublicFile `json:"publicBinary,omitempty"`

	// HDFS is the default file system's URL, HDFSRoot the launcher's folder on it
	// and HDFSDir this framework's. All are empty without HDFS.
	HDFS     string `json:"hdfs,omitempty"`
	HDFSRoot string `json:"hdfsRoot,omitempty"`
	HDFSDir  string `json:"hdfsDir,omitempty"`
	// HDFSUser is the user whose folder that is.
	HDFSUser string `json:"hdfsUser,omitempty"`
	// FileSystems are those of Hadoop's settings that say what a path means, as the server has them.
	FileSystems map[string]string `json:"fileSystems,omitempty"`
	// OutputDir is the framework's output folder, where the nodes share it. Otherwise
	// OutputStore is where executors keep their tasks' local ones.
	OutputDir   string         `json:"outputDir,omitempty"`
	OutputStore *outputs.Place `json:"outputStore,omitempty"`
	// CloseOutputDir is Spec's. It is set where other users' tasks share the machine.
	CloseOutputDir bool `json:"closeOutputDir,omitempty"`
	// OutputClaim, unless empty, is the uid that the AM claims OutputDir with: see outputs.Claim.
	OutputClaim string `json:"outputClaim,omitempty"`

	Hadoop   Hadoop   `json:"hadoop,omitzero"`
	Settings Settings `json:"settings"`
}

// Settings are the admin's choices that every AM follows.
type Settings struct {
	Compat    bool               `json:"compat,omitempty"`
	AMVersion int                `json:"amVersion,omitempty"`
	ExitSpec  framework.ExitSpec `json:"exitSpec,omitempty"`

	RequestPullInterval time.Duration `json:"requestPullInterval"`
	HeartbeatInterval   time.Duration `json:"heartbeatInterval"`
	// ResyncInterval is how often a silent executor's lost count rises, and
	// ResyncFrequency the default limit of that count.
	ResyncInterval  time.Duration `json:"resyncInterval"`
	ResyncFrequency int           `json:"resyncFrequency"`
	// NodeTimeout is how long a gang bears with a node that does not answer while others do. With 0 it waits for YARN.
	NodeTimeout time.Duration `json:"nodeTimeout"`
	// WidenAfter is how long an ask names one host before it names all that fit.
	WidenAfter time.Duration `json:"widenAfter"`
	// An ask that is not granted within a random time between these is made anew.
	RequestMinTimeout time.Duration `json:"requestMinTimeout"`
	RequestMaxTimeout time.Duration `json:"requestMaxTimeout"`
	// A request that could not be set up is tried again when capacity is freed,
	// or after a random time between these.
	SetupMinRetry time.Duration `json:"setupMinRetry"`
	SetupMaxRetry time.Duration `json:"setupMaxRetry"`
	// GangTimeout bounds how long a gang holds some of its containers but not all.
	GangTimeout time.Duration `json:"gangTimeout"`
	// GangYieldAfter replaces GangTimeout while an older gang waits: it then gives its containers
	// back.
	GangYieldAfter time.Duration `json:"gangYieldAfter"`
	// StarvedAfter is how long the oldest gang waits before nodes are reserved for it.
	StarvedAfter time.Duration `json:"starvedAfter"`
	// ReservationTimeout is the wait after which a job stops reserving room that long-running tasks hold.
	ReservationTimeout time.Duration `json:"reservationTimeout"`
	// A task's second retry in a row waits RetryMinDelay, and each later one twice
	// as long as the last, up to RetryMaxDelay.
	RetryMinDelay time.Duration `json:"retryMinDelay"`
	RetryMaxDelay time.Duration `json:"retryMaxDelay"`

	// Policy names the selection policy: "heddle" or "launcher".
	Policy               string `json:"policy"`
	MinPort              int    `json:"minPort"`
	CandidateNodesFactor int    `json:"candidateNodesFactor"`
	AllowCPUJobOnGPUNode bool   `json:"allowCpuJobOnGpuNode"`

	// GPUFaults and NodeFaults are regular expressions. A failed task whose
	// stderr matches one has its GPUs, or its node, quarantined for QuarantineFor,
	// unless that would put more than QuarantineShare of the cluster aside.
	GPUFaults       []string      `json:"gpuFaults,omitempty"`
	NodeFaults      []string      `json:"nodeFaults,omitempty"`
	QuarantineFor   time.Duration `json:"quarantineFor"`
	QuarantineShare float64       `json:"quarantineShare"`

	DiagnosticsMaxBytes int `json:"diagnosticsMaxBytes"`
	// LogLimitBytes bounds what a container keeps of each output stream.
	LogLimitBytes int64 `json:"logLimitBytes"`
	// WorkFilesBytes bounds what is kept of each task's working folder.
	WorkFilesBytes int64 `json:"workFilesBytes"`
	// OutputPatience is how long a task waits for a store that fails to take or give its outputs.
	OutputPatience time.Duration `json:"outputPatience"`
}

// DefaultSettings are the settings of a server with no config file.
func DefaultSettings() Settings {
	return Settings{
		RequestPullInterval:  10 * time.Second,
		HeartbeatInterval:    time.Second,
		ResyncInterval:       110 * time.Second,
		ResyncFrequency:      6,
		NodeTimeout:          8 * time.Second,
		WidenAfter:           3 * time.Second,
		RequestMinTimeout:    10 * time.Second,
		RequestMaxTimeout:    200 * time.Second,
		SetupMinRetry:        5 * time.Second,
		SetupMaxRetry:        15 * time.Second,
		GangTimeout:          500 * time.Second,
		GangYieldAfter:       5 * time.Second,
		StarvedAfter:         15 * time.Second,
		ReservationTimeout:   time.Hour,
		RetryMinDelay:        250 * time.Millisecond,
		RetryMaxDelay:        time.Minute,
		Policy:               "heddle",
		MinPort:              2000,
		CandidateNodesFactor: 2,
		AllowCPUJobOnGPUNode: true,
		GPUFaults: []string{
			`(?i)uncorrectable (ECC|NVLink) error`,
			`CUDA_ERROR_ECC_UNCORRECTABLE|cudaErrorECCUncorrectable`,
			// Other Xids, such as 13, 31 and 43, are mostly the program's own fault.
			`\bXid\b(?: \([^)]*\))?:? *(48|62|63|64|74|79|92|94|95|119|120|140)\b`,
			`(?i)fallen off the bus|GPU is lost|Unable to determine the device handle`,
		},
		NodeFaults:          []string{`(?i)Driver/library version mismatch`},
		QuarantineFor:       time.Hour,
		QuarantineShare:     0.25,
		DiagnosticsMaxBytes: 48 << 10,
		LogLimitBytes:       1 << 30,
		WorkFilesBytes:      1 << 30,
		OutputPatience:      10 * time.Minute,
	}
}
