package service_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// requireBackoff expects the next application after exactly the delay.
func (w *world) requireBackoff(delay time.Duration) {
	w.Helper()
	if delay > 0 {
		w.wait(delay - 100*time.Millisecond)
		must.Contain(w, w.requireState("job", framework.ApplicationCompleted).WaitingReason, "attempts in a row have ended within a minute")
		w.wait(100 * time.Millisecond)
	}
	w.requireState("job", framework.ApplicationWaiting)
}

func TestShortAttemptsBackOffAcrossLeadersUntilALongOne(t *testing.T) {
	for name, code := range map[string]int{"failures": 1, "free retries": 193, "successes": 0} {
		simulateCase(t, name, func(w *world) {
			w.config.Settings.ResyncInterval = time.Minute
			s := w.start()
			w.put("job", retries(true, -2))
			for _, seconds := range []time.Duration{0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300} {
				w.startMaster("job").finish(code)
				s.crash()
				s = w.start()
				w.requireBackoff(seconds * time.Second)
			}
			w.wait(time.Minute)
			for _, seconds := range []time.Duration{0, 0, 1} {
				w.startMaster("job").finish(code)
				w.requireBackoff(seconds * time.Second)
			}
		})
	}
}

func TestBackoffDelaysNoRequest(t *testing.T) {
	for name, ask := range map[string]func(w *world){
		"stop": func(w *world) {
			w.put("job", retries(false, -1), stopped)
			w.requireExit("job", framework.ExitAppStopFrameworkRequested)
		},
		"delete": func(w *world) {
			w.delete("job")
			must.Match(w, "records", len(must.Get(w.store.RecordNames(w.Context()))(w)), 0)
		},
		"new version": func(w *world) {
			w.put("job", retries(false, -1), version(2))
			w.startMaster("job").finish(1)
			w.requireBackoff(0)
		},
	} {
		simulateCase(t, name, func(w *world) {
			w.start()
			w.put("job", retries(false, -1))
			w.startMaster("job").finish(1)
			w.startMaster("job").finish(1)
			w.requireState("job", framework.ApplicationCompleted)
			ask(w)
		})
	}
}

const hadoopsAccount = `AM Container for appattempt_1_0001_000001 exited with  exitCode: 1
Failing this attempt.Diagnostics: [2027-01-01 01:00:00.000]Exception from container-launch.
Last 4096 bytes of prelaunch.err :
Last 4096 bytes of stderr :
level=info msg="Starting"
heddle: open the outputs: no route to the NameNode

For more detailed output, check the application tracking page: http://rm Then click on links to logs of each attempt.
`

// replaceMaster has YARN start another AM, in place of one that has failed.
func (w *world) replaceMaster(id, diagnostics string) {
	w.rm.change(id, func(a *application) {
		a.failures[a.attempts] = diagnostics
		a.attempts++
		a.AMLogsURL = fmt.Sprintf("http://node/node/containerlogs/container_1_0001_%02d_000001/ann", a.attempts)
	})
}

func TestMasterThatKeepsFailingIsShownAndGivenUp(t *testing.T) {
	const cause = "exited with exitCode: 1: heddle: open the outputs: no route to the NameNode"
	for name, c := range map[string]struct {
		tasksRun bool
		life     time.Duration
		// fatal is the failure that ends the application, or 0.
		fatal int
	}{
		"soon, with no task":       {false, 6 * time.Second, 23},
		"slowly, with no task":     {false, 4 * time.Minute, 6},
		"soon, while tasks run":    {true, 6 * time.Second, 103},
		"slowly, while tasks run":  {true, 4 * time.Minute, 11},
		"now and then, never ends": {true, 6 * time.Minute, 0},
	} {
		simulateCase(t, name, func(w *world) {
			w.config.InProcess = true // As with HDFS, no AM fetches its binary from a server.
			s := w.start()
			w.put("job")
			id := *w.status("job").ApplicationID
			if c.tasksRun {
				w.startMaster("job")
			}
			for failure := 1; failure != c.fatal; failure++ {
				w.replaceMaster(id, hadoopsAccount)
				if failure == 3 {
					s.crash()
					w.start()
				}
				w.wait(2 * time.Second)
				must.Contain(w, w.status("job").MasterWarning, cause)
				w.wait(c.life - 2*time.Second)
				must.Match(w, "applications", w.rm.unfinished(), []string{id})
				if c.fatal == 0 && failure == 12 {
					must.Match(w, "the warning of a steady AM", w.status("job").MasterWarning, "")
					return
				}
			}
			w.replaceMaster(id, hadoopsAccount)
			w.wait(2 * time.Second)
			diagnostics := *w.requireExit("job", framework.ExitAppAMDiagnosticsDeserializationFailed).ExitDiagnostics
			must.Contain(w, diagnostics, fmt.Sprintf("has failed %d times in a row", c.fatal))
			must.Contain(w, diagnostics, cause)
			must.Match(w, "applications", w.rm.unfinished(), nil)
		})
	}
}

func TestFailuresThatAreSeenLateDoNotEndAnApplication(t *testing.T) {
	simulateCase(t, "after an outage", func(w *world) {
		w.config.InProcess = true
		s := w.start()
		w.put("job")
		id := *w.status("job").ApplicationID
		for range 5 {
			w.replaceMaster(id, hadoopsAccount)
			w.wait(2 * time.Second)
		}
		s.crash()
		w.replaceMaster(id, hadoopsAccount)
		w.wait(3 * time.Minute)
		w.start()
		w.wait(2 * time.Second)
		w.replaceMaster(id, hadoopsAccount)
		w.wait(2 * time.Second)
		must.Match(w, "applications", w.rm.unfinished(), []string{id})
		w.replaceMaster(id, hadoopsAccount)
		w.wait(2 * time.Second)
		w.requireExit("job", framework.ExitAppAMDiagnosticsDeserializationFailed)
	})
}

func TestMasterThatIsTakenAwayHasNotFailed(t *testing.T) {
	for name, diagnostics := range map[string]string{
		"with the embedded server": yarn.ServerRestarted,
		"by preemption":            "AM Container for appattempt_1_0001_000001 exited with  exitCode: -102\nFailing this attempt.",
		"with its node":            "AM Container for appattempt_1_0001_000001 exited with  exitCode: -100\nFailing this attempt.",
	} {
		simulateCase(t, name, func(w *world) {
			w.config.InProcess = true
			w.start()
			w.put("job")
			id := *w.status("job").ApplicationID
			for range 15 {
				w.replaceMaster(id, diagnostics)
				w.wait(time.Minute)
				must.Match(w, "the warning", w.status("job").MasterWarning, "")
			}
			must.Match(w, "applications", w.rm.unfinished(), []string{id})
		})
	}
}

func longestGrace(d *framework.Descriptor) {
	d.TaskRoles["worker"].TaskService.StopGraceSec = new(math.MaxInt32)
}

func TestDeletedJobIsListedUntilItsShortenedGraceEnds(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start()
		listed := func(query service.Query) []framework.Summary {
			page, _, err := s.Index().List(w.Context(), query)
			must.Succeed(w, err)
			return page
		}
		limit := func(sec int) {
			record := must.Get(w.store.Record(w.Context(), "job"))(w)
			must.Succeed(w, w.store.LimitGrace(w.Context(), "job", &record, sec))
		}
		w.put("job", longestGrace)
		am := w.startMaster("job")
		w.delete("job")
		w.rm.change(am.id, func(a *application) { a.State = yarn.ApplicationAccepted }) // Its AM is being replaced.
		w.wait(time.Minute)
		must.Match(w, "it is being deleted", listed(service.Query{Deleting: true})[0].Deleting, true)
		must.Match(w, "jobs for FrameworkLauncher's clients", len(listed(service.Query{})), 0)
		must.Match(w, "tasks that count against the limit", s.Index().TotalTasks(), 0)

		limit(math.MaxInt)
		limit(30)
		limit(60)
		w.wait(20 * time.Second)
		s.crash()
		s = w.start()
		w.wait(19 * time.Second)
		must.Match(w, "applications", w.rm.unfinished(), []string{am.id})
		w.wait(4 * time.Second)
		must.Match(w, "applications", w.rm.unfinished(), nil)
		must.Match(w, "jobs", len(listed(service.Query{Deleting: true})), 0)
		w.requireGone("job")
	})
}

func TestEndingRunIsListedOnceThoughItsNameIsTaken(t *testing.T) {
	deleteAndPut := func(w *world) {
		w.delete("job")
		w.put("job")
	}
	replace := func(w *world) { w.runAnew("job") }
	for name, c := range map[string]struct {
		steps []func(*world)
		// ending and ended are the list during the first run's grace period, and after it.
		ending, ended string
	}{
		"deleted":                {[]func(*world){deleteAndPut}, "job, job@1 deleting", "job"},
		"replaced":               {[]func(*world){replace}, "job, job@1", "job, job@1"},
		"deleted, then replaced": {[]func(*world){deleteAndPut, replace}, "job, job@1 deleting, job@2", "job, job@2"},
		"replaced, then deleted": {[]func(*world){replace, func(w *world) { w.delete("job@1") }}, "job, job@1 deleting", "job"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				s := w.start()
				listed := func() string {
					w.wait(settled)
					page, _, err := s.Index().List(w.Context(), service.Query{Deleting: true, EarlierRuns: true})
					must.Succeed(w, err)
					var lines []string
					for _, job := range page {
						lines = append(lines, job.FrameworkName+map[bool]string{true: " deleting"}[job.Deleting])
					}
					return strings.Join(lines, ", ")
				}
				w.put("job", longestGrace)
				am := w.startMaster("job")
				for _, step := range c.steps {
					step(w)
				}
				must.Equal(w, "the list", listed(), c.ending)
				must.Contain(w, w.status("job").WaitingReason, "heddle delete job@1 --grace 0")
				s.crash()
				s = w.start()
				must.Equal(w, "the next server's list", listed(), c.ending)
				am.finish(framework.ExitAppStopFrameworkRequested)
				must.Equal(w, "the list at the end", listed(), c.ended)
			})
		})
	}
}

func TestGraceLimitIsOfOneAttempt(t *testing.T) {
	simulate(t, func(w *world) {
		w.start()
		w.put("job", longestGrace)
		am := w.startMaster("job")
		first := must.Get(w.store.Record(w.Context(), "job"))(w)
		must.Succeed(w, w.store.LimitGrace(w.Context(), "job", &first, 1))
		w.put("job", longestGrace, version(2))
		am.finish(framework.ExitAppStopFrameworkRequested)

		am = w.startMaster("job")
		must.Succeed(w, w.store.LimitGrace(w.Context(), "job", &first, 0))
		w.put("job", longestGrace, version(2), stopped)
		w.wait(time.Minute)
		must.Match(w, "applications", w.rm.unfinished(), []string{am.id})
	})
}

func TestMasterThatFailsFasterThanTheServerLooksIsGivenUp(t *testing.T) {
	simulateCase(t, "every 30 s", func(w *world) {
		w.config.InProcess = true
		w.config.Settings.ResyncInterval = 30 * time.Second
		w.start()
		w.put("job")
		id := *w.status("job").ApplicationID
		for failures := 0; failures < 50 && len(w.rm.unfinished()) > 0; failures++ {
			w.replaceMaster(id, hadoopsAccount)
			w.wait(12 * time.Second)
		}
		w.wait(time.Minute)
		w.requireExit("job", framework.ExitAppAMDiagnosticsDeserializationFailed)
	})
}
