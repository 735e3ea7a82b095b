package service

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/server/deadmasters"
	"github.com/heddle/heddle/yarn"
)

// YARN gives up only on an AM that fails several times within am.failure-window, which is short
// so that rare deaths never end a long job. It would replace one that fails a little more slowly
// for ever. So the service follows the row of failures, shows it, and ends it if it lasts.

// steadyMaster is how long an AM must last to end a row of failures.
const steadyMaster = 5 * time.Minute

// patience is how many failures a row must have, and how long it must last, before the next one
// ends the application.
type patience struct {
	failures int
	span     time.Duration
}

var (
	patienceWhenIdle = patience{failures: 5, span: 2 * time.Minute}
	// Running tasks do their work without an AM, and would lose it.
	patienceWithTasks = patience{failures: 10, span: 10 * time.Minute}
)

// masterFailures is the present row of an application's failed AMs.
type masterFailures struct {
	// Attempt is the last that is known to have failed. It outlasts the row.
	Attempt int `json:"attempt,omitempty"`
	// Count leaves out those that followed each other while no server looked. They may
	// have been days apart.
	Count int `json:"count,omitempty"`
	// These are when the service saw the first, the last but one, and the last.
	FirstAt    int64 `json:"firstAt,omitempty"`
	PreviousAt int64 `json:"previousAt,omitempty"`
	LastAt     int64 `json:"lastAt,omitempty"`
	// GivenUp says that the application is to be killed for them.
	GivenUp bool `json:"givenUp,omitempty"`
}

func (f *masterFailures) endsAt() int64 { return f.LastAt + steadyMaster.Milliseconds() }

// masterAttempt is the number of the latest AM that has had a container or has saved a status.
func (m *machine) masterAttempt(report *yarn.Application) int {
	saved := ptr.Value(ptr.Value(m.snapshot.Job).Status).Epoch.MasterAttempt
	container, _ := yarn.ParseContainerID(containerInURL().FindString(report.AMLogsURL)) // An AM inside the server has none.
	return max(saved, container.Attempt.Number)
}

// newlyFailedMaster is the number of the AM that was last replaced, or 0 if that is no news.
func (m *machine) newlyFailedMaster(report *yarn.Application) int {
	if failed := m.masterAttempt(report) - 1; failed > m.private.MasterFailures.Attempt {
		return failed
	}
	return 0
}

// followMasters brings the row up to date with the RM's report.
func (m *machine) followMasters(now time.Time) {
	row := &m.private.MasterFailures
	if row.GivenUp {
		return
	}
	if now.UnixMilli() >= row.endsAt() {
		*row = masterFailures{Attempt: row.Attempt}
		m.status.MasterWarning = ""
	}
	failed := m.newlyFailedMaster(&m.report.Application)
	if failed == 0 {
		return
	}
	row.Attempt = failed
	if wasTakenAway(m.report.masterDiagnostics) {
		return
	}
	limit := patienceWhenIdle
	if ptr.Value(m.snapshot.Job).TasksRunning {
		limit = patienceWithTasks
	}
	// After an outage, one failure is seen late and the next may follow at once. So the span leaves both out.
	row.GivenUp = row.Count >= limit.failures && row.PreviousAt-row.FirstAt >= limit.span.Milliseconds()
	row.PreviousAt = row.LastAt
	row.Count++
	row.FirstAt = cmp.Or(row.FirstAt, now.UnixMilli())
	row.LastAt = now.UnixMilli()
	m.status.MasterWarning = describeFailures(row.Count, m.report.masterDiagnostics)
}

// takenAway matches YARN's account of an AM that was aborted with its node, lost its disks, was
// preempted or was stopped by the RM. YARN does not count those as failures either.
var takenAway = lazy.Regexp(`^AM Container for \S+ exited with +exitCode: -10[0126]\b`)

func wasTakenAway(diagnostics string) bool {
	return diagnostics == yarn.ServerRestarted || diagnostics == yarn.FailedByUser || takenAway().MatchString(diagnostics)
}

// watchMasters returns the term's watch for AMs whose machines have died.
func (c *controller) watchMasters(steps *queue) *deadmasters.Watch {
	config := deadmasters.Config{
		As: c.config.HadoopAs, Nodes: c.config.Capacity, HeartbeatInterval: c.config.Master.Settings.HeartbeatInterval,
		MaxAttempts: c.config.Settings.AMMaxAttempts, FailureWindow: c.config.Settings.AMFailureWindow,
		Confirm: c.leader.Confirm, Log: c.log,
		Changed: func(applicationID string) {
			if name, known := c.index.owner(applicationID); known {
				steps.add(name)
			}
		},
	}
	if c.config.HadoopAs != nil {
		config.NodeTimeout = c.config.Master.Settings.NodeTimeout
	}
	return deadmasters.New(config)
}

// showMasterObstacle keeps the obstacle as the warning's last line, below the row of failures.
func (m *machine) showMasterObstacle() {
	row, _, _ := strings.Cut(m.status.MasterWarning, deadmasters.ObstaclePrefix)
	m.status.MasterWarning = strings.TrimSpace(strings.TrimSpace(row) + "\n" + shorten(m.masterObstacle))
}

func (m *machine) exitOfFailedMasters() framework.ApplicationExit {
	return m.exitSpec.ApplicationExit(framework.ExitAppAMDiagnosticsDeserializationFailed, m.status.MasterWarning)
}

func describeFailures(count int, diagnostics string) string {
	text := "the ApplicationMaster has failed, and was replaced"
	if count > 1 {
		text = fmt.Sprintf("the ApplicationMaster has failed %d times in a row", count)
	}
	if cause := causeOfFailure(diagnostics); cause != "" {
		text += "; last: " + cause
	}
	return shorten(text)
}

// causeOfFailure picks from YARN's account its first line, which has the exit code, and the
// last line that the AM wrote to stderr.
func causeOfFailure(diagnostics string) string {
	const stderrHeading, links = " bytes of stderr :", "For more detailed output"
	diagnostics, _, _ = strings.Cut(diagnostics, links)
	cause, _, _ := strings.Cut(strings.TrimSpace(diagnostics), "\n")
	if at := strings.LastIndex(diagnostics, stderrHeading); at >= 0 {
		stderr := strings.TrimSpace(diagnostics[at+len(stderrHeading):])
		cause += ": " + stderr[strings.LastIndexByte(stderr, '\n')+1:]
	}
	return strings.TrimSuffix(strings.Join(strings.Fields(cause), " "), ":")
}
