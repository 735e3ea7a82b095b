package job

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// keptTailBytes is how much of a run's stderr its status and history keep.
const keptTailBytes = 4 << 10

func (e Reported) applyTo(j *Job) {
	t, report := j.containers.owners[e.Container], e.Report
	j.plugReported(e.Container, report)
	if t == nil || report.Serial < t.Detail.Allocation.serial {
		return
	}
	j.noteTiming(t, e)
	j.noteContact(t, report)
	if report.Phase == protocol.Idle || report.Run != t.Run || t.Detail.Want == "" || !hasLiveRun(t) {
		return
	}
	if isSpare(t) {
		j.spareReported(t, report)
		return
	}
	dateRun(t, e)
	if hasStarted(t) && report.FaultText != t.Detail.faultText {
		t.Detail.faultText = report.FaultText
		j.weighSightings(t)
	}
	if report.Exit == nil {
		j.noteActivity(t, report)
	}
	j.noteStandby(t, report.Standby)
	switch report.Phase {
	case protocol.Prepared:
		t.Detail.prepared = true
		j.tasks.Reindex(t)
	case protocol.Running:
		j.noteRunning(t, report)
	case protocol.Saving, protocol.Exited:
		if report.Exit != nil {
			j.exitReported(t, report)
		}
	}
}

func (j *Job) noteContact(t *task, report protocol.Report) {
	alloc := t.Detail.Allocation
	if alloc.awaitingReconnect() {
		j.renewCanaryTimeout(t)
	}
	if silence := j.now.Sub(alloc.lastContact); alloc.heard && silence > contactTimeout {
		j.logFor(t).Infof("The executor is heard again, after %s", silence.Truncate(time.Second))
	}
	alloc.heard = true
	alloc.lastContact = j.now
	alloc.serial = report.Serial
	t.LogPort = report.LogPort // The change of state or activity that follows saves it.
	alloc.listened = j.listen()
	if t.ConnectionLostCount != nil && *t.ConnectionLostCount > 0 {
		t.ConnectionLostCount = new(0)
		j.tasks.Update(t)
	}
	if report.IsolatedGPUs != nil && !alloc.isolated {
		j.noteIsolation(t, *report.IsolatedGPUs)
	}
	if report.Topology != "" && alloc.reportsTopology {
		alloc.reportsTopology = false
		if j.ready.Allocator.Topologies == nil {
			j.ready.Allocator.Topologies = map[string]string{}
		}
		j.ready.Allocator.Topologies[alloc.Host] = report.Topology
	}
}

func (j *Job) noteActivity(t *task, report protocol.Report) {
	if report.Activity == t.Activity && report.ActivitySource == t.ActivitySource {
		return
	}
	t.Activity = report.Activity
	t.ActivitySource = report.ActivitySource
	j.tasks.Update(t)
}

func (j *Job) noteRunning(t *task, report protocol.Report) {
	if t.Detail.RunningSince.IsZero() {
		t.Detail.RunningSince = j.now
	}
	if t.TaskState == framework.ContainerLaunched {
		t.PID = report.PID
		j.tasks.Transition(t, framework.ContainerRunning)
	}
	if report.Health != t.Health {
		t.Health = report.Health
		j.tasks.Update(t)
	}
	j.noteProgress(t, report)
	j.noteCommand(t, report)
}

// result is how a run ended.
type result struct {
	code        int
	diagnostics string
	stderrTail  string
	// at is the time of the exit, or 0 for now.
	at int64
	// ran is false if the command never started.
	ran bool
	// lost means that the container is gone, or is given up.
	lost bool
	// rank is the process that failed first, in a task of several.
	rank *int
	// excuse is set if the code is the machine's fault in place of the run's own.
	excuse *excuse
	// unsaved, leftOut and cutOff are those of protocol.Exit.
	unsaved, leftOut, cutOff string
}

// runExited reads an executor's account of the end of a run.
func (j *Job) runExited(t *task, exit protocol.Exit, pid int) {
	t.PID = cmp.Or(t.PID, pid)
	r := result{diagnostics: exit.Message, stderrTail: tail(exit.StderrTail, keptTailBytes), at: j.endOfRun(t).UnixMilli(), ran: t.PID != 0}
	r.unsaved = exit.Unsaved
	r.leftOut = exit.LeftOut
	r.cutOff = exit.CutOff
	switch exit.Cause {
	case protocol.Finished:
		r.code = exit.Code
		r.ran = true
		if exit.Code != 0 {
			r.diagnostics = fmt.Sprintf("Container id: %s\nExit code: %d", t.Detail.Allocation.Container.ID, exit.Code)
		}
		if stop := t.Detail.Stop; stop != nil && j.overrules(stop, t, exit.Code) {
			r.code = stop.Code
			r.diagnostics = stop.Message
			r.rank = stop.Rank
		} else {
			r.rank = exit.Rank
		}
	case protocol.Stopped:
		r.code = framework.ExitContainerKilledByAM
		if stop := t.Detail.Stop; stop != nil {
			r.code = stop.Code
			r.diagnostics = stop.Message
			r.rank = stop.Rank
		}
	case protocol.KeeperLost:
		r.code = framework.ExitExecutorLost
		r.ran = true
		if stop := t.Detail.Stop; stop != nil && j.overrules(stop, t, exit.Code) {
			r.code = stop.Code
			r.diagnostics = stop.Message
		}
	case protocol.Unhealthy:
		r.code = framework.ExitHealthCheckFailed
		r.ran = true
		if check := j.healthCheck(t); check != nil && check.HealthCheckFailureType == framework.NonTransientError {
			r.code = framework.ExitHealthCheckFatal
		}
	case protocol.PortsTaken:
		r.code = framework.ExitContainerPortConflict
		j.giveUpPorts(t, exit.Ports)
	case protocol.GPUTaken:
		r.code = framework.ExitContainerExpired
		j.giveUpGPUs(t, exit.Hold)
	case protocol.GPUQuarantined:
		r.code = framework.ExitContainerExpired
		j.refuseGPUs(t, t.Detail.Allocation.QuarantinedGPUs)
	case protocol.BadSpec:
		r.code = framework.ExitAMNonTransientException
	default:
		r.code = framework.ExitContainerNMLaunchFailed
		j.moveAway(t, "where it could not be started")
	}
	j.checkForMachineFault(t, exit.StderrTail, &r)
	j.runEnded(t, r)
	if r.excuse != nil {
		// Other tasks may have shown the same sign before it was suspected.
		for other := range j.tasks.In(started, j.plan.Roles...) {
			j.weighSightings(other)
		}
	}
}

// overrules is for a command that exited by itself while an order to stop was on its
// way. It reports whether the order counts as the cause anyway. Other ranks may have
// got the order sooner, and their stopping then made this one fail or exit.
func (j *Job) overrules(stop *stopOrder, t *task, code int) bool {
	if j.endOfRun(t).Before(stop.givenAt) {
		return false // The order was given only because the AM had yet to hear of the exit.
	}
	return stop.Code != framework.ExitGangRestarted && (code != 0 || j.plan.Gang.Restart.Has(t.TaskRoleName) && j.status.Outcome == nil)
}

// containerCompleted takes YARN's word that a container is gone.
func (j *Job) containerCompleted(status yarn.ContainerStatus) {
	j.plugLost(status.ID)
	if a := j.asks.granted[status.ID]; a != nil {
		j.withdraw(a.task)
	}
	t := j.containers.owners[status.ID]
	if t == nil {
		return
	}
	code := framework.ExitCodeOf(status.ExitStatus, status.Diagnostics)
	if j.Settings.Compat && (code == framework.ExitContainerKilledByNode || code == framework.ExitContainerLogsExceeded) {
		code = status.ExitStatus // FrameworkLauncher has no codes for these, and passes them on.
	}
	if code == framework.ExitSucceeded {
		// YARN saw the executor exit with 0, but no report of the command's exit came.
		// So nothing shows that the command succeeded.
		code = framework.ExitContainerAborted
	}
	j.loseContainer(t, code, status.Diagnostics)
}

func (e LaunchFailed) applyTo(j *Job) {
	j.plugLost(e.Container)
	// The NodeManager's reply may be lost though it started the executor. If that has
	// called, the launch did not fail.
	if t := j.containers.owners[e.Container]; t != nil && !t.Detail.Allocation.heard {
		j.loseContainer(t, framework.ExitContainerNMLaunchFailed, e.Err.Error())
	}
}

// endInLostContainer is loseContainer, once the timeline has come to the loss.
func (j *Job) endInLostContainer(t *task, code int, diagnostics string) {
	if e := t.Detail.exit; e != nil && e.saved { // Its run was over, and only waited its turn.
		alloc := t.Detail.Allocation
		alloc.Leaving = true
		j.runExited(t, e.Exit, t.PID)
		if t.Detail.Allocation != alloc {
			return
		}
	}
	if !hasLiveRun(t) {
		if t.Detail.Ending != nil && j.tasks.Holds(t) {
			j.moveAway(t, "where its container was lost")
		}
		j.deallocate(t)
		return
	}
	alloc := t.Detail.Allocation
	ran := hasStarted(t) && (t.PID != 0 || alloc.heard)
	if ran && code > 0 && !j.Settings.Compat { // FrameworkLauncher's clients look that status up in their exit spec.
		code, diagnostics = executorLost(code, diagnostics)
	}
	if stop := t.Detail.Stop; stop != nil && stop.Code != framework.ExitGangRestarted {
		code = stop.Code
		diagnostics = stop.Message
	}
	if code == framework.ExitContainerRMResyncLost || !ran && j.blameFor(t, code, ran) != blameNobody {
		j.moveAway(t, "where its container was lost")
	}
	j.runEnded(t, result{code: code, diagnostics: diagnostics, ran: ran, lost: true})
}

// runEnded records the end of a task's run, and decides what follows.
func (j *Job) runEnded(t *task, r result) {
	hadStarted := hasStarted(t)
	j.noteEnd(t, r)
	j.accountForOutputs(t, &r)
	if hadStarted {
		j.endSaving(t, r)
	}
	t.Activity = ""
	t.ActivitySource = ""
	exit := j.exitStatus(t, r)
	if r.ran || r.code == framework.ExitContainerNMLaunchFailed || r.code == framework.ExitAMNonTransientException {
		j.recordAttempt(t, exit, r.stderrTail)
	}
	j.logFor(t).WithField("exitCode", r.code).Info("The run ended")
	if hadStarted && j.plan.Gang.Barrier.Has(t.TaskRoleName) {
		j.hangs.gangExitAt = j.now
	}

	d := &t.Detail
	d.Want = protocol.Stop
	d.Stop = nil
	d.prepared = false
	d.queued = nil
	d.exit = nil
	d.faultText = ""
	d.silentSince = time.Time{}
	d.lull = lull{}
	switch {
	case !j.tasks.Holds(t):
		j.forgetDropped(t)
		return
	case j.status.Outcome != nil && r.code != framework.ExitSucceeded:
		// The API shows such a task as stopped with its application.
		d.Halted = true
		j.tasks.Update(t)
		return
	}
	t.ContainerStatus = exit
	d.Ending = &ending{Blame: j.blameFor(t, r.code, r.ran), Ran: r.ran, Lost: r.lost, Excuse: r.excuse, JobAge: j.endOfRun(t).Sub(j.state.StartedAt)}
	j.tasks.Transition(t, framework.ContainerCompleted)
	if r.lost {
		j.deallocate(t)
	}
	switch {
	case j.status.Outcome != nil:
		j.complete(t)
	case hadStarted && j.plan.Gang.Restart.Has(t.TaskRoleName):
		j.memberEnded(t)
	default:
		j.retryOrComplete(t)
	}
}

func (j *Job) exitStatus(t *task, r result) framework.ContainerStatus {
	status, info := t.ContainerStatus, j.Settings.ExitSpec.Lookup(r.code)
	status.ExitCode = &r.code
	status.ExitType = &info.Type
	status.ExitRank = r.rank
	status.CompletedTimestamp = new(cmp.Or(r.at, j.now.UnixMilli()))
	if info.Description != "" {
		status.ExitDescription = &info.Description
	}
	diagnostics := tail(r.diagnostics, 2*keptTailBytes)
	if diagnostics != "" && r.stderrTail != "" {
		diagnostics += protocol.StderrHeading + r.stderrTail
	}
	if diagnostics != "" || r.code == framework.ExitSucceeded {
		status.ExitDiagnostics = &diagnostics
	}
	return status
}

func (j *Job) recordAttempt(t *task, exit framework.ContainerStatus, stderrTail string) {
	j.ready.Save.History = append(j.ready.Save.History, framework.TaskAttempt{
		FrameworkAttempt: j.FrameworkAttempt,
		TaskRoleName:     t.TaskRoleName,
		TaskIndex:        t.TaskIndex,
		Attempt:          t.Attempt,
		ServiceVersion:   t.TaskServiceStatus.ServiceVersion,
		ContainerStatus:  exit,
		StderrTail:       stderrTail,
	})
}

// tail returns at most the last n bytes of text, starting at a whole character.
func tail(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[len(text)-n:], "")
}
