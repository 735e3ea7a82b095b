package job_test

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/stacks"
)

// hangDriver is the driver's part for hangs and silence.
type hangDriver struct {
	requests []job.StacksRequest
	silence  *framework.Silence
	report   string
}

// doHang knows the commands about hangs and silence.
func (d *driver) doHang(command string, args []string) job.Event {
	switch command {
	case "lull": // CONTAINER AGE [HABIT]: its run has shown no progress for so long.
		lull := protocol.Lull{Age: d.duration(args[1])}
		if len(args) > 2 {
			lull.Habit = d.duration(args[2])
		}
		return d.report(args[0], protocol.Report{Phase: protocol.Running, PID: 1, Lull: lull})
	case "finishes": // CONTAINER HABIT: its run, which had that habit, exits with 0.
		return d.exit(args[0], protocol.Exit{Cause: protocol.Finished, Habit: d.duration(args[1])})
	case "stacks": // FUNCTION...: the oldest request is answered. Each task's rank is in a function, or "unheard".
		request := d.hangs.requests[0]
		d.hangs.requests = d.hangs.requests[1:]
		var found stacks.Gathering
		for i, task := range request.Tasks {
			if args[i] == "unheard" {
				found.AddUnread(stacks.Unheard, task.Process)
				continue
			}
			found.AddTask(task.Process, []protocol.Stack{{Part: protocol.RankStack, StackGroup: framework.StackGroup{
				Processes: []framework.Process{{PID: 1, Rank: &task.TaskIndex}},
				Frames:    []framework.Frame{{File: "train.py", Line: 7, Function: args[i]}},
			}}})
		}
		return job.StacksRead{ID: request.ID, Stacks: found.Stacks()}
	}
	d.t.Fatalf("there is no command %q", command)
	return nil
}

// actOnHangs tells of the saved flag and report, and of the requests for stacks.
func (d *driver) actOnHangs(ready job.Ready) {
	status := cmp.Or(d.stored.Status, &framework.JobStatus{})
	switch now, before := status.Silence, d.hangs.silence; {
	case now == nil && before != nil:
		d.say("save that the job is not silent")
	case now != nil && (before == nil || *now != *before):
		d.say("save that the job is silent since %.0f, with a habit of %g s", time.UnixMilli(now.SinceTimestamp).Sub(start).Seconds(), now.HabitSec)
	}
	if status.HangReport != d.hangs.report {
		for line := range strings.Lines(strings.ReplaceAll(status.HangReport, "\n\n", "\n")) {
			d.say("save report: %s", strings.TrimRight(line, "\n"))
		}
	}
	for _, request := range ready.ReadStacks {
		var containers []string
		for _, task := range request.Tasks {
			containers = append(containers, task.Container)
		}
		d.say("read the stacks of %s", strings.Join(containers, ", "))
	}
	if exit := ready.Finish; exit != nil && *exit.ExitCode == framework.ExitTaskHung && exit.TriggerTaskRoleName == nil {
		d.say("the exit names no task")
	}
	d.hangs = hangDriver{slices.Concat(d.hangs.requests, ready.ReadStacks), status.Silence, status.HangReport}
}
