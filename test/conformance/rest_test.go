package conformance

import (
	"compress/gzip"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/must"
)

// The rows run in order, and later ones read what earlier ones wrote.
func TestRoutes(t *testing.T) {
	l := startEmbedded(t, "")
	const f = frameworks + "job"
	for _, row := range []struct {
		method, path, body string
		status             int
		reply              string
	}{
		{get, "/v1/Frameworks", "", 200, `{"summarizedFrameworkInfos": []}`},
		{put, f, minimal, 202, ""},
		{put, f, edit(t, minimal, "description", `"replaced"`, "executionType", `"STOP"`), 202, ""},
		{get, "/v1/Frameworks", "", 200, `{"summarizedFrameworkInfos": [{"frameworkName": "job", "frameworkDescription": "replaced"}]}`},
		{get, f, "", 200, `{"summarizedFrameworkInfo": "*", "aggregatedFrameworkRequest": "*", "aggregatedFrameworkStatus": "*"}`},
		{get, f + "/", "", 200, `{"summarizedFrameworkInfo": {"frameworkName": "job"}}`},
		{get, f + "/FrameworkStatus", "", 200, `{"frameworkName": "job", "frameworkVersion": 1}`},
		{get, f + "/AggregatedFrameworkStatus", "", 200, `{"frameworkStatus": {"frameworkName": "job"}, "aggregatedTaskRoleStatuses": "*"}`},
		{get, f + "/FrameworkRequest", "", 200, `{"launchClientType": "UNKNOWN", "launchClientHostName": "127.0.0.1", "launchClientUserName": "UNKNOWN"}`},
		{get, f + "/AggregatedFrameworkRequest", "", 200, `{"overrideApplicationProgressRequest": null, "migrateTaskRequests": null}`},
		{put, f + "/ExecutionType", `{"executionType": "START"}`, 202, ""},
		{get, f + "/FrameworkRequest", "", 200, `{"frameworkDescriptor": {"executionType": "START"}}`},
		{put, f + "/ExecutionType", `{"executionType": 1}`, 202, ""},
		{put, f + "/TaskRoles/main/TaskNumber", `{"taskNumber": 50000}`, 202, ""},
		{get, f, "", 200, `{"summarizedFrameworkInfo": {"executionType": "STOP", "totalTaskNumber": 50000}}`},
		{put, f + "/ApplicationProgress", `{"applicationProgress": 0.25}`, 202, ""},
		{get, f + "/AggregatedFrameworkRequest", "", 200, `{"overrideApplicationProgressRequest": {"applicationProgress": 0.25}}`},
		{remove, f, "", 202, ""},
		{remove, f, "", 202, ""},
		{get, "/v1/Frameworks", "", 200, `{"summarizedFrameworkInfos": []}`},

		// With no AM, nothing takes the migrations away.
		{put, f, edit(t, minimal, "executionType", `"STOP"`), 202, ""},
		{put, f + "/MigrateTasks/a", `{}`, 202, ""},
		{put, f + "/MigrateTasks/b", `{"antiAffinityLevel": "NODE"}`, 202, ""},
		{put, f + "/MigrateTasks/c", `{"antiAffinityLevel": "RACK"}`, 202, ""},
		{put, f + "/MigrateTasks/d", `{"antiAffinityLevel": null}`, 202, ""},
		{get, f + "/AggregatedFrameworkRequest", "", 200, `{"overrideApplicationProgressRequest": null, "migrateTaskRequests": {
			"a": {"antiAffinityLevel": "ANY"}, "b": {"antiAffinityLevel": "NODE"}, "c": {"antiAffinityLevel": "RACK"}, "d": {"antiAffinityLevel": null}}}`},
		{remove, f + "/MigrateTasks/a", "", 202, ""},
		{remove, f + "/MigrateTasks/b", "", 202, ""},
		{remove, f + "/MigrateTasks/c", "", 202, ""},
		{remove, f + "/MigrateTasks/d", "", 202, ""},
		{remove, f + "/MigrateTasks/d", "", 202, ""},
		{get, f + "/AggregatedFrameworkRequest", "", 200, `{"migrateTaskRequests": {}}`},

		{get, "/v1/LauncherStatus", "", 200, `{"launcherConfiguration": "*", "userContainerExitSpec": {"spec": "*"}, "loggedInUser": {"name": "*"},
			"hadoopLibrarySupportsGpu": true, "hadoopLibrarySupportsPort": true, "serviceHost": "*", "serviceIp": "127.0.0.1"}`},
		{get, requests, "", 200, `{"launchingDataDeploymentVersion": null, "launchedDataDeploymentVersion": null,
			"clusterConfiguration": {"nodes": null}, "aclConfiguration": {"namespaceAcls": {}, "normalAdminUsers": []}}`},
		{put, requests + "/ClusterConfiguration", `{"nodes": {"a": {"gpuType": "V100"}, "b": {}, "c": null}}`, 202, ""},
		{get, requests + "/ClusterConfiguration", "", 200, `{"nodes": {"a": {"gpuType": "V100"}, "b": {"gpuType": null}, "c": null}}`},
		{put, requests + "/ClusterConfiguration", `{}`, 202, ""},
		{get, requests + "/ClusterConfiguration", "", 200, `{"nodes": null}`},
		{put, requests + "/AclConfiguration", `{"namespaceAcls": {"a": {}}, "normalAdminUsers": [{"name": "x"}, {"name": "x"}]}`, 200, ""},
		{get, requests + "/AclConfiguration", "", 200, `{"namespaceAcls": {"a": {"users": []}}, "normalAdminUsers": [{"name": "x"}]}`},
		{put, requests + "/AclConfiguration", `{}`, 200, ""},
		{get, requests + "/AclConfiguration", "", 200, `{"namespaceAcls": {}, "normalAdminUsers": []}`},
		{put, requests + "/DataDeploymentVersion", `{"dataDeploymentVersionType": "LAUNCHING", "dataDeploymentVersion": "b"}`, 200, ""},
		{put, requests + "/DataDeploymentVersion", `{"dataDeploymentVersionType": "LAUNCHED", "dataDeploymentVersion": "a"}`, 200, ""},
		{get, requests, "", 200, `{"launchingDataDeploymentVersion": "b", "launchedDataDeploymentVersion": "a"}`},
		{get, "/v1/Logs", "", 200, `["heddle.log"]`},
	} {
		reply := l.Do(t, row.method, row.path, row.body).Require(t, row.status)
		types := reply.Header.Values("Content-Type")
		switch {
		case row.method == get && (!slices.Equal(types, []string{"text/plain", "application/json"}) || !strings.Contains(reply.Text, "\n  ")):
			t.Errorf("GET %s has the types %q, or is not indented: %s", row.path, types, reply.Text)
		case row.method == get:
			reply.Expect(t, row.reply)
		case reply.Text != "":
			t.Errorf("%s %s has a body: %s", row.method, row.path, reply.Text)
		case row.method == put && reply.Header.Get("Location") != l.URL+row.path:
			t.Errorf("PUT %s has the Location %q", row.path, reply.Header.Get("Location"))
		}
	}

	for _, path := range []string{"/", "/v1", "/v1/"} {
		if text := l.Get(t, path).Text; !regexp.MustCompile(`^Active at \S+: 127\.0\.0\.1$`).MatchString(text) {
			t.Errorf("GET %s: %q", path, text)
		}
	}
	log := l.Get(t, "/v1/Logs/heddle.log")
	unzipped := must.Get(gzip.NewReader(strings.NewReader(log.Text)))(t)
	must.Contain(t, string(must.Get(io.ReadAll(unzipped))(t)), "Serving")
	must.Equal(t, "the log's disposition", log.Header.Get("Content-Disposition"), "attachment; filename=heddle.log.gz")
}

func TestListFiltersAndClientTypes(t *testing.T) {
	l := startEmbedded(t, "")
	types := []string{"UNKNOWN", "LIB", "DATA_DEPLOYMENT", "APPLICATION_MASTER", "CLI", "WEB_UI"}
	for _, name := range types {
		// Without ACLs, UserName is not read.
		sender := l.With("LaunchClientType", name).With("UserName", "not a name")
		sender.Do(t, put, frameworks+name, edit(t, minimal, "user.name", quote("of-"+name), "executionType", "1")).Require(t, 202)
	}
	for _, name := range types {
		only := `{"summarizedFrameworkInfos": [{"frameworkName": "` + name + `"}]}`
		l.Get(t, "/v1/Frameworks?LaunchClientType="+name).Expect(t, only)
		l.Get(t, "/v1/Frameworks?UserName=of-"+name).Expect(t, only)
		l.Get(t, frameworks+name+"/FrameworkRequest").Expect(t, `{"launchClientType": "`+name+`", "launchClientUserName": "UNKNOWN"}`)
	}
	l.Get(t, "/v1/Frameworks?UserName=of-CLI&LaunchClientType=LIB").Expect(t, `{"summarizedFrameworkInfos": []}`)
	all := l.Get(t, "/v1/Frameworks?username=of-CLI").At("summarizedFrameworkInfos")
	must.Equal(t, "the frameworks listed with a query key in the wrong case", len(all.Items()), len(types))
}

func TestErrors(t *testing.T) {
	l := startEmbedded(t, "limits: {max-total-tasks: 10}")
	const f = frameworks + "job"
	stopped := edit(t, minimal, "executionType", "1", role+"taskNumber", "6")
	live := edit(t, minimal, role+"taskNumber", "6", role+"taskService.entryPoint", `"sleep 600"`)
	l.Do(t, put, f, live).Require(t, 202)
	for _, row := range []struct {
		cause              string
		from               caller
		method, path, body string
		status             int
		class              string
	}{
		{"validation", l.caller, put, f, `{"version": 1}`, 400, badRequest},
		{"missing body", l.caller, put, f, "", 400, badRequest},
		{"null body", l.caller, put, f, "null", 400, badRequest},
		{"bad name on a write", l.caller, put, frameworks + "a%20b", minimal, 400, badRequest},
		{"bad name on a delete", l.caller, remove, frameworks + strings.Repeat("n", 257), "", 400, badRequest},
		{"bad header", l.With("LaunchClientType", "cli"), put, f, stopped, 400, badRequest},
		{"bad query value", l.caller, get, "/v1/Frameworks?LaunchClientType=x", "", 400, badRequest},
		{"bad user in the query", l.caller, get, "/v1/Frameworks?UserName=a%20b", "", 400, badRequest},
		{"unparsable", l.caller, put, f, `{"version": `, 400, unparsable},
		{"wrong type", l.caller, put, f, edit(t, minimal, "taskRoles", "[]"), 400, wrongType},
		{"overflow", l.caller, put, f, edit(t, minimal, "version", "2147483648"), 400, wrongType},
		{"unknown enum name", l.caller, put, f + "/ExecutionType", `{"executionType": "PAUSE"}`, 400, unknownEnum},
		{"unknown ordinal", l.caller, put, f + "/ExecutionType", `{"executionType": 2}`, 400, unknownEnum},
		{"wrong method", l.caller, "POST", f, minimal, 400, wrongRequest},
		{"wrong media type", l.With("Content-Type", "text/plain"), put, f, minimal, 400, wrongRequest},
		{"missing media type", l.With("Content-Type", ""), put, f, minimal, 400, wrongRequest},
		{"no execution type", l.caller, put, f + "/ExecutionType", `{}`, 400, badRequest},
		{"no task number", l.caller, put, f + "/TaskRoles/main/TaskNumber", `{}`, 400, badRequest},
		{"negative task number", l.caller, put, f + "/TaskRoles/main/TaskNumber", `{"taskNumber": -1}`, 400, badRequest},
		{"large task number", l.caller, put, f + "/TaskRoles/main/TaskNumber", `{"taskNumber": 50001}`, 400, badRequest},
		{"no progress", l.caller, put, f + "/ApplicationProgress", `{"applicationProgress": null}`, 400, badRequest},
		{"large progress", l.caller, put, f + "/ApplicationProgress", `{"applicationProgress": 1.5}`, 400, badRequest},
		{"unknown level", l.caller, put, f + "/MigrateTasks/c", `{"antiAffinityLevel": "ZONE"}`, 400, unknownEnum},
		{"empty deployment", l.caller, put, requests + "/DataDeploymentVersion", `{"dataDeploymentVersionType": 0, "dataDeploymentVersion": ""}`, 400, badRequest},
		{"comma in a GPU type", l.caller, put, requests + "/ClusterConfiguration", `{"nodes": {"a": {"gpuType": "K80,V100"}}}`, 400, badRequest},
		{"null namespaces", l.caller, put, requests + "/AclConfiguration", `{"namespaceAcls": null}`, 400, badRequest},
		{"bad namespace", l.caller, put, requests + "/AclConfiguration", `{"namespaceAcls": {"a b": {}}}`, 400, badRequest},
		{"null admin (differs)", l.caller, put, requests + "/AclConfiguration", `{"normalAdminUsers": [null]}`, 400, badRequest},
		{"absent parent", l.caller, put, frameworks + "child", edit(t, minimal, "parentFramework", `{"parentFrameworkName": "x", "deleteOnParentDeleted": true}`), 400, badRequest},
		{"syntax before existence", l.caller, put, frameworks + "x/ExecutionType", `{}`, 400, badRequest},
		{"unknown framework", l.caller, get, frameworks + "x", "", 404, notFound},
		{"name in another case", l.caller, get, frameworks + "JOB", "", 404, notFound},
		{"bad name on a read", l.caller, get, frameworks + "a%20b", "", 404, notFound},
		{"stop of an unknown framework", l.caller, put, frameworks + "x/ExecutionType", `{"executionType": 1}`, 404, notFound},
		{"progress of an unknown framework", l.caller, put, frameworks + "x/ApplicationProgress", `{"applicationProgress": 1}`, 404, notFound},
		{"migration in an unknown framework", l.caller, put, frameworks + "x/MigrateTasks/c", `{}`, 404, notFound},
		{"unknown role", l.caller, put, f + "/TaskRoles/x/TaskNumber", `{"taskNumber": 1}`, 404, notFound},
		{"unknown log", l.caller, get, "/v1/Logs/x", "", 404, noSuchFile},
		{"unknown path (differs)", l.caller, get, "/v1/frameworks", "", 404, notFound},
		{"limit", l.caller, put, frameworks + "other", live, 429, throttled},
		{"limit on scaling", l.caller, put, f + "/TaskRoles/main/TaskNumber", `{"taskNumber": 11}`, 429, throttled},
	} {
		t.Run(row.cause, func(t *testing.T) {
			expectRefusal(t, row.from.Do(t, row.method, row.path, row.body), row.status, row.class)
		})
	}
	l.Get(t, "/v1/Frameworks").Expect(t, `{"summarizedFrameworkInfos": [{"frameworkName": "job", "totalTaskNumber": 6}]}`)
	l.Do(t, put, f, edit(t, stopped, role+"taskNumber", "10")).Require(t, 202)
	l.Do(t, remove, f, "").Require(t, 202)
	l.Do(t, put, frameworks+"own", edit(t, minimal, "parentFramework", `{"parentFrameworkName": "own", "deleteOnParentDeleted": true}`)).Require(t, 202)
}

func TestRequestTimestamps(t *testing.T) {
	l := startEmbedded(t, "")
	const f = frameworks + "job"
	times := func() (first, last float64) {
		request := l.Get(t, f+"/FrameworkRequest")
		return request.At("firstRequestTimestamp").Value.(float64), request.At("lastRequestTimestamp").Value.(float64)
	}
	l.Do(t, put, f, minimal).Require(t, 202)
	created, _ := times()
	for path, body := range map[string]string{"": minimal, "/ExecutionType": `{"executionType": 0}`, "/TaskRoles/main/TaskNumber": `{"taskNumber": 0}`} {
		_, before := times()
		must.Eventually(t, "the clock to move", func() bool { return float64(time.Now().UnixMilli()) > before })
		l.Do(t, put, f+path, body).Require(t, 202)
		if first, last := times(); first != created || last <= before {
			t.Errorf("PUT F%s moved the timestamps from %f, %f to %f, %f", path, created, before, first, last)
		}
	}
	l.Get(t, f+"/FrameworkStatus").At("frameworkCreatedTimestamp").Expect(t, value{Value: created}.String())
	l.Do(t, remove, f, "").Require(t, 202)
	l.Do(t, put, f, minimal).Require(t, 202)
	first, _ := times()
	must.Equal(t, "the first timestamp is new after a deletion", first > created, true)
}
