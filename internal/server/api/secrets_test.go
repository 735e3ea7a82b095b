package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func withSecrets(secrets string) string {
	return strings.Replace(noTasks, "{", `{"secrets": `+secrets+", ", 1)
}

func TestNoRouteReturnsASecret(t *testing.T) {
	f := start(t, nil)
	f.admin.Do(t, put, "/v1/Uploads/"+hashOf("shell"), "shell").Require(t, 201)
	caller := fmt.Sprintf(`, "caller": {"env": %q, "key": "hunter2"}`, hashOf("shell"))
	f.admin.Do(t, put, frameworks+"job", withSecrets(`{"TOKEN": "hunter2"}`+caller)).Require(t, 202)
	f.application(t, "job")
	for _, o := range f.operations(t) {
		if o.method != get || strings.HasSuffix(o.path, ".json") { // The schemas describe the fields.
			continue
		}
		text := f.admin.Do(t, get, o.url(), "").Text
		must.Equal(t, fmt.Sprint(o, " shows the value or its sealed form"), strings.Contains(text, "hunter2") || strings.Contains(text, "sealed"), false)
	}
	must.Equal(t, "the names", f.admin.Get(t, frameworks+"job/FrameworkRequest").At("frameworkDescriptor.secrets").Value, any(map[string]any{"TOKEN": nil}))
}

func TestASubmissionSeesWhetherASecretChanged(t *testing.T) {
	f := start(t, nil)
	submit := func(name, descriptor string, status int, field string) string {
		t.Helper()
		return f.admin.Do(t, post, frameworks+name+"/Submit", descriptor).Require(t, status).At(field).String()
	}
	must.Equal(t, "at first", submit("job", withSecrets(`{"TOKEN": "hunter2"}`), 200, "action"), "created")
	must.Equal(t, "the same", submit("job", withSecrets(`{"TOKEN": "hunter2"}`), 200, "action"), "unchanged")
	must.Equal(t, "withheld", submit("job", withSecrets(`{"TOKEN": null}`), 200, "action"), "unchanged")
	must.Contain(t, submit("job", withSecrets(`{"TOKEN": "hunter3"}`), 200, "changes.0"), "its secrets changed")

	must.Contain(t, submit("other", withSecrets(`{"TOKEN": null}`), 400, "message"), "secrets.TOKEN: has no value")
	must.Contain(t, submit("job", withSecrets(`{"TOKEN": {"sealed": "AAAA"}}`), 400, "message"), "secrets.TOKEN: must be text")
	must.Contain(t, submit("job", withSecrets(`{"TASK_INDEX": "hunter2"}`), 400, "message"), `secrets.TASK_INDEX: TASK_INDEX="***" would have no effect`)
	reply := f.admin.Do(t, put, frameworks+"job", withSecrets(`{"TOKEN": null}, "user": {"name": "bob"}`)).Require(t, 400)
	must.Contain(t, reply.Text, "secrets.TOKEN: has no value")
}
