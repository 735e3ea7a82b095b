package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

const (
	// progressPause is the least time between two lines that differ only in their numbers.
	progressPause    = 5 * time.Second
	masterStartDelay = 3 * time.Second
	// ending is shown only in the live line. Elsewhere the result follows at once.
	ending = "ending"
)

// progress tells how a job is doing: on a terminal in a live line, and
// elsewhere in a line for each change that matters.
type progress struct {
	session *session
	name    string
	began   time.Time
	// said is the last line, and kind that line less its numbers.
	said, kind string
	saidAt     time.Time
	// halt is what was last said of a halted update.
	halt string
	// hangReport is the last that was shown, or was there before the watch began.
	hangReport string
	// silent says that the job's present silence has been told of.
	silent bool
	// attempts are the last that were seen of each task, in frameworkAttempt.
	attempts         map[taskID]int
	frameworkAttempt int
}

func newProgress(s *session, name string) *progress {
	return &progress{session: s, name: name, began: time.Now()}
}

func (p *progress) show(now client.Snapshot) {
	console := p.session.app.console
	// Every new application waits a few heartbeats for its AM. That reason is not worth showing.
	if now.Status.ApplicationID != nil && len(now.Tasks) == 0 && jobPhase(now.Summary) == waiting && time.Since(p.began) < masterStartDelay {
		now.Status.WaitingReason = ""
	}
	if halt := haltedUpdate(now); halt != p.halt {
		p.halt = halt
		if halt != "" {
			console.tell(yellow, p.name+": ", halt)
		}
	}
	silence := describeSilence(now.Summary)
	if silence != "" && !p.silent {
		console.tell(yellow, p.name+": ", "it may hang: "+silence)
	}
	p.silent = silence != ""
	p.session.followOutputWarning(now.Status.OutputWarning)
	line := describeProgress(now)
	if console.err.terminal {
		elapsed := time.Since(time.UnixMilli(now.Summary.FirstRequestTimestamp)).Truncate(time.Second)
		console.setStatus(fmt.Sprintf("%s [%v] %s", p.name, max(elapsed, 0), line))
		return
	}
	kind := strings.Join(strings.FieldsFunc(line, unicode.IsDigit), "")
	if line != ending && (kind != p.kind || line != p.said && time.Since(p.saidAt) > progressPause) {
		console.say("%s: %s", p.name, line)
		p.said = line
		p.kind = kind
		p.saidAt = time.Now()
	}
}

// taskCounts counts a job's tasks.
type taskCounts struct{ total, starting, running, done int }

func countTasks(roles ...client.RoleCounts) (t taskCounts) {
	for _, role := range roles {
		t.total += role.Size()
		t.starting += role.States[framework.ContainerAllocated] + role.States[framework.ContainerLaunched]
		t.running += role.States[framework.ContainerRunning]
		t.done += role.States[framework.TaskCompleted]
	}
	return t
}

func (t taskCounts) started() bool { return t.total > 0 && t.running+t.done >= t.total }

func describeProgress(now client.Snapshot) string {
	t, reason := countTasks(now.Roles...), oneLine(now.Status.WaitingReason)
	switch phase := jobPhase(now.Summary); {
	case phase == deleting:
		return deleting.text
	case now.Summary.ExecutionType == framework.Stop:
		return "stopping"
	case phase == retrying && reason != "":
		return "retrying: " + reason
	case phase == stopping || phase == retrying:
		return ending
	case len(now.Tasks) == 0 && phase == waiting && isRoutine(reason):
		return "starting the ApplicationMaster"
	case t.started() && t.running == 0:
		return ending
	case t.started() && reason != "":
		return reason
	case t.started():
		return strings.TrimSuffix(fmt.Sprintf("running %s, %d done", plural(t.running, "task"), t.done), ", 0 done")
	case reason != "" && t.running > 0:
		return fmt.Sprintf("%d of %d tasks running, and the rest waiting: %s", t.running, t.total, reason)
	case reason != "" && t.starting+t.done >= t.total:
		return "starting: " + reason
	case reason != "":
		return "waiting: " + reason
	}
	return fmt.Sprintf("starting, %d of %s running", t.running, plural(t.total, "task"))
}

// isRoutine reports whether YARN's diagnostics only tell the usual steps of a start.
func isRoutine(reason string) bool {
	return reason == "" || slices.ContainsFunc([]string{"Scheduler has assigned", "AM container is launched"},
		func(step string) bool { return strings.Contains(reason, step) })
}

// showRetries tells why each attempt since the last snapshot has ended.
func (p *progress) showRetries(ctx context.Context, now client.Snapshot) {
	first, beforeFramework := p.attempts == nil, p.frameworkAttempt
	if first || now.FrameworkAttempt != beforeFramework {
		p.attempts = map[taskID]int{}
	}
	if first {
		p.hangReport = now.Status.HangReport
	}
	p.frameworkAttempt = now.FrameworkAttempt
	retried := map[taskID][2]int{}
	for _, task := range now.Tasks {
		if id := idOf(task); task.Attempt > p.attempts[id] {
			retried[id] = [2]int{p.attempts[id], task.Attempt}
			p.attempts[id] = task.Attempt
		}
	}
	if first || len(retried) == 0 && now.FrameworkAttempt == beforeFramework {
		return
	}
	history, _ := p.session.api().History(ctx, nameOfRun(now.Status), client.HistoryOptions{Limit: 4 * maxFollowed}) // A failure only loses these messages.
	console := p.session.app.console
	for _, past := range history.Frameworks {
		if past.Attempt >= beforeFramework && past.Attempt < now.FrameworkAttempt {
			console.tell(yellow, p.name+": ", "starting again after "+describeExit(past.ExitCode, past.ExitDescription))
		}
	}
	for _, past := range history.Tasks {
		id := taskID{past.TaskRoleName, past.TaskIndex}
		within := past.Attempt >= retried[id][0] && past.Attempt < retried[id][1]
		if within && past.FrameworkAttempt == now.FrameworkAttempt && ptr.Value(past.ExitCode) != framework.ExitGangRestarted && !hungWithItsGang(past) {
			console.tell(yellow, p.name+": ", fmt.Sprintf("retrying %s after %s", id.withRank(past.ExitRank), describeExit(past.ExitCode, past.ExitDescription)))
		}
	}
	if report := now.Status.HangReport; report != p.hangReport && report != "" {
		p.hangReport = report
		console.tell(yellow, p.name+": ", "retrying after a hang\n"+indent(report))
	}
}

// reportResult tells how a job ended, and returns the exit status that passes that on.
func (s *session) reportResult(ctx context.Context, last client.Snapshot, shown *follower) error {
	status, phase := last.Status, jobPhase(last.Summary)
	verdict := " after " + formatElapsed(last.Summary.FirstRequestTimestamp, status.FrameworkCompletedTimestamp)
	if phase == failed {
		verdict += ": " + s.describeFailure(ctx, status, shown)
	}
	s.sayOutputs(status)
	s.app.console.tell(phase.tone, status.FrameworkName+" "+phase.text, verdict)
	if hint := resumeHint(last.Summary); hint != "" {
		s.app.console.say("%s.", hint)
	}
	if err := s.app.print(last, ""); err != nil || phase == succeeded {
		return err
	}
	if code := ptr.Value(status.ExitCode); code > 0 && code < 256 {
		return exitError{status: code}
	}
	return exitError{status: exitFailure}
}

// describeFailure says why a job failed. It leaves out the failed task's last output
// if that has just been shown.
func (s *session) describeFailure(ctx context.Context, status framework.Status, shown *follower) string {
	text := describeExit(status.ExitCode, status.ExitDescription)
	details := ptr.Value(status.ExitDiagnostics)
	if status.TriggerTaskRoleName != nil && status.TriggerTaskIndex != nil {
		id := taskID{*status.TriggerTaskRoleName, *status.TriggerTaskIndex}
		text = fmt.Sprintf("task %s ended with %s", id.withRank(status.TriggerRank), text)
		tasks, _ := s.api().Tasks(ctx, nameOfRun(status), client.TaskOptions{Role: id.role, Offset: id.index, Limit: 1})
		if at := slices.IndexFunc(tasks.Tasks, func(task framework.TaskStatus) bool { return idOf(task) == id }); at >= 0 && tasks.Tasks[at].Host != nil {
			text += " on " + *tasks.Tasks[at].Host
		}
		if shown != nil && shown.cursors[id] != nil && ptr.Value(status.ExitCode) > 0 {
			details = ""
		}
	}
	if details != "" {
		text += "\n" + indent(excerptOfDiagnostics(status))
	}
	return text
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	if len(lines) > n {
		lines = slices.Concat(lines[:1], []string{"…"}, lines[len(lines)-n+2:])
	}
	return strings.Join(lines, "\n")
}
