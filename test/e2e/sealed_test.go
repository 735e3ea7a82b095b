package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// filesWith lists the files under the folders that hold a text, compressed or not.
func filesWith(text string, dirs ...string) (paths []string) {
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // Files come and go.
			if err == nil && entry.Type().IsRegular() && bytes.Contains(expanded(path), []byte(text)) {
				paths = append(paths, path)
			}
			return nil
		})
	}
	return paths
}

func expanded(path string) []byte {
	content, _ := os.ReadFile(path)
	expander, err := gzip.NewReader(bytes.NewReader(content))
	if err == nil {
		content, _ = io.ReadAll(expander)
	}
	return content
}

func secret(value string) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) { d.Secrets = framework.Secrets{"TOKEN": {Value: value}} }
}

const printToken = `echo "$TOKEN" | tee /dev/stderr; echo "${TOKEN^^}" > $SCRATCH/$HEDDLE_RESTART_COUNT; exec sleep 600`

func TestASecretOutlivesItsServerAndIsStoredNowhere(t *testing.T) {
	harness.On(t, harness.All, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "job", workers(1, printToken, secret("first-value"), retries(1)))
		must.Equal(t, "the variable", job.AwaitFile("0"), "FIRST-VALUE")
		job.AwaitLog("worker", 0, "***")

		// On Hadoop the AM retries the task while no server is up.
		task := job.AwaitRunning(1)[0]
		server.Kill()
		harness.Kill(t, task.PID)
		if server.Setup != harness.Hadoop {
			server.Start()
		}
		must.Equal(t, "the variable of the retry", job.AwaitFile("1"), "FIRST-VALUE")
		if server.Setup == harness.Hadoop {
			server.Start()
		}
		must.Contain(t, string(must.Get(json.Marshal(history(t, server, job, 1)))(t)), "***")

		must.Get(resubmit(t, server, job, secret("second-value")))(t)
		must.Equal(t, "the variable after an update", job.AwaitFile("2"), "SECOND-VALUE")

		dirs := []string{server.DataDir}
		if server.Setup == harness.Hadoop {
			application := *job.Snapshot().Status.ApplicationID
			for _, pattern := range []string{"nm*/logs/", "nm*/*/usercache/*/appcache/"} {
				dirs = append(dirs, must.Get(filepath.Glob(filepath.Join(server.Cluster.Dir(), pattern+application)))(t)...)
			}
		}
		must.Equal(t, "the files with a value", append(filesWith("first-value", dirs...), filesWith("second-value", dirs...)...), nil)
		if server.Setup != harness.Embedded {
			request, _, err := server.ZooKeeper().Get(server.Root + "/Requests/job")
			must.Succeed(t, err)
			must.Contain(t, string(request), `"TOKEN":{"sealed":`)
		}
	})
}

func TestAnEditInZooKeeperKeepsSecretsButCannotSetOne(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.ZooKeeper, harness.Options{})
	job := submit(server, "job", workers(1, `echo "${TOKEN^^}" > $SCRATCH/$TASK_INDEX; exec sleep 600`, secret("first-value")))
	job.AwaitFile("0")
	zooKeeper, path := server.ZooKeeper(), server.Root+"/Requests/job"
	edit := func(old, next string) {
		request, stat, err := zooKeeper.Get(path)
		must.Succeed(t, err)
		must.Get(zooKeeper.Set(path, []byte(strings.Replace(string(request), old, next, 1)), stat.Version))(t)
	}
	edit(`"taskNumber":1`, `"taskNumber":2`)
	must.Equal(t, "the new task's variable", job.AwaitFile("1"), "FIRST-VALUE")

	edit(`"secrets":{`, `"secrets":{"OTHER":"in-the-clear",`)
	status := job.Await("the error", func(s client.Snapshot) bool { return s.Status.RequestError != "" }).Status
	must.Contain(t, status.RequestError, "secrets.OTHER: is not sealed")
	must.Equal(t, "the API shows it", strings.Contains(server.Output("status", "job", "-o", "json"), "in-the-clear"), false)
}

func TestNothingOfAShellOrADeletedJobStaysInTheDataFolder(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	server.Env = append(server.Env, "UNRELATED=shell-value")
	output := server.Output("run", "--name", "job", "--secret", "NAME_OF_A_SECRET=given-value", "-e", "PLAIN=plain-value", "--", `echo "${UNRELATED^^}"`)
	must.Contain(t, output, "SHELL-VALUE")
	must.Equal(t, "the files with the shell's variable", filesWith("shell-value", server.DataDir), nil)
	must.Equal(t, "the API shows it", strings.Contains(server.Output("status", "job", "-o", "json"), "shell-value"), false)
	must.Equal(t, "the files with the secret's name", filesWith("NAME_OF_A_SECRET", server.DataDir), []string{filepath.Join(server.DataDir, "store.db")})

	server.Output("delete", "job")
	must.Eventually(t, "the request to go from every file", func() bool {
		return len(filesWith("NAME_OF_A_SECRET", server.DataDir))+len(filesWith("plain-value", server.DataDir)) == 0
	})
}

func TestATaskThatFallsBackGetsTheSecretOfThatTime(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	job := submit(server, "job", workers(1, `[ $TOKEN != revoked ] || exit 9; `+printToken, secret("first-value")))
	job.AwaitFile("0")
	must.Get(resubmit(t, server, job, func(d *framework.Descriptor) {
		secret("revoked")(d)
		worker(d).RollingUpdate = &framework.RollingUpdate{MaxUnavailable: 1, MinReadySec: 600, TimeoutSec: 600}
	}))(t)
	must.Equal(t, "the variable", job.AwaitFile("2"), "FIRST-VALUE")
}
