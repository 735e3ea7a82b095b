package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/test/support/must"
)

func jobRunning(tasks int, command string) string {
	return fmt.Sprintf(`{"taskRoles": {"main": {"taskNumber": %d, "taskService": {"entryPoint": %q, "resource": {"cpuNumber": 1, "memoryMB": 128}}}}}`, tasks, command)
}

func TestEachRunIsItsOwnUsers(t *testing.T) {
	f := start(t, nil)
	alice, bob := f.person(t, "alice"), f.person(t, "bob")
	for _, word := range []string{"first", "second"} {
		alice.Do(t, post, frameworks+"job/Submit", jobRunning(1, "echo "+word)).Require(t, 200)
		must.Get(f.Wait(t.Context(), "job"))(t)
	}
	alice.Do(t, remove, frameworks+"job", "").Require(t, 202)
	must.Contain(t, alice.Do(t, get, frameworks+"job", "").Require(t, 404).Text, "job@1")
	bob.Do(t, post, frameworks+"job/Submit", noTasks).Require(t, 200).Expect(t, `{"run": 3}`)

	for _, route := range f.operations(t) {
		if !strings.Contains(route.path, "{name}") {
			continue
		}
		if reply := bob.Do(t, route.method, route.url("{name}", "job@1"), route.body()); reply.Status != 403 && reply.Status != 400 {
			t.Errorf("%s of alice's run gives bob %d: %s", route, reply.Status, reply.Text)
		}
	}
	alice.Do(t, get, frameworks+"job@3", "").Require(t, 403)
	alice.Do(t, remove, frameworks+"job@3", "").Require(t, 403)
	alice.Do(t, post, frameworks+"job@1/Resume", "{}").Require(t, 403)
	must.Equal(t, "her log", alice.Get(t, frameworks+"job@1/TaskRoles/main/Tasks/0/Logs/stdout").Text, "first\n")
	alice.Get(t, frameworks+"job@1/FrameworkStatus").Expect(t, `{"frameworkName": "job@1", "run": 1, "applicationExitCode": 0}`)
	bob.Get(t, frameworks+"job@3/FrameworkStatus").Expect(t, `{"frameworkName": "job", "run": 3}`)

	f.admin.Get(t, "/v1/Frameworks").Expect(t, `{"summarizedFrameworkInfos": [{"frameworkName": "job"}]}`)
	f.admin.Get(t, "/v1/Frameworks?Runs=all").Expect(t, `{"summarizedFrameworkInfos": [{"frameworkName": "job"}, {"frameworkName": "job@1"}]}`)
	alice.Do(t, remove, frameworks+"job@1", "").Require(t, 202)
	f.admin.Get(t, "/v1/Frameworks?Runs=all").Expect(t, `{"summarizedFrameworkInfos": [{"frameworkName": "job", "userName": "bob"}]}`)
	bob.Do(t, remove, frameworks+"job@3", "").Require(t, 202)
	f.admin.Get(t, "/v1/Frameworks?Runs=all").Expect(t, `{"summarizedFrameworkInfos": []}`)
	for _, name := range []string{"job@0", "job@01", "job@-1", "job@", "@1", "job@1@1", "job@99999999999999999999"} {
		f.admin.Do(t, get, frameworks+name, "").Require(t, 404)
		f.admin.Do(t, remove, frameworks+name, "").Require(t, 400)
	}
}

func TestPackingChangesNoAnswer(t *testing.T) {
	f := start(t, func(c *configs.Config) { c.Service.RequestPullInterval = 500 * time.Millisecond })
	f.admin.Do(t, put, frameworks+"job", jobRunning(2, "head -c 6000 /dev/urandom | base64 >&2; exit 1")).Require(t, 202)
	must.Get(f.Wait(t.Context(), "job"))(t)
	answers := func() (texts []string) {
		for _, route := range []string{"", "/FrameworkStatus", "/AggregatedFrameworkStatus", "/AggregatedFrameworkRequest", "/Tasks", "/History", "/Why"} {
			texts = append(texts, f.admin.Get(t, frameworks+"job"+route).Text)
		}
		return texts
	}
	before := answers()
	must.Eventually(t, "the details to reach the blob folder", func() bool {
		files, _ := filepath.Glob(filepath.Join(f.DataDir, "blobs", strings.Repeat("?", 64)))
		for _, file := range files {
			if data, _ := os.ReadFile(file); strings.HasPrefix(string(data), "\x1f\x8b") {
				return true
			}
		}
		return false
	})
	must.Equal(t, "the answers", answers(), before)
}

func TestOnlyJobsThatHaveNotEndedCountAgainstTheTaskLimit(t *testing.T) {
	f := start(t, func(c *configs.Config) { c.Limits.MaxTotalTasks = 3 })
	versioned := func(version int, job string) string { return fmt.Sprintf(`{"version": %d, %s`, version, job[1:]) }
	f.admin.Do(t, put, frameworks+"ended", versioned(1, jobRunning(2, "true"))).Require(t, 202)
	must.Get(f.Wait(t.Context(), "ended"))(t)
	must.Eventually(t, "room for another", func() bool { return f.admin.Do(t, put, frameworks+"live", jobRunning(2, "sleep 600")).Status == 202 })

	f.admin.Do(t, put, frameworks+"ended", versioned(2, jobRunning(2, "true"))).Require(t, 429)
	f.admin.Do(t, post, frameworks+"ended/Resume", "{}").Require(t, 429)
	f.admin.Do(t, put, frameworks+"ended", versioned(1, jobRunning(9, "true"))).Require(t, 202)
	f.admin.Do(t, put, frameworks+"ended/TaskRoles/main/TaskNumber", `{"taskNumber": 20}`).Require(t, 202)
	f.admin.Do(t, put, frameworks+"ended", versioned(2, jobRunning(1, "true"))).Require(t, 202)
}
