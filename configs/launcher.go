package configs

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/syntax"
)

// The keys of frameworklauncher.yml that are more than a setting's other name.
const (
	bindHostKey     = "webServerBindHost"
	addressKey      = "webServerAddress"
	adminsKey       = "rootAdminUsers"
	frequencyKey    = "amRmResyncFrequency"
	expiryBufferKey = "amRmResyncNmExpiryBufferSec"
)

// launcherKeys maps the keys of frameworklauncher.yml to the settings of the
// same meaning. Bare numbers are seconds in both.
var launcherKeys = map[string]string{
	"zkConnectString":                            "zookeeper",
	"zkRootDir":                                  "zookeeper-root",
	"hdfsRootDir":                                "hdfs-root",
	"webServerAclEnable":                         "acl.enable",
	"webServerAclIgnoreWithoutNamespace":         "acl.ignore-without-namespace",
	adminsKey:                                    "acl.root-admins",
	"serviceRMResyncIntervalSec":                 "service.resync-interval",
	"serviceRequestPullIntervalSec":              "service.request-pull-interval",
	"applicationTransientConflictMinDelaySec":    "service.conflict-min-delay",
	"applicationTransientConflictMaxDelaySec":    "service.conflict-max-delay",
	"frameworkCompletedRetainSec":                "service.retain-completed",
	"maxTotalTaskNumber":                         "limits.max-total-tasks",
	"amVersion":                                  "am.version",
	"amPriority":                                 "am.priority",
	"amDiagnosticsMaxBytes":                      "am.diagnostics-max-bytes",
	"amAttemptMaxCount":                          "am.max-attempts",
	"amAttemptFailuresValidityIntervalSec":       "am.failure-window",
	"amRequestPullIntervalSec":                   "am.request-pull-interval",
	"amRmHeartbeatIntervalSec":                   "am.heartbeat-interval",
	frequencyKey:                                 "am.resync-frequency",
	"amContainerRequestMinTimeoutSec":            "am.request-min-timeout",
	"amContainerRequestMaxTimeoutSec":            "am.request-max-timeout",
	"amSetupContainerRequestMinRetryIntervalSec": "am.setup-min-retry",
	"amSetupContainerRequestMaxRetryIntervalSec": "am.setup-max-retry",
	"amGangAllocationTimeoutSec":                 "am.gang-timeout",
	"amContainerMinPort":                         "selection.min-port",
	"amCandidateNodesFactor":                     "selection.candidate-nodes-factor",
	"amAllowNoneGpuJobOnGpuNode":                 "selection.allow-cpu-job-on-gpu-node",
}

// retiredKeys have no meaning in Heddle. LauncherView shows their old defaults,
// for clients that read them.
var retiredKeys = map[string]struct {
	shown  int
	reason string
}{
	"webServerStatusPullIntervalSec":                 {30, "the API shows a status as soon as it changes"},
	"amStatusPushIntervalSec":                        {30, "a status is saved as soon as it changes"},
	"amFrameworkInfoPublishIntervalSec":              {30, "FrameworkInfo.json is written when it changes"},
	"applicationRetrieveDiagnosticsRetryIntervalSec": {30, "an application's exit is read from the store"},
	"applicationRetrieveDiagnosticsMaxRetryCount":    {15, "an application's exit is read from the store"},
	"applicationSetupContextMaxRetryCount":           {3, "a failed submission follows the framework's retry policy"},
	"applicationSetupContextRetryIntervalSec":        {1, "a failed submission follows the framework's retry policy"},
	"frameworkLeftoverGCMaxCount":                    {1000, "Heddle deletes only what it created"},
}

var allLauncherKeys = slices.Concat(
	[]string{bindHostKey, addressKey, expiryBufferKey}, slices.Sorted(maps.Keys(launcherKeys)), slices.Sorted(maps.Keys(retiredKeys)))

// launcherKey returns the proper spelling of a key of frameworklauncher.yml, or "".
func launcherKey(written string) string {
	if i := slices.IndexFunc(allLauncherKeys, func(key string) bool { return strings.EqualFold(key, written) }); i >= 0 {
		return allLauncherKeys[i]
	}
	return ""
}

// isLauncherFile goes by the file's name or tag, or else by most of its keys. One stray key
// must not be enough, since such a file turns launcher-compat on and is read leniently.
func (f *file) isLauncherFile(root *syntax.Node) bool {
	if strings.HasPrefix(strings.ToLower(filepath.Base(f.path)), "frameworklauncher.") || strings.HasSuffix(root.Tag, "LauncherConfiguration") {
		return true
	}
	majority := 0
	for _, member := range root.Members {
		switch {
		case launcherKey(member.Key) == "":
			majority--
		case findKey(f.keys, member.Key) < 0: // A key such as amPriority could be either's.
			majority++
		}
	}
	return majority > 0
}

// readLauncher reads FrameworkLauncher's keys, and returns the members that are
// Heddle's own, which such a file may hold too.
func (f *file) readLauncher(members []syntax.Member) (own []syntax.Member) {
	given := map[string]syntax.Member{}
	for _, member := range members {
		key := launcherKey(member.Key)
		if key == adminsKey {
			member.Value = userNames(member.Value)
		}
		switch {
		case key == "" && (findKey(f.keys, member.Key) >= 0 || f.isSection(member.Key)):
			own = append(own, member)
		case key == "":
			f.unknownToLauncher(member)
		case retiredKeys[key].reason != "":
			f.note(member.Line, "%s has no meaning here: %s", key, retiredKeys[key].reason)
		case launcherKeys[key] != "":
			f.put(launcherKeys[key], member.Key, member)
		}
		given[key] = member
	}
	f.imply("launcher-compat", "true")
	f.readListener(given)
	f.readResync(given)
	return own
}

func (f *file) imply(key, word string) {
	f.entries[key] = entry{input{words: []string{word}}, f.path + ": the implied " + key}
}

// read applies a key that is in the file, and reports whether it was there and valid.
func (f *file) read(member syntax.Member, to value) bool {
	if member.Value == nil {
		return false
	}
	given, ok := f.entryOf(member.Key, member)
	if !ok {
		return false
	}
	err := given.apply(to)
	f.problems = append(f.problems, err)
	return err == nil
}

// userNames reduces a list of {name: x} to a list of names.
func userNames(users *syntax.Node) *syntax.Node {
	names := *users
	names.Items = slices.Clone(users.Items)
	for i, user := range users.Items {
		if len(user.Members) == 1 && strings.EqualFold(user.Members[0].Key, "name") {
			names.Items[i] = user.Members[0].Value
		}
	}
	return &names
}

// readListener takes the host to bind from one key, and the port from the other.
func (f *file) readListener(given map[string]syntax.Member) {
	host, port, _ := net.SplitHostPort(Default().Listen)
	var address string
	if f.read(given[addressKey], single(&address, "", urlParser("http", "https"))) {
		parsed, _ := url.Parse(address) // it has just been parsed
		port = cmp.Or(parsed.Port(), port)
		f.imply("listen", net.JoinHostPort(host, port))
		// The usual http://localhost:9086 would be of no use to a container.
		if ip := net.ParseIP(parsed.Hostname()); parsed.Hostname() != "localhost" && !ip.IsLoopback() && !ip.IsUnspecified() {
			f.imply("advertise-url", address)
		}
	}
	if f.read(given[bindHostKey], verbatim(&host)) {
		f.imply("listen", net.JoinHostPort(host, port))
		f.imply("allow-unauthenticated", "true")
	}
}

// nodeExpirySec is Hadoop's default time after which a silent node is lost.
const nodeExpirySec = 600

// readResync derives am.resync-interval. FrameworkLauncher gives a container up once a
// number of resyncs have missed it, and spaces them so that together they outlast a
// node's expiry plus a buffer.
func (f *file) readResync(given map[string]syntax.Member) {
	buffer := time.Minute
	frequency := Default().Master.ResyncFrequency
	hasBuffer := f.read(given[expiryBufferKey], duration(&buffer, 0))
	// A bad frequency is reported when its own setting is read.
	hasFrequency := f.entries[launcherKeys[frequencyKey]].apply(number(&frequency, 1, unbounded)) == nil
	if hasBuffer || hasFrequency {
		f.imply("am.resync-interval", strconv.Itoa(max((nodeExpirySec+int(buffer.Seconds()))/frequency, 1)))
	}
}

// LauncherView is the configuration under frameworklauncher.yml's keys, as
// LauncherStatus shows it.
func (c Config) LauncherView() map[string]any {
	shown := map[string]string{}
	for _, setting := range (&draft{Config: c}).settings() {
		shown[setting.key] = setting.value.show()
	}
	view := map[string]any{}
	for key, setting := range launcherKeys {
		view[key] = typed(shown[setting])
	}
	for key, retired := range retiredKeys {
		view[key] = retired.shown
	}
	admins := []framework.User{}
	for _, name := range c.ACL.RootAdmins {
		admins = append(admins, framework.User{Name: name})
	}
	view[adminsKey] = admins
	view[bindHostKey], _, _ = net.SplitHostPort(c.Listen)
	view[addressKey] = cmp.Or(c.AdvertiseURL, "http://"+c.Listen)
	view[expiryBufferKey] = max(int(c.Master.ResyncInterval.Seconds())*c.Master.ResyncFrequency-nodeExpirySec, 0)
	return view
}

// typed turns a shown value into a number, whole seconds or a boolean, if it is one.
func typed(shown string) any {
	if number, err := strconv.Atoi(shown); err == nil {
		return number
	}
	if span, err := time.ParseDuration(shown); err == nil {
		return int(span / time.Second)
	}
	if truth, err := strconv.ParseBool(shown); err == nil {
		return truth
	}
	return shown
}
