package doctor

import (
	"cmp"
	"strings"

	"github.com/heddle/heddle/internal/hadoop/aggregated"
)

const logsCheck = "logs"

// shortRetention is, in seconds, less than a server's upgrade or repair may take.
const shortRetention = 600

// checkLogRecovery is about the jobs that end while no server runs. A running server copies logs
// from the containers themselves, whatever the settings.
func (c *checker) checkLogRecovery(s site) {
	const lost = "a job that ends while no server runs loses the end of its logs, since "
	const retainKey, policyKey = "yarn.nodemanager.log.retain-seconds", "yarn.nodemanager.log-aggregation.policy.class"
	settings, policy := aggregated.ReadSettings(s), cmp.Or(strings.TrimSpace(s(policyKey)), "AllContainerLogAggregationPolicy")
	switch unreadable := settings.Check(); {
	case !settings.Enabled && s.number(retainKey, 10800) < shortRetention:
		c.warn(logsCheck, lost+"nodes delete them after %g s", s.number(retainKey, 0)).fix("Raise %s, or run a second server.", retainKey)
	case !settings.Enabled:
	case !strings.HasSuffix(policy, "AllContainerLogAggregationPolicy"):
		c.warn(logsCheck, lost+"nodes aggregate only those that %s picks", policy).fix("Unset %s, or run a second server.", policyKey)
	case unreadable != nil && s("yarn.log.server.web-service.url") == "":
		c.warn(logsCheck, lost+"nodes aggregate them, and %v", unreadable).fix("Set yarn.log.server.web-service.url on the nodes, or run a second server.")
	}
}

// withoutFalseComfort drops the trial job's word that logs can be read, after a warning that they may be lost.
func withoutFalseComfort(report func(Finding)) func(Finding) {
	warned := false
	return func(finding Finding) {
		if finding.Check == logsCheck && finding.Level == OK && warned {
			return
		}
		warned = warned || finding.Check == logsCheck && finding.Level == Warning
		report(finding)
	}
}
