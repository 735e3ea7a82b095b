package service_test

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/disk"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
)

func pick[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func TestPagesAgreeWithAPlainFilter(t *testing.T) {
	simulate(t, func(w *world) {
		random, index := rand.New(rand.NewPCG(1, 2)), w.start().Index()
		for round := range 150 {
			name := fmt.Sprint(pick(random, "a", "B"), random.IntN(25))
			if random.IntN(6) == 0 {
				w.delete(name)
				continue
			}
			w.put(name, version(round), func(d *framework.Descriptor) {
				d.User.Name = pick(random, "ann", "bob", "cy")
				d.Platform.Queue = pick(random, "cpu", "gpu")
				d.ExecutionType = pick(random, framework.Start, framework.Stop)
			})
		}
		names := must.Get(w.store.RequestNames(w.Context(), nil))(w)
		must.Match(w, "total tasks", index.TotalTasks(), 2*len(slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return w.status(name).FrameworkState == framework.FrameworkCompleted
		})))

		for range 200 {
			query := service.Query{
				User: pick(random, "", "", "ann", "nobody"), Queue: pick(random, "", "gpu"), Search: pick(random, "", "", "b1"), Limit: random.IntN(5),
				States: pick(random, nil, []framework.State{framework.FrameworkCompleted}, []framework.State{framework.ApplicationWaiting, framework.FrameworkCompleted}),
			}
			want := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
				s, _ := index.Summary(name)
				return query.User != "" && s.UserName != query.User || query.Queue != "" && s.Queue != query.Queue ||
					query.States != nil && !slices.Contains(query.States, s.FrameworkState) || !strings.Contains(strings.ToLower(name), query.Search)
			})
			var got []string
			for more := true; more; more = query.After != "" {
				page, next, err := index.List(w.Context(), query)
				must.Succeed(w, err)
				if next != "" {
					must.Match(w, "size of a page", len(page), query.Limit)
				}
				for _, summary := range page {
					got = append(got, summary.FrameworkName)
				}
				query.After = next
			}
			must.Match(w, fmt.Sprintf("%+v", query), got, want)
		}
	})
}

func TestNewLeaderServesRunningFrameworksBeforeItReadsFinishedOnes(t *testing.T) {
	simulate(t, func(w *world) {
		first := w.start()
		for i := range 40 {
			w.put(fmt.Sprint("finished", i), stopped)
		}
		w.put("running")
		am := w.startMaster("running")
		w.wait(time.Minute)
		first.crash()

		s, release := w.newServer(), make(chan struct{})
		s.backend.Inject(func(_ context.Context, call storetest.Call) error {
			if strings.Contains(call.Path, "/finished") || call.Path == "/Statuses" {
				<-release
			}
			return call.Do()
		})
		w.run(s)
		unblock := sync.OnceFunc(func() { close(release) })
		defer unblock()
		page, _, err := s.Index().List(w.Context(), service.Query{States: []framework.State{framework.ApplicationRunning}})
		must.Succeed(w, err)
		must.Match(w, "running frameworks", len(page), 1)
		must.Match(w, "owner", must.Get(s.Index().Application(w.Context(), am.id))(w).Name, "running")
		am.finish(0)
		w.requireExit("running", 0)
		w.put("new")
		w.requireState("new", framework.ApplicationWaiting)

		impatient, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		_, _, err = s.Index().List(impatient, service.Query{})
		must.Match(w, "a list of part of them", err, context.DeadlineExceeded)
		unblock()
		page, _, err = s.Index().List(w.Context(), service.Query{})
		must.Succeed(w, err)
		must.Match(w, "all frameworks", len(page), 42)
		_, err = s.Index().Application(w.Context(), am.id)
		must.Match(w, "owner of an ended application", err, service.ErrNoApplication)
	})
}

// sweptBlobs remembers which blobs the last collection was told to keep.
type sweptBlobs struct {
	service.Blobs
	referenced atomic.Pointer[func(string) bool]
}

func (*sweptBlobs) Touch(string) (blob.Info, error) { return blob.Info{}, nil }

func (*sweptBlobs) Put(hash string, _ io.Reader, _ int64) (blob.Info, error) {
	return blob.Info{SHA256: hash}, nil
}

func (*sweptBlobs) Space() disk.Space { return disk.Space{} }

func (*sweptBlobs) Delete(string) error { return nil }

func (*sweptBlobs) Open(string) (*os.File, error) { return nil, blob.ErrNotFound }

func (b *sweptBlobs) Collect(referenced func(string) bool, _ time.Time) (int, error) {
	b.referenced.Store(&referenced)
	return 0, nil
}

func (b *sweptBlobs) keeps(hash string) bool { return (*b.referenced.Load())(hash) }

func TestOldBinaryIsKeptWhileAnAMMayNeedIt(t *testing.T) {
	simulate(t, func(w *world) {
		blobs := &sweptBlobs{}
		w.config.Blobs = blobs
		w.config.Binary.SHA256 = "old"
		old := w.start()
		w.put("job")
		am := w.startMaster("job")
		old.stop()
		w.config.Binary.SHA256 = "new"
		w.start()
		must.Match(w, "kept", []bool{blobs.keeps("old"), blobs.keeps("new"), blobs.keeps("other")}, []bool{true, true, false})
		am.finish(0)
		w.wait(10 * time.Minute)
		must.Match(w, "kept", []bool{blobs.keeps("old"), blobs.keeps("new")}, []bool{false, true})
	})
}

func TestMetrics(t *testing.T) {
	simulate(t, func(w *world) {
		registry := prometheus.NewPedanticRegistry()
		w.config.Metrics = registry
		w.start()
		w.put("waits")
		w.put("runs")
		w.put("hangs")
		w.wait(3 * time.Second)
		am, hung := w.startMaster("runs"), w.startMaster("hangs")
		hung.save(&framework.JobStatus{Silence: &framework.Silence{}, Goodput: framework.Goodput{}.Enter(framework.PhaseRunning, time.Now().UnixMilli(), "")})
		am.endWork(am.work(0), 0, 0)
		got := map[string]float64{}
		for _, family := range must.Get(registry.Gather())(w) {
			for _, m := range family.GetMetric() {
				name := family.GetName()
				for _, label := range m.GetLabel() {
					name += " " + label.GetValue()
				}
				if value := m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetHistogram().GetSampleSum(); value != 0 {
					got[name] = math.Round(100*value) / 100
				}
			}
		}
		delete(got, "heddle_completed_phase_seconds_total ending") // It depends on when the service looks.
		must.Match(w, "metrics", got, map[string]float64{
			"heddle_leader": 1, "heddle_frameworks APPLICATION_WAITING": 1, "heddle_frameworks FRAMEWORK_COMPLETED": 1,
			"heddle_applications_completed_total SUCCEEDED": 1, "heddle_framework_waiting_seconds": 6,
			"heddle_frameworks APPLICATION_RUNNING": 1, "heddle_silent_frameworks": 1,
			"heddle_phase_frameworks waiting": 1, "heddle_phase_frameworks running": 1,
			"heddle_phase_seconds waiting": 18.3, "heddle_phase_seconds running": 12.3, "heddle_goodput_ratio": 0.4,
			"heddle_completed_phase_seconds_total waiting": 3, "heddle_completed_phase_seconds_total fetching": 1,
			"heddle_completed_phase_seconds_total running": 10,
		})
	})
}

func TestADeletedJobsTimeIsCountedOnce(t *testing.T) {
	simulate(t, func(w *world) {
		registry := prometheus.NewPedanticRegistry()
		w.config.Metrics = registry
		w.start()
		counted := func() (seconds float64) {
			for _, family := range must.Get(registry.Gather())(w) {
				for _, m := range family.GetMetric() {
					if family.GetName() == "heddle_completed_phase_seconds_total" && m.GetLabel()[0].GetValue() == "waiting" {
						seconds += m.GetCounter().GetValue()
					}
				}
			}
			return seconds
		}
		w.put("done")
		w.wait(3 * time.Second)
		am := w.startMaster("done")
		am.endWork(am.work(0), 0, 0)
		w.delete("done")
		w.wait(time.Minute)
		must.Equal(w, "after a completed job's deletion", counted(), 3)

		w.put("live")
		w.wait(20 * time.Second)
		w.delete("live")
		w.wait(time.Minute)
		must.Equal(w, "after a live job's deletion", math.Round(counted()), 23)
	})
}
