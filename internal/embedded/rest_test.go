//go:build linux

package embedded_test

import (
	"cmp"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
	"github.com/heddle/heddle/yarn"
)

func TestYarnAPIClientDrivesTheCluster(t *testing.T) {
	python := cmp.Or(os.Getenv("HEDDLE_TEST_PYTHON"), "python3")
	if exec.Command(python, "-c", "import yarn_api_client").Run() != nil {
		shareddata.Missing(t, python+" lacks yarn-api-client: install it with pip, or set HEDDLE_TEST_PYTHON")
	}
	c := start(t, nodes(2))
	output, err := exec.Command(python, "testdata/yarn_api_client_check.py", c.url, secret).CombinedOutput()
	must.Equal(t, "the script's output", string(output), "ok\n")
	must.Succeed(t, err)
}

type refusal struct {
	RemoteException struct{ Exception, Message, JavaClassName string }
}

func TestWritesAndLogsNeedTheirSecret(t *testing.T) {
	c := start(t)
	am, other := c.run(yarn.Submission{}), c.run(yarn.Submission{})
	running := am.startTask(anywhere)
	rm, node := c.url+"/ws/v1/cluster", "http://"+running.HTTPAddress+"/ws/v1/node"
	app := rm + "/apps/" + am.ApplicationID
	refused := func(route string, tokens ...string) {
		method, url, _ := strings.Cut(route, " ")
		for _, token := range append(tokens, "", "wrong") {
			status, reply := request(t, method, url, token, `{"state":"KILLED","status":"KILLED"}`)
			must.Equal(t, route+" with "+token, status, http.StatusUnauthorized)
			must.Equal(t, "the exception", decode[refusal](t, reply).RemoteException.Exception, "AuthorizationException")
		}
	}
	for _, route := range []string{
		"POST " + rm + "/apps/new-application", "POST " + rm + "/apps", "PUT " + app + "/state", "POST " + rm + "/queues/reload",
		"POST " + rm + "/nodes/127.0.0.1/decommission", "POST " + rm + "/nodes/127.0.0.1/restore",
		"GET " + node + "/containers/" + running.ID + "/logs", "GET " + node + "/containers/" + running.ID + "/logs/prelaunch.out",
		"GET " + node + "/containerlogs/" + running.ID + "/prelaunch.out",
	} {
		refused(route, am.Token)
	}
	for _, call := range []string{"register", "allocate", "finish", "containers/" + running.ID + "/start"} {
		refused("POST "+app+"/master/"+call, secret, other.Token)
	}
	c.expect(http.StatusNotFound, "POST /apps/"+other.ApplicationID+"/master/containers/"+running.ID+"/start", other.Token, "")
	must.Equal(t, "the task lives", alive(running.pid), true)
}

func TestARepeatedAllocateGetsTheSameReply(t *testing.T) {
	c := start(t)
	attempt := c.attempt(c.submit(yarn.Submission{}), 1)
	call := func(name, body string, want int) string {
		t.Helper()
		return c.expect(want, "POST /apps/"+attempt.ApplicationID+"/master/"+name, attempt.Token, body)
	}
	const ask = `{"responseId":0,"request":{"asks":[{"id":1,"resource":{"memoryMB":128,"vCores":1}},{"id":0}]}}`
	must.Contain(t, call("allocate", ask, http.StatusConflict), "has not registered")
	call("register", "{}", http.StatusOK)
	first := call("allocate", ask, http.StatusOK)
	must.Contain(t, first, `"responseId":1`, `"granted"`, "it must be positive")
	must.Equal(t, "the second reply", call("allocate", ask, http.StatusOK), first)
	must.Equal(t, "the number of containers", c.app(attempt.ApplicationID).Containers, 1)
	must.Contain(t, call("allocate", `{"responseId":5}`, http.StatusConflict), "the last reply had 1")

	must.Contain(t, call("finish", `{"status":"DONE"}`, http.StatusBadRequest), "SUCCEEDED")
	call("finish", `{"status":"SUCCEEDED"}`, http.StatusOK)
	call("finish", `{"status":"SUCCEEDED"}`, http.StatusOK)
	call("allocate", `{"responseId":1}`, http.StatusGone)
	call("register", "{}", http.StatusGone)
	attempt.exit <- nil
}

func TestBadRequestsNameTheirFault(t *testing.T) {
	c := start(t)
	const id = `"application-id":"application_1_0001"`
	for _, test := range []struct {
		route, body string
		status      int
		message     string
	}{
		{"GET /apps/nonsense", "", 400, "not an application id"},
		{"GET /apps/application_1_0001", "", 404, "not found"},
		{"GET /apps?states=sleeping", "", 400, `"SLEEPING"; allowed are`},
		{"GET /apps?limit=many", "", 400, `limit is "many"`},
		{"GET /nodes/127.0.0.9", "", 404, "127.0.0.9"},
		{"GET /nowhere", "", 404, "no route"},
		{"PUT /apps/application_1_0001/state", `{"state":"RUNNING"}`, 400, "only KILLED"},
		{"POST /nodes/127.0.0.1/decommission", `{"timeoutSec":-5}`, 400, "timeoutSec is -5"},
		{"POST /queues/reload", "", 400, "without an allocation file"},
		{"POST /apps", "{", 400, "not the JSON object"},
		{"POST /apps", "{}", 400, "application-id"},
		{"POST /apps", "\ufeff{}", 400, "application-id"},
		{"POST /apps", "\xff\xfe{\x00}\x00", 400, "application-id"},
		{"POST /apps", "\xfe\xff\x00{\x00}", 400, "application-id"},
		{"POST /apps", "{" + id + "}", 400, "the command is empty"},
		{"POST /apps", "{" + id + `,"resource":{"memory":"lots"}}`, 400, `resource.memory is "lots"`},
		{"POST /apps", "{" + id + `,"resource":{"memory":4096},"am-container-spec":{"commands":{"command":"true"}}}`, 400, "allowed are 0 to 2048 MB"},
	} {
		reply := c.expect(test.status, test.route, secret, test.body)
		must.Contain(t, decode[refusal](t, reply).RemoteException.Message, test.message)
	}
	must.Equal(t, "idle", c.Idle(), true)
}
