//go:build linux

package embedded_test

import (
	"os/exec"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// againstBash times work, and reports it as a multiple of running `bash -c true` in the same loop.
func againstBash(b *testing.B, work func()) {
	var ours, bash time.Duration
	for b.Loop() {
		start := time.Now()
		work()
		ours += time.Since(start)

		start = time.Now()
		must.Succeed(b, exec.Command("bash", "-c", "true").Run())
		bash += time.Since(start)
	}
	b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(ours)/float64(bash), "x-bash")
}

// BenchmarkColdStart runs from an empty folder to the first container's reported exit.
func BenchmarkColdStart(b *testing.B) {
	c := newCluster(b)
	againstBash(b, func() {
		c.config.DataDir = b.TempDir()
		c.open()
		am := c.run(yarn.Submission{})
		am.completion(am.launch(am.get(anywhere), "true"))
		c.close()
	})
}

// BenchmarkContainer runs from the ask to the reported exit.
func BenchmarkContainer(b *testing.B) {
	am := start(b).run(yarn.Submission{})
	againstBash(b, func() { am.completion(am.launch(am.get(anywhere), "true")) })
}
