package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// exitSpec also has each kind of entry that is dropped, defaulted or overridden.
const exitSpec = `!!com.microsoft.frameworklauncher.common.exit.UserContainerExitSpec
spec:
- {code: 71, type: NON_TRANSIENT}
- {code: 71, type: TRANSIENT_NORMAL, description: flaky}
- {code: 72, type: TRANSIENT_CONFLICT}
- {code: 73, type: NON_TRANSIENT}
- {code: 74}
- {code: 75, type: SUCCEEDED}
- {code: 256, type: NON_TRANSIENT}
- {type: NON_TRANSIENT}
`

// retryRule runs a command that exits with code twice, and then with 73.
type retryRule struct {
	name       string
	code       int
	fancy      bool
	limit      int
	final      int
	retried    int
	counter    string
	counted    int
	everywhere bool
}

const (
	normalCount    = "transientNormalRetriedCount"
	conflictCount  = "transientConflictRetriedCount"
	fatalCount     = "nonTransientRetriedCount"
	unknownCount   = "unKnownRetriedCount"
	succeededCount = "succeededRetriedCount"
)

var retryRules = []retryRule{
	{"fancy-normal", 71, true, 0, 73, 0, normalCount, 2, false},
	{"fancy-conflict", 72, true, 0, 73, 0, conflictCount, 2, true},
	{"fancy-fatal", 73, true, -1, 73, 0, fatalCount, 0, false},
	{"fancy-unknown", 74, true, 1, 74, 1, unknownCount, 1, true},
	{"fancy-unlimited", 75, true, -1, 73, 2, unknownCount, 2, false},
	{"fancy-success", 0, true, -1, 0, 0, succeededCount, 0, false},
	{"fancy-forever", 0, true, -2, 73, 2, succeededCount, 2, false},
	{"plain-normal", 71, false, 1, 71, 1, normalCount, 1, false},
	{"plain-conflict", 72, false, 0, 72, 0, conflictCount, 0, false},
	{"plain-fatal", 73, false, 1, 73, 1, fatalCount, 1, false},
	{"plain-unknown", 74, false, 2, 73, 2, unknownCount, 2, false},
	{"plain-success", 0, false, 3, 0, 0, succeededCount, 0, false},
}

func (r retryRule) script() string {
	return countRun + fmt.Sprintf("[ $RUN -le 2 ] && exit %d; exit 73", r.code)
}

func (r retryRule) policy() string {
	return fmt.Sprintf(`{"fancyRetryPolicy": %t, "maxRetryCount": %d}`, r.fancy, r.limit)
}

func (r retryRule) state(t *testing.T) string {
	return edit(t, "", normalCount, "0", conflictCount, "0", fatalCount, "0", unknownCount, "0", succeededCount, "0",
		"retriedCount", fmt.Sprint(r.retried), r.counter, fmt.Sprint(r.counted))
}

func TestRetries(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		spec := filepath.Join(t.TempDir(), "user-container-exit-spec.yml")
		must.Succeed(t, os.WriteFile(spec, []byte(exitSpec), 0o644))
		l := start(t, setup, harness.Options{Config: "exit-spec: " + spec +
			"\napplicationTransientConflictMinDelaySec: 1\napplicationTransientConflictMaxDelaySec: 1"})
		l.Get(t, "/v1/LauncherStatus").At("userContainerExitSpec.spec").Expect(t, `[{"code": 71, "type": "TRANSIENT_NORMAL", "description": "flaky"},
			{"code": 72, "type": "TRANSIENT_CONFLICT"}, {"code": 73, "type": "NON_TRANSIENT"}, {"code": 74, "type": "UNKNOWN"}]`)
		t.Run("tasks", func(t *testing.T) {
			t.Parallel()
			taskRetries(t, l.job(t, "tasks"))
		})
		for _, rule := range retryRules {
			// Each retry of a framework costs Hadoop seconds, and the cluster has no say in the rule.
			if setup == harness.Embedded || rule.everywhere {
				t.Run(rule.name, func(t *testing.T) {
					t.Parallel()
					frameworkRetries(t, l.job(t, rule.name), rule)
				})
			}
		}
	})
}

// taskRetries has a role for each rule.
func taskRetries(t *testing.T, j *job) {
	descriptor := j.descriptor("true", "taskRoles", omitted)
	for _, rule := range retryRules {
		descriptor = edit(t, descriptor, "taskRoles."+rule.name, edit(t, `{"taskNumber": 1, "applicationCompletionPolicy": {"minFailedTaskCount": null}}`,
			"taskRetryPolicy", rule.policy(), "taskService.entryPoint", j.script(rule.script()), "taskService.resource", `{"cpuNumber": 1, "memoryMB": 256}`))
	}
	j.put("", descriptor)
	ended := j.end(`{"applicationExitCode": 0}`)
	for _, rule := range retryRules {
		ended.tasks(rule.name).Expect(t, fmt.Sprintf(`[{"taskRoleName": %q, "containerExitCode": %d, "taskRetryPolicyState": %s}]`, rule.name, rule.final, rule.state(t)))
	}
	ended.tasks("plain-normal").Expect(t, `[{"containerExitType": "TRANSIENT_NORMAL", "containerExitDescription": "flaky"}]`)
	containers := map[string]bool{}
	for _, attempt := range j.Get(t, frameworks+j.name+"/History?Role=plain-unknown").At("taskAttempts").Items() {
		containers[attempt.At("containerId").String()] = true
	}
	must.Equal(t, "the containers of three runs", len(containers), 3)
}

func frameworkRetries(t *testing.T, j *job, rule retryRule) {
	ended := j.submit(rule.script(), "retryPolicy", rule.policy()).
		end(fmt.Sprintf(`{"applicationExitCode": %d, "frameworkRetryPolicyState": %s}`, rule.final, rule.state(t)))
	ended.tasks("main").Expect(t, `[{"taskRetryPolicyState": {"retriedCount": 0}}]`)
	attempts := j.Get(t, frameworks+j.name+"/History").At("frameworkAttempts").Items()
	must.Equal(t, "the number of applications", len(attempts), rule.counted+1)
	for i := 1; i < len(attempts) && rule.counter == conflictCount; i++ {
		pause := attempts[i].At("applicationLaunchedTimestamp").Value.(float64) - attempts[i-1].At("applicationCompletedTimestamp").Value.(float64)
		if pause < 1000 {
			t.Errorf("a conflict was retried after %.0f ms, before its back-off", pause)
		}
	}
}
