//go:build production

package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// behindGateway starts a server whose calls to the ResourceManager go through edit. The first AM of
// each application fails and the second never registers, so only a kill ends it.
func behindGateway(t *testing.T, edit func(*http.Request)) (*harness.Server, *yarn.Client) {
	rm := must.Get(yarn.NewClient(yarn.Config{URLs: rig.Shared(t).RMURLs(), User: rig.YARNAdmin}))(t)
	active := must.Get(url.Parse(must.Get(rm.Info(t.Context()))(t).URL))(t)
	gateway := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(active)
		replaceInBody(r.Out, `"command":"`, `"command":"[[ $CONTAINER_ID == *_01_* ]] && exit 1; exec sleep 600; `)
		edit(r.Out)
	}})
	t.Cleanup(gateway.Close)
	return harness.Start(t, harness.Hadoop, harness.Options{Flags: []string{"--yarn", gateway.URL}}), rm
}

func replaceInBody(request *http.Request, old, replacement string) {
	if request.Body != nil {
		body, _ := io.ReadAll(request.Body)
		text := strings.Replace(string(body), old, replacement, 1)
		request.Body = io.NopCloser(strings.NewReader(text))
		request.ContentLength = int64(len(text))
	}
}

func asUser(user string) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) { d.User.Name = user }
}

func submitWithoutMaster(server *harness.Server, name string) (job *harness.Job, applicationID string) {
	job = submit(server, name, workers(1, "true", asUser("alice")))
	accepted := job.Await("its application", func(now client.Snapshot) bool { return now.Status.FrameworkState == framework.ApplicationWaiting })
	return job, *accepted.Status.ApplicationID
}

func awaitKilled(t *testing.T, rm *yarn.Client, applicationID string) {
	t.Helper()
	must.Eventually(t, "the end of "+applicationID, func() bool {
		return must.Get(rm.Application(t.Context(), applicationID))(t).State == yarn.ApplicationKilled
	})
}

// The application's access list does not name the server, as when an earlier release has submitted it.
func TestAnApplicationIsManagedAsItsOwner(t *testing.T) {
	server, rm := behindGateway(t, func(r *http.Request) { replaceInBody(r, "application-acls", "unknown") })
	stopped, stoppedID := submitWithoutMaster(server, "stopped")
	deleted, deletedID := submitWithoutMaster(server, "deleted")
	stopped.Await("the cause of its AM's failure", func(now client.Snapshot) bool { return strings.Contains(now.Status.MasterWarning, "exitCode: 1") })
	must.Contain(t, server.Output("stop", stopped.Name), "stopped")
	server.Output("delete", deleted.Name)
	awaitKilled(t, rm, stoppedID)
	awaitKilled(t, rm, deletedID)
}

func TestAKillThatYARNRefusesIsSaid(t *testing.T) {
	var allowed atomic.Bool
	server, rm := behindGateway(t, func(r *http.Request) {
		if r.Method == http.MethodPut && !allowed.Load() {
			r.URL.RawQuery = "user.name=carol"
		}
	})
	stopped, stoppedID := submitWithoutMaster(server, "stopped")
	deleted, deletedID := submitWithoutMaster(server, "deleted")
	for verb, job := range map[string]*harness.Job{"stop": stopped, "delete": deleted} {
		result := server.Run(verb, job.Name)
		must.Equal(t, verb+" fails", result.Code != 0 && result.Stdout == "", true)
		must.Contain(t, result.Stderr, "403 Forbidden")
		must.Contain(t, server.Output("why", job.Name), "YARN refuses to end the application")
	}
	must.Equal(t, "the jobs being deleted", server.Output("list", "--state", "deleting", "--names"), deleted.Name+"\n")

	allowed.Store(true)
	awaitKilled(t, rm, stoppedID)
	awaitKilled(t, rm, deletedID)
	must.Equal(t, "the refusal of a job that has ended", stopped.AwaitEnd().Status.KillError, "")
}

// Under yarn.webapp.filter-entity-list-by-user, a list holds the applications whose reports are whole.
func TestTheServersOwnUserMaySeeEveryApplication(t *testing.T) {
	server, rm := behindGateway(t, func(*http.Request) {})
	_, id := submitWithoutMaster(server, "job")
	own := must.Get(yarn.NewClient(yarn.Config{URLs: server.Cluster.RMURLs()}))(t)
	must.Eventually(t, "a whole report", func() bool { return must.Get(own.Application(t.Context(), id))(t).AMLogsURL != "" })
	must.Equal(t, "what a stranger sees", must.Get(rm.As("carol").Application(t.Context(), id))(t).AMLogsURL, "")
}

func TestAQueueThatRefusesTheUserFailsTheJobAndSaysSo(t *testing.T) {
	server := harness.Start(t, harness.Hadoop, harness.Options{})
	inBatch := func(d *framework.Descriptor) { d.Platform.Queue = rig.BatchQueue }
	refused := submit(server, "refused", workers(1, "true", asUser("carol"), inBatch)).AwaitExit(framework.ExitAppSubmissionYARNException)
	must.Contain(t, *refused.Status.ExitDiagnostics, "carol does not have permission")
	submit(server, "allowed", workers(1, "true", asUser("bob"), inBatch)).AwaitExit(0)
}
