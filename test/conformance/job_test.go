package conformance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

// job is one framework of a lifecycle case.
type job struct {
	launcher
	t    *testing.T
	name string
	// dir is a folder that the test shares with the job's tasks.
	dir string
}

// job is deleted when its case ends, to make room for the next.
func (l launcher) job(t *testing.T, name string) *job {
	j := &job{launcher: l, t: t, name: name, dir: t.TempDir()}
	t.Cleanup(func() { l.Do(t, remove, frameworks+name, "").Require(t, 202) })
	return j
}

// script returns an entryPoint, as JSON, that runs text in a shell with DIR set.
func (j *job) script(text string) string {
	file := must.Get(os.CreateTemp(j.dir, "script-"))(j.t)
	must.Get(file.WriteString("DIR=" + j.dir + "\n" + text + "\n"))(j.t)
	must.Succeed(j.t, file.Close())
	return quote("bash " + file.Name())
}

const (
	idle = "sleep 600"
	// countRun sets RUN to 1 in a task's first run, and to one more in each later one.
	countRun = `echo >>$DIR/runs-$TASK_ROLE_NAME-$TASK_INDEX; RUN=$(wc -l <$DIR/runs-$TASK_ROLE_NAME-$TASK_INDEX); `
)

// descriptor has one task that runs a script, and is then edited.
func (j *job) descriptor(script string, edits ...string) string {
	base := edit(j.t, minimal, role+"taskNumber", "1", service+"entryPoint", j.script(script), platform+"amResource", `{"cpuNumber": 1, "memoryMB": 512}`)
	return edit(j.t, base, edits...)
}

func (j *job) submit(script string, edits ...string) *job {
	j.t.Helper()
	j.put("", j.descriptor(script, edits...))
	return j
}

func (j *job) put(path, body string) {
	j.t.Helper()
	j.Do(j.t, put, frameworks+j.name+path, body).Require(j.t, 202)
}

func (j *job) touch(name string) {
	must.Succeed(j.t, os.WriteFile(filepath.Join(j.dir, name), nil, 0o644))
}

// status is an AggregatedFrameworkStatus.
type status struct{ value }

func (s status) framework() value { return s.At("frameworkStatus") }

func (s status) tasks(role string) value {
	return s.At("aggregatedTaskRoleStatuses." + role + ".taskStatuses.taskStatusArray")
}

// await gives up at once when the framework completes in some other way.
func (j *job) await(what string, done func(status) bool) status {
	j.t.Helper()
	var current status
	must.Await(func() bool {
		info := j.Get(j.t, frameworks+j.name).JSON
		checkInfo(j.t, info)
		current = status{info.At("aggregatedFrameworkStatus")}
		return done(current) || current.framework().At("frameworkState").String() == "FRAMEWORK_COMPLETED"
	})
	if !done(current) {
		j.t.Fatalf("gave up waiting for %s: %s", what, current)
	}
	return current
}

func (j *job) awaitFramework(pattern string) status {
	j.t.Helper()
	return j.await(pattern, func(s status) bool { return s.framework().Matches(j.t, pattern) })
}

func (j *job) awaitTasks(patterns ...string) status {
	j.t.Helper()
	pattern := "[" + strings.Join(patterns, ",") + "]"
	return j.await(pattern, func(s status) bool { return s.tasks("main").Matches(j.t, pattern) })
}

// end waits for completion, and expects a pattern of the framework's status.
func (j *job) end(pattern string) status {
	j.t.Helper()
	ended := j.awaitFramework(`{"frameworkState": "FRAMEWORK_COMPLETED"}`)
	ended.framework().Expect(j.t, pattern)
	return ended
}

const (
	running        = `{"taskState": "CONTAINER_RUNNING"}`
	stoppedWithJob = `{"taskState": "TASK_COMPLETED", "containerExitCode": -7400, "containerExitType": "NON_TRANSIENT", "containerExitDiagnostics": null}`
)
