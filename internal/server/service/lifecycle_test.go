package service_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

func TestFrameworkRunsToItsEndWithoutWaitingForAPoll(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start()
		w.put("job", func(d *framework.Descriptor) {
			d.Version = 10
			d.User.Name = "ann"
			d.Platform.Queue = "gpu"
		})
		waiting := w.requireState("job", framework.ApplicationWaiting)
		must.Match(w, "launched at", *waiting.ApplicationLaunchedTimestamp, waiting.FrameworkCreatedTimestamp)
		must.Match(w, "idle", s.Idle(), false)

		sent := w.rm.submissions()[0]
		must.Match(w, "submission", []string{sent.Name, sent.Type, sent.User, sent.Queue}, []string{"[job]_[10]_[CLI]_[]_[]", "LAUNCHER", "ann", "gpu"})
		must.Match(w, "containers are kept", sent.KeepContainers, true)
		must.Match(w, "heap limit of a 4 GiB AM", sent.Launch.Env["GOMEMLIMIT"], "3276MiB")
		must.Match(w, "secrets", sent.Launch.Secrets, map[string][]byte{
			protocol.SecretAlias: protocol.AppSecret(s.ClusterKey(), sent.ID),
			protocol.JobKeyAlias: secrets.Key(nil).ForJob("job", "ann"),
		})

		am := w.startMaster("job")
		must.Match(w, "tracking URL", *w.requireState("job", framework.ApplicationRunning).ApplicationTrackingURL, "http://rm/"+am.id)
		am.finish(0)
		done := w.requireExit("job", 0)
		must.Match(w, "type", *done.ExitType, framework.Succeeded)
		must.Match(w, "progress", *done.ApplicationProgress, 1)
		must.Match(w, "leases", w.leaseHolders(), nil)
		must.Match(w, "idle", s.Idle(), true)
		must.Match(w, "the AM's next save", am.writer.Save(w.Context(), zkstore.Update{}), zkstore.ErrFenced)
	})
}

func TestSlowEndIsSeenAtMostAQuarterLate(t *testing.T) {
	for _, stopping := range []time.Duration{30 * time.Millisecond, 270 * time.Millisecond, 2100 * time.Millisecond} {
		simulate(t, func(w *world) {
			w.config.Settings.ResyncInterval = time.Hour
			w.start()
			w.put("job")
			am := w.startMaster("job")
			am.decide(0)
			w.wait(stopping)
			am.unregister()
			w.wait(stopping/4 + prompt)
			w.requireExit("job", 0)
		})
	}
}

func TestStatusFollowsTheRM(t *testing.T) {
	simulate(t, func(w *world) {
		w.start()
		w.put("job")
		id := *w.status("job").ApplicationID
		w.rm.change(id, func(a *application) {
			a.Diagnostics = "[Fri Dec 25] Queue's AM resource limit exceeded. Details : many"
		})
		w.wait(time.Second)
		must.Match(w, "reason", w.status("job").WaitingReason, "Queue's AM resource limit exceeded.")
		w.startMaster("job")
		for _, step := range []struct{ reported, shown float32 }{{0.05, 0}, {0.1, 0.1}, {0.19, 0.1}, {0.5, 0.5}} {
			w.rm.change(id, func(a *application) { a.Progress = step.reported })
			w.wait(time.Second)
			must.Match(w, "progress", *w.status("job").ApplicationProgress, step.shown)
		}
		must.Succeed(w, w.store.SetProgressOverride(w.Context(), "job", framework.ProgressOverride{ApplicationProgress: 0.123456}))
		for _, step := range []struct{ reported, shown float32 }{{0.7, 0.7}, {0.1235, 0.123456}} {
			w.rm.change(id, func(a *application) { a.Progress = step.reported })
			w.wait(time.Second)
			must.Equal(w, "progress with an override", *w.status("job").ApplicationProgress, step.shown)
		}
	})
}

func TestExitOfAnApplicationWhoseAMSavedNone(t *testing.T) {
	marked := framework.DefaultExitSpec().ApplicationExit(42, "the task's").Diagnostics(4096)
	for name, c := range map[string]struct {
		state       yarn.ApplicationState
		diagnostics string
		attempts    int
		code        int
		shown       string
	}{
		"killed through YARN": {yarn.ApplicationKilled, "by an admin", 1, -7303, "by an admin"},
		"unknown queue":       {yarn.ApplicationFailed, "no such queue", 0, -7300, "no such queue"},
		"the user root":       {yarn.ApplicationFailed, "root is not a leaf queue", 0, -7300, "a user named root"},
		"no diagnostics":      {yarn.ApplicationFailed, "", 1, -7352, ""},
		"out of attempts":     {yarn.ApplicationFailed, "failed 3 times", 3, -7353, "failed 3 times"},
		"virtual memory":      {yarn.ApplicationFailed, "beyond the 'VIRTUAL' memory limit", 3, -7353, "vmem-check-enabled"},
		"the AM's report":     {yarn.ApplicationFailed, "prefix " + marked, 1, 42, "the task's"},
	} {
		simulateCase(t, name, func(w *world) {
			w.start()
			w.put("job")
			w.rm.change(*w.status("job").ApplicationID, func(a *application) {
				a.State = c.state
				a.Diagnostics = c.diagnostics
				a.attempts = c.attempts
			})
			w.wait(time.Second)
			if status := w.requireExit("job", c.code); c.shown != "" {
				must.Contain(w, *status.ExitDiagnostics, c.shown)
			}
		})
	}
}

func TestRefusedSubmission(t *testing.T) {
	for status, code := range map[int]int{http.StatusBadRequest: -7300, http.StatusInternalServerError: -7302} {
		simulate(t, func(w *world) {
			w.rm.inject(func(_ context.Context, method string, do func() error) error {
				if method == "Submit" {
					return &yarn.RefusedError{Status: status, Message: "the AM is too large"}
				}
				return do()
			})
			w.start()
			w.put("job", retries(false, 2))
			w.wait(1500 * time.Millisecond)
			w.requireState("job", framework.ApplicationCompleted)
			w.wait(time.Second)
			done := w.requireExit("job", code)
			must.Contain(w, *done.ExitDiagnostics, "the AM is too large")
			must.Match(w, "launched", done.ApplicationLaunchedTimestamp, nil)
		})
	}
}

func TestFrameworkRetry(t *testing.T) {
	const unknown, transient, lasting = 1, 193, 194
	type counters = framework.RetryState
	for name, c := range map[string]struct {
		policy edit
		// All the exits but the last are retried.
		exits []int
		want  counters
	}{
		"none by default":           {retries(false, 0), []int{transient}, counters{}},
		"up to the count":           {retries(false, 2), []int{unknown, lasting, transient}, counters{RetriedCount: 2, UnknownRetriedCount: 1, NonTransientRetriedCount: 1}},
		"until success":             {retries(false, -1), []int{unknown, unknown, 0}, counters{RetriedCount: 2, UnknownRetriedCount: 2}},
		"fancy: transient is free":  {retries(true, 0), []int{transient, transient, unknown}, counters{TransientNormalRetriedCount: 2}},
		"fancy: lasting is final":   {retries(true, -2), []int{0, lasting}, counters{RetriedCount: 1, SucceededRetriedCount: 1}},
		"never past the time limit": {retries(false, -2), []int{framework.ExitMaxRunTimeExceeded}, counters{}},
	} {
		simulateCase(t, name, func(w *world) {
			w.start()
			w.put("job", c.policy)
			for _, code := range c.exits {
				status := w.requireState("job", framework.ApplicationWaiting)
				must.Match(w, "exit of a new attempt", status.ApplicationExit, framework.ApplicationExit{})
				w.startMaster("job").finish(code)
				w.wait(time.Second) // The second retry backs off.
				must.Match(w, "leases", w.leaseHolders(), nil)
			}
			must.Match(w, "counters", w.requireExit("job", c.exits[len(c.exits)-1]).RetryState, c.want)
			var history []int
			for _, attempt := range must.Get(w.store.Record(w.Context(), "job"))(w).History {
				history = append(history, *attempt.ExitCode)
			}
			must.Match(w, "history", history, c.exits)
		})
	}
}

func TestConflictBacksOffLongerEachTimeAndAcrossLeaders(t *testing.T) {
	simulate(t, func(w *world) {
		w.config.IntN = func(n int) int { return n - 1 }
		w.config.Settings.ResyncInterval = time.Minute
		s := w.start()
		w.put("job", retries(true, 0))
		for conflicts, delay := range []time.Duration{600 * time.Second, 1100 * time.Second} {
			w.startMaster("job").finish(framework.ExitAMGangAllocationTimeout)
			s.crash()
			s = w.start()
			w.wait(delay - time.Second)
			must.Contain(w, w.requireState("job", framework.ApplicationCompleted).WaitingReason, "backing off until")
			w.wait(time.Second)
			must.Match(w, "counters", w.requireState("job", framework.ApplicationWaiting).RetryState, framework.RetryState{TransientConflictRetriedCount: conflicts + 1})
		}
	})
}

func TestStop(t *testing.T) {
	for name, stopAt := range map[string]func(w *world){
		"before it starts": func(w *world) {
			w.put("job", stopped)
			w.requireSubmissions(0)
		},
		"while queued": func(w *world) {
			w.put("job", retries(false, -1))
			w.put("job", retries(false, -1), stopped)
		},
		"while backing off": func(w *world) {
			w.put("job", retries(true, 0))
			w.startMaster("job").finish(framework.ExitAMGangAllocationTimeout)
			w.put("job", retries(true, 0), stopped)
		},
		"with an AM that obeys": func(w *world) {
			w.put("job")
			am := w.startMaster("job")
			w.put("job", stopped)
			am.finish(framework.ExitAppStopFrameworkRequested)
		},
		"with an AM that does not, after the grace period": func(w *world) {
			graceful := func(d *framework.Descriptor) { d.TaskRoles["worker"].TaskService.StopGraceSec = new(60) }
			w.put("job", graceful)
			w.startMaster("job")
			w.put("job", stopped)
			w.wait(69 * time.Second)
			must.Match(w, "applications", len(w.rm.unfinished()), 1)
			w.wait(2 * time.Second)
		},
	} {
		simulateCase(t, name, func(w *world) {
			w.start()
			stopAt(w)
			done := w.requireExit("job", -7351)
			must.Contain(w, *done.ApplicationID, "application_")
			must.Match(w, "applications", w.rm.unfinished(), nil)
			w.put("job")
			w.wait(time.Minute)
			must.Match(w, "status after START", w.status("job"), done)
		})
	}
}

func TestAnyOtherVersionStartsAfresh(t *testing.T) {
	simulate(t, func(w *world) {
		w.config.OutputRoot = "/outputs"
		w.start()
		w.put("job", version(5), retries(false, 1))
		created := w.status("job").FrameworkCreatedTimestamp
		w.startMaster("job").finish(1)
		old := w.startMaster("job")

		w.put("job", version(4))
		must.Contain(w, w.requireState("job", framework.FrameworkWaiting).WaitingReason, "still ending")
		w.requireSubmissions(2)
		old.finish(framework.ExitAppStopFrameworkRequested)
		status := w.requireState("job", framework.ApplicationWaiting)
		must.Match(w, "counters", status.RetryState, framework.RetryState{})
		must.Match(w, "created", status.FrameworkCreatedTimestamp, created)

		next := w.startMaster("job")
		must.Match(w, "version", next.config.FrameworkVersion, 4)
		must.Match(w, "output folder", next.config.OutputDir, old.config.OutputDir)
		next.finish(0)
		w.put("job", version(6))
		w.requireState("job", framework.ApplicationWaiting)
	})
}

func TestDeleteThenPutStartsAfreshEvenUnseen(t *testing.T) {
	simulate(t, func(w *world) {
		w.config.OutputRoot = "/outputs"
		s := w.start()
		w.put("job")
		old := w.startMaster("job")
		s.stop()
		w.delete("job")
		w.put("job")
		w.start()
		w.wait(time.Minute)
		next := w.startMaster("job")
		must.Match(w, "applications", w.rm.unfinished(), []string{next.id})
		must.Match(w, "leases", w.leaseHolders(), []string{next.id})
		must.Match(w, "the output folder is shared", next.config.OutputDir == old.config.OutputDir, false)

		w.delete("job")
		next.finish(framework.ExitAppStopFrameworkRequested)
		w.requireGone("job")
	})
}

func TestRetention(t *testing.T) {
	simulate(t, func(w *world) {
		w.config.Settings.RetainCompleted = time.Minute
		w.config.OutputRoot = "/outputs"
		w.start()
		kept := newRequest(stopped)
		kept.LaunchClientType = "DATA_DEPLOYMENT"
		putRequest(w, w.store, "kept", kept)
		w.put("long")
		w.put("job")
		am := w.startMaster("job")
		am.finish(0)
		w.wait(59 * time.Second)
		w.requireExit("job", 0)
		w.requireGone("job")
		must.Match(w, "the log names the output that stays", w.logged("keptOutput:"+am.config.OutputDir), true)
		w.requireExit("kept", -7351)
		w.requireState("long", framework.ApplicationWaiting)
	})
}

func childOf(parent string, deleted, stopped bool) edit {
	return func(d *framework.Descriptor) {
		d.ParentFramework = &framework.ParentFramework{ParentFrameworkName: parent, DeleteOnParentDeleted: deleted, StopOnParentStopped: stopped}
	}
}

func TestParents(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start()
		w.put("parent")
		w.put("child", childOf("parent", true, true))
		w.put("grandchild", childOf("child", true, true))
		w.put("untied", childOf("parent", false, false))
		w.put("self", childOf("self", true, true))
		w.startMaster("parent").finish(0)
		w.requireState("child", framework.ApplicationWaiting)

		w.put("parent", stopped)
		w.put("late", childOf("grandchild", false, true))
		w.wait(prompt)
		for _, name := range []string{"child", "grandchild", "late"} {
			w.requireExit(name, -7351)
		}

		// The parent that the children named is gone, though its name is back.
		w.wait(time.Minute)
		s.stop()
		w.delete("parent")
		w.put("parent")
		w.start()
		w.requireGone("child")
		w.requireGone("grandchild")
		w.requireState("untied", framework.ApplicationWaiting)
		w.requireState("self", framework.ApplicationWaiting)
	})
}
