package api_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

// busy has a task that holds a GPU and a port, and one that has failed and left a history.
const busy = `{"taskRoles": {"main": {"taskNumber": 2, "applicationCompletionPolicy": {"minFailedTaskCount": null}, "taskService": {
	"entryPoint": "echo bad >&2; echo w >>$HEDDLE_OUTPUT_DIR/model.pt; [ $TASK_INDEX = 0 ] && sleep 600", "sourceLocations": ["upload:///HASH/file"],
	"resource": {"cpuNumber": 1, "memoryMB": 1024, "gpuNumber": 1, "portDefinitions": {"http": {"count": 1}}}}}}}`

// Every operation is called, and must answer as the document says, with no key that it leaves out.
func TestHandlersMatchTheOpenAPIDocument(t *testing.T) {
	f := start(t, func(c *configs.Config) {
		c.BlobDir = t.TempDir()
		c.Embedded.AllocationFile = filepath.Join(t.TempDir(), "fair-scheduler.xml")
		must.Succeed(t, os.WriteFile(c.Embedded.AllocationFile, []byte(`<allocations><queue name="a"/></allocations>`), 0o644))
		blobs := must.Get(blob.OpenFolder(c.BlobDir))(t)
		must.Get(blobs.Put(hashOf("content"), strings.NewReader("content"), 100))(t)
		must.Succeed(t, blobs.MakePublic(hashOf("content")))
	})
	descriptor := strings.Replace(busy, "HASH", hashOf("content"), 1)
	f.admin.Do(t, put, frameworks+"job", descriptor).Require(t, 202)
	must.Eventually(t, "one task to run and one to fail", func() bool {
		return f.admin.Get(t, frameworks+"job/Tasks").Matches(t, `{"taskStatuses": [{"taskState": "CONTAINER_RUNNING"}, {"taskState": "TASK_COMPLETED"}]}`)
	})
	container := f.container(f.application(t, "job"), "c")
	token := f.admin.Do(t, post, "/v1/Tokens", `{"user": "a"}`).At("id").String()
	components := closed(f.admin.Get(t, "/v1/openapi.json").At("components"))

	// Writes come first, so that reads have more to show, and deletions last.
	operations, order := f.operations(t), []string{put, post, get, remove}
	slices.SortStableFunc(operations, func(a, b operation) int { return slices.Index(order, a.method) - slices.Index(order, b.method) })
	for _, route := range operations {
		caller, body, status := f.admin, route.body(), route.At("responses").Keys()[0]
		if strings.Contains(route.At("security").String(), "container") {
			caller = container
		}
		switch {
		case body == noTasks:
			body = descriptor
		case route.path == protocol.TokensPath: // Without Kerberos there is only the refusal to check.
			status = "default"
		case strings.HasPrefix(route.path, "/v1/Internal/Outputs/"): // Likewise where tasks share a folder.
			status = "default"
		}
		if route.method == remove && strings.HasSuffix(route.path, "/Outputs") { // The job has been deleted, and must end.
			must.Eventually(t, "the job to end", func() bool { return f.admin.Do(t, remove, route.url(), "").Status != 409 })
		}
		if strings.HasSuffix(route.path, "{ticket}") {
			route.path = f.admin.Do(t, post, frameworks+"job/OutputLinks", bodies["OutputLinks"]).At("url").String()
		}
		if strings.HasSuffix(route.path, "/Resume") { // Only a job that has ended can be resumed.
			f.admin.Do(t, put, frameworks+"ended", `{"executionType": "STOP", `+noTasks[1:]).Require(t, 202)
			route.path = frameworks + "ended/Resume"
		}
		if schema := route.At("requestBody.content.application/json.schema"); schema.Value != nil {
			validate(t, route.String()+" takes", schema, components, body)
		}
		url := route.url("{id}", token, "{host}", idleNode(t, f))
		reply := caller.Do(t, route.method, url, body)
		want, err := strconv.Atoi(status)
		if err != nil {
			want = 404
		}
		reply.Require(t, want)
		content := route.At("responses." + status + ".content")
		if media := reply.Header.Get("Content-Type"); len(content.Keys()) == 0 && reply.Text != "" ||
			len(content.Keys()) > 0 && !strings.HasPrefix(media, strings.Split(content.Keys()[0], ";")[0]) {
			t.Errorf("%s gives %q, but the document says %v", route, media, content.Keys())
		}
		if schema := content.At("application/json.schema"); schema.Value != nil {
			validate(t, route.String()+" gives", schema, components, reply.Text)
		}
	}
	must.Eventually(t, "the deleted framework's GPU to be free", func() bool { return !strings.Contains(f.admin.Get(t, "/v1/Nodes").Text, "holder") })
}

// idleNode can be taken out of service without moving a task.
func idleNode(t *testing.T, f fixture) string {
	for _, node := range f.admin.Get(t, "/v1/Nodes").At("nodes").Items() {
		if !strings.Contains(node.String(), "holder") {
			return node.At("host").String()
		}
	}
	return "127.0.0.1"
}

// closed forbids the keys that the schemas do not list. The document itself allows them, for later releases.
func closed(components servertest.JSON) servertest.JSON {
	for _, schema := range components.At("schemas").Items() {
		schema.Value.(map[string]any)["additionalProperties"] = false
	}
	return components
}

func validate(t *testing.T, what string, schema, components servertest.JSON, text string) {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	must.Succeed(t, compiler.AddResource("schema.json", map[string]any{"allOf": []any{schema.Value}, "components": components.Value}))
	compiled := must.Get(compiler.Compile("schema.json"))(t)
	var value any
	must.Succeed(t, json.Unmarshal([]byte(text), &value))
	if err := compiled.Validate(value); err != nil {
		t.Errorf("%s what the document does not describe: %v", what, err)
	}
}

func TestTheManualListsEveryRoute(t *testing.T) {
	f := start(t, nil)
	manual := must.Get(os.ReadFile("../../../docs/reference/api.md"))(t)
	short := strings.NewReplacer("/v1/Frameworks/{name}", "F", "/v1/LauncherRequest", "L")
	for _, route := range f.operations(t) {
		if !slices.ContainsFunc(strings.Split(string(manual), "\n"), func(line string) bool {
			cells := strings.Split(line, "|")
			return len(cells) > 2 && strings.Contains(cells[1], route.method) && strings.Contains(cells[1], "`"+short.Replace(route.path)+"`")
		}) {
			t.Errorf("docs/reference/api.md has no row for %s", route)
		}
	}
}
