package service

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/server/places"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// action is what a machine needs done next.
type action int

const (
	// carryOn stays inside the machine: a transition was made, so look again.
	carryOn action = iota

	// These end a step. The record is saved first.
	rest
	lookSoon
	sleep

	// These only fetch something, so the record need not be saved for them.
	allocate
	allocatePlaceholder
	probe

	// These change the world. The record is saved first.
	submit
	kill
	collect
	remove
	deleteRequest
	stopRequest
)

func (a action) savesFirst() bool { return a != allocate && a != allocatePlaceholder && a != probe }

// rules are the machine's settings.
type rules struct {
	backoff  framework.ConflictBackoff
	exitSpec framework.ExitSpec
	// binary is the hash that this server submits with, or empty.
	binary string
	// binaryURL is the server from which an AM fetches that itself, or empty.
	binaryURL string
	// tls says that this server tells its applications how to trust it.
	tls    bool
	master zkstore.Master
	intN   func(n int) int
	places places.Places
}

// machine is one framework's state machine, for the length of one step. It does
// no I/O and reads no clock: next returns an action, and whoever performs it
// passes the result to the matching method.
//
//	FRAMEWORK_WAITING ─► APPLICATION_CREATED ─► _LAUNCHED ─► _WAITING ⇄ _RUNNING
//	     ▲     │ STOP            │ refused          └───────────┴──────────┤ ended, lost
//	     │     │                 └──────► APPLICATION_RETRIEVING_DIAGNOSTICS
//	     │     ▼                                         │ AM fenced, outcome read
//	     │   FRAMEWORK_COMPLETED ◄── APPLICATION_COMPLETED
//	     └─────┴─ new version                │ retry, new version
//	     └───────────────────────────────────┘
//
// A job stays in FRAMEWORK_WAITING until it is admitted. STOP, a new version and deletion do not cut
// across this. They set Ending in the private state, and the application then ends as any other does.
type machine struct {
	rules
	snapshot zkstore.Snapshot
	// parent describes the framework that the request names as its parent.
	parent cascadeState
	// resumed is the place of the outputs that the request goes on with, if any.
	resumed *outputs.Place

	// exists is false when there is neither a record nor a request to start one.
	exists  bool
	record  zkstore.Record
	status  *framework.Status
	private privateState

	observed
	// wakeAt goes with the action sleep.
	wakeAt int64
}

// observed is what the present step has learnt and done about the application. None
// of it is saved.
type observed struct {
	// report is nil until the RM has been asked.
	report *appReport
	// allocated says that this step got the application's id, so nobody can have
	// submitted it. killed says that this step has asked for its end.
	allocated, killed bool
	// held says that the job has not been admitted, and recalled that its admission is taken back.
	held, recalled bool
	// masterObstacle says why its AM is not replaced although the machine seems dead.
	masterObstacle string
	// largest is the largest container, as the RM said when it gave the id.
	largest yarn.Resource
	// graceLimit is nil unless the application is to end, and a user has limited its grace period.
	graceLimit *time.Duration
}

// appReport is the RM's answer about an application.
type appReport struct {
	yarn.Application
	// unknown says that the RM has no such application, and hadMaster that an AM of it has run nonetheless.
	unknown, hadMaster bool
	// rejected says that it failed without ever having an attempt.
	rejected bool
	// masterDiagnostics tell why the last AM failed, if that is news.
	masterDiagnostics string
}

func newMachine(r rules, snapshot zkstore.Snapshot, parent cascadeState) *machine {
	m := &machine{rules: r, snapshot: snapshot, parent: parent}
	m.status = &m.record.Status
	if snapshot.Record != nil {
		m.exists = true
		m.record = *snapshot.Record
		m.private = privateStateOf(snapshot.Record)
	}
	return m
}

// state returns the record to save.
func (m *machine) state() zkstore.Record {
	record := m.record
	record.Status.OutputDir = m.places.Name(record.Outputs)
	record.Private, _ = json.Marshal(m.private) // Numbers and strings always encode.
	return record
}

// finalState completes the record of a run whose request has gone, and whose application has
// ended. A run that would have gone on counts as stopped.
func (m *machine) finalState(now time.Time) *zkstore.Record {
	switch {
	case m.status.FrameworkState == framework.FrameworkCompleted:
		m.status.WaitingReason = ""
	case m.status.ExitCode == nil || m.private.RetryAt != 0:
		m.completeAsStopped(now)
	default:
		m.completeFramework(now)
	}
	return new(m.state())
}

// next makes every transition that needs no I/O, and says what must be done.
func (m *machine) next(now time.Time) action {
	if request := effectiveRequest(&m.snapshot); request != nil {
		demand := cascade(request.Descriptor.ParentFramework, cascadeStateOf(&m.snapshot), m.parent)
		// An invalid request is not rewritten; that would lose its author's edit.
		if demand == deleteRequest || demand == stopRequest && m.snapshot.Invalid == nil {
			return demand
		}
	}
	m.adopt(now)
	if !m.exists {
		return rest
	}
	for {
		m.choosePlace()
		if a := m.transition(now); a != carryOn {
			return a
		}
	}
}

// adopt takes the request into the record, and starts a record if there is none.
func (m *machine) adopt(now time.Time) {
	s := &m.snapshot
	if !m.exists && s.UID != "" {
		m.exists = true
		m.record = zkstore.Record{UID: s.UID, Outputs: m.resumed, Status: freshStatus(s.Name, s.Run, 0, now.UnixMilli())}
		m.private = privateState{}
	}
	if !m.exists || m.deleted() || m.private.Seen == s.RequestStat.Modified {
		return
	}
	m.private.Seen = s.RequestStat.Modified
	if s.Invalid != nil {
		m.status.RequestError = brief(s.Invalid.Err)
		return
	}
	if m.record.Request == nil {
		*m.status = freshStatus(s.Name, s.Run, s.Request.Descriptor.Version, cmp.Or(s.Request.FirstRequestTimestamp, now.UnixMilli()))
	}
	m.keepEarlierUploads(s.Request)
	m.record.Request = s.Request
	m.status.RequestError = ""
	if m.record.Live() && !m.outdated() {
		m.private.GraceSec = max(m.private.GraceSec, longestGraceSec(m.descriptor()))
	}
}

func (m *machine) transition(now time.Time) action {
	switch {
	case m.record.Live():
		return m.whileLive(now)
	case m.status.FrameworkState == framework.ApplicationRetrievingDiagnostics:
		return collect
	case m.deleted():
		return remove
	case m.record.Request == nil:
		return rest
	case m.outdated() || m.private.Ending == endingReplaced || m.missedUpdate():
		m.private.ShortAttempts = 0
		m.startAttempt(m.descriptor().Version, framework.RetryState{}, now)
		return carryOn
	case m.private.Ending == endingRecalled:
		m.startAttempt(m.status.FrameworkVersion, m.status.RetryState, now)
		return carryOn
	case m.status.FrameworkState == framework.FrameworkWaiting && m.stopped():
		return allocatePlaceholder
	case m.status.FrameworkState == framework.FrameworkWaiting && !m.held:
		return allocate
	case m.status.FrameworkState == framework.ApplicationCompleted:
		return m.afterApplication(now)
	}
	return rest
}

func (m *machine) afterApplication(now time.Time) action {
	exit, policy := m.status.ApplicationExit, m.descriptor().RetryPolicy
	code, class := ptr.Value(exit.ExitCode), ptr.Value(exit.ExitType)
	counters, retry := policy.Decide(m.status.RetryState, class)
	switch {
	case m.stopped() || code == framework.ExitAppStopFrameworkRequested:
		m.completeAsStopped(now)
		return carryOn
	case code == framework.ExitAppRMResyncLost:
		counters = m.status.RetryState.Count(class)
	case !retry || code == framework.ExitMaxRunTimeExceeded:
		m.completeFramework(now)
		return carryOn
	}
	if m.private.RetryAt == 0 {
		m.scheduleRetry(now)
		m.accountForNextAttempt(now)
	}
	m.wakeAt = m.private.RetryAt
	if now.UnixMilli() < m.wakeAt {
		m.status.WaitingReason = m.describeBackoff()
		return sleep
	}
	m.startAttempt(m.status.FrameworkVersion, counters, now)
	return carryOn
}

func (m *machine) startAttempt(version int, counters framework.RetryState, now time.Time) {
	m.accountForNextAttempt(now)
	status := freshStatus(m.snapshot.Name, m.record.Run(), version, m.status.FrameworkCreatedTimestamp)
	status.RetryState = counters
	status.Goodput = m.status.Goodput
	status.RequestError = m.status.RequestError
	*m.status = status
	m.private.attemptState = attemptState{}
	m.record.Attempt++
	m.record.Packed = nil
	m.observed = observed{}
	m.snapshot.Job = nil
}

func (m *machine) completeAsStopped(now time.Time) {
	m.status.ApplicationExit = m.exitSpec.ApplicationExit(framework.ExitAppStopFrameworkRequested, "")
	m.status.ApplicationCompletedTime = cmp.Or(m.status.ApplicationCompletedTime, new(now.UnixMilli()))
	m.settleUpdates()
	m.completeFramework(now)
}

func (m *machine) completeFramework(now time.Time) {
	m.status.FrameworkState = framework.FrameworkCompleted
	m.status.WaitingReason = ""
	m.status.FrameworkCompletedTimestamp = new(now.UnixMilli())
	m.status.Goodput = openAccount(m.status).Until(now.UnixMilli())
	m.private.attemptState = attemptState{}
}

func (m *machine) descriptor() *framework.Descriptor { return &m.record.Request.Descriptor }

func (m *machine) applicationID() string { return ptr.Value(m.status.ApplicationID) }

// deleted is true even if the name has since been given a new request.
func (m *machine) deleted() bool { return m.record.UID != m.snapshot.UID }

func (m *machine) outdated() bool { return m.descriptor().Version != m.status.FrameworkVersion }

func (m *machine) stopped() bool { return m.descriptor().ExecutionType == framework.Stop }

// reasonToEnd says why the record's application must end, given what its name now stands for.
func reasonToEnd(record *zkstore.Record, uid string, request *framework.Request) ending {
	switch {
	case record.UID != uid || request == nil:
		return endingDeleted
	case request.Descriptor.Version != record.Status.FrameworkVersion:
		return endingReplaced
	case request.Descriptor.ExecutionType == framework.Stop:
		return endingStopped
	}
	return ""
}

// noteSubmission records what this server is about to submit the application with.
func (m *machine) noteSubmission() {
	if m.allocated {
		m.private.TLS = m.tls
		m.private.Master = m.master
	}
	// Otherwise an earlier submission may yet arrive, so only what holds for both is kept.
	m.private.TLS = m.private.TLS && m.tls
	if m.private.Master != m.master {
		m.private.Master = ""
	}
	if m.binary != "" && !slices.Contains(m.private.Binaries, m.binary) {
		m.private.Binaries = append(m.private.Binaries, m.binary)
	}
}

func longestGraceSec(descriptor *framework.Descriptor) (longest int) {
	for _, role := range descriptor.TaskRoles {
		longest = max(longest, role.TaskService.GraceSec())
	}
	return longest
}
