package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// The name is the longest that is valid, and longer than file systems allow.
func TestContainerOfTheLongestName(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		l := start(t, setup, harness.Options{GPUs: true, HDFS: true, Config: "amVersion: 7"})
		j := l.job(t, strings.Repeat("n", 256))
		archive := filepath.Join(j.dir, "kept.zip")
		must.Succeed(t, os.WriteFile(archive, []byte("as it was\n"), 0o644))
		fixed := harness.FreePort(t)
		j.submit("", "version", "3", "user.name", `"alice"`, service+"version", "4", service+"sourceLocations", "["+quote(" file://"+archive+"/ ")+"]",
			service+"entryPoint", quote(`echo first; { env; cat kept.zip; echo \"two  words\" '$TASK_ROLE_NAME'; }`),
			resource+"gpuNumber", "2", resource+"gpuAttribute", "5",
			resource+"portDefinitions", fmt.Sprintf(`{"b": {"count": 2}, "z": {"start": %d, "count": 1}}`, fixed))
		ended := j.end(`{"applicationExitCode": 0}`)
		task := ended.tasks("main").At("0")
		task.Expect(t, `{"containerGpus": 5}`)
		j.Get(t, frameworks+j.name).At("summarizedFrameworkInfo").Expect(t, `{"totalGpuNumber": 2, "userName": "alice", "queue": "default"}`)

		literal := func(v value) string { return regexp.QuoteMeta(v.String()) }
		zooKeeper, root, folder := "", "", ""
		if setup == harness.Hadoop {
			zooKeeper = `.+:\d+`
			root = l.server.Root
			folder = l.server.Root + `/n+%\w+`
		}
		within := func(name string) string { return map[bool]string{true: folder + name}[folder != ""] }
		output := j.Get(t, frameworks+j.name+"/TaskRoles/main/Tasks/0/Logs/stdout").Text
		for _, line := range []string{
			"FRAMEWORK_NAME=" + j.name, "FRAMEWORK_VERSION=3", "SERVICE_VERSION=4", "TASK_ROLE_NAME=main", "TASK_INDEX=0", "HADOOP_USER_NAME=alice",
			"APP_ID=" + literal(ended.framework().At("applicationId")), `ATTEMPT_ID=appattempt_\d+_\d+_000001`,
			"CONTAINER_ID=" + literal(task.At("containerId")), "CONTAINER_IP=" + literal(task.At("containerIp")),
			"CONTAINER_GPUS=5", "CUDA_VISIBLE_DEVICES=0,2",
			fmt.Sprintf(`CONTAINER_PORTS=z:%d;b:\d+,\d+;`, fixed), "CONTAINER_PORTS=" + literal(task.At("containerPorts")),
			"LAUNCHER_LOG_DIR=/.*/" + literal(task.At("containerId")),
			"HDFS_ROOT_DIR=" + root, "HDFS_USER_STORE_ROOT_DIR=" + within("/UserStore"), "HDFS_FRAMEWORK_INFO_FILE=" + within("/FrameworkInfo.json"),
			"ZK_CONNECT_STRING=" + zooKeeper, "ZK_ROOT_DIR=" + root, "AM_VERSION=7",
			"as it was", "two  words main",
		} {
			if !regexp.MustCompile(`(?m)^` + line + `$`).MatchString(output) {
				t.Errorf("no line of the output matches %s", line)
			}
		}
		if t.Failed() {
			t.Log(regexp.MustCompile(`(?m)^(HDFS|ZK|CONTAINER|LAUNCHER|two).*`).FindAllString(output, -1))
		}
	})
}
