package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

// The keys of frameworklauncher.yml that hold a number or a switch.
var settings = []struct {
	key      string
	initial  any
	changed  any
	inactive bool
}{
	{key: "webServerAclEnable", initial: false, changed: true},
	{key: "webServerAclIgnoreWithoutNamespace", initial: false, changed: true},
	{key: "serviceRMResyncIntervalSec", initial: 1, changed: 20}, // Differs: 30.
	{key: "serviceRequestPullIntervalSec", initial: 30, changed: 20},
	{key: "amRequestPullIntervalSec", initial: 10, changed: 20}, // Differs: 30.
	{"webServerStatusPullIntervalSec", 30, 20, true},
	{"amStatusPushIntervalSec", 30, 20, true},
	{"amFrameworkInfoPublishIntervalSec", 30, 20, true},
	{"applicationRetrieveDiagnosticsRetryIntervalSec", 30, 20, true},
	{"applicationRetrieveDiagnosticsMaxRetryCount", 15, 1, true},
	{"applicationSetupContextMaxRetryCount", 3, 1, true},
	{"applicationSetupContextRetryIntervalSec", 1, 2, true},
	{"frameworkLeftoverGCMaxCount", 1000, 1, true},
	{key: "applicationTransientConflictMinDelaySec", initial: 600, changed: 60},
	{key: "applicationTransientConflictMaxDelaySec", initial: 3600, changed: 360},
	{key: "frameworkCompletedRetainSec", initial: 43200, changed: 2592000},
	{key: "maxTotalTaskNumber", initial: 500000, changed: 9},
	{key: "amVersion", initial: 0, changed: 2},
	{key: "amPriority", initial: 1, changed: 2},
	{key: "amDiagnosticsMaxBytes", initial: 49152, changed: 327680},
	{key: "amAttemptMaxCount", initial: 3, changed: 5},
	{key: "amAttemptFailuresValidityIntervalSec", initial: 10, changed: 20},
	{key: "amRmHeartbeatIntervalSec", initial: 1, changed: 2},
	{key: "amRmResyncFrequency", initial: 6, changed: 4},
	{key: "amRmResyncNmExpiryBufferSec", initial: 60, changed: 120},
	{key: "amContainerRequestMinTimeoutSec", initial: 10, changed: 11},
	{key: "amContainerRequestMaxTimeoutSec", initial: 200, changed: 201},
	{key: "amSetupContainerRequestMinRetryIntervalSec", initial: 5, changed: 30},   // Differs: 30.
	{key: "amSetupContainerRequestMaxRetryIntervalSec", initial: 15, changed: 150}, // Differs: 150.
	{key: "amGangAllocationTimeoutSec", initial: 500, changed: 1100},
	{key: "amContainerMinPort", initial: 2000, changed: 3000},
	{key: "amCandidateNodesFactor", initial: 2, changed: 3},
	{key: "amAllowNoneGpuJobOnGpuNode", initial: true, changed: false},
}

func TestDefaultConfiguration(t *testing.T) {
	status := startEmbedded(t, "").Get(t, "/v1/LauncherStatus")
	for _, row := range settings {
		status.At("launcherConfiguration").Expect(t, fmt.Sprintf(`{%q: %v}`, row.key, row.initial))
	}
	status.At("launcherConfiguration").Expect(t, `{"zkConnectString": "", "zkRootDir": "/heddle", "hdfsRootDir": "/heddle",
		"webServerBindHost": "127.0.0.1", "webServerAddress": "*", "rootAdminUsers": []}`) // All but the last differ.
	shipped := map[string]string{}
	for _, entry := range status.At("userContainerExitSpec.spec").Items() {
		shipped[entry.At("type").String()] += " " + entry.At("code").String()
	}
	must.Equal(t, "the shipped exit spec", fmt.Sprint(shipped),
		"map[NON_TRANSIENT: 132 135 136 139 141 194 TRANSIENT_NORMAL: 130 137 143 154 193 UNKNOWN: 134]")
}

func TestLauncherConfigurationFile(t *testing.T) {
	file := "!!com.microsoft.frameworklauncher.common.model.LauncherConfiguration\n" +
		"zkRootDir: /Launcher\nhdfsRootDir: /Launcher\nrootAdminUsers: [{name: root}]\nsomethingElse: 1\n"
	for _, row := range settings {
		file += fmt.Sprintf("%s: %v\n", row.key, row.changed)
	}
	l := startEmbedded(t, file)
	shown := l.Get(t, "/v1/LauncherStatus").At("launcherConfiguration")
	shown.Expect(t, `{"zkRootDir": "/Launcher", "hdfsRootDir": "/Launcher", "rootAdminUsers": [{"name": "root"}]}`)
	for _, row := range settings {
		must.Equal(t, row.key+" is noted as meaningless", strings.Contains(l.server.Log(), row.key+" has no meaning"), row.inactive)
		if !row.inactive {
			shown.Expect(t, fmt.Sprintf(`{%q: %v}`, row.key, row.changed))
		}
	}
}
