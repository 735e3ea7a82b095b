package conformance

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

const (
	get    = http.MethodGet
	put    = http.MethodPut
	remove = http.MethodDelete

	frameworks = "/v1/Frameworks/"
	requests   = "/v1/LauncherRequest"
)

type (
	caller = servertest.Caller
	value  = servertest.JSON
)

// launcher is a server as FrameworkLauncher's clients need it.
type launcher struct {
	caller
	server *harness.Server
}

func start(t *testing.T, setup harness.Setup, options harness.Options) launcher {
	t.Helper()
	options.Flags = append(options.Flags, "--auth", "header", "--launcher-compat")
	server := harness.Start(t, setup, options)
	return launcher{caller{URL: server.URL()}, server}
}

// startEmbedded is for the rules that no cluster has a part in.
func startEmbedded(t *testing.T, config string) launcher {
	t.Helper()
	t.Parallel()
	return start(t, harness.Embedded, harness.Options{Config: config})
}

// minimal has only what FrameworkLauncher requires, and starts no task.
const minimal = `{"version": 1, "taskRoles": {"main": {"taskNumber": 0, "taskService":
	{"version": 1, "entryPoint": "true", "sourceLocations": ["file:///etc/passwd"], "resource": {"cpuNumber": 1, "memoryMB": 256}}}}}`

const (
	platform = "platformSpecificParameters."
	role     = "taskRoles.main."
	service  = role + "taskService."
	resource = service + "resource."

	// omitted, as a value for edit, deletes the key.
	omitted = ""
)

// edit sets paths of a JSON document to values, which are JSON and stay as written.
func edit(t *testing.T, document string, pathsAndValues ...string) string {
	t.Helper()
	for i := 0; i < len(pathsAndValues); i += 2 {
		key, rest, nested := strings.Cut(pathsAndValues[i], ".")
		object := map[string]json.RawMessage{}
		if document != "" {
			must.Succeed(t, json.Unmarshal([]byte(document), &object))
		}
		text := pathsAndValues[i+1]
		if nested {
			text = edit(t, string(object[key]), rest, text)
		}
		object[key] = json.RawMessage(text)
		if text == omitted {
			delete(object, key)
		}
		document = string(must.Get(json.Marshal(object))(t))
	}
	return document
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}

// The exceptions, by their full class names.
const (
	ownExceptions = "com.microsoft.frameworklauncher.common.exceptions."
	badRequest    = ownExceptions + "BadRequestException"
	notFound      = ownExceptions + "NotFoundException"
	forbidden     = ownExceptions + "AuthorizationException"
	throttled     = ownExceptions + "ThrottledRequestException"
	unparsable    = "com.fasterxml.jackson.core.JsonParseException"
	wrongType     = "com.fasterxml.jackson.databind.JsonMappingException"
	unknownEnum   = "com.fasterxml.jackson.databind.exc.InvalidFormatException"
	wrongRequest  = "javax.ws.rs.WebApplicationException"
	noSuchFile    = "java.io.FileNotFoundException"
)

func expectRefusal(t *testing.T, reply servertest.Reply, status int, class string) {
	t.Helper()
	reply.Require(t, status).Expect(t, `{"message": "*", "javaClassName": "`+class+`", "exception": "`+class[strings.LastIndex(class, ".")+1:]+`"}`)
	if message := reply.At("message").String(); len(reply.Keys()) != 3 || strings.Contains(message, "\tat ") || strings.Contains(message, ".go:") {
		t.Errorf("the body is not flat, or has a stack trace: %s", reply.Text)
	}
}
