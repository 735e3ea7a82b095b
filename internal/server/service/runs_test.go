package service_test

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

const (
	// settled is long enough for an ended job to be packed and retired.
	settled = 10 * time.Second
	// The details of fewTasks stay in the store, and those of manyTasks go to a blob.
	fewTasks, manyTasks = 1, 8
)

func (w *world) runAnew(name string, edits ...edit) {
	must.Succeed(w, w.store.ReviseRequest(w.Context(), name, func(zkstore.Snapshot) (*zkstore.Revision, error) {
		return &zkstore.Revision{Request: newRequest(edits...), NewLife: true}, nil
	}))
	synctest.Wait()
}

// useBlobs gives the servers that start from now on a new blob folder.
func (w *world) useBlobs() (dir string) {
	dir = w.TempDir()
	w.config.Blobs = must.Get(blob.OpenFolder(dir))(w)
	return dir
}

// fail ends a job whose tasks have each written something that does not compress.
func (m *master) fail(tasks int) {
	m.saveFailures(tasks)
	m.finish(1)
}

func (m *master) saveFailures(tasks int) {
	update := zkstore.Update{RoleSizes: map[string]int{"worker": tasks}}
	for i := range tasks {
		noise := make([]byte, 400)
		must.Get(rand.Read(noise))(m)
		container := framework.ContainerStatus{ContainerID: new(rand.Text()), ExitCode: new(1)}
		update.Tasks = append(update.Tasks, zkstore.Task{Status: framework.TaskStatus{TaskRoleName: "worker", TaskIndex: i, ContainerStatus: container}})
		update.History = append(update.History, framework.TaskAttempt{
			FrameworkAttempt: m.config.FrameworkAttempt, TaskRoleName: "worker", TaskIndex: i, ContainerStatus: container, StderrTail: hex.EncodeToString(noise),
		})
	}
	must.Succeed(m, m.writer.Save(m.Context(), update))
}

// whole is all that is kept of a run.
type whole struct {
	Status   framework.Status
	Attempts []zkstore.FrameworkAttempt
	Tasks    map[string][]framework.TaskStatus
	Last     framework.TaskStatus
	History  []framework.TaskAttempt
}

func (s *server) whole(w *world, name string) (all whole) {
	w.Helper()
	snapshot := must.Get(s.store.Find(w.Context(), name))(w)
	must.Succeed(w, s.store.Expand(&snapshot))
	view, found := service.ViewOf(snapshot)
	if !found {
		w.Fatalf("there is no %s", name)
	}
	all = whole{Status: view.Status, Attempts: view.Record.History}
	all.Status.FrameworkName = ""
	var err error
	_, all.Tasks, err = s.store.Tasks(w.Context(), snapshot.Name)
	must.Succeed(w, err)
	all.Last = must.Get(s.store.Task(w.Context(), snapshot.Name, "worker", len(all.Tasks["worker"])-1))(w)
	all.History = must.Get(s.store.TaskHistory(w.Context(), snapshot.Name))(w)
	return all
}

func (s *server) names(w *world, query service.Query) (names []string) {
	page, _, err := s.Index().List(w.Context(), query)
	must.Succeed(w, err)
	for _, job := range page {
		names = append(names, fmt.Sprint(job.FrameworkName, " ", job.Run))
	}
	return names
}

func (w *world) nodesOf(name string) (paths []string, bytes int) {
	for _, path := range w.memory.Paths() {
		if strings.Contains(path, "/"+name) {
			data, _, err := w.memory.Connect().Get(w.Context(), path, nil)
			must.Succeed(w, err)
			paths = append(paths, path)
			bytes += len(data)
		}
	}
	return paths, bytes
}

func eachSize(t *testing.T, test func(w *world, tasks int)) {
	for _, tasks := range []int{fewTasks, manyTasks} {
		simulateCase(t, fmt.Sprint(tasks, " tasks"), func(w *world) { test(w, tasks) })
	}
}

func TestAnEndedJobShrinksAndStaysWhole(t *testing.T) {
	eachSize(t, func(w *world, tasks int) {
		w.useBlobs()
		leader, follower := w.start(), w.start()
		w.put("job")
		w.startMaster("job").fail(tasks)
		before := leader.whole(w, "job")
		must.Match(w, "attempts", len(before.History), tasks)

		w.wait(settled)
		paths, bytes := w.nodesOf("job")
		must.Match(w, "nodes", paths, []string{"/Requests/job", "/Statuses/job"})
		must.Match(w, fmt.Sprint(bytes, " bytes are few"), bytes < 4000, true)
		must.Match(w, "in a blob", must.Get(w.store.Record(w.Context(), "job"))(w).Packed.Shelved != "", tasks == manyTasks)
		must.Match(w, "once packed", follower.whole(w, "job"), before)

		w.put("job", stopped)
		w.wait(settled)
		must.Match(w, "after an edit that starts nothing", follower.whole(w, "job"), before)
	})
}

func TestAnotherClientsEditStartsAPackedJob(t *testing.T) {
	eachSize(t, func(w *world, tasks int) {
		w.useBlobs()
		s := w.start()
		w.put("job")
		w.startMaster("job").fail(tasks)
		w.wait(settled)
		w.overwrite("/Requests/job", string(must.Get(json.Marshal(newRequest(version(7))))(w)))
		w.until("a second submission", func() bool { return len(w.rm.submissions()) == 2 })
		w.startMaster("job").fail(2)
		w.wait(settled)
		all := s.whole(w, "job")
		must.Match(w, "run, attempts, tasks and task attempts",
			[]int{all.Status.Run, len(all.Attempts), len(all.Tasks["worker"]), len(all.History)}, []int{1, 2, 2, tasks + 2})
	})
}

func TestAResultSurvivesTheLossOfTheBlobFolder(t *testing.T) {
	simulate(t, func(w *world) {
		w.useBlobs()
		first := w.start()
		w.put("job")
		w.startMaster("job").fail(manyTasks)
		w.wait(settled)
		first.stop()
		w.useBlobs()
		next := w.start()
		must.Match(w, "diagnostics", *w.requireExit("job", 1).ExitDiagnostics, "from the AM")
		_, _, err := next.store.Tasks(w.Context(), "job")
		must.Match(w, "the tasks are said to be lost", errors.Is(err, zkstore.ErrDetailsLost), true)
		w.put("job", version(7))
		w.startMaster("job").fail(1)
		must.Match(w, "attempts of the new version", len(next.whole(w, "job").History), 1)
	})
}

func TestServersThatShareNoBlobFolderAllKeepTheTasks(t *testing.T) {
	simulate(t, func(w *world) {
		w.useBlobs()
		leader := w.start()
		w.useBlobs()
		follower := w.start()
		w.put("job")
		w.startMaster("job").fail(manyTasks)
		before := leader.whole(w, "job")
		w.wait(settled)
		must.Match(w, "on the other server", follower.whole(w, "job"), before)
	})
}

func TestNothingIsPackedOrReplacedWhileAnOlderServerRuns(t *testing.T) {
	simulate(t, func(w *world) {
		old := w.memory.Connect()
		must.Succeed(w, old.Multi(w.Context(), zkstore.Op{Kind: zkstore.OpCreateEphemeral, Path: "/Servers/old", Data: []byte("{\"format\":1}\n{}")}))
		w.start()
		w.put("job", stopped)
		packed := func() bool {
			w.wait(settled)
			return must.Get(w.store.Record(w.Context(), "job"))(w).Packed != nil
		}
		must.Match(w, "packed", packed(), false)
		err := w.store.ReviseRequest(w.Context(), "job", func(zkstore.Snapshot) (*zkstore.Revision, error) {
			return &zkstore.Revision{Request: newRequest(), NewLife: true}, nil
		})
		must.Contain(w, fmt.Sprint(err), "a server of an earlier release")
		must.Succeed(w, old.Close())
		must.Match(w, "packed after the upgrade", packed(), true)
	})
}

// Each mishap is tried at every write of four runs: one is replaced once packed, one as soon
// as it has ended, and one while it runs.
func TestNoRunIsLostWhateverBefallsTheLeader(t *testing.T) {
	for name, befall := range mishaps {
		t.Run(name, func(t *testing.T) {
			step := int64(1)
			for ; runFourTimes(t, befall, step); step++ {
				if t.Failed() {
					t.Fatalf("at step %d", step)
				}
			}
			if step < 25 {
				t.Fatalf("the runs had only %d steps", step)
			}
		})
	}
}

func runFourTimes(t *testing.T, befall mishap, step int64) (reached bool) {
	var steps atomic.Int64
	simulate(t, func(w *world) {
		w.useBlobs()
		leader, other := w.start(), w.start()
		leader.backend.Inject(func(_ context.Context, call storetest.Call) error {
			if call.Ops != nil && steps.Add(1) == step {
				return befall(leader, call.Do, zkstore.ErrUnavailable)
			}
			return call.Do()
		})
		start := func(run int) *master {
			w.until("a submission", func() bool { return len(w.rm.submissions()) == run })
			return w.startMaster("job")
		}
		ended := func() bool { return w.status("job").FrameworkCompletedTimestamp != nil }

		w.put("job")
		var want []whole
		for i, rest := range []time.Duration{settled, 0} {
			start(i + 1).fail(manyTasks)
			w.until("the end", ended)
			want = append(want, other.whole(w, "job"))
			w.wait(rest)
			w.runAnew("job")
			must.Match(w, "just replaced", other.whole(w, framework.RunName("job", i+1)), want[i])
		}
		third := start(3)
		w.runAnew("job", stopped)
		third.finish(framework.ExitAppStopFrameworkRequested)
		w.until("the end", ended)
		w.wait(20 * time.Second) // A paused leader wakes.

		must.Match(w, "runs", other.names(w, service.Query{EarlierRuns: true}), []string{"job 4", "job@1 1", "job@2 2", "job@3 3"})
		must.Match(w, "earlier runs", []whole{other.whole(w, "job@1"), other.whole(w, "job@2")}, want)
		w.requireExit("job@3", framework.ExitAppStopFrameworkRequested)
		must.Match(w, "its tasks", len(other.whole(w, "job@3").Tasks["worker"]), 1)
		must.Match(w, "tasks that count", other.Index().TotalTasks(), 0)
	})
	return steps.Load() >= step
}

func TestRunsThatNoServerSeesGetTheirOwnNumbers(t *testing.T) {
	simulate(t, func(w *world) {
		first := w.start()
		w.put("job")
		w.startMaster("job").fail(1)
		want := first.whole(w, "job")
		first.crash()

		var numbers []int
		for _, next := range []func(string, ...edit){w.runAnew, w.runAnew, func(name string, _ ...edit) { w.delete(name); w.put(name) }, w.runAnew} {
			next("job")
			numbers = append(numbers, w.status("job").Run)
		}
		must.Match(w, "numbers", numbers, []int{2, 3, 4, 5})
		s := w.start()
		must.Match(w, "runs", s.names(w, service.Query{EarlierRuns: true}), []string{"job 5", "job@1 1", "job@2 2", "job@4 4"})
		must.Match(w, "without the earlier ones", s.names(w, service.Query{}), []string{"job 5"})
		must.Match(w, "the first", s.whole(w, "job@1"), want)
		w.requireExit("job@2", framework.ExitAppStopFrameworkRequested)
		w.requireSubmissions(2)
	})
}

func TestExpiryLeavesATombstoneForAsLongAsThereAreOutputs(t *testing.T) {
	simulate(t, func(w *world) {
		w.config.Settings.RetainCompleted = time.Minute
		w.config.OutputRoot = w.TempDir()
		s := w.start()
		for _, name := range []string{"empty", "job"} {
			w.put(name)
			am := w.startMaster(name)
			must.Succeed(w, os.Mkdir(am.config.OutputDir, 0o700))
			am.finish(0)
		}
		place := must.Get(w.store.Trace(w.Context(), "job"))(w).Outputs
		must.Succeed(w, os.WriteFile(filepath.Join(place.Path, "model.pt"), nil, 0o600))
		w.wait(30 * time.Second)
		w.runAnew("job")

		w.wait(29 * time.Second)
		must.Match(w, "just before", s.names(w, service.Query{EarlierRuns: true}), []string{"empty 1", "job 2", "job@1 1"})
		w.wait(settled)
		must.Match(w, "just after", s.names(w, service.Query{EarlierRuns: true}), []string{"job 2"})
		must.Match(w, "deleted", must.Get(w.store.Trace(w.Context(), "empty"))(w).Deleted, true)

		w.wait(5 * time.Minute)
		paths, _ := w.nodesOf("empty")
		must.Match(w, "nodes of a run with no outputs", paths, nil)
		trace := must.Get(w.store.Trace(w.Context(), "job@1"))(w)
		must.Match(w, "the place", trace.Outputs, place)
		must.Get(os.Stat(filepath.Join(place.Path, "model.pt")))(w)

		must.Succeed(w, w.store.ForgetOutputs(w.Context(), trace))
		w.wait(2 * time.Minute)
		_, err := w.store.Trace(w.Context(), "job@1")
		must.Match(w, "forgotten", errors.Is(err, zkstore.ErrNotFound), true)
	})
}

func TestTheBlobsOfAnEarlierRunStayUntilItGoes(t *testing.T) {
	simulate(t, func(w *world) {
		blobs, upload := &sweptBlobs{}, strings.Repeat("a", 64)
		w.config.Blobs = blobs
		w.start()
		w.put("job", func(d *framework.Descriptor) {
			d.TaskRoles["worker"].TaskService.SourceLocations = []string{"upload:///" + upload + "/code"}
		})
		w.startMaster("job").fail(manyTasks)
		w.runAnew("job")
		details := must.Get(w.store.Snapshot(w.Context(), "job@1", nil))(w).Record.Packed.Shelved
		kept := func() []bool {
			w.wait(10 * time.Minute)
			return []bool{blobs.keeps(upload), blobs.keeps(details)}
		}
		must.Match(w, "kept", kept(), []bool{true, true})
		w.delete("job@1")
		must.Match(w, "kept after its deletion", kept(), []bool{false, false})
	})
}

func TestARecentListKeepsEveryLiveJob(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start()
		w.put("live")
		for _, name := range []string{"c", "a", "b", "a"} {
			w.wait(time.Second)
			w.runAnew(name, stopped)
		}
		w.put("d", stopped) // It ends in the same millisecond as a.
		last, _, err := s.Index().ListRecent(w.Context(), service.Query{}, 1)
		must.Succeed(w, err)
		must.Match(w, "jobs, of which one has ended", len(last), 2)
		page, omitted, err := s.Index().ListRecent(w.Context(), service.Query{EarlierRuns: true}, 3)
		must.Succeed(w, err)
		var names []string
		for _, job := range page {
			names = append(names, job.FrameworkName)
		}
		must.Match(w, "names", names, []string{"a", "b", "d", "live"})
		must.Match(w, "omitted", omitted, 2)
	})
}
