package service

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/update"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// onAllocated is the result of allocate.
func (m *machine) onAllocated(application yarn.NewApplication) {
	m.status.FrameworkState = framework.ApplicationCreated
	m.status.WaitingReason = ""
	m.status.ApplicationID = &application.ID
	m.status.ApplicationProgress = new(float32(0))
	m.private.GraceSec = longestGraceSec(m.descriptor())
	m.allocated = true
	m.largest = application.Maximum
	m.noteSubmission()
	m.private.Application = update.ApplicationFingerprint(m.descriptor())
	m.settleUpdates()
}

// onPlaceholder is the result of allocatePlaceholder. Clients expect a completed
// framework to have an application id, but a stop does not wait for the RM to
// give one, so id may be empty.
func (m *machine) onPlaceholder(id string, now time.Time) {
	if id != "" {
		m.status.ApplicationID = &id
		m.status.ApplicationProgress = new(float32(0))
	}
	m.completeAsStopped(now)
}

// onSubmitted is the result of a submit that the RM took.
func (m *machine) onSubmitted(now time.Time) {
	m.status.FrameworkState = framework.ApplicationLaunched
	m.status.WaitingReason = ""
	m.status.ApplicationLaunchedTimestamp = new(now.UnixMilli())
	m.report = nil
}

// onRefused is the result of a submit that would fail again.
func (m *machine) onRefused(err error) {
	code := framework.ExitAppSubmissionYARNException
	if refusal, ok := errors.AsType[*yarn.RefusedError](err); ok && refusal.Status >= http.StatusInternalServerError {
		code = framework.ExitAppSubmissionUnknownException
	}
	diagnostics, asked := err.Error(), masterResource(&m.descriptor().Platform)
	switch {
	case !m.allocated:
		// The id may be from before a restart of the RM. Only a fresh one can tell.
		code = framework.ExitAppRMResyncLost
	case asked.MemoryMB > m.largest.MemoryMB || asked.VCores > m.largest.VCores:
		// Hadoop's own message names no number.
		diagnostics += fmt.Sprintf("\nplatformSpecificParameters.amResource asks for %d MB and %d CPUs; the largest container has %d MB and %d CPUs",
			asked.MemoryMB, asked.VCores, m.largest.MemoryMB, m.largest.VCores)
	}
	m.endApplication(m.exitSpec.ApplicationExit(code, diagnostics))
}

// onReport is the result of probe.
func (m *machine) onReport(report appReport) { m.report = &report }

// onKilled is the result of kill.
func (m *machine) onKilled() {
	m.killed = true
	m.status.KillError = ""
	m.report = nil
}

// onCollected is the result of collect: the job as its fenced AM left it.
func (m *machine) onCollected(job *zkstore.Job, now time.Time) {
	status := m.status
	if job.UID != m.record.UID || job.Attempt != m.record.Attempt {
		job = &zkstore.Job{}
	}
	if job.Status != nil {
		status.RestartCount = job.Status.RestartCount
		status.RestartReason = job.Status.RestartReason
		status.OutputWarning = job.Status.OutputWarning
		status.HangReport = job.Status.HangReport
		status.ElasticSizes = elasticSizes(m.descriptor(), job)
	}
	m.closeAccount(job, now)
	outcome := outcomeOf(job)
	switch {
	case m.private.Ending == endingStopped, m.private.Ending != "" && outcome == nil:
		status.ApplicationExit = m.exitSpec.ApplicationExit(framework.ExitAppStopFrameworkRequested, "")
	case outcome != nil:
		// An RM that has forgotten an application kills its tasks, and the AM may take that
		// for an ordinary failure. The exit that names the lost application then stands.
		exit := classified(m.exitSpec, *outcome)
		if ptr.Value(status.ExitCode) != framework.ExitAppRMResyncLost || *exit.ExitType != framework.TransientNormal {
			status.ApplicationExit = exit
		}
	}
	m.reviewUpdates(ptr.Value(job.Status))
	if status.ApplicationLaunchedTimestamp != nil && ptr.Value(status.ExitCode) != framework.ExitAppStopFrameworkRequested {
		status.ApplicationProgress = new(float32(1))
	}
	status.FrameworkState = framework.ApplicationCompleted
	status.ApplicationCompletedTime = new(now.UnixMilli())
	m.record.History = append(slices.Clip(m.record.History), zkstore.FrameworkAttempt{
		Attempt: m.record.Attempt, FrameworkVersion: status.FrameworkVersion,
		ApplicationID: status.ApplicationID, TrackingURL: status.ApplicationTrackingURL, MasterLogURL: m.private.MasterLogURL,
		LaunchedTimestamp: status.ApplicationLaunchedTimestamp, CompletedTimestamp: status.ApplicationCompletedTime,
		ApplicationExit: status.ApplicationExit,
	})
}

// onRemoved is the result of remove.
func (m *machine) onRemoved() {
	m.exists = false
	m.snapshot.Record = nil
	m.snapshot.Job = nil
	m.observed = observed{}
}

// onBlocked records why an action failed, where that keeps a user waiting.
func (m *machine) onBlocked(a action, err error) {
	created := m.status.FrameworkState == framework.ApplicationCreated
	if a == allocate || a == submit || a == remove || a == probe && (created || m.private.Ending != "") {
		m.status.WaitingReason = brief(err)
	}
	if _, refused := errors.AsType[*yarn.RefusedError](err); refused && a == kill {
		m.status.KillError = "YARN refuses to end the application, and Heddle keeps asking: " + brief(err)
		m.status.WaitingReason = m.status.KillError
	}
}

// ended reports whether the application is over. Its final status is set as soon as its
// AM unregisters, and its state only some time later.
func (r *appReport) ended() bool {
	return r.State.Ended() || r.FinalStatus != "" && r.FinalStatus != yarn.Undefined
}

func outcomeOf(job *zkstore.Job) *framework.ApplicationExit {
	if job == nil || job.Status == nil || job.Status.Outcome == nil || job.Status.Outcome.ExitCode == nil {
		return nil
	}
	return job.Status.Outcome
}

// exitOf explains an ended application from the RM's report alone.
func exitOf(spec framework.ExitSpec, r *appReport) framework.ApplicationExit {
	if exit, err := framework.ParseDiagnostics(r.Diagnostics); err == nil {
		return classified(spec, exit)
	}
	diagnostics, code := strings.TrimSpace(r.Diagnostics), framework.ExitAppAMDiagnosticsDeserializationFailed
	switch {
	case r.FinalStatus == yarn.Succeeded:
		code = 0
	case r.State == yarn.ApplicationKilled || r.FinalStatus == yarn.Killed:
		code = framework.ExitAppKilledUnexpectedly
	case r.rejected:
		code = framework.ExitAppSubmissionYARNException
		if diagnostics == "root is not a leaf queue" {
			diagnostics += rootQueueAdvice
		}
	case diagnostics == "":
		code = framework.ExitAppAMDiagnosticsLost
	case strings.Contains(diagnostics, "'VIRTUAL' memory limit") || strings.Contains(diagnostics, "beyond virtual memory limits"):
		diagnostics = virtualMemoryAdvice + diagnostics
	}
	return spec.ApplicationExit(code, diagnostics)
}

const virtualMemoryAdvice = "The ApplicationMaster was killed for the address space that it reserves, about 1.2 GB. " +
	"Raise amResource.memoryMB to 1024 or more, or turn off yarn.nodemanager.vmem-check-enabled.\n"

const rootQueueAdvice = "\nFairScheduler also chooses that queue for a user named root who names none. Name a queue below it, or another user."

// classified fills in the type of an exit that came with only a code.
func classified(spec framework.ExitSpec, exit framework.ApplicationExit) framework.ApplicationExit {
	if exit.ExitType == nil {
		known := spec.ApplicationExit(*exit.ExitCode, "")
		exit.ExitType = known.ExitType
		exit.ExitDescription = known.ExitDescription
	}
	return exit
}

// schedulerStamp is the time that CapacityScheduler puts before its diagnostics.
// Keeping it would rewrite the status at each heartbeat.
var schedulerStamp = lazy.Regexp(`^\[[^\]]*\] *`)

func waitingReason(report *yarn.Application) string {
	if report.State != yarn.ApplicationAccepted {
		return ""
	}
	reason, _, _ := strings.Cut(schedulerStamp().ReplaceAllString(report.Diagnostics, ""), " Details : ")
	return shorten(strings.TrimSpace(reason))
}

func brief(err error) string { return shorten(err.Error()) }

// shorten keeps a message under the store's own limit, so that it reads back the same.
func shorten(text string) string {
	const limit = 2 << 10
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
