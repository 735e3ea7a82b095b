//go:build chaos

package chaos

import (
	"testing"

	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// TestOtherReleases runs on clusters with HDFS and without recovery, which TestFaults has not.
func TestOtherReleases(t *testing.T) {
	for _, version := range []string{"3.3.6", "3.5.0"} {
		t.Run(version, func(t *testing.T) {
			cluster := rig.Start(t, rig.Options{Version: version, Nodes: 2})
			t.Run("Run", func(t *testing.T) {
				output := harness.Start(t, harness.Hadoop, harness.Options{Cluster: cluster}).Output("run", "--", "echo", "hello")
				must.Contain(t, output, "hello")
			})
			t.Run("AMKilledTwice", func(t *testing.T) {
				// This cluster allows Heddle its three attempts.
				s := newScenario(t, cluster, harness.Options{HDFS: true, Config: "am: {failure-window: 1h}"}).open()
				s.killMaster()
				s.survive(s.killMaster)
			})
			t.Run("RMRestartedWithoutRecovery", func(t *testing.T) {
				s := newScenario(t, cluster, harness.Options{}).open()
				s.crash(rig.ResourceManager(1))
				s.awaitResubmission(s.restart(rig.ResourceManager(1)))
				s.close()
			})
		})
	}
}
