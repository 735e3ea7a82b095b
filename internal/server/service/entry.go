package service

import (
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/zkstore"
)

// entry is what the Index keeps of a name. It is replaced, never changed.
type entry struct {
	name string
	// listed is false for a name that has no request, only remains.
	listed     bool
	summary    framework.Summary
	clientType string
	parent     *framework.ParentFramework
	request    zkstore.Stat

	// applicationID is the record's latest, and live says that it may be running.
	applicationID string
	live          bool
	launched      int64
	// started says that some task of that application has been seen running.
	started bool
	// blobs are the hashes of the uploads and binaries that it needs.
	blobs []string

	stamp   zkstore.Stamp
	trigger trigger
	// watcher is set while the name is active.
	watcher *zkstore.Watcher
	// restingSince is when this server first saw that there is nothing to do.
	restingSince time.Time
}

// trigger holds whatever should set off a step when it changes. The record is not
// part of it, since the leader knows what it has just written.
type trigger struct {
	requestModified                      int64
	atRest                               bool
	reported, tasksRunning, outcomeKnown bool
}

func newEntry(snapshot *zkstore.Snapshot, old *entry, now time.Time) *entry {
	e := &entry{
		name: snapshot.Name, request: snapshot.RequestStat, stamp: snapshot.Stamp(), restingSince: now,
		trigger: trigger{requestModified: snapshot.RequestStat.Modified, atRest: atRest(snapshot)},
	}
	if view, ok := ViewOf(*snapshot); ok {
		e.listed = true
		e.summary = framework.Summarize(&view.Request, &view.Status)
		e.clientType = view.Request.LaunchClientType
		e.parent = view.Request.Descriptor.ParentFramework
		e.addUploads(&view.Request)
	}
	if record := snapshot.Record; record != nil {
		e.applicationID = valueOf(record.Status.ApplicationID)
		e.launched = valueOf(record.Status.ApplicationLaunchedTimestamp)
		e.live = record.Live()
		if e.live {
			e.blobs = append(e.blobs, privateStateOf(record).Binaries...)
		}
	}
	if job := snapshot.Job; job != nil {
		e.trigger.reported = job.Status != nil
		e.trigger.tasksRunning = job.TasksRunning
		e.trigger.outcomeKnown = outcomeOf(job) != nil
	}
	e.started = e.trigger.tasksRunning || old != nil && old.started && old.applicationID == e.applicationID
	if old != nil && old.trigger == e.trigger {
		e.restingSince = old.restingSince
	}
	return e
}

func (e *entry) addUploads(request *framework.Request) {
	if caller := request.Descriptor.Caller; caller != nil && caller.Env != "" && !slices.Contains(e.blobs, caller.Env) {
		e.blobs = append(e.blobs, caller.Env)
	}
	for _, role := range request.Descriptor.TaskRoles {
		for _, location := range role.TaskService.SourceLocations {
			source, err := framework.ParseSource(location)
			if err == nil && source.SHA256 != "" && !slices.Contains(e.blobs, source.SHA256) {
				e.blobs = append(e.blobs, source.SHA256)
			}
		}
	}
}

func (e *entry) active() bool { return e.watcher != nil }

// cascadeState is what the entry's children go by. A nil entry has the zero cascadeState.
func (e *entry) cascadeState() cascadeState {
	if e == nil || !e.listed {
		return cascadeState{}
	}
	return cascadeState{request: e.request, stopped: e.summary.ExecutionType == framework.Stop}
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
