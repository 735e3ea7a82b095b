package zkstore_test

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

// noise is text that does not compress well.
func noise(bytes int) string {
	var text strings.Builder
	for text.Len() < bytes {
		text.WriteString(rand.Text())
	}
	return text.String()[:bytes]
}

func TestTransitionCostsTheSameInARoleOfAnySize(t *testing.T) {
	everywhere(t, func(s *site) {
		store, backend := s.openFaulty()
		_, writer := running(s, store)
		cost := func(size int) (calls, bytes int) {
			must.Succeed(s, writer.Save(s.Context(), workers(size, framework.TaskWaiting)))
			backend.Inject(func(_ context.Context, call storetest.Call) error {
				if call.Path == "/Leader" {
					return call.Do() // The leader's watch reads in the background.
				}
				calls++
				for _, op := range call.Ops {
					bytes += len(op.Data)
				}
				return call.Do()
			})
			defer backend.Inject(nil)
			must.Succeed(s, writer.Save(s.Context(), zkstore.Update{Tasks: []zkstore.Task{task("worker", 20, framework.ContainerRequested)}}))
			return calls, bytes
		}
		_, small := cost(32)
		calls, large := cost(2000)
		must.Match(s, "calls", calls, 1)
		must.Match(s, "bytes", large, small)
		_, roles, err := store.Tasks(s.Context(), "job")
		must.Succeed(s, err)
		must.Match(s, "tasks", len(roles["worker"]), 2000)
	})
}

func TestLongDiagnosticsAreCutAndLargeSavesSplit(t *testing.T) {
	everywhere(t, func(s *site) {
		store := s.open()
		_, writer := running(s, store)
		update := workers(100, framework.TaskCompleted)
		for i := range update.Tasks {
			update.Tasks[i].Status.ExitDiagnostics = new("first " + noise(17<<10) + " last")
		}
		update.Tasks[0].Status.ExitDiagnostics = new("first " + strings.Repeat("\x00", 2<<20) + " last")
		must.Succeed(s, writer.Save(s.Context(), update))
		for _, index := range []int{0, 99} {
			text := *must.Get(store.Task(s.Context(), "job", "worker", index))(s).ExitDiagnostics
			must.Match(s, "both ends are kept", text[:5]+text[len(text)-5:], "first last")
		}
		for path, data := range dump(s, s.connect(), "/") {
			if len(data) > 512<<10 {
				s.Errorf("%s has %d bytes", path, len(data))
			}
		}
	})
}

// Roles grow, shrink and go, AMs are replaced, and a plain map says what must be stored.
func TestRandomSavesAgreeWithAMap(t *testing.T) {
	everywhere(t, func(s *site) {
		random := mathrand.New(mathrand.NewPCG(3, 4))
		store := s.open()
		j, writer := running(s, store)
		want := map[string][]framework.TaskStatus{}
		for round := range 60 {
			role := []string{"a", "..", "a~1"}[random.IntN(3)]
			size := random.IntN(40)
			want[role] = want[role][:min(size, len(want[role]))]
			var update zkstore.Update
			for index := range size {
				changed := task(role, index, []framework.TaskState{framework.TaskWaiting, framework.ContainerRunning}[random.IntN(40)/39])
				changed.Status.Attempt = round
				if index == len(want[role]) {
					want[role] = append(want[role], changed.Status)
				} else if random.IntN(4) > 0 {
					continue
				}
				want[role][index] = changed.Status
				update.Tasks = append(update.Tasks, changed)
			}
			if size%8 == 0 {
				delete(want, role)
			}
			update.RoleSizes = map[string]int{}
			anyRunning := false
			for name, tasks := range want {
				update.RoleSizes[name] = len(tasks)
				anyRunning = anyRunning || slices.ContainsFunc(tasks, func(t framework.TaskStatus) bool { return t.TaskState == framework.ContainerRunning })
			}
			if round%7 == 0 {
				writer = must.Get(j.claim(store, 0, round+1))(s)
			}
			must.Succeed(s, writer.Save(s.Context(), update))
			stored, got, err := store.Tasks(s.Context(), "job")
			must.Succeed(s, err)
			must.Match(s, "tasks", got, want)
			must.Match(s, "some task runs", stored.TasksRunning, anyRunning)
		}
	})
}

func TestHistoryKeepsTheLatestAttemptsOnce(t *testing.T) {
	everywhere(t, func(s *site) {
		store := s.open()
		_, writer := running(s, store)
		var all []framework.TaskAttempt
		for _, count := range []int{5, zkstore.MaxTaskAttempts - 10, 100} {
			from := max(len(all)-1, 0) // One is saved again, as after a failed save.
			for range count {
				all = append(all, framework.TaskAttempt{TaskRoleName: "worker", Attempt: len(all)})
			}
			must.Succeed(s, writer.Save(s.Context(), zkstore.Update{History: all[from:]}))
		}
		got := must.Get(store.TaskHistory(s.Context(), "job"))(s)
		must.Match(s, "count", len(got), zkstore.MaxTaskAttempts)
		must.Match(s, "ends", []int{got[0].Attempt, got[len(got)-1].Attempt}, []int{len(all) - len(got), len(all) - 1})
		must.Match(s, "nodes", len(dump(s, s.connect(), "/Statuses/job/History")), 130)
	})
}

func TestLargestRequestFitsBesideTheLargestStatus(t *testing.T) {
	everywhere(t, func(s *site) {
		store := s.open()
		j, _ := running(s, store)
		j.Descriptor.TaskRoles["worker"].TaskService.EntryPoint = noise(zkstore.MaxRequestBytes - 2<<10)
		record := recordOf(j.Request, 0, framework.FrameworkCompleted)
		text := new(noise(100 << 10))
		record.Status.ApplicationExit = framework.ApplicationExit{ExitDiagnostics: text, ExitDescription: text, TriggerMessage: text}
		for i := range 2 * zkstore.MaxFrameworkAttempts {
			record.History = append(record.History, zkstore.FrameworkAttempt{Attempt: i, ApplicationExit: record.Status.ApplicationExit})
		}
		must.Succeed(s, j.leader.SaveRecord(s.Context(), "job", record))
		stored := must.Get(store.Record(s.Context(), "job"))(s)
		must.Match(s, "oldest attempt kept", stored.History[0].Attempt, zkstore.MaxFrameworkAttempts)
		must.Match(s, "request", *stored.Request, j.Request.Request)
	})
}
