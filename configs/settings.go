package configs

import (
	"math"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
)

// setting ties a key to its field.
type setting struct {
	key   string
	value value
	// usage is set if there is a flag of the key's name.
	usage string
}

// draft is a Config being read. It also holds the settings that have no field of their
// own, from which finish works fields out.
type draft struct {
	Config
	exitSpecFile string
	zooKeeper    zooKeeperDraft
	nodeCount    int
	// everyNode has the sizes of each node that does not give its own.
	everyNode Node
}

// minPeriod is the least value of any interval or timeout.
const minPeriod = 10 * time.Millisecond

func (d *draft) settings() []setting {
	return slices.Concat(d.serverSettings(), d.TLS.settings(), d.clusterSettings(), d.Kerberos.settings(), d.zooKeeper.settings(), d.serviceSettings(), d.masterSettings(), d.Embedded.Scheduler.settings())
}

func (d *draft) serverSettings() []setting {
	return []setting{
		{"listen", single(&d.Listen, "HOST:PORT", parseHostPort), "address of the API and the web page"},
		{"advertise-url", single(&d.AdvertiseURL, "URL", optional(urlParser("http", "https"))), "where containers reach this server"},
		{"data-dir", localPath(&d.DataDir, "DIR"), "folder of the server's state, token and logs"},
		{"blob-dir", localPath(&d.BlobDir, "DIR"), "folder of binaries and uploads, shared by all servers"},
		{"output-root", localPath(&d.OutputRoot, "DIR"), "folder that holds each job's HEDDLE_OUTPUT_DIR"},
		{"idle-exit", duration(&d.IdleExit, 0), "run as a background server, which exits once idle for this long"},
		{"auth", choice(&d.Auth, AuthToken, AuthHeader), "how callers are known; header trusts the UserName header"},
		{"token", verbatim(&d.Token), ""},
		{"allow-unauthenticated", boolean(&d.AllowOpen), "let --auth header or --rm-listen listen beyond loopback"},
		{"launcher-compat", boolean(&d.Master.Compat), "read keys, quote commands, keep archives and retry as FrameworkLauncher did"},
		{"exit-spec", localPath(&d.exitSpecFile, "FILE"), ""},
		{"log-level", choice(&d.LogLevel, "debug", "info", "warn", "error"), "least level that is logged"},
		{"log-format", choice(&d.LogFormat, "text", "json"), "form of the log's lines"},
		{"acl.enable", boolean(&d.ACL.Enable), ""},
		{"acl.ignore-without-namespace", boolean(&d.ACL.IgnoreWithoutNamespace), ""},
		{"acl.root-admins", several(&d.ACL.RootAdmins, "USERS", parseUser), ""},
		{"limits.max-total-tasks", number(&d.Limits.MaxTotalTasks, 0, unbounded), ""},
		{"limits.max-upload-mb", megabytes(&d.Limits.MaxUploadBytes, 1<<20), ""},
		{"limits.user-uploads-mb", megabytes(&d.Limits.UserUploadBytes, 1<<20), ""},
		{"limits.user-outputs-mb", megabytes(&d.Limits.UserOutputBytes, 1<<20), ""},
		{"limits.requests-per-second", number(&d.Limits.RequestsPerSecond, 0, unbounded), ""},
		{"limits.request-burst", number(&d.Limits.RequestBurst, 1, unbounded), ""},
	}
}

func (d *draft) clusterSettings() []setting {
	return []setting{
		{"zookeeper", several(&d.ZooKeeper, "HOSTS", parseZooKeeper), "ZooKeeper's HOST:PORT list (default: a store in the data folder)"},
		{"zookeeper-root", rootPath(&d.ZooKeeperRoot), "znode under which all state is kept"},
		{"zookeeper-take-over", verbatim(&d.ZooKeeperTakeOver), "run the unfinished jobs of a lost server; the refusal to start gives the TEXT"},
		{"zookeeper-open", boolean(&d.ZooKeeperOpen), "keep the root open to ZooKeeper clients that give no password"},
		{"zookeeper-timeout", duration(&d.ZooKeeperTimeout, time.Second), ""},
		{"yarn", several(&d.YARN, "URL[,URL]", urlParser("http", "https")), "ResourceManager web addresses (default: the embedded cluster)"},
		{"hadoop-conf-dir", localPath(&d.HadoopConfDir, "DIR"), "Hadoop's configuration (default: $HADOOP_CONF_DIR)"},
		{"hdfs", single(&d.HDFS, "URL", optional(urlParser("hdfs", "viewfs"))), "default file system, as hdfs://HOST:PORT or viewfs://TABLE"},
		{"hdfs-root", rootPath(&d.HDFSRoot), "HDFS folder under which each job gets one"},
		{nodesKey, number(&d.nodeCount, 1, maxNodes), "virtual nodes of the embedded cluster (default 1)"},
		{"node-gpus", d.everyNode.gpus(), "GPUs of each embedded node; they need no hardware (default: as detected)"},
		{"node-cpus", d.everyNode.cpus(), "CPUs of each embedded node (default: as detected, at least 8)"},
		{"node-memory-mb", d.everyNode.memory(), "memory of each embedded node (default: as detected)"},
		{"fair-scheduler", localPath(&d.Embedded.AllocationFile, "FILE"), "fair-scheduler.xml with the embedded cluster's queues"},
		{"shared-account", boolean(&d.Embedded.SharedAccount), "run a personal token's tasks as the server's user where they cannot run as their own"},
		{"users-dir", localPath(&d.Embedded.UsersDir, "DIR"), "folder of the tasks and outputs of other Unix users (default: beside the data folder, or in /var/lib/heddle-users)"},
		{"rm-listen", single(&d.Embedded.Listen, "HOST:PORT", optional(parseHostPort)), "address of the embedded ResourceManager (default: a free loopback port)"},
	}
}

func (d *draft) serviceSettings() []setting {
	s := &d.Service
	return []setting{
		{key: "service.resync-interval", value: duration(&s.ResyncInterval, minPeriod)},
		{key: "service.request-pull-interval", value: duration(&s.RequestPullInterval, minPeriod)},
		{key: "service.conflict-min-delay", value: duration(&s.ConflictBackoff.Min, 0)},
		{key: "service.conflict-max-delay", value: duration(&s.ConflictBackoff.Max, 0)},
		{key: "service.retain-completed", value: duration(&s.RetainCompleted, 0)},
		{key: "service.kept-log-mb", value: megabytes(&s.KeptLogBytes, 1<<20)},
		{key: "am.priority", value: number(&s.AMPriority, 0, unbounded)},
		{key: "am.max-attempts", value: number(&s.AMMaxAttempts, 1, unbounded)},
		{key: "am.failure-window", value: duration(&s.AMFailureWindow, 0)},
	}
}

func (d *draft) masterSettings() []setting {
	m := &d.Master
	return []setting{
		{key: "am.version", value: number(&m.AMVersion, math.MinInt32, unbounded)},
		{key: "am.request-pull-interval", value: duration(&m.RequestPullInterval, minPeriod)},
		{key: "am.heartbeat-interval", value: duration(&m.HeartbeatInterval, minPeriod)},
		{key: "am.resync-interval", value: duration(&m.ResyncInterval, minPeriod)},
		{key: "am.resync-frequency", value: number(&m.ResyncFrequency, 1, unbounded)},
		{key: "am.node-timeout", value: duration(&m.NodeTimeout, 0)},
		{key: "am.widen-after", value: duration(&m.WidenAfter, minPeriod)},
		{key: "am.request-min-timeout", value: duration(&m.RequestMinTimeout, minPeriod)},
		{key: "am.request-max-timeout", value: duration(&m.RequestMaxTimeout, minPeriod)},
		{key: "am.setup-min-retry", value: duration(&m.SetupMinRetry, minPeriod)},
		{key: "am.setup-max-retry", value: duration(&m.SetupMaxRetry, minPeriod)},
		{key: "am.gang-timeout", value: duration(&m.GangTimeout, minPeriod)},
		{key: "am.gang-yield-after", value: duration(&m.GangYieldAfter, minPeriod)},
		{key: "am.starved-after", value: duration(&m.StarvedAfter, minPeriod)},
		{key: "am.reservation-timeout", value: duration(&m.ReservationTimeout, minPeriod)},
		{key: "am.retry-min-delay", value: duration(&m.RetryMinDelay, 0)},
		{key: "am.retry-max-delay", value: duration(&m.RetryMaxDelay, 0)},
		{key: "am.diagnostics-max-bytes", value: number(&m.DiagnosticsMaxBytes, 1024, unbounded)},
		{key: "am.log-limit-mb", value: megabytes(&m.LogLimitBytes, 1<<20)},
		{key: "am.work-files-mb", value: megabytes(&m.WorkFilesBytes, 1<<20)},
		{key: "am.output-patience", value: duration(&m.OutputPatience, 0)},
		{key: "selection.policy", value: choice(&m.Policy, "heddle", "launcher")},
		{key: "selection.min-port", value: number(&m.MinPort, 1, framework.MaxPort)},
		{key: "selection.candidate-nodes-factor", value: number(&m.CandidateNodesFactor, 1, unbounded)},
		{key: "selection.allow-cpu-job-on-gpu-node", value: boolean(&m.AllowCPUJobOnGPUNode)},
		{key: "quarantine.gpu-faults", value: patterns(&m.GPUFaults)},
		{key: "quarantine.node-faults", value: patterns(&m.NodeFaults)},
		{key: "quarantine.duration", value: duration(&m.QuarantineFor, 0)},
		{key: "quarantine.max-share", value: number(&m.QuarantineShare, 0, 1)},
	}
}

// span is two settings of which the first may not exceed the second.
type span struct {
	minKey, maxKey string
	min, max       *time.Duration
}

func (d *draft) spans() []span {
	m, conflict := &d.Master, &d.Service.ConflictBackoff
	return []span{
		{"service.conflict-min-delay", "service.conflict-max-delay", &conflict.Min, &conflict.Max},
		{"am.request-min-timeout", "am.request-max-timeout", &m.RequestMinTimeout, &m.RequestMaxTimeout},
		{"am.setup-min-retry", "am.setup-max-retry", &m.SetupMinRetry, &m.SetupMaxRetry},
		{"am.retry-min-delay", "am.retry-max-delay", &m.RetryMinDelay, &m.RetryMaxDelay},
	}
}

func keysOf(settings []setting) []string {
	keys := make([]string, len(settings))
	for i, setting := range settings {
		keys[i] = setting.key
	}
	return keys
}
