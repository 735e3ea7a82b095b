package yarn_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// hadoopOnly is what the embedded ResourceManager has no counterpart of.
var hadoopOnly = map[string]contractCase{
	"NoEntryOutlivesItsAsk":   noEntryOutlivesItsAsk,
	"UnknownLabelIsRefused":   unknownLabelIsRefused,
	"SecondRegisterIsRefused": secondRegisterIsRefused,
	"OversizedAMIsRefused":    oversizedAMIsRefused,
	"EarlierAttemptsRelease":  earlierAttemptsRelease,
	"HeartbeatsShowAsAPulse":  heartbeatsShowAsAPulse,
	"FailedAttemptIsFollowed": failedAttemptIsFollowed,
}

func TestHadoopOnly(t *testing.T) {
	t.Parallel()
	on := rig.Shared(t)
	c := hadoop(t, on)
	must.Equal(t, "the schedulers", must.Get(c.SchedulerAddresses(t.Context()))(t), on.SchedulerAddresses())
	must.Equal(t, "a default setting", must.Get(c.Conf(t.Context(), "yarn.nodemanager.vmem-pmem-ratio"))(t), "2.1")
	must.Equal(t, "the cap on attempts", must.Get(c.MaxAttempts(t.Context()))(t), 10)
	runAll(t, c, hadoopOnly)
}

// openEntries counts the entries in the RM's own table of an application's asks.
func openEntries(t *testing.T, c cluster, id string) int {
	request := must.Get(http.NewRequest(http.MethodGet, must.Get(c.Info(t.Context()))(t).URL+"/ws/v1/cluster/apps/"+id, nil))(t)
	request.Header.Set("Accept", "application/json")
	response, err := http.DefaultClient.Do(request)
	must.Succeed(t, err)
	defer response.Body.Close()
	var reply struct {
		App struct{ ResourceRequests []struct{ NumContainers int } }
	}
	must.Succeed(t, json.NewDecoder(response.Body).Decode(&reply))
	open := 0
	for _, entry := range reply.App.ResourceRequests {
		open += entry.NumContainers
	}
	return open
}

func noEntryOutlivesItsAsk(t *testing.T, c cluster) {
	id, am := c.start(t)
	am.ask(yarn.Ask{ID: 1, Resource: small, Hosts: []yarn.Host{{Name: "a", Rack: "/one"}, {Name: "b", Rack: "/one"}, {Name: "c", Rack: "/two"}}})
	must.Equal(t, "entries for three hosts, two racks and any node", openEntries(t, c, id), 6)
	am.beat(yarn.AllocateRequest{Cancel: []int64{1}})
	must.Equal(t, "entries after cancelling", openEntries(t, c, id), 0)

	am.ask(yarn.Ask{ID: 2, Resource: small, Hosts: c.hosts(t)})
	am.grant(2)
	am.beat(yarn.AllocateRequest{})
	must.Equal(t, "entries after a grant", openEntries(t, c, id), 0)
}

func unknownLabelIsRefused(t *testing.T, c cluster) {
	_, am := c.start(t)
	am.ask(yarn.Ask{ID: 1, Resource: small, Label: new("absent")}, yarn.Ask{ID: 2, Resource: small, Label: new("")})
	am.grant(2)
	if refused := am.heard.Refused; len(refused) != 1 || refused[0].AskID != 1 || !strings.Contains(refused[0].Reason, "label") {
		t.Errorf("the refusals are %+v", refused)
	}
}

func secondRegisterIsRefused(t *testing.T, c cluster) {
	_, am := c.start(t)
	_, err := am.Register(t.Context(), yarn.RegisterRequest{})
	if refusal, ok := errors.AsType[*yarn.RefusedError](err); !ok || !strings.Contains(refusal.Message, "already registered") {
		t.Errorf("registering twice gave %v", err)
	}
	am.obtain(1)
}

func oversizedAMIsRefused(t *testing.T, c cluster) {
	err := c.Submit(t.Context(), yarn.Submission{
		ID: must.Get(c.NewApplication(t.Context()))(t).ID, Resource: yarn.Resource{MemoryMB: 1 << 30, VCores: 1}, Launch: yarn.LaunchContext{Command: "true"},
	})
	if refusal, ok := errors.AsType[*yarn.RefusedError](err); !ok || errors.Is(err, yarn.ErrNotFound) || !strings.Contains(refusal.Message, "memory") {
		t.Errorf("submitting gave %v", err)
	}
}

func earlierAttemptsRelease(t *testing.T, c cluster) {
	id, am := c.start(t)
	other := yarn.ContainerID{Attempt: yarn.AttemptID{Application: must.Get(yarn.ParseApplicationID(id))(t), Number: 9}, Sequence: 2}
	am.beat(yarn.AllocateRequest{Release: []string{other.String()}, Asks: []yarn.Ask{{ID: 1, Resource: small}}})
	am.grant(1)
}

func heartbeatsShowAsAPulse(t *testing.T, c cluster) {
	id, am := c.start(t)
	report := must.Get(c.Application(t.Context(), id))(t)
	must.Equal(t, "the pulse before any heartbeat", report.Pulse, 0)
	for _, progress := range []float32{0, 0, 0.9999, 1, 1} {
		last := report.Pulse
		am.beat(yarn.AllocateRequest{Progress: progress})
		must.Eventually(t, "another pulse", func() bool {
			report = must.Get(c.Application(t.Context(), id))(t)
			return report.Pulse != last
		})
		must.Equal(t, "the progress", report.Progress, progress)
	}
	must.Succeed(t, c.PingNode(t.Context(), report.AMNode))
}

func failedAttemptIsFollowed(t *testing.T, c cluster) {
	ctx := t.Context()
	submission, attempts := c.submit(t, yarn.Submission{User: "alice", MaxAttempts: 2, KeepContainers: true})
	owner, first := c.As("alice"), attempts(1)
	first.register()
	task := first.obtain(1)
	first.runSleeper(task)
	must.Eventually(t, "the RM to know that the task runs", func() bool { return c.knowsRunning(task.ID) })

	id := yarn.AttemptID{Application: must.Get(yarn.ParseApplicationID(submission.ID))(t), Number: 1}
	must.Succeed(t, owner.FailAttempt(ctx, id))
	first.awaitOver()
	must.Succeed(t, owner.FailAttempt(ctx, id)) // A repeated call must spare the next attempt.
	kept := attempts(2).register().Containers
	must.Equal(t, "the task is kept", slices.ContainsFunc(kept, func(c yarn.Container) bool { return c.ID == task.ID }), true)
	must.Equal(t, "the diagnostics", must.Get(owner.AttemptDiagnostics(ctx, id))(t), yarn.FailedByUser)
	failedAt, now := must.Get(owner.Attempts(ctx, submission.ID))(t)[0].FinishedAt, must.Get(owner.Application(ctx, submission.ID))(t).ReportedAt
	if failedAt == 0 || now < failedAt {
		t.Errorf("the attempt finished at %d, and a later report is from %d", failedAt, now)
	}

	id.Number = 9
	if refusal, ok := errors.AsType[*yarn.RefusedError](owner.FailAttempt(ctx, id)); !ok || refusal.Exception != "ApplicationAttemptNotFoundException" {
		t.Errorf("failing an unknown attempt gave %v", refusal)
	}
	id.Number = 2
	must.Succeed(t, owner.FailAttempt(ctx, id))
	must.Equal(t, "the state after the last attempt", c.awaitEnd(t, submission.ID).State, yarn.ApplicationFailed)
}
