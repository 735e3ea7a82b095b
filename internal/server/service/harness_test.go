package service_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/test/support/bubble"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// world is servers, a store and an RM in a synctest bubble. Time passes only in
// wait, so whatever a test sees without calling it has taken no timer or poll.
type world struct {
	*testing.T
	memory *storetest.Memory
	// store is the test's own, as user and as AM.
	store  *zkstore.Store
	rm     *fakeRM
	config service.Config
	logs   *logtest.Hook
}

func simulate(t *testing.T, test func(w *world)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		w := &world{T: t, memory: storetest.NewMemory(), rm: &fakeRM{}}
		w.store = must.Get(zkstore.Open(t.Context(), w.memory.Connect()))(t)
		defaults := configs.Default()
		var log *logrus.Logger
		log, w.logs = logtest.NewNullLogger()
		w.config = service.Config{RM: w.rm, Settings: defaults.Service, Master: protocol.MasterConfig{Settings: defaults.Master}, Log: log}
		test(w)
	})
}

// simulateCase is simulate for one case of a table.
func simulateCase(t *testing.T, name string, test func(w *world)) {
	t.Run(name, func(t *testing.T) { simulate(t, test) })
}

type server struct {
	*service.Service
	store   *zkstore.Store
	session *storetest.Client
	backend *storetest.Faulty
	// stop is an orderly exit.
	stop func()
}

func (w *world) newServer() *server {
	s := &server{session: w.memory.Connect()}
	s.backend = &storetest.Faulty{Backend: s.session}
	config := w.config
	config.Store = must.Get(zkstore.Open(w.Context(), s.backend))(w)
	s.store = config.Store
	config.URL = fmt.Sprintf("http://%p", s)
	s.Service = must.Get(service.New(w.Context(), config))(w)
	return s
}

func (w *world) run(s *server) *server {
	s.stop = background(w, s.Run)
	synctest.Wait()
	return s
}

func (w *world) start() *server { return w.run(w.newServer()) }

// background runs work until the function returned is called, or the test ends.
func background(t testing.TB, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// crash ends a server that gets no last word.
func (s *server) crash() {
	_ = s.session.Close()
	s.stop()
	synctest.Wait()
}

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) until(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); w.wait(time.Second) {
		if time.Now().After(deadline) {
			w.Fatalf("timed out waiting for %s", what)
		}
	}
}

type edit func(*framework.Descriptor)

func retries(fancy bool, count int) edit {
	return func(d *framework.Descriptor) {
		d.RetryPolicy = framework.RetryPolicy{FancyRetryPolicy: fancy, MaxRetryCount: count}
	}
}

func version(number int) edit { return func(d *framework.Descriptor) { d.Version = number } }

func stopped(d *framework.Descriptor) { d.ExecutionType = framework.Stop }

func newRequest(edits ...edit) framework.Request {
	descriptor := framework.NewDescriptor()
	descriptor.TaskRoles["worker"] = framework.NewTaskRole(2, "true")
	for _, apply := range edits {
		apply(&descriptor)
	}
	return framework.Request{Descriptor: descriptor, LaunchClientType: "CLI", FirstRequestTimestamp: time.Now().UnixMilli()}
}

func putRequest(t testing.TB, store *zkstore.Store, name string, request framework.Request) {
	t.Helper()
	must.Succeed(t, store.PutRequest(t.Context(), name, func(*framework.Request) (framework.Request, error) { return request, nil }))
}

func (w *world) put(name string, edits ...edit) {
	putRequest(w, w.store, name, newRequest(edits...))
	synctest.Wait()
}

func (w *world) delete(name string) {
	must.Succeed(w, w.store.DeleteRequest(w.Context(), name))
	synctest.Wait()
}

func statusOf(t testing.TB, store *zkstore.Store, name string) framework.Status {
	t.Helper()
	view, _ := service.ViewOf(must.Get(store.Snapshot(t.Context(), name, nil))(t))
	return view.Status
}

func (w *world) status(name string) framework.Status { return statusOf(w, w.store, name) }

func (w *world) requireState(name string, want framework.State) framework.Status {
	w.Helper()
	status := w.status(name)
	must.Match(w, "state of "+name, status.FrameworkState, want)
	return status
}

func (w *world) requireExit(name string, code int) framework.Status {
	w.Helper()
	status := w.requireState(name, framework.FrameworkCompleted)
	must.Match(w, "exit of "+name, *status.ExitCode, code)
	return status
}

func (w *world) requireGone(name string) {
	w.Helper()
	w.wait(8 * time.Second) // A few rounds of tidying.
	must.Match(w, "nodes left", slices.DeleteFunc(w.memory.Paths(), func(path string) bool {
		return !strings.Contains(path+"/", "/"+name+"/") || strings.HasPrefix(path, "/Names/") // Its tombstone stays.
	}), nil)
}

func (w *world) requireSubmissions(count int) {
	w.Helper()
	must.Match(w, "submissions", len(w.rm.submissions()), count)
}

func (w *world) logged(part string) bool {
	return slices.ContainsFunc(w.logs.AllEntries(), func(entry *logrus.Entry) bool {
		return strings.Contains(fmt.Sprint(entry.Message, entry.Data), part)
	})
}

// master plays an AM.
type master struct {
	*world
	id     string
	config protocol.MasterConfig
	writer *zkstore.Writer
}

// startMaster registers the AM of a framework's application, and runs a task on a leased GPU.
func (w *world) startMaster(name string) *master {
	w.Helper()
	m, submissions := &master{world: w, id: *w.status(name).ApplicationID}, w.rm.submissions()
	submission := submissions[slices.IndexFunc(submissions, func(s yarn.Submission) bool { return s.ID == m.id })]
	must.Succeed(w, protocol.Decode(submission.Launch.Env[protocol.BootVariable], &m.config))
	m.writer = must.Get(w.store.Claim(w.Context(), name, framework.Epoch{UID: m.config.UID, FrameworkAttempt: m.config.FrameworkAttempt, MasterAttempt: 1}))(w)
	w.rm.change(m.id, func(a *application) {
		a.State = yarn.ApplicationRunning
		a.TrackingURL = "http://rm/" + m.id
	})
	must.Succeed(w, ledger.New(m.writer.Ledger()).UpdateMachine(w.Context(), "node", func(machine *ledger.Machine) {
		machine.Hold(ledger.Lease{Application: m.id, Container: m.id, Node: m.id, GPUs: 1})
	}))
	must.Succeed(w, m.writer.Save(w.Context(), zkstore.Update{
		Job: &framework.JobStatus{ApplicationID: m.id}, RoleSizes: map[string]int{"worker": 1},
		Tasks: []zkstore.Task{{Status: framework.TaskStatus{TaskRoleName: "worker", TaskState: framework.ContainerRunning}}},
	}))
	synctest.Wait()
	return m
}

// decide saves the outcome, as an AM does before it stops its tasks.
func (m *master) decide(code int) {
	outcome := framework.DefaultExitSpec().ApplicationExit(code, "from the AM")
	must.Succeed(m, m.writer.Save(m.Context(), zkstore.Update{Job: &framework.JobStatus{ApplicationID: m.id, Outcome: &outcome}}))
	synctest.Wait()
}

func (m *master) unregister() {
	m.rm.change(m.id, func(a *application) {
		a.State = yarn.ApplicationFinished
		a.FinalStatus = yarn.Succeeded
	})
}

// prompt is how soon the end of an AM that ends at once must show.
const prompt = 5 * time.Millisecond

func (m *master) finish(code int) {
	m.decide(code)
	m.unregister()
	m.wait(prompt)
}

func (w *world) leaseHolders() (applications []string) {
	for _, lease := range must.Get(ledger.New(w.store.Ledger()).Machines(w.Context()))(w)["node"].Leases {
		applications = append(applications, lease.Application)
	}
	return applications
}
