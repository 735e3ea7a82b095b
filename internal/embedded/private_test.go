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
