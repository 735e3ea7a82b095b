package service

import (
	"cmp"
	"fmt"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/zkstore"
)

// View is a framework as users see it. The stored status lags the request, and
// may still be that of an earlier version or life; a View never is.
type View struct {
	// Request is the stored one or, if that is invalid, the last valid one. If
	// there has been none it holds only the name, and Status.RequestError says why.
	Request framework.Request
	Status  framework.Status
	// Record is nil until the service has seen this life of the name.
	Record *zkstore.Record
	// Current says that Status comes from Record. Stored tasks then belong to it
	// if their Job has the Record's UID and Attempt.
	Current bool
}

// ViewOf returns false if the name has no request.
func ViewOf(snapshot zkstore.Snapshot) (View, bool) {
	if snapshot.UID == "" {
		return View{}, false
	}
	view := View{Request: ptr.Or(effectiveRequest(&snapshot), framework.Request{FrameworkName: snapshot.Name})}
	record := snapshot.Record
	if record != nil && record.UID == snapshot.UID {
		view.Record = record
		view.Current = record.Status.FrameworkVersion == view.Request.Descriptor.Version && !endedBeforeUpdate(record, &view.Request)
	}
	view.Status = freshStatus(snapshot.Name, snapshot.Run, view.Request.Descriptor.Version, view.Request.FirstRequestTimestamp)
	switch {
	case view.Current:
		view.Status = withJob(record.Status, &view.Request.Descriptor, snapshot.Job)
		view.Status.Run = snapshot.Run
	case record != nil && record.Status.FrameworkState != framework.FrameworkCompleted:
		view.Status.WaitingReason = describeEnding(&snapshot)
	case record != nil:
		view.Status.WaitingReason = record.Status.WaitingReason
	}
	if view.Record != nil && !view.Current {
		view.Status.Goodput = liveAccount(&record.Status, snapshot.Job) // The account goes on across versions.
	} else if view.Record == nil && view.Status.FrameworkCreatedTimestamp != 0 {
		view.Status.Goodput = openAccount(&view.Status)
	}
	view.Status.RequestError = ""
	if snapshot.Invalid != nil {
		view.Status.RequestError = brief(snapshot.Invalid.Err)
	}
	return view, true
}

// describeEnding is why a request waits for the application of another run or version.
func describeEnding(snapshot *zkstore.Snapshot) string {
	if snapshot.Record.UID == snapshot.UID {
		return "an earlier version of this job is still ending"
	}
	run := framework.RunName(snapshot.Name, snapshot.Record.Run())
	return fmt.Sprintf("the earlier run %s is still ending; `heddle delete %[1]s --grace 0` ends it now, and forgets it", run)
}

// DeletedViewOf shows the run whose record has outlived its request, for as long as its
// tasks may hold resources. It returns false if there is none.
func DeletedViewOf(snapshot zkstore.Snapshot) (View, bool) {
	record := snapshot.Record
	if record == nil || record.UID == snapshot.UID || record.Request == nil || !record.Live() {
		return View{}, false
	}
	if job := ptr.Value(snapshot.Job); !job.TasksRunning && ptr.Value(job.Status).StartedTimestamp == 0 && record.Status.KillError == "" {
		return View{}, false // With no task to wait for, it is as good as gone.
	}
	view := View{Request: *record.Request, Record: record, Current: true}
	view.Status = withJob(record.Status, &view.Request.Descriptor, snapshot.Job)
	view.Status.Run = record.Run()
	view.Status.Deleting = true
	return view, true
}

// Withdrawn reports whether a stop, a deletion or a new version is to end the record's application.
func Withdrawn(snapshot *zkstore.Snapshot) bool {
	record := snapshot.Record
	return record != nil && record.Live() && reasonToEnd(record, snapshot.UID, effectiveRequest(snapshot)) != ""
}

// effectiveRequest is the last valid request of the name's present life, if any.
func effectiveRequest(snapshot *zkstore.Snapshot) *framework.Request {
	if snapshot.Request == nil && snapshot.Record != nil && snapshot.Record.UID == snapshot.UID {
		return snapshot.Record.Request
	}
	return snapshot.Request
}

func freshStatus(name string, run, version int, created int64) framework.Status {
	return framework.Status{
		FrameworkName: name, Run: run, FrameworkVersion: version,
		FrameworkState: framework.FrameworkWaiting, FrameworkCreatedTimestamp: created,
	}
}

// withJob adds what only the AM knows. An application counts as running exactly
// when one of its tasks does.
func withJob(status framework.Status, descriptor *framework.Descriptor, job *zkstore.Job) framework.Status {
	status.Goodput = liveAccount(&status, job)
	if job == nil {
		return status
	}
	if job.TasksRunning {
		status.FrameworkState = framework.ApplicationRunning
	} else if status.FrameworkState == framework.ApplicationRunning {
		status.FrameworkState = framework.ApplicationWaiting
	}
	if job.Status != nil {
		status.WaitingReason = job.Status.WaitingReason
		status.ExtraGPUNumber = job.Status.ExtraGPUNumber
		status.RestartCount = job.Status.RestartCount
		status.OutputWarning = job.Status.OutputWarning
		status.RestartReason = cmp.Or(job.Status.RestartReason, status.RestartReason)
		status.HangReport = job.Status.HangReport
		status.Silence = job.Status.Silence
		status.Spares = job.Status.Spares
		status.ElasticSizes = elasticSizes(descriptor, job)
	}
	return status
}

// elasticSizes is nil for a job with no elastic role.
func elasticSizes(descriptor *framework.Descriptor, job *zkstore.Job) (sizes map[string]int) {
	for name, role := range descriptor.TaskRoles {
		if size, known := job.RoleSizes[name]; known && role.MinTaskNumber > 0 {
			if sizes == nil {
				sizes = map[string]int{}
			}
			sizes[name] = size
		}
	}
	return sizes
}
