package zkstore_test

import (
	"context"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

// requireFenced tries every write that an AM has.
func (s *site) requireFenced(writer *zkstore.Writer) {
	s.Helper()
	ctx, backend := s.Context(), s.connect()
	before := dump(s, backend, "/")
	fails(s, writer.Save(ctx, workers(3, framework.TaskCompleted)), zkstore.ErrFenced)
	fails(s, writer.Save(ctx, zkstore.Update{}), zkstore.ErrFenced)
	fails(s, writer.DeleteMigration(ctx, "container_1"), zkstore.ErrFenced)
	fails(s, errOf(writer.Ledger().Commit(ctx, zkstore.Entry{Folder: "f", Key: "k", Data: []byte("x")})), zkstore.ErrFenced)
	fails(s, writer.Ledger().Touch(ctx, "f"), zkstore.ErrFenced)
	fails(s, errOfPair(writer.Load(ctx)), zkstore.ErrFenced)
	must.Match(s, "the store", dump(s, backend, "/"), before)
}

func TestWhatFencesAnAM(t *testing.T) {
	for name, supersede := range map[string]func(s *site, j *job, store *zkstore.Store){
		"the next AM": func(s *site, j *job, store *zkstore.Store) {
			_, tasks, err := must.Get(j.claim(store, 0, 2))(s).Load(s.Context())
			must.Succeed(s, err)
			must.Match(s, "the tasks that it adopts", tasks, workers(2, framework.ContainerRunning).Tasks)
			fails(s, errOf(j.claim(store, 0, 1)), zkstore.ErrFenced, "AM 2 has taken over")
		},
		"the end of the attempt": func(s *site, j *job, store *zkstore.Store) {
			must.Succeed(s, j.enter(0, framework.ApplicationRetrievingDiagnostics))
			fails(s, errOf(j.claim(store, 0, 2)), zkstore.ErrFenced)
			fails(s, j.enter(0, framework.ApplicationRunning), zkstore.ErrConflict)
		},
		"the next attempt": func(s *site, j *job, store *zkstore.Store) {
			must.Succeed(s, j.enter(1, framework.ApplicationCreated))
			_, tasks, err := must.Get(j.claim(store, 1, 1))(s).Load(s.Context())
			must.Succeed(s, err)
			must.Match(s, "the tasks that it starts with", len(tasks), 0)
			fails(s, j.enter(0, framework.ApplicationRunning), zkstore.ErrConflict)
		},
		"removal": func(s *site, j *job, _ *zkstore.Store) {
			must.Succeed(s, j.leader.RemoveRecord(s.Context(), "job"))
			must.Match(s, "what is left", dump(s, s.connect(), "/Statuses"), map[string]string{"/Statuses": ""})
		},
		"the next life of the name": func(s *site, j *job, store *zkstore.Store) {
			must.Succeed(s, store.DeleteRequest(s.Context(), "job"))
			must.Succeed(s, j.leader.RemoveRecord(s.Context(), "job"))
			must.Get(launch(s, store, j.leader, "job").claim(store, 0, 1))(s)
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(s *site) {
				store := s.open()
				j, writer := running(s, store)
				must.Succeed(s, writer.Save(s.Context(), workers(2, framework.ContainerRunning)))
				supersede(s, j, store)
				s.requireFenced(writer)
			})
		})
	}
}

func TestNextLeaderFencesTheLast(t *testing.T) {
	everywhere(t, func(s *site) {
		ctx, store, rival := s.Context(), s.open(), s.open()
		j, writer := running(s, store)
		snapshot := must.Get(store.Snapshot(ctx, "job", nil))(s)
		elected := make(chan error, 1)
		go func() { elected <- errOf(rival.Campaign(ctx, "http://rival")) }()
		must.Succeed(s, j.leader.Confirm(ctx))
		must.Contain(s, s.read("/Leader"), "http://leader")

		s.write(remove("/Leader")) // As the end of its session does.
		must.Succeed(s, await(s, "the rival", elected))
		await(s, "the loss", j.leader.Lost())
		for _, err := range []error{
			j.leader.Confirm(ctx), j.enter(1, framework.ApplicationCreated), j.leader.RemoveRecord(ctx, "job"),
			j.leader.Retire(ctx, snapshot), j.leader.DeleteRequest(ctx, snapshot), j.leader.UpdateRequest(ctx, "job", addTask),
			j.leader.Ledger().Touch(ctx, "f"),
		} {
			fails(s, err, zkstore.ErrFenced)
		}
		j.leader.Resign(ctx)
		must.Contain(s, s.read("/Leader"), "http://rival")
		must.Succeed(s, writer.Save(ctx, workers(1, framework.ContainerRunning)))
	})
}

func TestEveryWriteSurvivesALostReply(t *testing.T) {
	everywhere(t, func(s *site) {
		ctx, backend := s.Context(), &storetest.Faulty{Backend: s.connect()}
		backend.Inject(storetest.LoseEveryOtherReply())
		store := must.Get(zkstore.Open(ctx, backend))(s)
		j, writer := running(s, store)

		must.Succeed(s, store.UpdateRequest(ctx, "job", addTask))
		must.Match(s, "tasks after one increment", taskNumber(s, store, "job"), 2)
		must.Succeed(s, store.PutMigration(ctx, "job", "container_1", framework.Migration{}))
		must.Succeed(s, writer.DeleteMigration(ctx, "container_1"))

		update := workers(40, framework.ContainerRunning)
		update.History = []framework.TaskAttempt{{TaskRoleName: "worker"}}
		must.Succeed(s, writer.Save(ctx, update))
		must.Succeed(s, writer.Save(ctx, zkstore.Update{RoleSizes: map[string]int{"worker": 3}}))
		_, tasks, err := writer.Load(ctx)
		must.Succeed(s, err)
		must.Match(s, "tasks", tasks, update.Tasks[:3])
		must.Match(s, "history", must.Get(store.TaskHistory(ctx, "job"))(s), update.History)

		entry := zkstore.Entry{Folder: "f", Key: "k"}
		for _, data := range [][]byte{[]byte("one"), []byte("two"), nil} {
			entry.Data = data
			entry.Version = must.Get(writer.Ledger().Commit(ctx, entry))(s)[0]
		}

		must.Succeed(s, j.enter(0, framework.FrameworkCompleted))
		must.Succeed(s, store.DeleteRequest(ctx, "job"))
		must.Succeed(s, j.leader.RemoveRecord(ctx, "job"))
		must.Match(s, "records", len(must.Get(store.RecordNames(ctx))(s)), 0)
	})
}

func TestAbandonedSaveCannotOverwriteALaterOne(t *testing.T) {
	for name, landsFirst := range map[string]bool{"it lands before": true, "it lands after": false} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(s *site) {
				store, backend := s.openFaulty()
				_, writer := running(s, store)
				must.Succeed(s, writer.Save(s.Context(), workers(1, framework.TaskWaiting)))
				var late func() error
				backend.Inject(func(_ context.Context, call storetest.Call) error {
					if call.Ops == nil {
						return call.Do() // The leader's watch reads in the background.
					}
					late = call.Do
					return zkstore.ErrUnavailable
				})
				fails(s, writer.Save(s.Context(), workers(1, framework.ContainerRunning)), zkstore.ErrUnavailable)
				backend.Inject(func(_ context.Context, call storetest.Call) error {
					if landsFirst && call.Ops != nil {
						_ = late()
					}
					return call.Do()
				})
				must.Succeed(s, writer.Save(s.Context(), workers(1, framework.TaskCompleted)))
				fails(s, late(), zkstore.ErrConflict)
				must.Match(s, "state", must.Get(store.Task(s.Context(), "job", "worker", 0))(s).TaskState, framework.TaskCompleted)
			})
		})
	}
}

func TestTableVersionsNeverRecur(t *testing.T) {
	everywhere(t, func(s *site) {
		ctx, table := s.Context(), s.open().Ledger()
		entry := func(key, data string, version zkstore.Version) zkstore.Entry {
			e := zkstore.Entry{Folder: "a/b", Key: key, Version: version}
			if data != "" {
				e.Data = []byte(data)
			}
			return e
		}
		var absent zkstore.Version
		first := must.Get(table.Commit(ctx, entry("..", "one", absent)))(s)[0]
		fails(s, errOf(table.Commit(ctx, entry("..", "two", absent))), zkstore.ErrConflict)
		must.Get(table.Commit(ctx, entry("..", "", first)))(s)
		must.Get(table.Commit(ctx, entry("..", "one", absent)))(s)
		fails(s, errOf(table.Commit(ctx, entry("other", "x", absent), entry("..", "stale", first))), zkstore.ErrConflict)
		all := must.Get(table.ReadAll(ctx, "a/b"))(s)
		must.Match(s, "records", len(all), 1)
		must.Match(s, "record", all[0].Key+"="+string(all[0].Data), "..=one")
	})
}
