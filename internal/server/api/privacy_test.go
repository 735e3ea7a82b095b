package api_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

const (
	privateWord = "hunter2"
	// privateJob has its command as its description, as 'heddle run' makes it, and shows it in stderr.
	privateJob = `{"description": "train --key hunter2", "taskRoles": {"main": {"taskNumber": 1, "taskService": {
		"entryPoint": "mkdir $HEDDLE_OUTPUT_DIR/once || exit 0; echo 'Xid (--key hunter2): 79' >&2; exit 1",
		"resource": {"cpuNumber": 1, "memoryMB": 128, "gpuNumber": 1}}}}}`
)

func TestNoRouteShowsACommandToAnotherUser(t *testing.T) {
	f := start(t, nil)
	alice, bob := f.person(t, "alice"), f.person(t, "bob")
	// The first becomes an earlier run. If it showed the sign too, the second would lift the quarantine.
	for _, descriptor := range []string{strings.Replace(privateJob, "Xid", "error", 1), privateJob} {
		alice.Do(t, "POST", frameworks+"job/Submit", descriptor).Require(t, 200)
		must.Eventually(t, "the job's end", func() bool {
			return alice.Get(t, frameworks+"job/FrameworkStatus").At("frameworkState").String() == "FRAMEWORK_COMPLETED"
		})
	}
	const everyRun = "/v1/Frameworks?Runs=all"
	for _, reader := range []servertest.Caller{alice, f.admin} {
		must.Eventually(t, "both runs' descriptions", func() bool { return strings.Count(reader.Get(t, everyRun).Text, privateWord) == 2 })
	}
	must.Eventually(t, "the quarantine's whole reason", func() bool {
		return strings.Contains(f.admin.Get(t, "/v1/Nodes").Text, "task main/0 of job: Xid (--key hunter2): 79")
	})
	must.Contain(t, bob.Get(t, "/v1/Nodes").Text, "task main/0 of job: Xid …: 79")
	must.Contain(t, bob.Get(t, everyRun).Text, `"job@1"`, `"alice"`)

	replies := map[string]string{}
	for _, query := range []string{"", "&Recent=5", "&Limit=1", "&UserName=alice", "&Search=job", "&State=FRAMEWORK_COMPLETED"} {
		replies["the list with "+query] = bob.Get(t, everyRun+query).Require(t, 200).Text
	}
	for _, route := range f.operations(t) {
		replies[route.String()] = bob.Do(t, route.method, route.url(), route.body()).Text
		replies[route.String()+" of an earlier run"] = bob.Do(t, route.method, strings.Replace(route.url(), "/job", "/job@1", 1), route.body()).Text
	}
	for route, text := range replies {
		if strings.Contains(text, privateWord) {
			t.Errorf("%s shows another user the command: %s", route, text)
		}
	}
	must.Equal(t, "the jobs that a search finds by their command", len(bob.Get(t, everyRun+"&Search="+privateWord).At("summarizedFrameworkInfos").Items()), 0)
}

func TestANamespacesUsersSeeItsJobsDescriptions(t *testing.T) {
	f := start(t, func(c *configs.Config) {
		c.ACL.Enable = true
		c.ACL.RootAdmins = []string{"boss", "default"}
	})
	acls := `{"namespaceAcls": {"vision": {"users": [{"name": "alice"}, {"name": "bob"}]}}}`
	f.person(t, "boss").Do(t, put, "/v1/LauncherRequest/AclConfiguration", acls).Require(t, 200)
	f.person(t, "alice").Do(t, put, frameworks+"vision~job", `{"description": "hunter2", `+strings.TrimSpace(noTasks)[1:]).Require(t, 202)
	for _, user := range []string{"alice", "bob", "boss", "carol"} {
		list := f.person(t, user).Get(t, "/v1/Frameworks").Text
		must.Contain(t, list, "vision~job")
		must.Equal(t, user+" sees the description", strings.Contains(list, privateWord), slices.Contains([]string{"alice", "bob", "boss"}, user))
	}
}
