package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// untilDone is a command that ends once the test has created the file "done".
const untilDone = `until [ -e $SCRATCH/done ]; do sleep 0.2; done`

// startEmbedded is for a test that runs in one set-up only.
func startEmbedded(t *testing.T, options harness.Options) *harness.Server {
	t.Helper()
	t.Parallel()
	return harness.Start(t, harness.Embedded, options)
}

// taskProgram is the path of testdata/task, compiled.
func taskProgram(t *testing.T) string {
	t.Helper()
	return harness.Build(t, "./test/e2e/testdata/task")
}

// workers describes a framework with one role, "worker", of small tasks.
func workers(n int, command string, edits ...func(*framework.Descriptor)) *framework.Descriptor {
	descriptor := framework.NewDescriptor()
	descriptor.TaskRoles = map[string]*framework.TaskRole{"worker": smallRole(n, command)}
	for _, edit := range edits {
		edit(&descriptor)
	}
	return &descriptor
}

func smallRole(n int, command string) *framework.TaskRole {
	role := framework.NewTaskRole(n, command)
	role.TaskService.Resource.MemoryMB = 256
	role.TaskService.Resource.Defaulted = false
	return role
}

func worker(d *framework.Descriptor) *framework.TaskRole { return d.TaskRoles["worker"] }

func gpus(n int) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) { worker(d).TaskService.Resource.GPUNumber = n }
}

// ports adds a group of ports, which are dynamic if start is 0.
func ports(label string, start, count int) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) {
		definitions := &worker(d).TaskService.Resource.PortDefinitions
		*definitions = append(*definitions, framework.PortDefinition{Label: label, Start: start, Count: count})
	}
}

func retries(n int) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) { worker(d).TaskRetryPolicy.MaxRetryCount = n }
}

func queue(name string) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) { d.Platform.Queue = name }
}

func gangAllocation(d *framework.Descriptor) { d.Platform.GangAllocation = true }
func gangRestart(d *framework.Descriptor)    { d.RestartScope = framework.RestartGang }

func submit(server *harness.Server, name string, descriptor *framework.Descriptor) *harness.Job {
	return server.Job(name).Put(descriptor)
}

func pids(tasks []framework.TaskStatus) []int {
	return each(tasks, func(task framework.TaskStatus) int { return task.PID })
}

func each[From, To any](values []From, f func(From) To) (results []To) {
	for _, value := range values {
		results = append(results, f(value))
	}
	return results
}

// untouched requires that now lists the same live processes as before, with no retry counted.
func untouched(t *testing.T, now, before []framework.TaskStatus) {
	t.Helper()
	must.Equal(t, "the tasks", harness.Identities(now), harness.Identities(before))
	for _, task := range now {
		must.Equal(t, fmt.Sprintf("process %d is alive", task.PID), harness.Alive(task.PID), true)
		must.Equal(t, "its retries", task.RetryState, framework.RetryState{})
	}
}

// awaitRerun waits until a task runs for the given time, counted from 0.
func awaitRerun(job *harness.Job, index, attempt int) framework.TaskStatus {
	return job.AwaitTask("worker", index, fmt.Sprint("attempt ", attempt), func(task framework.TaskStatus) bool {
		return task.Attempt == attempt && harness.IsRunning(task)
	})
}

// awaitReason waits until the status explains a wait with all of parts.
func awaitReason(job *harness.Job, parts ...string) client.Snapshot {
	return job.Await(fmt.Sprintf("the reason %q", parts), func(s client.Snapshot) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(s.Status.WaitingReason, part) })
	})
}

// history waits for n finished task attempts.
func history(t *testing.T, server *harness.Server, job *harness.Job, n int) (attempts []framework.TaskAttempt) {
	t.Helper()
	must.Eventually(t, fmt.Sprint(n, " attempts in the history"), func() bool {
		attempts = must.Get(server.History(t.Context(), job.Name, client.HistoryOptions{}))(t).Tasks
		return len(attempts) >= n
	})
	must.Equal(t, "the number of attempts in the history", len(attempts), n)
	return attempts
}

func portsOf(task framework.TaskStatus) (numbers []int) {
	for _, match := range regexp.MustCompile(`[:,](\d+)`).FindAllStringSubmatch(*task.Ports, -1) {
		number, _ := strconv.Atoi(match[1])
		numbers = append(numbers, number)
	}
	return numbers
}

var web = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

// fetch returns what answers with 200 at an address, or "".
func fetch(address string) string {
	response, err := web.Get("http://" + address)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

// repeat calls do, with pauses between, until stop is called or the test ends.
func repeat(t *testing.T, pause time.Duration, do func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var loop sync.WaitGroup
	loop.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			do()
		}
	})
	t.Cleanup(loop.Wait)
	return func() {
		cancel()
		loop.Wait()
	}
}

func differs[T comparable](t testing.TB, what string, got, old T) {
	t.Helper()
	if got == old {
		t.Fatalf("%s is still %v", what, got)
	}
}

// fails requires that a command failed, and that its stderr has all of parts.
func fails(t testing.TB, result harness.Result, parts ...string) {
	t.Helper()
	if result.Code <= 0 || strings.Contains(result.Stderr, "goroutine ") {
		t.Fatalf("the command did not fail cleanly: %s", result)
	}
	must.Contain(t, result.Stderr, parts...)
}

// replaceFlag is for flags whose values would add up if they were repeated.
func replaceFlag(flags []string, name, value string) []string {
	if at := slices.Index(flags, name); at >= 0 {
		flags = slices.Concat(flags[:at], flags[at+2:])
	}
	return slices.Concat(flags, []string{name, value})
}
