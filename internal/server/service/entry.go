package service

import (
	"maps"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/zkstore"
)

// entry is what the Index keeps of a name. It is replaced, never changed.
type entry struct {
	// name is NAME@N for an earlier run.
	name    string
	earlier bool
	// uid and run are the record's, or else the request's.
	uid string
	run int
	// unpacked says that the run has ended, and its tasks still have nodes of their own.
	unpacked bool
	// listed is false if the request has been deleted. The summary is then empty, or says
	// Deleting while the application ends.
	listed  bool
	summary framework.Summary
	// displaced lists, as NAME@N, the run that is still ending when its name has a new request.
	displaced *entry
	// goodput is brief, and nil once the run has ended.
	goodput *framework.Goodput
	// endedAt is the summary's end, or 0.
	endedAt    int64
	clientType string
	parent     *framework.ParentFramework
	request    zkstore.Stat
	replaced   bool

	// applicationID is the record's latest, and live says that it may be running.
	applicationID string
	live          bool
	launched      int64
	// That application was submitted to askedQueue, and YARN put it in placedQueue.
	askedQueue, placedQueue string
	// olderMaster says that its AM has no logins of the present kind.
	olderMaster bool
	// started says that some task of that application has been seen running.
	started bool
	// blobs are the hashes of the uploads and binaries that it needs.
	blobs []string
	// user is the record's, which outlasts a deleted run's summary.
	user string
	// shelved is the one of them that holds its tasks and history, if one does.
	shelved string
	outputs *outputs.Place

	stamp   zkstore.Stamp
	trigger trigger
	// watcher is set while the name is active.
	watcher *zkstore.Watcher
	// restingSince is when this server first saw that there is nothing to do.
	restingSince time.Time
}

// trigger holds the facts about a framework whose change calls for a step. It leaves out
// the record, which only the leader itself writes.
type trigger struct {
	requestModified                      int64
	atRest                               bool
	reported, tasksRunning, outcomeKnown bool
	tasksWait                            bool
}

func newEntry(snapshot *zkstore.Snapshot, old *entry, now time.Time) *entry {
	e := &entry{
		name: snapshot.Name, earlier: zkstore.IsEarlierRun(snapshot.Name), uid: snapshot.UID, run: snapshot.Run,
		request: snapshot.RequestStat, stamp: snapshot.Stamp(), restingSince: now,
		trigger: trigger{requestModified: snapshot.RequestStat.Modified, atRest: atRest(snapshot)},
	}
	if view, ok := ViewOf(*snapshot); ok {
		e.listed = true
		e.summary = framework.Summarize(&view.Request, &view.Status)
		e.endedAt = ptr.Value(view.Status.FrameworkCompletedTimestamp)
		if !e.ended() {
			e.goodput = new(view.Status.Goodput.Brief())
		}
		e.clientType = view.Request.LaunchClientType
		e.replaced = view.Request.Run > 0
		if !e.earlier {
			e.parent = view.Request.Descriptor.ParentFramework
		}
		e.blobs = slices.Collect(maps.Keys(Uploads(&view.Request.Descriptor)))
	}
	if view, ok := DeletedViewOf(*snapshot); ok && !e.earlier {
		shown := e
		if e.listed {
			view.Request.FrameworkName = framework.RunName(e.name, view.Status.Run)
			shown = &entry{name: view.Request.FrameworkName}
			e.displaced = shown
		}
		shown.summary = framework.Summarize(&view.Request, &view.Status)
		shown.clientType = view.Request.LaunchClientType
	}
	if record := snapshot.Record; record != nil {
		e.uid = record.UID
		e.run = record.Run()
		e.user = ptr.Value(record.Request).Descriptor.User.Name
		e.unpacked = needsPacking(snapshot)
		if record.Packed != nil && record.Packed.Shelved != "" {
			e.shelved = record.Packed.Shelved
			e.blobs = append(e.blobs, e.shelved)
		}
		if !e.earlier {
			e.applicationID = ptr.Value(record.Status.ApplicationID)
		}
		e.launched = ptr.Value(record.Status.ApplicationLaunchedTimestamp)
		e.askedQueue = ptr.Value(record.Request).Descriptor.Platform.Queue
		private := privateStateOf(record)
		e.placedQueue = private.PlacedQueue
		e.live = record.Live() && !e.earlier
		e.outputs = record.Outputs
		if e.live {
			e.olderMaster = MasterOf(record) == zkstore.MasterOlder
			e.blobs = append(e.blobs, private.Binaries...)
			e.blobs = append(e.blobs, EarlierUploads(record)...)
		}
	}
	if job := snapshot.Job; job != nil {
		e.trigger.reported = job.Status != nil
		e.trigger.tasksRunning = job.TasksRunning
		e.trigger.tasksWait = ptr.Value(job.Status).WaitingReason != ""
		e.trigger.outcomeKnown = outcomeOf(job) != nil
	}
	e.started = e.trigger.tasksRunning || old != nil && old.started && old.applicationID == e.applicationID
	if old != nil && old.trigger == e.trigger {
		e.restingSince = old.restingSince
	}
	return e
}

// Uploads returns the hashes of the uploads that a descriptor needs, each with the
// words that name it in a message.
func Uploads(descriptor *framework.Descriptor) map[string]string {
	uploads := map[string]string{}
	if caller := descriptor.Caller; caller != nil && caller.Env != "" {
		uploads[caller.Env] = "caller.env"
	}
	for _, role := range descriptor.TaskRoles {
		for _, location := range role.TaskService.SourceLocations {
			if source, err := framework.ParseSource(location); err == nil && source.SHA256 != "" {
				uploads[source.SHA256] = "source " + source.Location
			}
		}
	}
	return uploads
}

func (e *entry) waits() bool {
	return !e.live && e.summary.FrameworkState == framework.FrameworkWaiting
}

func (e *entry) ended() bool { return e.summary.FrameworkState == framework.FrameworkCompleted }

// countedTasks is what the framework adds to the limit on tasks.
func (e *entry) countedTasks() int {
	if e.ended() || !e.listed {
		return 0
	}
	return e.summary.TotalTaskNumber
}

func (e *entry) active() bool { return e.watcher != nil }

// cascadeState may be called on nil, which stands for a framework that does not exist.
func (e *entry) cascadeState() cascadeState {
	if e == nil || !e.listed {
		return cascadeState{}
	}
	return cascadeState{request: e.request, stopped: e.summary.ExecutionType == framework.Stop, replaced: e.replaced}
}
