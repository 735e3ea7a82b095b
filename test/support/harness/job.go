package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/test/support/must"
)

// Job is a framework under test. It talks to whichever of the test's servers runs.
type Job struct {
	Name string
	// Dir is $SCRATCH in the job's tasks: a folder through which they and the test can talk.
	Dir string

	t      testing.TB
	server *Server
}

// Job names a framework that was, or will be, submitted in some other way than by Submit.
func (s *Server) Job(name string) *Job {
	s.t.Helper()
	job := &Job{Name: name, Dir: filepath.Join(s.footprint.Dir, "scratch", fmt.Sprintf("%.100s", name)), t: s.t, server: s}
	must.Succeed(s.t, os.MkdirAll(job.Dir, 0o755))
	return job
}

// Submit creates or replaces a framework from a descriptor in YAML or JSON. See [Descriptor].
func (s *Server) Submit(name, descriptor string) *Job {
	s.t.Helper()
	return s.Job(name).Put(Descriptor(s.t, descriptor))
}

// Descriptor decodes YAML or JSON, whose lines may begin with tabs. A warning fails the test.
func Descriptor(t testing.TB, text string) *framework.Descriptor {
	t.Helper()
	descriptor, warnings, err := framework.Decode[framework.Descriptor]([]byte(unindent(text)), framework.AnyFormat)
	if err != nil || len(warnings) > 0 {
		t.Fatalf("the descriptor: %v; warnings: %v\n%s", err, warnings, unindent(text))
	}
	return &descriptor
}

// sharedMasterMB lets many tests' AMs fit on one small Hadoop cluster.
const sharedMasterMB = 512

// Put sends a descriptor, to which it adds SCRATCH.
func (j *Job) Put(descriptor *framework.Descriptor) *Job {
	j.t.Helper()
	sent := *descriptor
	sent.Env = map[string]string{"SCRATCH": j.Dir}
	maps.Copy(sent.Env, descriptor.Env)
	if master := &sent.Platform.AMResource; j.server.Setup == Hadoop && master.MemoryMB == framework.NewDescriptor().Platform.AMResource.MemoryMB {
		master.MemoryMB = sharedMasterMB
	}
	must.Get(j.api().Put(j.t.Context(), j.Name, &sent))(j.t)
	return j
}

func (j *Job) api() *client.Client {
	j.t.Helper()
	live := j.server.live()
	if live == nil {
		j.t.Fatal("no server is running")
	}
	return live.Client
}

// Snapshot returns the job's status and all its tasks.
func (j *Job) Snapshot() client.Snapshot {
	j.t.Helper()
	return j.Await("a status", func(client.Snapshot) bool { return true })
}

// Await returns the first status that satisfies done. It outlasts an outage,
// and gives up at once if the framework completes first.
func (j *Job) Await(what string, done func(client.Snapshot) bool) client.Snapshot {
	j.t.Helper()
	ctx, cancel := context.WithTimeout(j.t.Context(), 2*must.Patience)
	defer cancel()
	var last client.Snapshot
	var err error
	satisfied := false
	must.Await(func() bool {
		var next client.Snapshot
		next, err = j.api().Tasks(ctx, j.Name, client.TaskOptions{})
		if err != nil {
			return false
		}
		j.server.noteApplication(next)
		last = next
		satisfied = done(next)
		return satisfied || last.Status.FrameworkState == framework.FrameworkCompleted
	})
	if !satisfied {
		status, _ := json.Marshal(last.Status)
		j.t.Fatalf("%s: gave up waiting for %s (last error: %v; waiting reason: %q): %s", j.Name, what, err, last.Status.WaitingReason, status)
	}
	return last
}

// AwaitEnd waits for the framework to complete.
func (j *Job) AwaitEnd() client.Snapshot {
	j.t.Helper()
	return j.Await("its end", func(s client.Snapshot) bool { return s.Status.FrameworkState == framework.FrameworkCompleted })
}

// AwaitExit waits for the framework to complete, and requires the given exit code.
func (j *Job) AwaitExit(code int) client.Snapshot {
	j.t.Helper()
	return j.Await(fmt.Sprint("exit code ", code), func(s client.Snapshot) bool {
		return s.Status.FrameworkState == framework.FrameworkCompleted && s.Status.ExitCode != nil && *s.Status.ExitCode == code
	})
}

// AwaitRunning waits until the commands of exactly n tasks run, and returns those tasks.
func (j *Job) AwaitRunning(n int) []framework.TaskStatus {
	j.t.Helper()
	return Running(j.Await(fmt.Sprint(n, " running tasks"), func(s client.Snapshot) bool { return len(Running(s)) == n }))
}

// Running selects the tasks whose command has started and not ended.
func Running(snapshot client.Snapshot) []framework.TaskStatus {
	return slices.DeleteFunc(slices.Clone(snapshot.Tasks), func(task framework.TaskStatus) bool { return !IsRunning(task) })
}

// IsRunning reports whether a task's command has started and not ended. Its PID is then set.
func IsRunning(task framework.TaskStatus) bool {
	return task.TaskState == framework.ContainerRunning && task.PID != 0
}

// Identities say which process and container each task is.
func Identities(tasks []framework.TaskStatus) (texts []string) {
	for _, task := range tasks {
		texts = append(texts, fmt.Sprintf("%s/%d is %s as process %d in %s",
			task.TaskRoleName, task.TaskIndex, task.TaskState, task.PID, ptr.Value(task.ContainerID)))
	}
	return texts
}

// Containers lists those that the tasks have.
func Containers(tasks []framework.TaskStatus) (ids []string) {
	for _, task := range tasks {
		if task.ContainerID != nil {
			ids = append(ids, *task.ContainerID)
		}
	}
	return ids
}

// RetriesSpent sums the retries that count against the tasks' policies.
func RetriesSpent(tasks []framework.TaskStatus) (total int) {
	for _, task := range tasks {
		total += task.RetryState.RetriedCount
	}
	return total
}

// AwaitTask returns the first status of a task that satisfies done.
func (j *Job) AwaitTask(role string, index int, what string, done func(framework.TaskStatus) bool) (found framework.TaskStatus) {
	j.t.Helper()
	j.Await(fmt.Sprintf("%s/%d: %s", role, index, what), func(s client.Snapshot) bool {
		return slices.ContainsFunc(s.Tasks, func(task framework.TaskStatus) bool {
			found = task
			return task.TaskRoleName == role && task.TaskIndex == index && done(task)
		})
	})
	return found
}

// Task returns a task's status.
func (j *Job) Task(role string, index int) framework.TaskStatus {
	j.t.Helper()
	return j.AwaitTask(role, index, "a status", func(framework.TaskStatus) bool { return true })
}

// AwaitLog waits until the stdout of a task's latest attempt holds text, and returns that stdout.
func (j *Job) AwaitLog(role string, index int, text string) string {
	j.t.Helper()
	var chunk client.LogChunk
	var err error
	if !must.Await(func() bool {
		chunk, err = j.api().Logs(j.t.Context(), j.Name, role, index, client.LogOptions{})
		return strings.Contains(string(chunk.Data), text)
	}) {
		j.t.Fatalf("%s: %s/%d has not written %q (last error: %v):\n%s", j.Name, role, index, text, err, tail(string(chunk.Data)))
	}
	return string(chunk.Data)
}

// Touch creates a file in Dir.
func (j *Job) Touch(name string) {
	j.t.Helper()
	must.Succeed(j.t, os.WriteFile(filepath.Join(j.Dir, name), nil, 0o644))
}

// File returns the content of a file in Dir, or "" if there is none.
func (j *Job) File(name string) string { return readText(filepath.Join(j.Dir, name)) }

// AwaitFile waits until a file in Dir ends with a newline, and returns it without that.
func (j *Job) AwaitFile(name string) (text string) {
	j.t.Helper()
	must.Eventually(j.t, j.Name+" to write "+name, func() (whole bool) {
		text, whole = strings.CutSuffix(j.File(name), "\n")
		return whole
	})
	return text
}

// Stop asks the framework to stop.
func (j *Job) Stop() {
	j.t.Helper()
	must.Succeed(j.t, j.api().SetExecutionType(j.t.Context(), j.Name, framework.Stop))
}

// ExecutorPID is the process id of the executor of a task that runs.
func (j *Job) ExecutorPID(task framework.TaskStatus) int {
	j.t.Helper()
	return j.findPID("executor", func(p process) bool { return p.container() == *task.ContainerID })
}

// MasterPID waits for the job's AM, and returns its process id. On the embedded cluster that is the server's.
func (j *Job) MasterPID() int {
	j.t.Helper()
	if j.server.Setup != Hadoop {
		return j.server.PID()
	}
	id := j.Await("an application", func(s client.Snapshot) bool { return s.Status.ApplicationID != nil }).Status.ApplicationID
	return j.findPID("am", func(p process) bool { return p.application() == *id })
}

// AwaitReported waits until Hadoop would let the tasks that now run outlive their AM.
func (j *Job) AwaitReported() {
	j.t.Helper()
	for _, task := range Running(j.Snapshot()) {
		must.Eventually(j.t, "the RM to hear of "+*task.ContainerID, func() bool { return j.server.Cluster.KnowsRunning(*task.ContainerID) })
	}
}

func (j *Job) findPID(subcommand string, matches func(process) bool) (pid int) {
	j.t.Helper()
	must.Eventually(j.t, "one "+subcommand+" process of "+j.Name, func() bool {
		// Between fork and exec, a child looks like its parent.
		found := slices.DeleteFunc(j.server.containerProcesses(), func(p process) bool { return !matches(p) || !p.is(subcommand) })
		if len(found) == 1 {
			pid = found[0].PID
		}
		return pid != 0
	})
	return pid
}
