package service

import (
	"maps"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/zkstore"
)

// Ending reports whether a run that has not yet completed is sure to. The job is nil if its
// AM has not reported.
func (v *View) Ending(job *framework.JobStatus) bool {
	if v.Request.Descriptor.ExecutionType == framework.Stop {
		return true
	}
	if !v.Current {
		return false
	}
	if privateStateOf(v.Record).Ending == endingStopped {
		return true
	}
	exit := ptr.Or(ptr.Value(job).Outcome, v.Status.ApplicationExit)
	if exit.ExitCode == nil || exit.ExitType == nil {
		return false
	}
	_, retry := v.Request.Descriptor.RetryPolicy.Decide(v.Status.RetryState, *exit.ExitType)
	return *exit.ExitCode == framework.ExitMaxRunTimeExceeded || !retry && *exit.ExitCode != framework.ExitAppRMResyncLost
}

// Application is the update.ApplicationFingerprint of what YARN was given, or empty.
func (v *View) Application() string {
	if !v.Current || !v.Record.Live() {
		return ""
	}
	return privateStateOf(v.Record).Application
}

// Inherited reports whether a release without the Submit route started the live application.
// Its AM follows versions, but never says that it has served an update.
func (v *View) Inherited() bool {
	return v.Current && v.Record.Live() && v.Status.ApplicationID != nil && v.Application() == ""
}

// missedUpdate reports whether the application ended before a submitted update had reached
// its tasks. The submitter was told that it would run, so another application must.
func (m *machine) missedUpdate() bool {
	state := m.status.FrameworkState
	ended := state == framework.ApplicationCompleted || state == framework.FrameworkCompleted
	return ended && !m.stopped() && m.record.Request.Update > m.private.Update
}

// endedBeforeUpdate is missedUpdate for readers, in the moment before the service has seen
// the request. The record's result is then not that of what was submitted.
func endedBeforeUpdate(record *zkstore.Record, request *framework.Request) bool {
	return record.Status.FrameworkState == framework.FrameworkCompleted && request.Descriptor.ExecutionType == framework.Start &&
		request.Update > ptr.Value(record.Request).Update
}

// settleUpdates notes that no update so far is owed another application.
func (m *machine) settleUpdates() { m.private.Update = ptr.Value(m.record.Request).Update }

// reviewUpdates takes in how far an ended application had followed its updates. If one
// halted, tasks went back to an earlier command, and their success is not the submission's.
func (m *machine) reviewUpdates(job framework.JobStatus) {
	m.status.ExtraGPUNumber = job.ExtraGPUNumber
	m.private.Update = max(m.private.Update, job.Update)
	switch ptr.Value(m.status.ExitCode) {
	case framework.ExitAppKilledUnexpectedly: // Whoever killed it does not want it back.
		m.settleUpdates()
	case framework.ExitSucceeded:
		for _, role := range slices.Sorted(maps.Keys(job.Roles)) {
			if rollout := job.Roles[role].Rollout; job.Update > 0 && rollout.OverallStatus == framework.RolloutFailed {
				m.status.ApplicationExit = m.exitSpec.ApplicationExit(framework.ExitUpdateHalted, "Role "+role+": "+rollout.Message)
			}
		}
	}
}

// maxEarlierUploads bounds the record of a job whose updates halt again and again.
const maxEarlierUploads = 256

// EarlierUploads are the hashes that a live job's tasks may need beside its descriptor's.
func EarlierUploads(record *zkstore.Record) []string { return privateStateOf(record).EarlierUploads }

// keepEarlierUploads notes the uploads that the next request drops. A task that has not been
// updated yet fetches them when it is retried, and so does one that falls back.
func (m *machine) keepEarlierUploads(next *framework.Request) {
	if m.record.Request == nil || !m.record.Live() {
		return
	}
	needed := Uploads(&next.Descriptor)
	dropped := slices.DeleteFunc(slices.Sorted(maps.Keys(Uploads(m.descriptor()))), func(hash string) bool { return needed[hash] != "" })
	if len(dropped) == 0 {
		return
	}
	kept := m.private.EarlierUploads
	if m.runsOnlyItsRequest() {
		kept = nil
	}
	kept = slices.Concat(kept, dropped)
	if extra := len(kept) - maxEarlierUploads; extra > 0 { // Tasks fall back to the oldest, and run the newest.
		kept = slices.Delete(kept, maxEarlierUploads/2, maxEarlierUploads/2+extra)
	}
	m.private.EarlierUploads = kept
}

// runsOnlyItsRequest reports whether every update so far has reached every task.
func (m *machine) runsOnlyItsRequest() bool {
	job := ptr.Value(m.snapshot.Job).Status
	if job == nil || job.Update < m.record.Request.Update {
		return false
	}
	for name, role := range m.descriptor().TaskRoles {
		rollout := job.Roles[name].Rollout
		version := rollout.OverallServiceVersion
		if version != nil && (*version != role.TaskService.Version || rollout.OverallStatus != framework.RolloutSucceeded) {
			return false
		}
	}
	return true
}
