package service_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/yarn"
)

// These tests run the real binary on real clusters. Takeovers are in test/e2e.

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func awaitDeleted(t *testing.T, server *harness.Server, name string) {
	t.Helper()
	must.Eventually(t, name+" to be deleted", func() bool {
		_, err := server.Status(t.Context(), name)
		return errors.Is(err, client.ErrNotFound)
	})
}

func TestRetryUpgradeAndDeletionOnRealClusters(t *testing.T) {
	harness.In(t, []harness.Setup{harness.Embedded, harness.Hadoop}, func(t *testing.T, setup harness.Setup) {
		outputs := t.TempDir()
		server := harness.Start(t, setup, harness.Options{HDFS: true, Flags: []string{"--output-root", outputs}})
		const descriptor = `
			version: %d
			retryPolicy: {maxRetryCount: 1}
			taskRoles:
			  main:
			    taskNumber: 1
			    taskService: {entryPoint: 'cd $HEDDLE_OUTPUT_DIR; echo $FRAMEWORK_VERSION >>runs; %s'}`
		job := server.Submit("job", fmt.Sprintf(descriptor, 1, `[ $(wc -l <runs) = 2 ] || exit 3; echo $PWD >$SCRATCH/output; sleep 600`))
		output := job.AwaitFile("output")
		must.Match(t, "retries", job.Snapshot().Status.RetryState.RetriedCount, 1)
		server.Submit("child", `
			executionType: STOP
			parentFramework: {parentFrameworkName: job, deleteOnParentDeleted: true}
			taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: "true"}}}`).AwaitExit(-7351)

		job.Put(harness.Descriptor(t, fmt.Sprintf(descriptor, 2, "true")))
		must.Match(t, "retries", job.AwaitExit(0).Status.RetryState.RetriedCount, 0)
		hasFolder := func() bool { return false }
		if setup == harness.Hadoop {
			files := must.Get(hdfs.New(hdfs.Config{Address: server.Cluster.NameNodeAddress()}))(t)
			hasFolder = func() bool {
				_, err := files.Stat(t.Context(), server.Root+"/job/UserStore")
				return !errors.Is(err, os.ErrNotExist)
			}
			must.Match(t, "it has an HDFS folder", hasFolder(), true)
		}

		must.Succeed(t, server.Delete(t.Context(), "job"))
		awaitDeleted(t, server, "child")
		must.Eventually(t, "the removal", func() bool { return strings.Contains(server.Log(), "keptOutput") })
		must.Match(t, "it has an HDFS folder", hasFolder(), false)
		must.Match(t, "runs", string(must.Get(os.ReadFile(filepath.Join(output, "runs")))(t)), "1\n1\n2\n")
	})
}

func TestWhatHadoopDoesToAnApplicationGivesItsExit(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Hadoop, harness.Options{})
	const roles = "taskRoles: {main: {taskNumber: 0, taskService: {entryPoint: 'true'}}}\n"
	lost := server.Submit("lost", roles+"platformSpecificParameters: {queue: nowhere}")
	huge := server.Submit("huge", roles+"platformSpecificParameters: {amResource: {cpuNumber: 1, memoryMB: 1000000}}")
	killed := server.Submit("killed", roles)
	must.Contain(t, *lost.AwaitExit(-7300).Status.ExitDiagnostics, "nowhere")
	must.Contain(t, *huge.AwaitExit(-7300).Status.ExitDiagnostics, "amResource asks for 1000000 MB")

	launched := killed.Await("the submission", func(s client.Snapshot) bool { return s.Status.ApplicationLaunchedTimestamp != nil })
	rm := must.Get(yarn.NewClient(yarn.Config{URLs: server.Cluster.RMURLs()}))(t)
	defer rm.Close()
	must.Succeed(t, rm.Kill(t.Context(), *launched.Status.ApplicationID, "by an admin"))
	must.Contain(t, *killed.AwaitExit(-7303).Status.ExitDiagnostics, "by an admin")
}

func TestJobRunsOnHadoopWithASecuredZooKeeper(t *testing.T) {
	t.Parallel()
	const secret = "a secret of enough bytes"
	identity, dir := storetest.NewIdentity(t), t.TempDir()
	ensemble, address := identity.StartZooKeeper(t)
	var config strings.Builder
	for key, content := range map[string][]byte{"secret": []byte(secret + "\r\n"), "ca": identity.CA, "cert": identity.Certificate, "key": identity.Key} {
		must.Succeed(t, os.WriteFile(filepath.Join(dir, key), content, 0o600))
		fmt.Fprintf(&config, "zookeeper-%s-file: %s\n", key, filepath.Join(dir, key))
	}
	server := harness.Start(t, harness.Hadoop, harness.Options{Config: config.String(), Flags: []string{"--zookeeper", address}})

	job := server.Submit("job", "taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: sleep 600, resource: {cpuNumber: 1, memoryMB: 128, portDefinitions: {http: {count: 1}}}}}}")
	job.AwaitRunning(1)
	must.Succeed(t, server.Scale(t.Context(), "job", "main", 2))
	job.AwaitRunning(2)

	stranger := must.Get(storetest.DialPlain(ensemble.ZooKeeperHosts()...))(t)
	defer stranger.Close()
	_, _, err := stranger.Get(server.Root + "/Requests/job")
	must.Match(t, "a stranger's read", err, zk.ErrNoAuth)
	must.Succeed(t, stranger.AddAuth("digest", []byte("heddle:"+secret)))
	_, _, err = stranger.Get(server.Root + "/Requests/job")
	must.Succeed(t, err)

	job.Stop()
	job.AwaitExit(-7351)
	must.Match(t, "the log holds the secret", strings.Contains(server.Log(), secret), false)
}
