package training

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

func TestHelloExample(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		output := harness.Start(t, setup, harness.Options{}).Output("run", example(t, "hello.yaml"))
		must.Equal(t, "the tasks in:\n"+output, strings.Count(output, "hello from"), 3)
		must.Equal(t, "the ports in:\n"+output, strings.Count(output, "bound the"), 4)
	})
}

func TestModelServerExample(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		path := pythonWith(t, "HEDDLE_TEST_PYTHON", "http.server").path()
		server := harness.Start(t, setup, harness.Options{})
		server.Output("submit", "--env", "PATH="+path, example(t, "model-server/job.yaml"))
		job := server.Job("model-server")
		for index := range 3 {
			job.AwaitTask("server", index, "health", func(task framework.TaskStatus) bool { return task.Health == framework.Healthy })
			replica := servertest.Caller{URL: find(t, `serves (\S+)`, job.AwaitLog("server", index, "serves"))}
			must.Equal(t, "the answer", replica.Get(t, "").Text, `{"version": 1, "y": 4.5}`+"\n")
		}
	})
}
