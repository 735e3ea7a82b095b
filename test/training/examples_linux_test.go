package training

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestHelloExample(t *testing.T) {
	harness.In(t, clusters, func(t *testing.T, setup harness.Setup) {
		output := harness.Start(t, setup, harness.Options{}).Output("run", example(t, "hello.yaml"))
		if strings.Count(output, "hello from") != 3 || strings.Count(output, "bound the") != 4 {
			t.Errorf("want three tasks with four ports:\n%s", output)
		}
	})
}

func TestModelServerExample(t *testing.T) {
	harness.In(t, clusters, func(t *testing.T, setup harness.Setup) {
		path := pythonWith(t, "HEDDLE_TEST_PYTHON", "http.server").path()
		server := harness.Start(t, setup, harness.Options{})
		server.Output("submit", "--env", "PATH="+path, example(t, "model-server/job.yaml"))
		job := server.Job("model-server")
		for index := range 3 {
			job.AwaitTask("server", index, "health", func(task framework.TaskStatus) bool { return task.Health == framework.Healthy })
			response := must.Get(http.Get(find(t, `serves (\S+)`, job.AwaitLog("server", index, "serves"))))(t)
			body, err := io.ReadAll(response.Body)
			response.Body.Close()
			if err != nil || string(body) != `{"version": 1, "y": 4.5}`+"\n" {
				t.Errorf("replica %d answers %q, %v", index, body, err)
			}
		}
	})
}
