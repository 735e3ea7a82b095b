package job_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/requestmanager"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// driver turns a scenario's commands into events, and each Ready into text. It
// keeps what was saved, and answers for the allocator, which always finds room.
type driver struct {
	t          *testing.T
	job        *job.Job
	now        time.Time
	attempt    int
	masterHost string
	out        strings.Builder
	later      []job.Event

	hangs hangDriver

	outputStore *outputs.Place
	torn        bool
	// irreplaceable refuses every quarantine, and firstGPU is each container's lowest GPU.
	irreplaceable bool
	firstGPU      map[string]int
	// quarantines are those that a new AM finds.
	quarantines []ledger.Quarantine
	listsAll    bool
	// full says that there is no room for any ask.
	full bool
	// room is for spares, and spareAsks are their open asks.
	room      int
	spareAsks []int64
	probes    bool
	// quarantined are the GPUs that leases find in quarantine, and plugAsks the open asks for plugs.
	quarantined framework.GPUSet
	plugAsks    []yarn.Ask

	request requestmanager.Change
	stored  zkstore.Job
	tasks   map[string]zkstore.Task
	// asks has the last ask of each task, and orders the last order of each live container.
	asks    map[string]int64
	orders  map[string]protocol.Order
	reports map[string]protocol.Report
	// Containers are named c1, c2 and so on, and ports count up from 2001.
	containers, ports int
	serial            int64
}

func newDriver(t *testing.T) *driver {
	return &driver{t: t, now: start, ports: 2000, firstGPU: map[string]int{}, tasks: map[string]zkstore.Task{}, asks: map[string]int64{}, orders: map[string]protocol.Order{}}
}

// play runs a line's commands, which ";" separates, as one step.
func (d *driver) play(line, descriptor string) string {
	d.out.Reset()
	var events []job.Event
	for command := range strings.SplitSeq(line, ";") {
		if event := d.do(strings.Fields(command), descriptor); event != nil {
			events = append(events, event)
		}
	}
	if d.job != nil {
		d.step(events...)
	}
	return d.out.String()
}

func (d *driver) do(words []string, descriptor string) job.Event {
	switch command, args := words[0], words[1:]; command {
	case "request", "submit": // The user makes or edits the job, by the raw route or by Submit.
		decoded, _, err := framework.Decode[framework.Descriptor]([]byte(descriptor), framework.YAML)
		must.Succeed(d.t, err)
		updates := cmp.Or(d.request.Request, &framework.Request{}).Update
		if command == "submit" {
			updates++
		}
		d.request.Request = &framework.Request{Descriptor: decoded, Update: updates}
		if d.job == nil {
			return d.do([]string{"restart"}, "")
		}
		return job.RequestChanged(d.request)
	case "restart": // CONTAINER...: a new AM starts, and the RM lists these containers.
		d.restart(args)
	case "embedded": // From the next AM on, the RM knows of every container that runs.
		d.listsAll = true
	case "then": // COMMAND: it happens together with the allocator's next answers.
		d.later = append(d.later, d.do(args, descriptor))
	case "stop": // [GRACE]
		change := job.RequestChanged{Withdrawn: "a stop was requested"}
		if len(args) > 0 {
			change.GraceLimit = new(d.duration(args[0]))
		}
		return change
	case "migrate": // CONTAINER
		return job.RequestChanged{Migrations: map[string]framework.Migration{args[0]: {}}}
	case "wait": // DURATION
		d.wait(must.Get(time.ParseDuration(args[0]))(d.t))
	case "down": // DURATION: time passes with no AM.
		d.now = d.now.Add(d.duration(args[0]))
	case "retry": // The application has ended, and the framework's next attempt starts.
		d.stored = zkstore.Job{Lasting: d.stored.Lasting}
		d.tasks = map[string]zkstore.Task{}
		d.restart(nil)
	case "left": // NAME USER HOST SIGN...: an earlier run has left GPU 0 of the host in quarantine.
		seen := ledger.Sighting{Framework: args[0], User: args[1], Sign: strings.Join(args[3:], " ")}
		d.quarantines = append(d.quarantines, ledger.Quarantine{Node: args[2], GPUs: 1, Evidence: args[0] + " of " + args[1], Sighting: seen})
	case "irreplaceable": // From now on the job has no other hardware.
		d.irreplaceable = true
	case "works": // CONTAINER DURATION: its executor keeps reporting for so long.
		for end := d.now.Add(d.duration(args[1])); d.now.Before(end); {
			d.step(d.do([]string{"running", args[0]}, ""))
			d.wait(30 * time.Second)
		}
	case "grant": // TASK HOST [GPU]
		d.containers++
		if args[0] == "spare" {
			d.asks["spare"] = d.spareAsks[0]
			d.spareAsks = d.spareAsks[1:]
		}
		if len(args) > 2 {
			d.firstGPU[fmt.Sprint("c", d.containers)] = d.number(args[2])
		}
		return job.RMReplied{Granted: []yarn.Container{{ID: fmt.Sprint("c", d.containers), AskID: d.asks[args[0]], Host: args[1]}}}
	case "full": // Every later ask is made so that YARN makes room.
		d.full = true
	case "room": // COUNT: so many more spares find room. They are granted as "spare".
		d.room = d.number(args[0])
		return job.CapacityFreed{}
	case "recall": // CONTAINER...
		var reviewed job.LoansReviewed
		for _, container := range args {
			reviewed.Recalled = append(reviewed.Recalled, ledger.Loan{Container: container, RecalledFor: "guest"})
		}
		return reviewed
	case "on": // HOST: the next AM runs there.
		d.masterHost = args[0]
	case "probes": // From the next AM on, nodes are probed.
		d.probes = true
	case "aside": // The last ask that was made for that stands aside.
		return job.AsksProposed{{Ask: d.asks[args[0]], Recheck: time.Minute}}
	case "quarantined": // GPU: every later lease finds it in quarantine.
		d.quarantined = framework.GPUsOf(d.number(args[0]))
	case "plug": // The oldest ask for a plug is granted.
		d.containers++
		ask := d.plugAsks[0]
		d.plugAsks = d.plugAsks[1:]
		return job.RMReplied{Granted: []yarn.Container{{ID: fmt.Sprint("c", d.containers), AskID: ask.ID, Host: ask.Hosts[0].Name}}}
	case "handed": // CONTAINER GPU...: its executor finds that the NodeManager has chosen these.
		report := protocol.Report{Phase: protocol.Prepared, IsolatedGPUs: new(framework.GPUSet)}
		for _, gpu := range args[1:] {
			*report.IsolatedGPUs |= framework.GPUsOf(d.number(gpu))
		}
		if report.IsolatedGPUs.Overlaps(d.orders[args[0]].Spec.QuarantinedGPUs) {
			report.Phase = protocol.Exited
			report.Exit = &protocol.Exit{Cause: protocol.GPUQuarantined, Timestamp: d.now.UnixMilli()}
		}
		return d.report(args[0], report)
	case "preempt": // CONTAINER
		return job.RMReplied{Preempting: args}
	case "completed": // CONTAINER STATUS DIAGNOSTICS...: YARN says that the container is gone.
		return job.RMReplied{Completed: []yarn.ContainerStatus{{ID: args[0], ExitStatus: d.number(args[1]), Diagnostics: strings.Join(args[2:], " ")}}}
	case "prepared": // CONTAINER, here and below: its executor reports.
		return d.report(args[0], protocol.Report{Phase: protocol.Prepared})
	case "running":
		return d.report(args[0], protocol.Report{Phase: protocol.Running, PID: 1})
	case "prints": // CONTAINER TEXT...
		return d.report(args[0], protocol.Report{Phase: protocol.Running, PID: 1, FaultText: strings.Join(args[1:], " ")})
	case "mute": // It answers no roll call until it reports again.
		delete(d.reports, args[0])
	case "silent":
		return d.report(args[0], protocol.Report{Phase: protocol.Running, PID: 1, SilentSince: d.now.UnixMilli()})
	case "exit": // CONTAINER CODE STDERR...
		return d.exit(args[0], protocol.Exit{Cause: protocol.Finished, Code: d.number(args[1]), StderrTail: strings.ReplaceAll(strings.Join(args[2:], " "), `\n`, "\n")})
	case "orphaned": // CONTAINER: its command has died with its keeper.
		return d.report(args[0], protocol.Report{Phase: protocol.Exited, Exit: &protocol.Exit{Cause: protocol.KeeperLost, Code: 137, Timestamp: d.now.UnixMilli()}})
	case "unstarted": // CONTAINER CAUSE: its set-up has failed.
		return d.report(args[0], protocol.Report{Phase: protocol.Exited, Exit: &protocol.Exit{Cause: protocol.Cause(args[1]), Timestamp: d.now.UnixMilli()}})
	case "exited", "stamped": // CONTAINER CODE AGE: it exited so long ago, by its monotonic or its wall clock.
		age := d.duration(args[2])
		exit := &protocol.Exit{Cause: protocol.Finished, Code: d.number(args[1]), Timestamp: d.now.Add(-age).UnixMilli()}
		report := protocol.Report{Phase: protocol.Exited, PID: 1, Exit: exit}
		if command == "exited" {
			exit.Timestamp = d.now.Add(age).UnixMilli() // Its wall clock would mislead.
			report.Timing = &protocol.Timing{ExitAge: age, Overdue: age}
		}
		return d.report(args[0], report)
	case "saving": // CONTAINER CODE
		return d.report(args[0], protocol.Report{Phase: protocol.Saving, PID: 1, Exit: &protocol.Exit{Cause: protocol.Finished, Code: d.number(args[1])}})
	case "unsaved": // CONTAINER CODE REASON...
		return d.exit(args[0], protocol.Exit{Cause: protocol.Finished, Code: d.number(args[1]), Unsaved: strings.Join(args[2:], " ")})
	case "mirror": // From the next AM on, the nodes share no output folder.
		d.outputStore = &outputs.Place{Kind: outputs.OnServer}
	case "stopped": // CONTAINER STDERR...
		return d.exit(args[0], protocol.Exit{Cause: protocol.Stopped, StderrTail: strings.Join(args[1:], " ")})
	default:
		return d.doHang(command, args)
	}
	return nil
}

func (d *driver) number(text string) int { return must.Get(strconv.Atoi(text))(d.t) }

func (d *driver) duration(text string) time.Duration { return must.Get(time.ParseDuration(text))(d.t) }

func (d *driver) report(container string, report protocol.Report) job.Event {
	d.serial++
	report.Serial = d.serial
	report.Run = d.orders[container].Run
	d.reports[container] = report
	return job.Reported{Container: container, Report: report, Sent: d.now, Received: d.now}
}

// answerRollCall has the executors that this AM has heard repeat their last reports.
func (d *driver) answerRollCall() {
	for _, container := range slices.Sorted(maps.Keys(d.reports)) {
		d.later = append(d.later, job.Reported{Container: container, Report: d.reports[container], Sent: d.now, Received: d.now})
	}
}

func (d *driver) exit(container string, exit protocol.Exit) job.Event {
	exit.Timestamp = d.now.UnixMilli()
	return d.report(container, protocol.Report{Phase: protocol.Exited, PID: 1, Exit: &exit})
}

func (d *driver) restart(live []string) {
	d.attempt++
	d.reports = map[string]protocol.Report{}
	config := job.Config{Attempt: yarn.AttemptID{Number: d.attempt}, Random: rand.New(rand.NewPCG(1, 1)), Log: &logrus.Logger{Out: io.Discard}}
	config.Framework = "train"
	config.OutputStore = d.outputStore
	config.Settings = protocol.DefaultSettings()
	config.Settings.ExitSpec = framework.DefaultExitSpec()
	if !d.probes {
		config.Settings.NodeTimeout = 0
	}
	saved := job.Saved{Request: d.request, Job: d.stored, Quarantines: d.quarantines, ListsAll: d.listsAll}
	for _, name := range slices.Sorted(maps.Keys(d.tasks)) {
		if status := d.tasks[name].Status; status.TaskIndex < d.stored.RoleSizes[status.TaskRoleName] {
			saved.Tasks = append(saved.Tasks, d.tasks[name])
		}
	}
	for _, id := range live {
		saved.Containers = append(saved.Containers, yarn.Container{ID: id})
	}
	d.job = job.New(config)
	must.Succeed(d.t, d.job.Recover(d.now, saved, "http://"+cmp.Or(d.masterHost, "am")))
}

func (d *driver) wait(length time.Duration) {
	end := d.now.Add(length)
	for next := d.job.NextWake(); !next.IsZero() && !next.After(end); next = d.job.NextWake() {
		d.now = next
		d.step()
	}
	d.now = end
}

// step goes on until the allocator has nothing to answer. Saves take no time.
func (d *driver) step(events ...job.Event) {
	for more := true; more; {
		d.job.Step(d.now, events...)
		ready := d.job.Ready(d.now)
		d.save(ready.Save)
		d.act(ready)
		events = append(d.allocate(ready.Allocator), d.later...)
		d.later = nil
		more = len(events) > 0 || !ready.SavesNothing()
	}
}

func (d *driver) say(format string, args ...any) {
	fmt.Fprintf(&d.out, "  %6.2f  %s\n", d.now.Sub(start).Seconds(), fmt.Sprintf(format, args...))
}

func (d *driver) save(update zkstore.Update) {
	if update.RoleSizes != nil {
		d.stored.RoleSizes = update.RoleSizes
	}
	if status, before := update.Job, cmp.Or(d.stored.Status, &framework.JobStatus{}); status != nil {
		if status.RestartCount != before.RestartCount {
			d.say("save restart %d: %s", status.RestartCount, status.RestartReason)
		}
		if status.Update != before.Update {
			d.say("save update %d as served", status.Update)
		}
		if status.ExtraGPUNumber != before.ExtraGPUNumber {
			d.say("save %d GPUs beyond the descriptor's", status.ExtraGPUNumber)
		}
		for _, role := range slices.Sorted(maps.Keys(status.Roles)) {
			if rollout := status.Roles[role].Rollout; rollout.OverallServiceVersion != nil && rollout.OverallStatus != before.Roles[role].Rollout.OverallStatus {
				d.say("%s", strings.TrimSpace(fmt.Sprintf("save %s %s %s", role, rollout.OverallStatus, rollout.Message)))
			}
		}
		if status.OutputWarning != before.OutputWarning {
			d.say("save warning %q", status.OutputWarning)
		}
		if status.SavingOutputs && !before.SavingOutputs {
			d.say("save that the application waits for outputs")
		}
		d.stored.Status = status
		d.stored.Private = update.JobPrivate
		d.stored.Lasting = update.JobLasting
	}
	for _, task := range update.Tasks {
		name := fmt.Sprintf("%s/%d", task.Status.TaskRoleName, task.Status.TaskIndex)
		if text := describe(task.Status); text != describe(d.tasks[name].Status) {
			d.say("save %s %s", name, text)
		}
		d.tasks[name] = task
	}
}

func describe(status framework.TaskStatus) string {
	text := string(status.TaskState)
	if status.Activity != "" {
		text += " " + string(status.Activity)
	}
	if status.ExitCode != nil {
		text += fmt.Sprint(" exit=", *status.ExitCode)
	}
	if status.Attempt > 0 {
		text += fmt.Sprintf(" attempt=%d retries-spent=%d", status.Attempt, status.RetryState.RetriedCount)
	}
	return text
}

func (d *driver) act(ready job.Ready) {
	d.actOnHangs(ready)
	if ready.Savers.Torn != d.torn {
		d.torn = ready.Savers.Torn
		d.say("the gang's outputs are torn: %t", d.torn)
	}
	for _, container := range slices.Sorted(maps.Keys(ready.Orders)) {
		order := ready.Orders[container]
		d.orders[container] = order
		switch {
		case order.Version == "":
			d.say("disown %s", container)
		case order.Want == protocol.Start:
			env := order.Spec.Env
			d.say("%s", strings.TrimSpace(fmt.Sprintf("order %s: start run %d of version %d as rank %s of %s %s",
				container, order.Run, order.Spec.ServiceVersion, env["HEDDLE_RANK"], env["HEDDLE_WORLD_SIZE"], env["MASTER_PORT"])))
		case order.Grace > 0:
			d.say("order %s: stop run %d within %s", container, order.Run, order.Grace)
		default:
			d.say("order %s: %s run %d", container, order.Want, order.Run)
		}
	}
	if ready.RollCall {
		d.say("call the roll")
		d.answerRollCall()
	}
	for _, container := range ready.Probes {
		if report, answers := d.reports[container]; answers {
			d.later = append(d.later, job.Reported{Container: container, Report: report, Sent: d.now, Received: d.now})
		}
	}
	for _, ask := range ready.Allocate.Asks {
		if len(ask.Hosts) > 0 { // The driver names no hosts for tasks.
			d.say("ask for a plug on %s", ask.Hosts[0].Name)
			d.plugAsks = append(d.plugAsks, ask)
		}
	}
	d.plugAsks = slices.DeleteFunc(d.plugAsks, func(ask yarn.Ask) bool {
		cancelled := slices.Contains(ready.Allocate.Cancel, ask.ID)
		if cancelled {
			d.say("cancel the ask for a plug")
		}
		return cancelled
	})
	for _, launch := range ready.Launches {
		d.say("launch %s", launch.Container.ID)
	}
	for _, container := range ready.Allocate.Release {
		d.say("release %s", container)
	}
	if exit := ready.Finish; exit != nil {
		d.say("%s", strings.TrimSpace(fmt.Sprintf("finish with %d %s", *exit.ExitCode, *cmp.Or(exit.TriggerMessage, exit.ExitDiagnostics, new("")))))
	}
}

func (d *driver) allocate(work job.AllocatorWork) (answers []job.Event) {
	for _, quarantine := range work.Quarantines {
		d.say("quarantine %s GPUs [%s]: %s", quarantine.Host, quarantine.GPUs, quarantine.Reason)
		if d.irreplaceable {
			d.say("refuse it, since the job has no other hardware")
			answers = append(answers, job.Irreplaceable(quarantine.Evidence))
		}
	}
	for _, verdict := range work.Verdicts {
		verbs := map[ledger.Standing]string{ledger.Upheld: "uphold", ledger.Lifted: "lift", ledger.Lapsed: "lapse", ledger.OnTrial: "enforce"}
		d.say("%s the quarantine for %q", verbs[verdict.Standing], verdict.Evidence)
		answers = append(answers, job.VerdictsRecorded(1))
	}
	for _, isolated := range work.Isolated {
		d.say("lease GPUs [%s] to %s", isolated.GPUs, isolated.Container)
	}
	for _, replacement := range work.Replacements {
		answers = append(answers, job.PortsReplaced{{
			Container: replacement.Allocation.Container.ID, Index: replacement.Index, Placement: d.place(replacement.TaskRequest, replacement.Allocation.Container), OK: true,
		}})
	}
	for _, claim := range work.Claims {
		answers = append(answers, job.Leased{{Container: claim.Container, Placement: d.place(claim.TaskRequest, claim.Container), IP: "192.0.2.1"}})
	}
	if work.Asks != nil {
		var proposals job.AsksProposed
		for _, request := range work.Asks.New {
			name := fmt.Sprintf("%s/%d", request.Role, request.Index)
			d.asks[name] = request.Ask
			proposals = append(proposals, job.Proposal{Ask: request.Ask, Viable: true, Demand: d.full})
			if avoid := request.Avoid; !avoid.IsEmpty() {
				d.say("place %s away from %s, %s", name, avoid.Hosts, avoid.Reason)
			}
		}
		answers = append(answers, proposals)
	}
	if work.Spares != nil {
		answers = append(answers, d.placeSpares(work.Spares))
	}
	if work.Pending != nil && len(work.Pending.Missing) > 0 {
		answers = append(answers, job.PendingChecked{})
	}
	return answers
}

func (d *driver) placeSpares(batch *job.SpareBatch) (proposals job.SparesProposed) {
	count := 0
	for _, useful := range batch.Useful {
		if useful <= d.room {
			count = useful
		}
	}
	d.room -= count
	for i, request := range batch.New {
		proposals = append(proposals, job.Proposal{Ask: request.Ask, Viable: i < count, Placement: &job.Placement{}})
		if i < count {
			d.spareAsks = append(d.spareAsks, request.Ask)
			d.say("ask for a spare away from %s", request.Avoid.Hosts)
		}
	}
	return proposals
}

func (d *driver) place(request job.TaskRequest, container yarn.Container) job.Placement {
	placement := job.Placement{Host: container.Host, GPUs: framework.FirstGPUs(request.Resource.GPUNumber) << d.firstGPU[container.ID]}
	placement.QuarantinedGPUs = d.quarantined
	if request.Rendezvous > 0 {
		d.ports++
		placement.Rendezvous = d.ports
	}
	return placement
}
