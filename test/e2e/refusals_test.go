package e2e

import (
	"fmt"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestAServerNamesWhatItCannotReach(t *testing.T) {
	harness.In(t, []harness.Setup{harness.ZooKeeper, harness.Hadoop}, func(t *testing.T, setup harness.Setup) {
		server := harness.Start(t, setup, harness.Options{})
		server.Stop()
		good, dead := server.Flags, fmt.Sprint("127.0.0.1:", harness.FreePort(t))

		server.Flags = replaceFlag(good, "--zookeeper", dead)
		fails(t, server.Launch().Wait(), "ZooKeeper", dead)
		server.Flags = replaceFlag(good, "--yarn", "http://"+dead)
		fails(t, server.Launch().Wait(), "ResourceManager", dead, "refused")
	})
}

func TestACommandNamesTheServerThatItCannotReach(t *testing.T) {
	t.Parallel()
	dead := fmt.Sprint("127.0.0.1:", harness.FreePort(t))
	fails(t, harness.NewSandbox(t).Run("list", "--server", "http://"+dead), dead, "refused")
}

func TestABadDescriptorIsRefusedWithEveryCause(t *testing.T) {
	harness.On(t, harness.All, harness.Options{}, func(t *testing.T, server *harness.Server) {
		file := server.WriteFile("bad.yaml", `
			taskRoles:
			  worker:
			    taskNumber: -1
			    taskService:
			      resource: {cpuNumber: 1, memoryMB: plenty}`)
		for _, verb := range []string{"run", "submit"} {
			fails(t, server.Run(verb, file), "bad.yaml:3", "taskRoles.worker.taskNumber", "-1", "entryPoint", "bad.yaml:5", "plenty")
		}
		_, err := server.Put(t.Context(), "bad", workers(-1, "true"))
		differs(t, "the API's error", err, nil)
		must.Contain(t, err.Error(), "taskRoles.worker.taskNumber", "-1")
		must.Equal(t, "the frameworks", len(must.Get(server.List(t.Context(), client.ListOptions{}))(t).Summaries), 0)
	})
}
