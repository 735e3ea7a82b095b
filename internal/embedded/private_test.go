//go:build linux

package embedded_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestDiagnosticsNeedTheSecret(t *testing.T) {
	const private = "password-in-stderr"
	c := start(t)
	am, other := c.run(yarn.Submission{}), c.run(yarn.Submission{})
	c.expect(http.StatusOK, "POST /apps/"+am.ApplicationID+"/master/finish", am.Token, `{"status":"FAILED","diagnostics":"`+private+`"}`)
	am.exit <- nil
	c.await(am.ApplicationID, yarn.ApplicationFinished)

	app := "/apps/" + am.ApplicationID
	attempt := app + "/appattempts/" + strings.Replace(am.ApplicationID, "application", "appattempt", 1) + "_000001"
	for _, path := range []string{"/apps", app, attempt} {
		must.Eventually(t, "the diagnostics in "+path, func() bool { return strings.Contains(c.expect(http.StatusOK, "GET "+path, secret, ""), private) })
	}
	for _, path := range []string{"/apps", "/apps?finalStatus=FAILED", app, app + "/state", app + "/appattempts", attempt, attempt + "/containers", "/scheduler", "/nodes"} {
		for _, token := range []string{"", "wrong", other.Token} {
			if reply := c.expect(http.StatusOK, "GET "+path, token, ""); strings.Contains(reply, private) {
				t.Errorf("%s with the token %q gives %s", path, token, reply)
			}
		}
	}
	must.Contain(t, c.expect(http.StatusOK, "GET "+app, "", ""), `"finalStatus":"FAILED"`, "only with the server's token")
}

func TestANodesReportsNeedTheSecret(t *testing.T) {
	c := start(t, ticking)
	am := c.run(yarn.Submission{})
	task := am.startTask(anywhere)
	task.end(t, 3)
	c.breakDisk()

	address := must.Get(c.Client.Nodes(t.Context()))(t)[0].ID
	rm, node := c.url+"/ws/v1/cluster", "http://"+address+"/ws/v1/node"
	for url, private := range map[string]string{
		rm + "/nodes": "cannot be written", rm + "/nodes/" + address: "cannot be written", node + "/info": "cannot be written",
		node + "/containers": "non-zero exit code", node + "/containers/" + task.ID: "non-zero exit code",
	} {
		must.Eventually(t, "the report in "+url, func() bool {
			_, reply := request(t, "GET", url, secret, "")
			return strings.Contains(reply, private)
		})
		for _, token := range []string{"", "wrong", am.Token} {
			_, reply := request(t, "GET", url, token, "")
			must.Contain(t, reply, "only with the server's token")
			must.Equal(t, "a stranger finds the report in "+reply, strings.Contains(reply, private), false)
		}
	}
}
