package job

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/signs"
)

// Any program can print that its GPU is broken. So a sign in stderr only raises a
// suspicion: the hardware is set aside, and the task is tried elsewhere for free.
//
//	          ┌─► upheld    the task ran on without the sign; the quarantine stays
//	  open ───┼─► untested  there is nowhere else to try, or the application ended first
//	          └─► refuted   the job showed the sign on other hardware, or again where
//	                        there is no other; from then on the sign is the job's own
//
// Only an open or upheld suspicion has a quarantine, and any can still be refuted: by a
// run that has ended or one that goes on, and by a later run of the job's name.

const (
	// maxSuspicions bounds what a job remembers.
	maxSuspicions = 64
	// secondTryWait is how long an open suspicion may keep other jobs off its hardware
	// while no second try runs.
	secondTryWait = time.Minute
)

type verdict string

const (
	stillOpen verdict = ""
	upheld    verdict = "upheld"
	untested  verdict = "untested"
	refuted   verdict = "refuted"
)

// suspicion is one sign that one run has shown.
type suspicion struct {
	// Evidence names it in the ledger.
	Evidence string `json:"evidence"`
	Sign     string `json:"sign"`
	Task     string `json:"task"`
	Host     string `json:"host"`
	// GPUs is empty if the whole node is suspected.
	GPUs framework.GPUSet `json:"gpus,omitempty"`
	// Generation is set for a gang's member, and is the same for those that ran together.
	Generation string        `json:"generation,omitempty"`
	Lasted     time.Duration `json:"lasted"`
	// Irreplaceable says that the job could not run without this hardware.
	Irreplaceable bool    `json:"irreplaceable,omitempty"`
	Verdict       verdict `json:"verdict,omitempty"`
	// Raised is when the run ended. Lapsed matters while it is open: see lapseUntried.
	Raised time.Time `json:"raised,omitzero"`
	Lapsed bool      `json:"lapsed,omitempty"`
}

// standing is what the ledger is to make of its quarantine.
func (s suspicion) standing() ledger.Standing {
	switch {
	case s.Verdict == upheld:
		return ledger.Upheld
	case s.Verdict != stillOpen:
		return ledger.Lifted
	case s.Lapsed:
		return ledger.Lapsed
	}
	return ledger.OnTrial
}

// lastingState is what the AM stores for the job's later attempts too.
type lastingState struct {
	Suspicions []suspicion `json:"suspicions,omitempty"`
}

// checkForMachineFault weighs the stderr of a run that has ended. If that points at the
// hardware in a way that the job has not disproved, the failure becomes the machine's.
func (j *Job) checkForMachineFault(t *task, stderr string, r *result) {
	if !r.ran || !mayBeHardware(r.code) && len(j.lasting.Suspicions) == 0 {
		return
	}
	found := j.faults.Find(stderr, *t.GPUs != 0)
	fresh := j.refuteWith(t, found)
	switch {
	case len(fresh) == 0 && (len(found) == 0 || r.code == framework.ExitSucceeded):
		j.uphold(t, r.code)
	case !mayBeHardware(r.code):
	case len(fresh) == 0:
		r.diagnostics += "\n" + ownFailure
	case t.Detail.MachineFailures < maxMachineFailures || j.ranLong(t):
		j.blameHardware(t, fresh, r)
	}
}

// weighSightings lets what a live run has printed refute suspicions. It raises none, since
// the run may yet succeed.
func (j *Job) weighSightings(t *task) {
	if t.Detail.faultText != "" && len(j.lasting.Suspicions) > 0 {
		j.refuteWith(t, j.faults.Find(t.Detail.faultText, *t.GPUs != 0))
	}
}

// refuteWith refutes what the signs of a task's run disprove, and returns its other signs.
func (j *Job) refuteWith(t *task, found []signs.Sign) (fresh []signs.Sign) {
	for _, shown := range found {
		if j.refutes(j.suspicionOf(t, shown)) {
			j.refute(shown.Key())
		} else {
			fresh = append(fresh, shown)
		}
	}
	return fresh
}

const ownFailure = "Its stderr points at the hardware, but did so on another try too, so the failure counts as the job's own."

// mayBeHardware is true of a command's own failures, and of the codes of a run that
// had to be stopped: a process that has lost its GPU often says so and then hangs.
func mayBeHardware(code int) bool {
	switch code {
	case framework.ExitGangRestarted, framework.ExitTaskHung, framework.ExitHealthCheckFailed, framework.ExitHealthCheckFatal:
		return true
	}
	return code > 0
}

func (j *Job) suspicionOf(t *task, shown signs.Sign) suspicion {
	alloc := t.Detail.Allocation
	s := suspicion{
		Evidence: alloc.Container.ID + " " + shown.Key(), Sign: shown.Key(), Task: name(t), Host: alloc.Host, Lasted: j.runLength(t),
		Raised: j.now,
	}
	if !shown.Node {
		s.GPUs = *t.GPUs
	}
	if j.plan.Gang.Restart.Has(t.TaskRoleName) {
		s.Generation = fmt.Sprintf("%d.%d", j.FrameworkAttempt, j.status.RestartCount)
	}
	return s
}

// refutes reports whether a sign, with those that came before it, is shown to be the job's own.
func (j *Job) refutes(latest suspicion) bool {
	return slices.ContainsFunc(j.lasting.Suspicions, func(earlier suspicion) bool {
		sameHost := earlier.Host == latest.Host
		switch {
		case earlier.Sign != latest.Sign:
			return false
		case earlier.Verdict == refuted:
			return true
		case sameHost && latest.Generation != "" && latest.Generation == earlier.Generation:
			// One broken GPU or link can make every rank on its node complain.
			return false
		case latest.Lasted > max(2*earlier.Lasted, j.Settings.QuarantineFor):
			// The job got far past the earlier failure, and a long job meets more than one real fault.
			return false
		}
		return earlier.Irreplaceable || !sameHost || earlier.GPUs != 0 && earlier.GPUs&latest.GPUs == 0
	})
}

func (j *Job) blameHardware(t *task, found []signs.Sign, r *result) {
	r.excuse = &excuse{Code: r.code}
	r.diagnostics = fmt.Sprintf("The run ended with %d on %s, and its stderr points at the machine: %s", r.code, t.Detail.Allocation.Host, found[0].Excerpt)
	r.code = framework.ExitMachineFault
	j.moveAway(t, "where the hardware failed")
	if !j.tasks.Holds(t) || j.status.Outcome != nil {
		return // No second try will test the signs.
	}
	needs := []GangPart{{j.taskRequest(t, 0), 1}}
	if j.plan.Gang.Barrier.Has(t.TaskRoleName) {
		needs = j.leastParts(j.admitted(j.plan.Gang.Barrier))
	}
	for _, shown := range found {
		s := j.suspicionOf(t, shown)
		j.remember(s)
		r.excuse.Signs = append(r.excuse.Signs, s.Sign)
		prefix := fmt.Sprintf("task %s of %s: ", s.Task, j.Framework)
		j.ready.Allocator.Quarantines = append(j.ready.Allocator.Quarantines, Quarantine{
			Evidence: s.Evidence, Host: s.Host, GPUs: s.GPUs, Reason: prefix + shown.Text, FullReason: prefix + shown.Quote,
			Sighting: ledger.Sighting{Framework: j.Framework, User: j.descriptor.User.Name, Sign: s.Sign, Lasted: s.Lasted},
			Needs:    needs, Constraints: j.constraints(),
		})
	}
}

// remember makes room by forgetting the oldest suspicion that is not refuted. If that
// is still open, its quarantine ends with the application.
func (j *Job) remember(s suspicion) {
	if len(j.lasting.Suspicions) >= maxSuspicions {
		oldest := max(0, slices.IndexFunc(j.lasting.Suspicions, func(s suspicion) bool { return s.Verdict != refuted }))
		j.lasting.Suspicions = slices.Delete(j.lasting.Suspicions, oldest, oldest+1)
	}
	j.lasting.Suspicions = append(j.lasting.Suspicions, s)
	j.changed = true
}

// uphold confirms a task's open suspicions after a run that showed no sign. A run that
// was stopped from outside must have got well past the point where the earlier one failed.
func (j *Job) uphold(t *task, code int) {
	ended := code == framework.ExitSucceeded || mayBeHardware(code)
	j.judge(upheld, func(s suspicion) bool {
		return s.Verdict == stillOpen && s.Task == name(t) && (ended || j.runLength(t) > 2*s.Lasted)
	})
}

// refute makes a sign the job's own.
func (j *Job) refute(key string) {
	if !j.judge(refuted, func(s suspicion) bool { return s.Sign == key }) {
		return
	}
	j.Log.Warnf("The job shows %q wherever it runs, so its quarantines for that are lifted, and such failures are its own", key)
	if j.state.Restarting == nil {
		return
	}
	for _, role := range j.plan.Gang.Restart {
		for _, t := range j.tasks.Tasks(role) {
			j.withdrawExcuse(t, key)
		}
	}
}

// withdrawExcuse is for a member that has ended and waits for the rest of its gang. If
// only the refuted sign excused it, it gets its own exit code back, and may have to pay.
func (j *Job) withdrawExcuse(t *task, key string) {
	end := t.Detail.Ending
	if end == nil || end.Excuse == nil || !slices.Contains(end.Excuse.Signs, key) {
		return
	}
	end.Excuse.Signs = slices.DeleteFunc(end.Excuse.Signs, func(other string) bool { return other == key })
	if len(end.Excuse.Signs) == 0 {
		own := result{code: end.Excuse.Code, diagnostics: ownFailure + "\n" + *t.ExitDiagnostics, at: *t.CompletedTimestamp, rank: t.ExitRank}
		t.ExitDescription = nil
		t.ContainerStatus = j.exitStatus(t, own)
		end.Blame = j.blameFor(t, own.code, end.Ran)
		end.Excuse = nil
	}
	j.tasks.Update(t)
}

// lapseUntried lets other jobs have suspected hardware while the second try is kept waiting,
// since a busy cluster may keep it for hours. The job itself stays off that hardware, where a
// real fault would use up its free tries.
func (j *Job) lapseUntried() {
	for i := range j.lasting.Suspicions {
		s := &j.lasting.Suspicions[i]
		if s.Verdict != stillOpen {
			continue
		}
		lapsed := !j.isRunning(s.Task) && j.due(s.Raised.Add(secondTryWait))
		if lapsed != s.Lapsed {
			s.Lapsed = lapsed
			j.sendVerdict(*s)
			j.changed = true
		}
	}
}

// isRunning reports whether the task of that name has been told to start, or its elastic role runs without it.
func (j *Job) isRunning(taskName string) bool {
	role, number, _ := strings.Cut(taskName, "/")
	index, _ := strconv.Atoi(number)
	t := j.tasks.Task(role, index)
	if t == nil {
		return slices.Contains(j.elasticRoles, role) && j.tasks.Count(started, role) > 0
	}
	return hasStarted(t)
}

// closeSuspicions lifts the quarantines that no run is left to test.
func (j *Job) closeSuspicions() {
	j.judge(untested, func(s suspicion) bool { return s.Verdict == stillOpen })
}

func (evidence Irreplaceable) applyTo(j *Job) {
	for i := range j.lasting.Suspicions {
		if s := &j.lasting.Suspicions[i]; s.Evidence == string(evidence) {
			s.Irreplaceable = true
			j.changed = true
		}
	}
	j.judge(untested, func(s suspicion) bool { return s.Irreplaceable && s.Verdict == stillOpen })
}

// judge gives the matching suspicions a verdict, and reports whether that is new for any.
func (j *Job) judge(v verdict, matches func(suspicion) bool) (changed bool) {
	for i := range j.lasting.Suspicions {
		if s := &j.lasting.Suspicions[i]; s.Verdict != v && matches(*s) {
			s.Verdict = v
			j.sendVerdict(*s)
			j.changed = true
			changed = true
		}
	}
	return changed
}

func (j *Job) sendVerdict(s suspicion) {
	j.ready.Allocator.Verdicts = append(j.ready.Allocator.Verdicts, Verdict{Evidence: s.Evidence, Standing: s.standing()})
	j.unrecordedVerdicts++
}

func (count VerdictsRecorded) applyTo(j *Job) { j.unrecordedVerdicts -= int(count) }

// resumeSuspicions repeats the verdicts, which the last AM may have saved and not recorded.
func (j *Job) resumeSuspicions() {
	for _, s := range j.lasting.Suspicions {
		j.sendVerdict(s)
	}
}

// inheritSuspicions takes on the quarantines that earlier runs of the job's name and user
// have left, so that this run can refute them.
func (j *Job) inheritSuspicions(quarantines []ledger.Quarantine) {
	for _, q := range quarantines {
		seen := q.Sighting
		ours := seen.Framework == j.Framework && seen.User == j.descriptor.User.Name
		known := slices.ContainsFunc(j.lasting.Suspicions, func(s suspicion) bool { return s.Evidence == q.Evidence })
		if ours && !known && q.OnTrialIn == "" {
			j.remember(suspicion{Evidence: q.Evidence, Sign: seen.Sign, Host: q.Node, GPUs: q.GPUs, Lasted: seen.Lasted, Verdict: upheld})
		}
	}
}
