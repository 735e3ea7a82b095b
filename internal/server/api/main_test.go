package api_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
	"github.com/heddle/heddle/zkstore"
)

func TestMain(m *testing.M) { os.Exit(servertest.Main(m)) }

const (
	get    = http.MethodGet
	put    = http.MethodPut
	post   = http.MethodPost
	remove = http.MethodDelete

	frameworks = "/v1/Frameworks/"
	// noTasks gets an application and an AM, but starts no process.
	noTasks = `{"taskRoles": {"main": {"taskNumber": 0, "taskService": {"entryPoint": "true"}}}}`
)

// fixture is a server whose secrets the test knows.
type fixture struct {
	*servertest.Server
	admin, stranger servertest.Caller
	clusterKey      []byte
}

func start(t *testing.T, change func(*configs.Config)) fixture {
	t.Helper()
	t.Parallel()
	config := servertest.Config(t)
	if change != nil {
		change(&config)
	}
	backend := must.Get(zkstore.OpenFile(filepath.Join(config.DataDir, "store.db")))(t)
	store := must.Get(zkstore.Open(t.Context(), backend))(t)
	key := must.Get(store.ClusterKey(t.Context()))(t)
	must.Succeed(t, store.Close())
	server := servertest.Start(t, config)
	return fixture{server, server.Caller(), servertest.Caller{URL: server.URL()}, key}
}

func (f fixture) bearer(token string) servertest.Caller {
	return f.stranger.With("Authorization", "Bearer "+token)
}

// person returns a caller with a new personal token.
func (f fixture) person(t *testing.T, user string) servertest.Caller {
	t.Helper()
	issued := must.Get(f.IssueToken(t.Context(), client.TokenRequest{User: user}))(t)
	return f.bearer(issued.Secret)
}

// application waits for a framework's AM to report, and returns its application's id.
func (f fixture) application(t *testing.T, name string) string {
	t.Helper()
	var status servertest.Reply
	must.Eventually(t, "the AM of "+name, func() bool {
		status = f.admin.Get(t, frameworks+name+"/AggregatedFrameworkStatus")
		return len(status.At("aggregatedTaskRoleStatuses").Keys()) > 0
	})
	return status.At("frameworkStatus.applicationId").String()
}

func hashOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func withUpload(content string) string {
	return strings.Replace(noTasks, `"entryPoint"`, `"sourceLocations": ["upload:///`+hashOf(content)+`/file"], "entryPoint"`, 1)
}

// operation is a route, as the OpenAPI document has it.
type operation struct {
	method, path string
	servertest.JSON
}

func (o operation) String() string { return o.method + " " + o.path }

// url fills in the path's variables.
func (o operation) url(variablesAndValues ...string) string {
	return strings.NewReplacer(append(variablesAndValues, "{name}", "job", "{role}", "main", "{index}", "0", "{stream}", "stderr",
		"{containerId}", "c", "{host}", "127.0.0.1", "{file}", "heddle.log", "{sha256}", hashOf("content"), "{id}", "x",
		"{path}", "model.pt")...).Replace(o.path)
}

// operations walks the route table, from which the document is made.
func (f fixture) operations(t *testing.T) (all []operation) {
	paths := f.stranger.Get(t, "/v1/openapi.json").At("paths")
	for i, path := range paths.Items() {
		for j, described := range path.Items() {
			all = append(all, operation{strings.ToUpper(path.Keys()[j]), paths.Keys()[i], described})
		}
	}
	if len(all) < 40 {
		t.Fatalf("the document has only %d operations", len(all))
	}
	return all
}

// bodies has a valid body for each route that takes one, by the end of its path.
var bodies = map[string]string{
	"Submit": noTasks, "OutputLinks": `{"path": "model.pt"}`, "Resume": `{"retries": 1}`,
	"{name}": noTasks, "DryRun": noTasks, "ExecutionType": `{"executionType": "START"}`, "TaskNumber": `{"taskNumber": 2}`,
	"ApplicationProgress": `{"applicationProgress": 0.5}`, "{containerId}": `{}`, "{sha256}": "content",
	"ClusterConfiguration":  `{"nodes": {"127.0.0.1": {"gpuType": "K80", "portRanges": [{"begin": 2000, "end": 9000}]}}}`,
	"AclConfiguration":      `{"namespaceAcls": {"a": {"users": [{"name": "b"}]}}}`,
	"DataDeploymentVersion": `{"dataDeploymentVersionType": "LAUNCHED", "dataDeploymentVersion": "1"}`,
	"Quarantine":            `{"gpus": [3], "durationSec": 60}`, "Tokens": `{"user": "alice"}`, "Logs": `{"node": "127.0.0.1:1"}`,
}

func (o operation) body() string {
	if o.At("requestBody").Value == nil {
		return ""
	}
	return bodies[o.path[strings.LastIndex(o.path, "/")+1:]]
}
