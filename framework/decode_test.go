package framework

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/heddle/heddle/test/support/must"
)

func sample(t testing.TB, name string) []byte { return must.Get(os.ReadFile("testdata/" + name))(t) }

func decoded[T Document](t *testing.T, data []byte, format Format) T {
	t.Helper()
	document, _, err := Decode[T](data, format)
	must.Match(t, string(data), err, nil)
	return document
}

// descriptorWith is a minimal descriptor in which one dotted path holds raw JSON.
func descriptorWith(path, value string) []byte {
	root := map[string]any{"taskRoles": map[string]any{"w": map[string]any{
		"taskNumber":  1,
		"taskService": map[string]any{"entryPoint": "true", "resource": map[string]any{"cpuNumber": 1, "memoryMB": 1}},
	}}}
	keys := strings.Split(expand(path), ".")
	object := root
	for _, key := range keys[:len(keys)-1] {
		if object[key] == nil {
			object[key] = map[string]any{}
		}
		object = object[key].(map[string]any)
	}
	object[keys[len(keys)-1]] = json.RawMessage(value)
	data, _ := json.Marshal(root)
	return data
}

var expand = strings.NewReplacer(
	"ROLE", "taskRoles.w", "SERVICE", "taskRoles.w.taskService", "RESOURCE", "taskRoles.w.taskService.resource",
	"PLATFORM", "platformSpecificParameters",
).Replace

// jsonAt is the JSON that a document has at a dotted path, or "" if it has none.
func jsonAt(t *testing.T, document any, path string) string {
	t.Helper()
	data := must.Get(json.Marshal(document))(t)
	for key := range strings.SplitSeq(expand(path), ".") {
		var object map[string]json.RawMessage
		must.Succeed(t, json.Unmarshal(data, &object))
		data = object[key]
	}
	return string(data)
}

func TestDefaults(t *testing.T) {
	got, warnings, err := Decode[Descriptor]([]byte(`{"taskRoles":{"w":{"taskNumber":2,"taskService":{"entryPoint":"x"}}}}`), JSON)
	must.Succeed(t, err)
	must.Equal(t, "warnings", warnings, nil)
	const want = `{"description":null,"version":0,"executionType":"START","retryPolicy":{"fancyRetryPolicy":false,"maxRetryCount":0},
		"parentFramework":null,"user":{"name":"default"},
		"taskRoles":{"w":{"taskNumber":2,"scaleUnitNumber":1,"scaleUnitTimeoutSec":0,"taskRetryPolicy":{"fancyRetryPolicy":false,"maxRetryCount":0},
			"applicationCompletionPolicy":{"minFailedTaskCount":1,"minSucceededTaskCount":null},
			"taskService":{"version":0,"entryPoint":"x","sourceLocations":[],
				"resource":{"cpuNumber":1,"memoryMB":2048,"gpuNumber":0,"gpuAttribute":0,"portDefinitions":{},"diskType":"HDD","diskMB":0,"defaulted":true}},
			"platformSpecificParameters":{"taskNodeLabel":null,"taskNodeGpuType":null,"samePortAllocation":false}}},
		"platformSpecificParameters":{"amResource":{"cpuNumber":1,"memoryMB":4096,"gpuNumber":0,"gpuAttribute":0,"portDefinitions":{},"diskType":"HDD","diskMB":0},
			"amNodeLabel":null,"taskNodeLabel":null,"taskNodeGpuType":null,"queue":"default",
			"containerConnectionMaxLostCount":-2,"containerConnectionMaxExceedCount":2,
			"antiaffinityAllocation":false,"gangAllocation":false,"skipLocalTriedResource":true,"amType":"DEFAULT",
			"agentUseHeartbeat":false,"agentHeartbeatIntervalSec":30,"agentExpiryIntervalSec":180,"agentUseHealthCheck":false,"taskServiceHealthCheck":null}}`
	text, _ := json.Marshal(got)
	must.Equal(t, "JSON", string(text), strings.Join(strings.Fields(want), ""))
	built := NewDescriptor()
	built.TaskRoles["w"] = NewTaskRole(2, "x")
	must.Equal(t, "the built descriptor", built, got)
}

func TestAcceptedValues(t *testing.T) {
	for _, test := range []struct{ path, value, want, warning string }{
		{"version", `"7"`, `7`, ""},
		{"version", `-2147483648`, `-2147483648`, ""},
		{"version", `1e2`, `100`, ""},
		{"ROLE.taskNumber", `2.9`, `2`, "2.9 is cut to 2"},
		{"ROLE.taskNumber", `50000`, `50000`, ""},
		{"executionType", `1`, `"STOP"`, ""},
		{"description", `1.10`, `"1.10"`, ""},
		{"description", `true`, `"true"`, ""},
		{"description", `"` + strings.Repeat("é", 1024) + `"`, `"` + strings.Repeat("é", 1024) + `"`, ""},
		{"PLATFORM.gangAllocation", `"true"`, `true`, ""},
		{"PLATFORM.gangAllocation", `1`, `true`, ""},
		{"PLATFORM.skipLocalTriedResource", `0`, `false`, "has no effect"},
		{"PLATFORM.amType", `1`, `"AGENT"`, "has no effect"},
		{"ROLE.applicationCompletionPolicy", `{"minFailedTaskCount":null}`, `{"minFailedTaskCount":null,"minSucceededTaskCount":null}`, ""},
		{"ROLE.applicationCompletionPolicy", `{"minSucceededTaskCount":2}`, `{"minFailedTaskCount":1,"minSucceededTaskCount":2}`, ""},
		{"parentFramework", `{"parentFrameworkName":"p","stopOnParentStopped":null}`, `{"parentFrameworkName":"p","deleteOnParentDeleted":false,"stopOnParentStopped":false}`, ""},
		{"ROLE.rollingUpdate", `{"minReadySec":0}`, `{"maxUnavailable":1,"minReadySec":0,"timeoutSec":600}`, ""},
		{"RESOURCE.memoryMB", `"8Gi"`, `8192`, ""},
		{"RESOURCE.memoryMB", `"512 MiB"`, `512`, ""},
		{"RESOURCE.memoryMB", `"1.5g"`, `1536`, ""},
		{"RESOURCE.gpuNumber", `65`, `65`, "no node can have more than 64"},
		{"RESOURCE.defaulted", `true`, ``, ""},
		{"RESOURCE.diskType", `"SSD"`, `"SSD"`, "has no effect"},
		{"RESOURCE.portDefinitions", `{"z":{"count":2},"a":{"start":65535,"count":1}}`, `{"z":{"start":0,"count":2},"a":{"start":65535,"count":1}}`, ""},
		{"RESOURCE.portDefinitions", `{"a":{"start":80,"count":2},"b":{"start":81,"count":1}}`, `{"a":{"start":80,"count":2},"b":{"start":81,"count":1}}`, "overlaps a"},
		{"SERVICE.sourceLocations", `["/a/x","/b/x/"]`, `["/a/x","/b/x/"]`, `also called "x"`},
		{"SERVICE.sourceLocations", `["s3a://b/x"]`, `["s3a://b/x"]`, "will fail the launch"},
		{"SERVICE.sourceLocations", `[".","../.."]`, `[".","../.."]`, ""},
		{"runtime", `"PyTorch"`, `"pytorch"`, "is read as pytorch"},
		{"env", `null`, ``, ""},
		{"env", `{"A":"\"$(id)\n","B":1.10}`, `{"A":"\"$(id)\n","B":"1.10"}`, ""},
		{"ROLE.tasknumber", `9`, ``, "is ignored, since taskNumber is there too"},
		{"retryPolicy", `{"MaxRetryCount":4}`, `{"fancyRetryPolicy":false,"maxRetryCount":4}`, "is read as maxRetryCount"},
		{"retryPolicy", `{"maxRetryCount":"x","maxRetryCount":5}`, `{"fancyRetryPolicy":false,"maxRetryCount":5}`, "is repeated"},
		{"RESOURCE.gpus", `1`, ``, "did you mean gpuNumber?"},
		{"ROLE.task_retry_policy", `{}`, ``, "did you mean taskRetryPolicy?"},
		{"ROLE.gpuNumber", `1`, ``, "belongs under taskService.resource"},
		{"RESOURCE.stopGraceSec", `1`, ``, "belongs further out, in taskRoles.w.taskService"},
		{"queue", `"q"`, ``, "belongs under platformSpecificParameters"},
		{"$schema", `"s.json"`, ``, ""},
		{"PLATFORM.taskServiceHealthCheck", `{"healthCheckType":1,"healthCheckFailureType":0}`,
			`{"healthCheckType":"WEB","entryPoint":null,"webUrl":null,"delaySeconds":30,"intervalSeconds":30,"timeoutSeconds":30,` +
				`"consecutiveFailures":10,"gracePeriodSeconds":60,"healthCheckFailureType":"NON_TRANSIENT_ERROR"}`, "needs webUrl"},
	} {
		t.Run(fmt.Sprintf("%s=%.30s", test.path, test.value), func(t *testing.T) {
			descriptor, warnings, err := Decode[Descriptor](descriptorWith(test.path, test.value), JSON)
			must.Succeed(t, err)
			must.Equal(t, "JSON", jsonAt(t, descriptor, test.path), test.want)
			if got := Problems(warnings).Error(); !strings.Contains(got, test.warning) || test.warning == "" && got != "" {
				t.Errorf("warnings are %q, want %q", got, test.warning)
			}
			checkRoundTrip(t, descriptor)
		})
	}
}

func TestRefusedValues(t *testing.T) {
	for _, test := range []struct {
		path, value string
		kind        ProblemKind
		message     string
	}{
		{"version", `null`, Invalid, "must not be null"},
		{"version", `"1.5"`, WrongType, "must be a whole number"},
		{"version", `true`, WrongType, "must be a whole number"},
		{"version", `2147483648`, WrongType, "32 bits"},
		{"version", `1e30`, WrongType, "32 bits"},
		{"description", `"` + strings.Repeat("x", 1025) + `"`, Invalid, "at most 1024"},
		{"description", `[]`, WrongType, "must be text"},
		{"executionType", `"start"`, UnknownEnum, "must be written START"},
		{"executionType", `"1"`, UnknownEnum, "START or STOP"},
		{"executionType", `2`, UnknownEnum, "START or STOP"},
		{"executionType", `{}`, WrongType, "START or STOP"},
		{"runtime", `0`, UnknownEnum, "pytorch, tensorflow"},
		{"retryPolicy", `null`, Invalid, "must not be null"},
		{"retryPolicy.maxRetryCount", `-3`, Invalid, "at least -2"},
		{"retryPolicy.fancyRetryPolicy", `"yes"`, WrongType, "true or false"},
		{"parentFramework", `{}`, Invalid, "parentFrameworkName: is required"},
		{"user.name", `"a b"`, Invalid, "1 to 256 letters"},
		{"user.name", `"a\n"`, Invalid, "1 to 256 letters"},
		{"taskRoles", `{}`, Invalid, "must not be empty"},
		{"taskRoles", `[]`, WrongType, "must be an object"},
		{"ROLE", `null`, Invalid, "must not be null"},
		{"ROLE.taskNumber", `50001`, Invalid, "from 0 to 50000"},
		{"ROLE.applicationCompletionPolicy.minFailedTaskCount", `0`, Invalid, "at least 1"},
		{"ROLE.dependsOn", `["ps"]`, Invalid, `"ps" is not a role; the roles are w`},
		{"ROLE.dependsOn", `"w"`, Invalid, "cycle: w -> w"},
		{"ROLE.rollingUpdate.maxUnavailable", `0`, Invalid, "at least 1"},
		{"SERVICE.entryPoint", `""`, Invalid, "at least one character"},
		{"SERVICE.entryPoint", `"a\u0000"`, Invalid, "NUL"},
		{"SERVICE.sourceLocations", `"/a"`, WrongType, "must be a list"},
		{"SERVICE.sourceLocations", `[null]`, Invalid, "must not be null"},
		{"RESOURCE", `{"cpuNumber":1}`, Invalid, "memoryMB: is required"},
		{"RESOURCE.memoryMB", `"8 gigs"`, WrongType, "such as 512Mi"},
		{"RESOURCE.memoryMB", `"1.5"`, WrongType, "such as 512Mi"},
		{"RESOURCE.memoryMB", `"4096Ti"`, WrongType, "below 2^31"},
		{"RESOURCE.gpuAttribute", `5`, Invalid, "names 2 GPUs (0,2), but gpuNumber is 0"},
		{"RESOURCE.gpuAttribute", `-1`, Invalid, "at least 0"},
		{"RESOURCE.gpuAttribute", `9223372036854775808`, WrongType, "64 bits"},
		{"RESOURCE.portDefinitions", `{"a":{"start":65535,"count":2}}`, Invalid, "past the last port"},
		{"RESOURCE.portDefinitions", `{"a":{"count":4096},"b":{"count":1}}`, Invalid, "limit of 4096"},
		{"RESOURCE.portDefinitions", `{"a:b":{"count":1}}`, Invalid, "not a valid name"},
		{"RESOURCE.portDefinitions", `{"a":null}`, Invalid, "must not be null"},
		{"PLATFORM.taskNodeGpuType", `"A, B"`, Invalid, "no space"},
		{"env", `{"A=B":"c"}`, Invalid, "not a valid name"},
		{"env", `{"A":"\u0000"}`, Invalid, "NUL"},
		{"env", `{"A":{"b":1}}`, WrongType, "must be text"},
	} {
		t.Run(fmt.Sprintf("%s=%.30s", test.path, test.value), func(t *testing.T) {
			_, _, err := Decode[Descriptor](descriptorWith(test.path, test.value), JSON)
			problems, _ := errors.AsType[Problems](err)
			if len(problems) != 1 || problems.Kind() != test.kind || !strings.HasPrefix(problems[0].Path, expand(test.path)) ||
				!strings.Contains(err.Error(), test.message) {
				t.Errorf("got %#v, want one problem of kind %d saying %q", problems, test.kind, test.message)
			}
		})
	}
}

func TestATensorFlowJobMustFitItsVariable(t *testing.T) {
	const text = "runtime: %s\ntaskRoles: {ps: {taskNumber: 1, taskService: {entryPoint: x}}, worker: {taskNumber: %d, taskService: {entryPoint: x}}}"
	for _, test := range []struct {
		runtime Runtime
		workers int
		want    string
	}{
		{TensorFlow, 4999, "<nil>"},
		{TensorFlow, 5000, "line 1: runtime: is tensorflow, whose TF_CONFIG can list at most 5000 tasks, but the roles have 5001"},
		{PyTorch, 5000, "<nil>"},
	} {
		_, _, err := Decode[Descriptor](fmt.Appendf(nil, text, test.runtime, test.workers), YAML)
		must.Equal(t, fmt.Sprint(test.runtime, " with ", test.workers), fmt.Sprint(err), test.want)
	}
}

func TestAllProblemsComeAtOnceWithLines(t *testing.T) {
	_, _, err := Decode[Descriptor]([]byte(`version: one
taskRoles:
  a:
    taskNumber: -1
    dependsOn: [b]
    taskService: {entryPoint: x}
  b:
    dependsOn:
      - a
    taskService: {entryPoint: x}
executionType: GO
`), AnyFormat)
	const want = `line 1: version: is "one", but must be a whole number
line 4: taskRoles.a.taskNumber: is -1, but must be from 0 to 50000
line 7: taskRoles.b.taskNumber: is required
line 9: taskRoles.b.dependsOn[0]: closes a cycle: a -> b -> a
line 11: executionType: is "GO", but must be START or STOP`
	must.Equal(t, "problems", fmt.Sprint(err), want)
	problems, _ := errors.AsType[Problems](err)
	must.Equal(t, "kind", problems.Kind(), WrongType)
}

func TestAByteOrderMarkChoosesTheEncoding(t *testing.T) {
	for _, saved := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)} {
		descriptor := decoded[Descriptor](t, must.Get(saved.NewEncoder().Bytes(descriptorWith("description", `"café"`)))(t), AnyFormat)
		must.Equal(t, "description", *descriptor.Description, "café")
	}
}

func TestProblemsAreBounded(t *testing.T) {
	_, _, err := Decode[Descriptor](descriptorWith("SERVICE.sourceLocations", "["+strings.Repeat("null,", 5000)+"null]"), JSON)
	if problems, _ := errors.AsType[Problems](err); len(problems) != maxProblems+1 || !strings.HasSuffix(err.Error(), "are listed") {
		t.Errorf("got %d problems", len(problems))
	}
}

func TestYAMLConveniences(t *testing.T) {
	descriptor, _, err := Decode[Descriptor]([]byte(`
x-service: &service
  entryPoint: true
  sourceLocations: code
  resource: {cpuNumber: 010, memoryMB: 1_024, gpuNumber: 2, gpuAttribute: 0x0A, portDefinitions: }
executionType: stop
env: {A: on, B: 010, C: 1.10, D: ~, E: , F: 2026-01-02, G: 1e3}
platformSpecificParameters: {gangAllocation: yes}
taskRoles:
  w:
    taskNumber: 1
    applicationCompletionPolicy:
      minFailedTaskCount:
    taskService:
      <<: *service
      version: 3
`), AnyFormat)
	must.Succeed(t, err)
	for path, want := range map[string]string{
		"env":                     `{"A":"on","B":"010","C":"1.10","D":"~","E":"","F":"2026-01-02","G":"1e3"}`,
		"executionType":           `"STOP"`,
		"PLATFORM.gangAllocation": `true`,
		"SERVICE.entryPoint":      `"true"`,
		"SERVICE.sourceLocations": `["code"]`,
		"SERVICE.version":         `3`,
		"RESOURCE.cpuNumber":      `10`,
		"RESOURCE.memoryMB":       `1024`,
		"RESOURCE.gpuAttribute":   `10`,
		"ROLE.applicationCompletionPolicy.minFailedTaskCount": `null`,
	} {
		must.Equal(t, path, jsonAt(t, descriptor, path), want)
	}
}

// reread decodes a body and returns its JSON, or the error.
func reread[T Document](body string) string {
	document, _, err := Decode[T]([]byte(body), JSON)
	if err != nil {
		return err.Error()
	}
	text, _ := json.Marshal(document)
	return string(text)
}

func TestOtherBodies(t *testing.T) {
	for _, test := range []struct {
		reread     func(string) string
		body, want string
	}{
		{reread[TaskNumberRequest], `{"taskNumber":"3"} trailing`, `{"taskNumber":3}`},
		{reread[TaskNumberRequest], `{}`, `line 1: taskNumber: is required`},
		{reread[TaskNumberRequest], ` `, `the document is empty`},
		{reread[TaskNumberRequest], `null`, `the document is empty`},
		{reread[TaskNumberRequest], `[]`, `line 1: is a list, but must be an object with keys such as taskNumber`},
		{reread[ExecutionTypeRequest], `{"executionType":1}`, `{"executionType":"STOP"}`},
		{reread[ProgressOverride], `{"applicationProgress":"0.25"}`, `{"applicationProgress":0.25}`},
		{reread[ProgressOverride], `{"applicationProgress":1.5}`, `line 1: applicationProgress: is 1.5, but must be from 0 to 1`},
		{reread[ProgressOverride], `{"applicationProgress":"NaN"}`, `line 1: applicationProgress: is "NaN", but must be a number`},
		{reread[Migration], `{}`, `{"antiAffinityLevel":"ANY"}`},
		{reread[Migration], `{"antiAffinityLevel":null}`, `{"antiAffinityLevel":null}`},
		{reread[Migration], `{"antiAffinityLevel":2}`, `{"antiAffinityLevel":"RACK"}`},
		{reread[DataDeploymentRequest], `{"dataDeploymentVersionType":1,"dataDeploymentVersion":7}`, `{"dataDeploymentVersionType":"LAUNCHED","dataDeploymentVersion":"7"}`},
		{reread[ClusterConfiguration], `{}`, `{"nodes":null}`},
		{reread[ClusterConfiguration], `{"nodes":{"a":null,"b":{}}}`, `{"nodes":{"a":null,"b":{"gpuType":null}}}`},
		{reread[ClusterConfiguration], `{"nodes":{"a":{"gpuType":"A,B"}}}`, `line 1: nodes.a.gpuType: is "A,B", but must be 1 to 256 characters with no space or comma`},
		{reread[ClusterConfiguration], `{"nodes":{"a":{"gpuNumber":0,"portRanges":"80, 2000-3000"}}}`,
			`{"nodes":{"a":{"gpuType":null,"gpuNumber":0,"portRanges":[{"begin":80,"end":80},{"begin":2000,"end":3000}]}}}`},
		{reread[ClusterConfiguration], `{"nodes":{"a":{"portRanges":[80,{"begin":5,"end":6}]}}}`,
			`{"nodes":{"a":{"gpuType":null,"portRanges":[{"begin":80,"end":80},{"begin":5,"end":6}]}}}`},
		{reread[ClusterConfiguration], `{"nodes":{"a":{"portRanges":[{"begin":6,"end":5}]}}}`, `line 1: nodes.a.portRanges[0]: ends at 5, before it begins at 6`},
		{reread[ACLConfiguration], `{"namespaceAcls":{"n":{}},"normalAdminUsers":[{"name":"a"},{"name":"a"}]}`,
			`{"namespaceAcls":{"n":{"users":[]}},"normalAdminUsers":[{"name":"a"}]}`},
		{reread[ACLConfiguration], `{"normalAdminUsers":[null]}`, `line 1: normalAdminUsers[0]: must not be null`},
		{reread[Request], `{"frameworkName":"f"}`, `line 1: frameworkDescriptor: is required`},
	} {
		must.Equal(t, test.body, test.reread(test.body), test.want)
	}
}

func checkRoundTrip[T Document](t *testing.T, document T) {
	t.Helper()
	text := must.Get(json.Marshal(document))(t)
	must.Equal(t, "the document read again", decoded[T](t, text, JSON), document)
}

func TestSamplesAndZeroValuesRoundTrip(t *testing.T) {
	for _, name := range []string{"pai.json", "additions.yaml"} {
		descriptor, warnings, err := Decode[Descriptor](sample(t, name), AnyFormat)
		must.Succeed(t, err)
		must.Equal(t, "warnings for "+name, warnings, nil)
		checkRoundTrip(t, Request{FrameworkName: "f", Descriptor: descriptor, LaunchClientType: "CLI", LastRequestTimestamp: 1 << 41})
	}
	text, _ := json.Marshal(LauncherRequest{})
	decoded[LauncherRequest](t, text, JSON)
}

func fuzzOne[T Document](t *testing.T, data []byte) {
	document, _, err := DecodeStrict[T](data, AnyFormat)
	if err != nil {
		document, _, err = Decode[T](data, AnyFormat)
	}
	if err == nil {
		checkRoundTrip(t, document)
	} else if problems, _ := errors.AsType[Problems](err); len(problems) == 0 {
		t.Errorf("the error %#v holds no problem", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sample(f, "pai.json"))
	f.Add(sample(f, "additions.yaml"))
	f.Add([]byte("secrets: {A: text, B: null, C: {sealed: AA}}\ncaller: {key: k}\ntaskRoles: {w: {taskNumber: 1, taskService: {entryPoint: x}}}"))
	f.Add([]byte("secrets: [A, B=c]\ntaskRoles: {w: {taskNumber: 1, taskService: {entryPoint: x}}}"))
	f.Add([]byte(`{"clusterConfiguration":{"nodes":{"a":{"portRanges":["1-2",{"begin":1,"end":2}]}}},"aclConfiguration":{"namespaceAcls":{"n":{"users":[{}]}}}}`))
	f.Add([]byte("spec:\n- {code: 1, type: UNKNOWN}\napplicationProgress: .5"))
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzzOne[Descriptor](t, data)
		fuzzOne[LauncherRequest](t, data)
		fuzzOne[ExitSpecFile](t, data)
		fuzzOne[ProgressOverride](t, data)
	})
}
