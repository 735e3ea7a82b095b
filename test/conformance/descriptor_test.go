package conformance

import (
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

// field is a row of the descriptor's tables. Values are JSON.
type field struct {
	path string
	// initial is what is read back when the key is omitted, or required.
	initial  string
	nullable bool
	// good values read back as written, and bad ones are a 400.
	good, bad []string
}

const required = ""

func values(texts ...string) []string { return texts }

const (
	check  = platform + "taskServiceHealthCheck."
	parent = "parentFramework."
	port   = resource + "portDefinitions.http."
)

var (
	longestName = quote(strings.Repeat("n", 256))
	badNames    = values(`""`, `"a b"`, `"a/b"`, quote(strings.Repeat("n", 257)))
	booleans    = values("true", "false")
	retryPolicy = `{"fancyRetryPolicy": false, "maxRetryCount": 0}`
)

var frameworkFields = []field{
	{"description", "null", true, values(quote(strings.Repeat("é", 1024))), values(quote(strings.Repeat("x", 1025)))},
	{"version", "0", false, values("-2147483648", "2147483647"), values("2147483648")}, // Differs: optional.
	{"executionType", `"START"`, false, values(`"STOP"`), values(`"stop"`, "2")},
	{"retryPolicy", retryPolicy, false, nil, values("1")},
	{"retryPolicy.fancyRetryPolicy", "false", false, booleans, values(`"maybe"`)},
	{"retryPolicy.maxRetryCount", "0", false, values("-2", "-1", "7"), values("-3")},
	{"parentFramework", "null", true, nil, values("{}")},
	{parent + "parentFrameworkName", required, false, values(longestName), badNames},
	{parent + "deleteOnParentDeleted", "false", true, booleans, nil},
	{parent + "stopOnParentStopped", "false", true, booleans, nil},
	{"user", `{"name": "default"}`, false, nil, nil},
	{"user.name", `"default"`, false, values(`"A-z.0_~"`, longestName), badNames},
	{"taskRoles", required, false, nil, values("{}", `{"main": null}`, `{"a b": {"taskNumber": 0, "taskService": {"entryPoint": "true"}}}`)},
	{"platformSpecificParameters", `{"queue": "default"}`, false, nil, nil},
}

var platformFields = []field{
	{platform + "amResource", `{"cpuNumber": 1, "memoryMB": 4096}`, false, values(`{"cpuNumber": 2, "memoryMB": 1024}`), values("{}")},
	{platform + "queue", `"default"`, false, values(`"root.research"`), nil},
	{platform + "amNodeLabel", "null", true, values(`"gpu"`), nil},
	{platform + "taskNodeLabel", "null", true, values(`"gpu"`, `""`), nil},
	{platform + "taskNodeGpuType", "null", true, values(`"K80,V100"`), values(`""`, `"K80, V100"`)},
	{platform + "containerConnectionMaxLostCount", "-2", false, values("-1", "0"), values("-3")},
	{platform + "containerConnectionMaxExceedCount", "2", false, values("0"), values("-1")},
	{platform + "antiaffinityAllocation", "false", false, booleans, nil},
	{platform + "gangAllocation", "false", false, booleans, nil},
	{platform + "skipLocalTriedResource", "true", false, booleans, nil},
	{platform + "amType", `"DEFAULT"`, false, values(`"AGENT"`), values(`"OTHER"`)},
	{platform + "agentUseHeartbeat", "false", false, booleans, nil},
	{platform + "agentUseHealthCheck", "false", false, booleans, nil},
	{platform + "agentHeartbeatIntervalSec", "30", false, values("1"), nil},
	{platform + "agentExpiryIntervalSec", "180", false, values("1"), nil},
	{platform + "taskServiceHealthCheck", "null", true, nil, nil},
	{check + "healthCheckType", `"COMMAND"`, false, values(`"WEB"`), values(`"TCP"`)},
	{check + "entryPoint", "null", true, values(`"true"`), nil},
	{check + "webUrl", "null", true, values(`"http://localhost/"`), nil},
	{check + "delaySeconds", "30", false, values("0"), nil},
	{check + "intervalSeconds", "30", false, values("1"), nil},
	{check + "timeoutSeconds", "30", false, values("1"), nil},
	{check + "consecutiveFailures", "10", false, values("1"), nil},
	{check + "gracePeriodSeconds", "60", false, values("0"), nil},
	{check + "healthCheckFailureType", `"TRANSIENT_ERROR"`, false, values(`"NON_TRANSIENT_ERROR"`), values(`"FATAL"`)},
}

var roleFields = []field{
	{role + "taskNumber", required, false, values("0", "50000"), values("-1", "50001")},
	{role + "scaleUnitNumber", "1", false, values("4"), nil},
	{role + "scaleUnitTimeoutSec", "0", false, values("60"), nil},
	{role + "taskRetryPolicy", retryPolicy, false, values(`{"fancyRetryPolicy": true, "maxRetryCount": -2}`), values(`{"maxRetryCount": -3}`)},
	{role + "applicationCompletionPolicy", `{"minFailedTaskCount": 1, "minSucceededTaskCount": null}`, false, nil, nil},
	{role + "applicationCompletionPolicy.minFailedTaskCount", "1", true, values("2", "null"), values("0")},
	{role + "applicationCompletionPolicy.minSucceededTaskCount", "null", true, values("1"), values("0")},
	{role + "taskService", required, false, nil, values("{}")},
	{service + "version", "0", false, values("3"), nil}, // Differs: optional.
	{service + "entryPoint", required, false, values(`"a \"b\" $c"`), values(`""`)},
	{service + "sourceLocations", "[]", false, values(`["/a", "hdfs://host/b/"]`, `["not even a path"]`, "[]"), values("[null]")}, // Differs: optional, and no null.
	{service + "resource", `{"cpuNumber": 1, "memoryMB": 2048}`, false, nil, values("{}")},                                        // Differs: optional.
	{role + "platformSpecificParameters", `{"taskNodeLabel": null, "taskNodeGpuType": null, "samePortAllocation": false}`, false, nil, nil},
	{role + platform + "taskNodeLabel", "null", true, values(`"gpu"`), nil},
	{role + platform + "taskNodeGpuType", "null", true, values(`"K80,V100"`), values(`"a b"`)},
	{role + platform + "samePortAllocation", "false", false, booleans, nil},
}

var resourceFields = []field{
	{resource + "cpuNumber", required, false, values("1"), values("0")},
	{resource + "memoryMB", required, false, values("1"), values("0")},
	{resource + "gpuNumber", "0", false, values("8"), values("-1")},
	{resource + "gpuAttribute", "0", false, nil, values("-1", "5")},
	{service + "resource", `{"gpuAttribute": 0}`, false, values(`{"cpuNumber": 1, "memoryMB": 1, "gpuNumber": 2, "gpuAttribute": 4294967297}`), nil},
	{resource + "portDefinitions", "{}", false, nil, values(`{"http": null}`, `{"a b": {"count": 1}}`)},
	{port + "start", "0", false, values("8080"), values("-1", "65536")}, // Differs: 65535 is checked.
	{port + "count", required, false, values("3"), values("0")},
	{resource + "diskType", `"HDD"`, false, values(`"SSD"`), values(`"TAPE"`)},
	{resource + "diskMB", "0", false, values("100"), values("-1")},
}

func TestDescriptorFields(t *testing.T) {
	l := startEmbedded(t, "")
	// Every optional object is present, so that its own defaults show. The framework is its own parent.
	full := edit(t, minimal, "executionType", `"STOP"`, parent+"parentFrameworkName", `"job"`, check+"delaySeconds", "1", port+"count", "1")
	for _, row := range slices.Concat(frameworkFields, platformFields, roleFields, resourceFields) {
		t.Run(row.path, func(t *testing.T) { l.checkField(t, full, row) })
	}
}

func (l launcher) checkField(t *testing.T, base string, row field) {
	send := func(text string, status int) value {
		t.Helper()
		l.Do(t, put, frameworks+"job", edit(t, base, row.path, text)).Require(t, status)
		return l.Get(t, frameworks+"job/FrameworkRequest").At("frameworkDescriptor")
	}
	readsBack := func(text, want string) {
		t.Helper()
		send(text, 202).Expect(t, edit(t, "", row.path, want)) // The pattern demands the key even for null.
	}
	if row.initial == required {
		send(omitted, 400)
	} else {
		readsBack(omitted, row.initial)
	}
	switch {
	case !row.nullable:
		send("null", 400)
	case row.initial == "false":
		readsBack("null", "false")
	default:
		readsBack("null", "null")
	}
	for _, text := range row.good {
		readsBack(text, text)
	}
	for _, text := range row.bad {
		send(text, 400)
	}
}

func TestJSONCoercion(t *testing.T) {
	l := startEmbedded(t, "")
	stopped := edit(t, minimal, "executionType", `"STOP"`)
	with := func(path, text string) string { return edit(t, stopped, path, text) }
	for _, row := range []struct{ rule, body, path, want, warning string }{
		{"ordinal", with(resource+"diskType", "0"), resource + "diskType", `"HDD"`, ""},
		{"second ordinal", with(resource+"diskType", "1"), resource + "diskType", `"SSD"`, ""},
		{"ordinal of a default that is not first", with(check+"healthCheckFailureType", "0"), check + "healthCheckFailureType", `"NON_TRANSIENT_ERROR"`, ""},
		{"quoted integer", with("version", `"12"`), "version", "12", ""},
		{"quoted true", with(platform+"gangAllocation", `"true"`), platform + "gangAllocation", "true", ""},
		{"1 is true", with(platform+"gangAllocation", "1"), platform + "gangAllocation", "true", ""},
		{"fraction", with("version", "2.9"), "version", "2", "version"},
		{"number as string", with("description", "1.50"), "description", `"1.50"`, ""},
		{"boolean as string", with("description", "true"), "description", `"true"`, ""},
		{"last duplicate", `{"version": 7, ` + strings.Replace(minimal[1:], `"version": 1`, `"version": 8`, 1), "version", "8", ""},
		{"trailing text", with("version", "9") + " trailing", "version", "9", "closing brace"},
		{"unknown key", with("descriptiom", `"x"`), "description", "null", "description"},
		{"wrong case (differs)", with("Description", `"x"`), "description", `"x"`, "description"},
		{"overlapping ports", with(resource+"portDefinitions", `{"a": {"start": 80, "count": 2}, "b": {"start": 81, "count": 1}}`), "version", "1", "overlaps"},
		{"byte order mark", "\ufeff" + with("version", "10"), "version", "10", ""},
	} {
		t.Run(row.rule, func(t *testing.T) {
			reply := l.Do(t, put, frameworks+"job", row.body).Require(t, 202)
			must.Contain(t, strings.Join(reply.Header.Values("Warning"), "\n"), row.warning)
			l.Get(t, frameworks+"job/FrameworkRequest").At("frameworkDescriptor."+row.path).Expect(t, row.want)
		})
	}
	l.Do(t, put, frameworks+"job", with("version", `"2.5"`)).Require(t, 400)
	l.Do(t, put, frameworks+"job", with(resource+"diskType", `"0"`)).Require(t, 400)
}
