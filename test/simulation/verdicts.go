package simulation

import (
	"slices"
	"time"

	"github.com/heddle/heddle/yarn"
)

// These faults are YARN's verdicts in a test's own words, for those that a real
// cluster cannot be made to give.

// EndContainers ends every container with an exit status of YARN's.
func EndContainers(status int, diagnostics string) Fault {
	return func(w *World, _ func(int) int, _ time.Duration) {
		for _, app := range w.rm.live {
			w.program(app.config.Framework).disturbed = true
			for _, c := range sorted(app.containers) {
				w.complete(c, status, diagnostics)
				if c.executor != nil {
					c.executor.die("is killed by its node")
				}
			}
		}
	}
}

// FailApplications ends every application as failed.
func FailApplications(diagnostics string) Fault {
	return func(w *World, _ func(int) int, _ time.Duration) {
		for _, app := range slices.Clone(w.rm.live) {
			w.program(app.config.Framework).disturbed = true
			w.endApplication(app, yarn.ApplicationFailed, yarn.Failed, diagnostics)
		}
	}
}

// RefuseSubmissions has the RM answer every submission with an error.
func RefuseSubmissions(err error) Fault {
	return func(w *World, _ func(int) int, _ time.Duration) { w.rm.refusal = err }
}

// RefuseLaunches has the nodes answer every start of a container with an error.
func RefuseLaunches(err error) Fault {
	return func(w *World, _ func(int) int, _ time.Duration) { w.rm.launchRefusal = err }
}
