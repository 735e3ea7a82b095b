package service_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// work has the AM, whose clock is off by skew, fetch for a second and then run for ten.
func (m *master) work(skew time.Duration) *framework.JobStatus {
	status := &framework.JobStatus{ApplicationID: m.id}
	for _, step := range []struct {
		phase framework.Phase
		lasts time.Duration
	}{{framework.PhaseFetching, time.Second}, {framework.PhaseRunning, 10 * time.Second}} {
		status.Goodput = status.Goodput.Enter(step.phase, time.Now().Add(skew).UnixMilli(), "")
		m.save(status)
		m.wait(step.lasts)
	}
	return status
}

func (m *master) save(status *framework.JobStatus) {
	must.Succeed(m, m.writer.Save(m.Context(), zkstore.Update{Job: status}))
	synctest.Wait()
}

// endWork has the AM end the application, which takes a second.
func (m *master) endWork(status *framework.JobStatus, code int, skew time.Duration) {
	status.Outcome = new(framework.DefaultExitSpec().ApplicationExit(code, ""))
	status.Goodput = status.Goodput.Enter(framework.PhaseEnding, time.Now().Add(skew).UnixMilli(), "")
	m.save(status)
	m.wait(time.Second)
	m.unregister()
	m.wait(300 * time.Millisecond)
}

// spans describes a job's account in whole seconds, and checks that it adds up.
func (w *world) spans(name string) string { return w.spansIn(w.store, name) }

func (w *world) spansIn(store *zkstore.Store, name string) string {
	w.Helper()
	snapshot := must.Get(w.store.Find(w.Context(), name))(w)
	must.Succeed(w, store.Expand(&snapshot))
	view, _ := service.ViewOf(snapshot)
	account, end := view.Status.Goodput, time.Now().UnixMilli()
	if completed := view.Status.FrameworkCompletedTimestamp; completed != nil {
		end = *completed
	} else {
		account = account.Until(end)
	}
	must.Match(w, "the sum of the parts", account.TotalMs(), end-view.Status.FrameworkCreatedTimestamp)
	var spans []string
	for _, span := range account.Spans {
		spans = append(spans, strings.TrimSuffix(fmt.Sprintf("%s %d: %s", span.Phase, span.DurationMs/1000, span.Reason), ": "))
	}
	return strings.Join(spans, ", ")
}

func TestGoodputGoesOnAcrossServersAndRetries(t *testing.T) {
	simulate(t, func(w *world) {
		first := w.start()
		w.put("job", retries(false, 1))
		w.wait(2 * time.Second)
		must.Match(w, "before an AM", w.spans("job"), "waiting 2")
		am := w.startMaster("job")
		status := am.work(0)
		must.Match(w, "while it runs", w.spans("job"), "waiting 2, fetching 1, running 10")

		first.stop()
		w.start()
		am.endWork(status, 3, 0)
		w.wait(4 * time.Second)
		const untilRetry = "waiting 2, fetching 1, running 10, lost %d: the application ended with exit code 3"
		must.Match(w, "while it is retried", w.spans("job"), fmt.Sprintf(untilRetry, 5))
		am = w.startMaster("job")
		am.endWork(am.work(0), 0, 0)
		w.wait(settled)
		must.Match(w, "at the end", w.spans("job"), fmt.Sprintf(untilRetry, 6)+", running 10, ending 1")
		w.runAnew("job")
		must.Match(w, "as an earlier run", w.spans("job@1"), fmt.Sprintf(untilRetry, 6)+", running 10, ending 1")
		must.Match(w, "the next run", w.spans("job"), "waiting 0")
	})
}

func TestGoodputOfAnAMWhoseClockIsWrong(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		simulate(t, func(w *world) {
			w.start()
			w.put("job")
			am := w.startMaster("job")
			am.endWork(am.work(skew), 0, skew)
			account := w.requireExit("job", 0).Goodput
			must.Match(w, "fetching and running", []int64{account.FetchingMs, account.RunningMs}, []int64{1000, 10_000})
			w.spans("job")
		})
	}
}

func TestGoodputOfJobsThatEndOtherwise(t *testing.T) {
	simulateCase(t, "killed through YARN", func(w *world) {
		w.start()
		w.put("job")
		am := w.startMaster("job")
		am.work(0)
		w.rm.change(am.id, func(a *application) { a.State = yarn.ApplicationKilled })
		w.wait(time.Second)
		must.Contain(w, w.spans("job"), "fetching 1, running 1", ", ending 0")
	})
	simulateCase(t, "killed while its gang stops", func(w *world) {
		w.start()
		w.put("job")
		am := w.startMaster("job")
		status := am.work(0)
		status.Goodput = status.Goodput.Enter(framework.PhaseLost, time.Now().UnixMilli(), "")
		am.save(status)
		w.rm.change(am.id, func(a *application) { a.State = yarn.ApplicationKilled })
		w.wait(time.Second)
		must.Contain(w, w.spans("job"), "running 10, ending ")
	})
	simulateCase(t, "replaced by a new version", func(w *world) {
		w.start()
		w.put("job")
		am := w.startMaster("job")
		status := am.work(0)
		must.Succeed(w, w.store.UpdateRequest(w.Context(), "job", func(r *zkstore.Request) error {
			r.Descriptor.Version++
			return nil
		}))
		am.endWork(status, framework.ExitAppStopFrameworkRequested, 0)
		must.Match(w, "spans", w.spans("job"), "waiting 0, fetching 1, running 10, lost 1: the framework has a new version")
	})
	simulateCase(t, "shelved", func(w *world) {
		w.useBlobs()
		s := w.start()
		w.put("job")
		am := w.startMaster("job")
		status := am.work(0)
		for i := range framework.MaxSpans {
			status.Goodput = status.Goodput.Enter(framework.PhaseLost, time.Now().UnixMilli(), fmt.Sprint("reason ", i))
		}
		am.saveFailures(manyTasks)
		am.endWork(status, 1, 0)
		w.wait(settled)
		stored := w.status("job").Goodput
		must.Match(w, "restarts and spans in the store", []int{stored.RestartCount, len(stored.Spans)}, []int{framework.MaxSpans, 1})
		must.Contain(w, w.spansIn(s.store, "job"), "reason 46, lost 0: reason 47, ending 1")
	})
}

func TestTheViewShowsWhatOnlyTheAMKnows(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start()
		w.put("job", func(d *framework.Descriptor) {
			d.Runtime = "pytorch"
			d.TaskRoles["worker"].TaskNumber = 4
			d.TaskRoles["worker"].MinTaskNumber = 1
		})
		am := w.startMaster("job")
		silence := &framework.Silence{SinceTimestamp: 5, HabitSec: 2}
		am.save(&framework.JobStatus{ApplicationID: am.id, Silence: silence, Spares: []framework.Spare{{TaskRoleName: "worker"}}})
		summaries, _, err := s.Index().List(w.Context(), service.Query{})
		must.Succeed(w, err)
		listed := summaries[0]
		must.Match(w, "silence", listed.Silence, silence)
		must.Match(w, "sizes", []int{listed.PresentTaskNumber, listed.MinTaskNumber, listed.TotalTaskNumber, listed.SpareTaskNumber}, []int{1, 1, 4, 1})
		am.finish(0)
		ended := w.requireExit("job", 0)
		must.Match(w, "silence and spares at the end", []bool{ended.Silence == nil, ended.Spares == nil}, []bool{true, true})
		must.Match(w, "sizes at the end", ended.ElasticSizes, map[string]int{"worker": 1})
	})
}
