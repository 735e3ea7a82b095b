package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/simulation"
	"github.com/heddle/heddle/test/support/bubble"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// simulated is the production API, service and AM on a simulated RM. It serves the
// rows of the contract that need a verdict which no real cluster gives on demand.
type simulated struct {
	*simulation.World
	t   *testing.T
	api http.Handler
}

func simulate(t *testing.T, name string, play func(s simulated)) {
	t.Run(name, func(t *testing.T) {
		bubble.Test(t, func(t *testing.T) {
			settings := protocol.DefaultSettings()
			settings.Compat = true
			settings.ExitSpec = framework.DefaultExitSpec()
			world := must.Get(simulation.New(simulation.Config{
				Nodes: 1, Servers: 1, NodeSize: yarn.Resource{MemoryMB: 4096, VCores: 4}, Settings: settings, Unchecked: true,
			}))(t)
			defer time.Sleep(time.Minute)
			defer world.Close()
			play(simulated{world, t, must.Get(world.API())(t)})
		})
	})
}

func (s simulated) call(method, path, body string, reply any) {
	s.t.Helper()
	request, answer := httptest.NewRequest(method, frameworks+"job"+path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	s.api.ServeHTTP(answer, request)
	if answer.Code >= http.StatusMultipleChoices || reply != nil && json.Unmarshal(answer.Body.Bytes(), reply) != nil {
		s.t.Fatalf("%s %s: %d %s", method, path, answer.Code, answer.Body)
	}
}

func (s simulated) submit(tasks int) {
	s.call(put, "", fmt.Sprintf(`{"version": 1, "taskRoles": {"w": {"taskNumber": %d, "taskService":
		{"version": 1, "entryPoint": "serve", "resource": {"cpuNumber": 4, "memoryMB": 1024}}}}}`, tasks), nil)
}

func (s simulated) inject(fault simulation.Fault, length time.Duration) {
	s.Inject(fault, func(int) int { return 0 }, length)
}

// await reads a route, in simulated time, until the answer will do.
func await[T any](s simulated, path string, done func(T) bool) T {
	s.t.Helper()
	for wait := 100 * time.Millisecond; wait < 5*time.Minute; wait += wait / 4 {
		var reply T
		s.call(get, path, "", &reply)
		if done(reply) {
			return reply
		}
		time.Sleep(wait)
	}
	s.t.Fatalf("%s never gave the answer", path)
	panic("unreachable")
}

func (s simulated) awaitTasks(states ...framework.TaskState) []framework.TaskStatus {
	s.t.Helper()
	return await(s, "/AggregatedFrameworkStatus", func(status framework.AggregatedStatus) bool {
		return slices.EqualFunc(status.Roles["w"].Tasks.Array, states, func(task framework.TaskStatus, state framework.TaskState) bool {
			return task.TaskState == state
		})
	}).Roles["w"].Tasks.Array
}

func (s simulated) wantTaskExit(code int, class framework.ExitType, diagnostics string) {
	s.t.Helper()
	got := await(s, "/History", func(history client.History) bool { return len(history.Tasks) > 0 }).Tasks[0]
	if *got.ExitCode != code || *got.ExitType != class || got.ExitDiagnostics == nil || !strings.Contains(*got.ExitDiagnostics, diagnostics) {
		s.t.Errorf("the task ended with %d %s, want %d %s and the diagnostics %q", *got.ExitCode, *got.ExitType, code, class, diagnostics)
	}
}

func (s simulated) wantApplicationExit(code int, class framework.ExitType) {
	s.t.Helper()
	got := await(s, "/History", func(history client.History) bool { return len(history.Frameworks) > 0 }).Frameworks[0]
	must.Equal(s.t, "the application's end", []any{*got.ExitCode, *got.ExitType}, []any{code, class})
}

func TestExitStatusesOfYARN(t *testing.T) {
	const tn, tc, nt = framework.TransientNormal, framework.TransientConflict, framework.NonTransient
	for _, row := range []struct {
		status      int
		diagnostics string
		code        int
		class       framework.ExitType
	}{
		{-1000, "x", -7100, tn},
		{-2517, "x", -7101, tn},
		{-101, "x", -7102, tn},
		{-210, "x", -7103, tn},
		{-100, "x", -7110, tn},
		{-100, "Container released on a *lost* node", -7111, tn},
		{-100, "CONTAINER EXPIRED SINCE IT WAS UNUSED", -7112, tc},
		{-100, "Container of a completed application", -7113, tc},
		{-102, "x", -7120, tn},
		{-103, "x", -7121, nt},
		{-104, "x", -7122, nt},
		{-105, "x", -7123, tn},
		{-106, "x", -7124, tn},
		{-107, "x", -7125, tn},
		{-200, "x", -7126, tn},
		{-109, "unmatched", -109, framework.UnknownExit},
		{137, "in the shipped spec", 137, tn},
	} {
		simulate(t, fmt.Sprint(row.code), func(s simulated) {
			s.submit(1)
			s.awaitTasks(framework.ContainerRunning)
			s.inject(simulation.EndContainers(row.status, row.diagnostics), 0)
			s.wantTaskExit(row.code, row.class, row.diagnostics)
		})
	}
}

func TestExitCodesOfFailedCalls(t *testing.T) {
	simulate(t, "-7150", func(s simulated) {
		s.inject(simulation.RefuseLaunches(errors.New("no such user")), 0)
		s.submit(1)
		s.wantTaskExit(-7150, framework.TransientNormal, "no such user")
	})
	simulate(t, "-7151", func(s simulated) {
		s.submit(1)
		s.awaitTasks(framework.ContainerRunning)
		s.inject(simulation.SilenceNode, time.Hour)
		s.wantTaskExit(-7151, framework.TransientNormal, "has not been heard")
	})
	simulate(t, "-7302", func(s simulated) {
		s.inject(simulation.RefuseSubmissions(&yarn.RefusedError{Status: http.StatusInternalServerError}), 0)
		s.submit(1)
		s.wantApplicationExit(-7302, framework.UnknownExit)
	})
	for code, fault := range map[int]simulation.Fault{
		-7350: simulation.WipeRM,
		-7352: simulation.FailApplications(""),
		-7353: simulation.FailApplications("AM Container exited with exitCode: 1"),
	} {
		simulate(t, fmt.Sprint(code), func(s simulated) {
			s.submit(1)
			s.awaitTasks(framework.ContainerRunning)
			s.inject(fault, time.Second)
			s.wantApplicationExit(code, framework.TransientNormal)
		})
	}
}

func TestAnAMRestartMovesNoCounter(t *testing.T) {
	simulate(t, "a running and a requested task", func(s simulated) {
		s.submit(2)
		before := s.awaitTasks(framework.ContainerRunning, framework.ContainerRequested)
		s.inject(simulation.CrashMaster, 0)
		time.Sleep(time.Minute)
		after := s.awaitTasks(framework.ContainerRunning, framework.ContainerRequested)
		must.Equal(s.t, "the AM's attempt", must.Get(s.Store.Job(s.t.Context(), "job"))(s.t).Status.Epoch.MasterAttempt, 2)
		must.Equal(s.t, "the running task's container", *after[0].ContainerID, *before[0].ContainerID)
		must.Equal(s.t, "its counters", after[0].RetryState, before[0].RetryState)
		must.Equal(s.t, "the requested task's counters", after[1].RetryState, before[1].RetryState)
	})
}
