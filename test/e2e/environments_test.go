package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
	"github.com/heddle/heddle/test/support/shell"
)

// smallVenv makes a folder with the venv v, which stays where it was made, and
// env.tar.gz of it. Its program "tool" prints the file "mark" of its Python.
func smallVenv(t *testing.T) (dir string) {
	dir = t.TempDir()
	shell.Run(t, dir, `python3 -m venv --without-pip v
		printf '#!%s\nimport sys\nprint(open(sys.prefix + "/mark").read().strip())\n' $PWD/v/bin/python >v/bin/tool; chmod +x v/bin/tool
		echo first >v/mark; tar czf env.tar.gz -C v .; echo unshipped >v/mark; touch -d '1 minute ago' env.tar.gz`)
	return dir
}

func sources(locations ...string) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) { worker(d).TaskService.SourceLocations = locations }
}

// outputs runs a job whose tasks must succeed, and returns what each wrote and where each ran.
func outputs(t *testing.T, server *harness.Server, name string, n int, command string, locations ...string) (written, hosts []string) {
	t.Helper()
	job := submit(server, name, workers(n, "set -e; { "+command+"\n} >$SCRATCH/$TASK_INDEX", sources(locations...)))
	for _, task := range job.AwaitExit(0).Tasks {
		written = append(written, strings.TrimSpace(job.File(fmt.Sprint(task.TaskIndex))))
		hosts = append(hosts, *task.Host)
	}
	return written, hosts
}

func TestEnvironmentIsFetchedOnceForANodeAndKeptClean(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		dir := smallVenv(t)
		var downloads atomic.Int64
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				downloads.Add(1)
			}
			http.ServeFile(w, r, dir+"/env.tar.gz")
		}))
		defer web.Close()
		url := web.URL + "/" + rand.Text() + "/env.tar.gz#py"

		written, hosts := outputs(t, server, "first", 6, `[ $(command -v python) = $VIRTUAL_ENV/bin/python -a $VIRTUAL_ENV = $HEDDLE_CONTAINER_DIR/py ]
			tool; mkdir py/installed; rm py/bin/python3; echo junk >>py/pyvenv.cfg`, url)
		must.Equal(t, "what the tasks saw", written, slices.Repeat([]string{"first"}, 6))
		written, more := outputs(t, server, "second", 6, `tool; test ! -e py/installed -a -e py/bin/python3; grep -c junk py/pyvenv.cfg || true`, url)
		must.Equal(t, "what the next job saw", written, slices.Repeat([]string{"first\n0"}, 6))
		must.Equal(t, "downloads", int(downloads.Load()), len(slices.Compact(slices.Sorted(slices.Values(append(hosts, more...))))))

		shell.Run(t, dir, "echo later >v/mark; tar czf env.tar.gz -C v .")
		written, _ = outputs(t, server, "third", 3, "tool", url)
		must.Equal(t, "after a change at the same URL", written, slices.Repeat([]string{"later"}, 3))
	})
}

func TestEnvironmentOnHDFS(t *testing.T) {
	t.Parallel()
	server, dir := harness.Start(t, harness.Hadoop, harness.Options{}), smallVenv(t)
	url, home := "hdfs://"+rig.Shared(t).NameNodeAddress(), "/tmp/envs-"+rand.Text()
	files := must.Get(hdfs.New(hdfs.Config{Address: url}))(t)
	must.Succeed(t, files.MakeOwned(t.Context(), home, 0o755))
	defer func() { must.Succeed(t, files.RemoveOwned(t.Context(), home)) }()
	must.Succeed(t, files.Replace(t.Context(), home+"/real#name", []byte("kept")))
	for _, mark := range []string{"one", "two"} { // The two archives have the same size.
		shell.Run(t, dir, "echo "+mark+" >v/mark; tar cf env.tar v; echo unshipped >v/mark")
		must.Succeed(t, files.Replace(t.Context(), home+"/env.tar", must.Get(os.ReadFile(dir+"/env.tar"))(t)))
		written, _ := outputs(t, server, mark, 3, "tool; py/v/bin/tool; cat real#name", url+home+"/env.tar#py", url+home+"/real#name")
		must.Equal(t, "output", written, slices.Repeat([]string{mark + "\n" + mark + "\nkept"}, 3))
	}
}

func TestPackedEnvironments(t *testing.T) {
	dir := os.Getenv("HEDDLE_TEST_ENVIRONMENTS")
	if dir == "" {
		shareddata.Missing(t, "HEDDLE_TEST_ENVIRONMENTS does not name what testdata/pack-environments.sh made")
	}
	const command = `show() { echo "${*//$HEDDLE_CONTAINER_DIR/.}"; }
		show $(python -c 'import sys; print(sys.prefix)') $CONDA_PREFIX $FROM_SCRIPT $FROM_STATE ${VIRTUAL_ENV:-none}
		show $(pip --version | grep -o '/.*/lib/')
		show $(venv/bin/pip --version | grep -o '/.*/lib/')
		python -c 'import os, ssl; print(os.path.exists(ssl.get_default_verify_paths().openssl_cafile))'
		source $HEDDLE_CONTAINER_DIR/env/bin/activate; conda-unpack`
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		written, _ := outputs(t, server, "packed", 1, command, "file://"+dir+"/conda.tar.gz#env", "file://"+dir+"/venv.tar.gz")
		must.Equal(t, "output", written[0], "./env ./env ./env/share set none\n./env/lib/\n./venv/lib/\nTrue")
	})
}

func TestVenvFolderAsASource(t *testing.T) {
	server, dir := startEmbedded(t, harness.Options{}), smallVenv(t)
	for _, mark := range []string{"one", "two"} {
		shell.Run(t, dir, "echo "+mark+" >v/mark")
		for _, location := range []string{dir + "/v", "file://" + dir + "/v"} {
			result := server.Run("run", "--no-folder", "--source", location, "--", "tool; echo own >v/mark; source v/bin/activate; tool")
			must.Equal(t, location, result.Stdout, mark+"\nown\n")
			must.Eventually(t, "the container to end", func() bool { return len(server.ContainerPIDs()) == 0 })
		}
	}
	for _, store := range must.Get(filepath.Glob(server.DataDir + "/cluster/nodes/*/heddle-env-copies"))(t) {
		if left := must.Get(os.ReadDir(store))(t); len(left) > 1 {
			t.Errorf("%s keeps the copies of %d ended jobs", store, len(left))
		}
	}
}

func TestLauncherCompatActivatesNothing(t *testing.T) {
	server, dir := startEmbedded(t, harness.Options{Flags: []string{"--launcher-compat"}}), smallVenv(t)
	job := submit(server, "compat", workers(1, `test -f env.tar.gz && cmp v/bin/tool `+dir+`/v/bin/tool && ! command -v tool`, sources(dir+"/env.tar.gz", dir+"/v")))
	job.AwaitExit(0)
}

// The executor unpacks through the node's lzip, which lets the test hold it there.
func TestStatusTellsOfSourcesAndAKillLeavesNoHalfEnvironment(t *testing.T) {
	dir := smallVenv(t)
	shell.Run(t, dir, `gzip -d <env.tar.gz | lzip >env.tar; touch -d '1 minute ago' env.tar; mkdir bin
		printf '#!/bin/bash\n[ -e %s ] && exec %s "$@"\n%s "$@" | head -c 3000; echo $PPID >%s; while kill -0 $PPID; do sleep 0.05; done\n' \
			$PWD/executor $(which lzip lzip) $PWD/executor >bin/lzip; chmod +x bin/lzip`)
	server := startEmbedded(t, harness.Options{Env: []string{"PATH=" + dir + "/bin:" + os.Getenv("PATH")}})
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-released
		http.ServeFile(w, r, dir+"/env.tar")
	}))
	defer web.Close()
	defer release()

	job := submit(server, "slow", workers(1, "tool", sources(web.URL+"/env.tar#py"), retries(1)))
	for _, step := range []framework.Activity{framework.Fetching, framework.Unpacking} {
		job.Await(string(step), func(now client.Snapshot) bool { return len(now.Tasks) == 1 && now.Tasks[0].Activity == step })
		word := strings.ToLower(string(step))
		must.Contain(t, server.Run("status", job.Name).Stdout, word+" py (1 task)", "worker/0  "+word)
		must.Contain(t, server.Run("why", job.Name).Stdout, word+" py (1 task)")
		release()
	}
	var executor int
	must.Eventually(t, "the unpacking to stall", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, "executor"))
		_, err := fmt.Sscan(string(text), &executor)
		return err == nil
	})
	harness.Signal(t, executor, syscall.SIGKILL)
	must.Equal(t, "the activity at the end", job.AwaitExit(0).Tasks[0].Activity, "")
	written, _ := outputs(t, server, "next", 3, "tool", web.URL+"/env.tar#py")
	must.Equal(t, "output", written, slices.Repeat([]string{"first"}, 3))
}
