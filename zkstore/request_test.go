package zkstore_test

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/zkstore"
)

func addTask(request *zkstore.Request) error {
	request.Descriptor.TaskRoles["worker"].TaskNumber++
	return nil
}

func taskNumber(t testing.TB, store *zkstore.Store, name string) int {
	t.Helper()
	return must.Get(store.Request(t.Context(), name))(t).Descriptor.TaskRoles["worker"].TaskNumber
}

func TestEveryValidNameCanBeStored(t *testing.T) {
	everywhere(t, func(s *site) {
		store := s.open()
		leader := lead(s, store)
		names := []string{".", "..", strings.Repeat("n", 256), "user~job", "zookeeper"}
		for _, name := range names {
			must.Match(s, "name", launch(s, store, leader, name).FrameworkName, name)
		}
		must.Match(s, "requests", must.Get(store.RequestNames(s.Context(), nil))(s), names)
		must.Match(s, "records", must.Get(store.RecordNames(s.Context()))(s), names)
		fails(s, errOf(store.Request(s.Context(), "../ClusterKey")), zkstore.ErrNotFound)
	})
}

func TestUIDLastsAsLongAsTheRequest(t *testing.T) {
	everywhere(t, func(s *site) {
		store := s.open()
		first := put(s, store, "job")
		must.Match(s, "uid after a second put", put(s, store, "job").UID, first.UID)
		must.Succeed(s, store.PutMigration(s.Context(), "job", "container_1", framework.Migration{}))
		for range 2 {
			must.Succeed(s, store.DeleteRequest(s.Context(), "job"))
		}
		fails(s, store.SetProgressOverride(s.Context(), "job", framework.ProgressOverride{}), zkstore.ErrNotFound)
		must.Match(s, "the uid is reused", put(s, store, "job").UID == first.UID, false)
		must.Match(s, "migrations", len(must.Get(store.Migrations(s.Context(), "job"))(s)), 0)
	})
}

func TestConcurrentUpdatesAreAllKept(t *testing.T) {
	everywhere(t, func(s *site) {
		put(s, s.open(), "job")
		var writers sync.WaitGroup
		for range 4 {
			store := s.open()
			writers.Go(func() {
				for range 5 {
					if err := store.UpdateRequest(s.Context(), "job", addTask); err != nil {
						s.Error(err)
					}
				}
			})
		}
		writers.Wait()
		must.Match(s, "tasks", taskNumber(s, s.open(), "job"), 21)
	})
}

func TestUpdateNeverLandsOnALaterLifeUnseen(t *testing.T) {
	everywhere(t, func(s *site) {
		store, other := s.open(), s.open()
		first := put(s, store, "job")
		must.Succeed(s, store.UpdateRequest(s.Context(), "job", func(request *zkstore.Request) error {
			if request.UID == first.UID {
				must.Succeed(s, other.DeleteRequest(s.Context(), "job"))
				put(s, other, "job")
				request.Descriptor.TaskRoles["worker"].TaskNumber = 100
			}
			return addTask(request)
		}))
		must.Match(s, "tasks", taskNumber(s, store, "job"), 2)
	})
}

func TestAnyClientCanWriteARequest(t *testing.T) {
	everywhere(t, func(s *site) {
		store := s.open()
		request := put(s, store, "job")
		var plain framework.Request
		must.Succeed(s, json.Unmarshal([]byte(dump(s, s.connect(), "/Requests/job")["/Requests/job"]), &plain))
		must.Match(s, "the node as plain JSON", plain, request.Request)

		const edited = `{"frameworkDescriptor": {"taskRoles": {"worker": {"taskNumber": "7", "taskService": {"entryPoint": "x"}}}}}`
		s.write(set("/Requests/job", "\ufeff"+edited+"\r\n"))
		must.Match(s, "tasks", taskNumber(s, store, "job"), 7)

		for text, cause := range map[string]string{
			strings.Replace(edited, `"7"`, "-1", 1):   "taskNumber",
			`{"frameworkName": "other",` + edited[1:]: `"other"`,
			"": "empty",
		} {
			s.write(set("/Requests/job", text))
			_, err := store.Request(s.Context(), "job")
			fails(s, err, nil, cause)
			invalid, _ := errors.AsType[*zkstore.InvalidRequestError](err)
			must.Match(s, "uid", invalid.UID, request.UID)
		}
		must.Match(s, "uid after mending", put(s, store, "job").UID, request.UID)
	})
}

func TestOversizedRequestChangesNothing(t *testing.T) {
	everywhere(t, func(s *site) {
		store := s.open()
		before := put(s, store, "job")
		fails(s, store.UpdateRequest(s.Context(), "job", func(request *zkstore.Request) error {
			request.Descriptor.TaskRoles["worker"].TaskService.EntryPoint = strings.Repeat("x", zkstore.MaxRequestBytes)
			return nil
		}), zkstore.ErrTooLarge, "524288")
		must.Match(s, "request", must.Get(store.Request(s.Context(), "job"))(s), before)
	})
}

func TestRequestWatchCoversEveryPart(t *testing.T) {
	everywhere(t, func(s *site) {
		ctx, store, other := s.Context(), s.open(), s.open()
		changed := store.WatchRequest(ctx, "job")
		until := func(what string, done func() bool) {
			s.Helper()
			for await(s, what, changed); !done(); {
				await(s, what, changed)
			}
		}
		exists := func() bool { return errOf(store.Request(ctx, "job")) == nil }
		await(s, "the watch", changed)
		put(s, other, "job")
		until("creation", exists)
		for _, progress := range []float32{0.25, 0.5} {
			must.Succeed(s, other.SetProgressOverride(ctx, "job", framework.ProgressOverride{ApplicationProgress: progress}))
			until("override", func() bool {
				override := must.Get(store.ProgressOverride(ctx, "job"))(s)
				return override != nil && override.ApplicationProgress == progress
			})
		}
		for i, container := range []string{"container_1", "../a b/é"} {
			must.Succeed(s, other.PutMigration(ctx, "job", container, framework.Migration{}))
			until("migration", func() bool { return len(must.Get(store.Migrations(ctx, "job"))(s)) == i+1 })
		}
		must.Succeed(s, other.DeleteRequest(ctx, "job"))
		until("deletion", func() bool { return !exists() })
	})
}

func TestRetireYieldsToANewerWrite(t *testing.T) {
	everywhere(t, func(s *site) {
		ctx, store := s.Context(), s.open()
		leader := lead(s, store)
		put(s, store, "job")
		stale := must.Get(store.Snapshot(ctx, "job", nil))(s)
		must.Succeed(s, store.UpdateRequest(ctx, "job", addTask))
		fails(s, leader.Retire(ctx, stale), zkstore.ErrConflict)
		fails(s, leader.DeleteRequest(ctx, stale), zkstore.ErrConflict)
		must.Succeed(s, leader.Retire(ctx, must.Get(store.Snapshot(ctx, "job", nil))(s)))
		must.Match(s, "active", must.Get(store.Snapshot(ctx, "job", nil))(s).Active, false)
	})
}

func TestInvalidLauncherRequestIsReportedAndKept(t *testing.T) {
	everywhere(t, func(s *site) {
		store := s.open()
		s.write(set("/Requests", "{broken"))
		fails(s, errOf(store.LauncherRequest(s.Context())), zkstore.ErrInvalidLauncherRequest)
		fails(s, store.UpdateLauncherRequest(s.Context(), func(*framework.LauncherRequest) {}), zkstore.ErrInvalidLauncherRequest)
		must.Match(s, "node", dump(s, s.connect(), "/Requests")["/Requests"], "{broken")
	})
}
