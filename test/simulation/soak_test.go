//go:build soak

package simulation

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

const defaultSeeds = 10_000

// The race detector shuffles goroutines on purpose, so this runs without it.
func TestASeedReplaysItsRun(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+min(*seeds, 30); seed++ {
		var traces [2][]string
		for i := range traces {
			inBubble(t, stormCluster(seed), func(c cluster) {
				must.Succeed(c.t, storm(c))
				traces[i] = strings.Split(c.Trace(), "\n")
			})
		}
		for i := range min(len(traces[0]), len(traces[1])) {
			if traces[0][i] != traces[1][i] {
				t.Errorf("seed %d parts at line %d:\n%s\n%s", seed, i, traces[0][i], traces[1][i])
				break
			}
		}
	}
}
