//go:build kerberos

package kerberos_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// submit runs a script beside the private file. The name is new, since all
// servers share one folder in HDFS.
func submit(server *harness.Server, user string, retries int, script string) *harness.Job {
	return server.Submit(user+"-"+rand.Text(), fmt.Sprintf(`
		user: {name: %s}
		taskRoles:
		  main:
		    taskNumber: 1
		    taskRetryPolicy: {maxRetryCount: %d}
		    taskService: {sourceLocations: [%q], entryPoint: %q}`, user, retries, private, script))
}

func tokenIn(t *testing.T, job *harness.Job, name string) credentials.Token {
	file := must.Get(credentials.ReadFile(filepath.Join(job.Dir, name)))(t)
	token, ok := file.TokenOfKind(credentials.KindHDFS)
	if !ok || len(file.Tokens) != 1 || len(file.Secrets) != 0 {
		t.Fatalf("a task has the tokens %v and %d secrets, want only an HDFS token", file.Tokens, len(file.Secrets))
	}
	return token
}

func jobRunsAsItsUser(t *testing.T, c cluster) {
	server := c.serve(t)
	job := submit(server, "alice", 0, `echo "$USER $(cat private)" >$SCRATCH/source; `+c.hadoopCat(t, private, "eyes")+` >$SCRATCH/java; `+
		c.hadoopCat(t, "$HDFS_FRAMEWORK_INFO_FILE", "userName")+` >$SCRATCH/info; sleep 900`)
	must.Equal(t, "the user and the source", job.AwaitFile("source"), "alice "+privateText)
	must.Equal(t, "what Hadoop's client read", job.AwaitFile("java"), privateText)
	must.Contain(t, job.AwaitFile("info"), "alice")

	task := job.AwaitRunning(1)[0]
	id := must.Get(yarn.ParseContainerID(*task.ContainerID))(t).Attempt.Application.String()
	operator := c.yarn(t, must.Get(c.Login(rig.ProxyUser))(t))
	must.Equal(t, "the application's user", must.Get(operator.Application(t.Context(), id))(t).User, "alice")
	mentions(t, must.Get(operator.LogFiles(t.Context(), task.NodeHTTPAddress, *task.ContainerID))(t), "executor.log")
	must.Contain(t, *task.LogHTTPAddress, "https://"+task.NodeHTTPAddress+"/")
	must.Eventually(t, "the AM to write to HDFS as alice", func() bool {
		info, err := c.superuser.Stat(t.Context(), path.Join(hdfsRoot, job.Name, "FrameworkInfo.json"))
		return err == nil && info.(interface{ Owner() string }).Owner() == "alice" && info.Mode().Perm() == 0o600
	})

	_, peek := c.files(t, must.Get(c.Login("bob"))(t)).ReadSmall(t.Context(), path.Join(hdfsRoot, job.Name, "FrameworkInfo.json"))
	mentions(t, peek, "permission denied")
	intrusion := c.files(t, must.Get(c.Login("bob"))(t)).Replace(t.Context(), path.Join(hdfsRoot, job.Name, "FrameworkInfo.json"), nil)
	mentions(t, intrusion, "permission denied")

	// The server is no admin of YARN's, and another user is nobody.
	mentions(t, c.yarn(t, must.Get(c.Login("bob"))(t)).Kill(t.Context(), id, ""), "403")
	must.Succeed(t, operator.Kill(t.Context(), id, "by its operator"))
	harness.AwaitGone(t, task.PID)
}

// Each run reads its source, and then HDFS again whenever the test asks.
func readingScript(t *testing.T, c cluster) string {
	return `run=$SCRATCH/$CONTAINER_ID; cp $HADOOP_TOKEN_FILE_LOCATION $run.tokens; cat private >$run.source
		until [ -e $run.ask ]; do sleep 0.2; done; ` + c.hadoopCat(t, private, "eyes") + ` >$run.java; sleep 900`
}

// moveTask ends a task's container, and returns the task once it runs in another.
func moveTask(t *testing.T, job *harness.Job, from framework.TaskStatus) framework.TaskStatus {
	harness.Signal(t, job.ExecutorPID(from), syscall.SIGKILL)
	return job.AwaitTask("main", 0, "to run in a new container", func(task framework.TaskStatus) bool {
		return harness.IsRunning(task) && *task.ContainerID != *from.ContainerID
	})
}

func jobOutlivesItsTokens(t *testing.T, c cluster) {
	server := c.serve(t)
	job := submit(server, "alice", 1, readingScript(t, c))
	first := job.AwaitRunning(1)[0]
	must.Equal(t, "the first source", job.AwaitFile(*first.ContainerID+".source"), privateText)
	token := tokenIn(t, job, *first.ContainerID+".tokens")
	server.Kill()
	server.Start()
	// The submission's token is no younger, so it has ended too.
	must.Eventually(t, "the first token to end", func() bool { return !c.accepts(t, token) })

	job.Touch(*first.ContainerID + ".ask")
	must.Equal(t, "what the task that kept running read", job.AwaitFile(*first.ContainerID+".java"), privateText)

	master := job.MasterPID()
	job.AwaitReported()
	harness.Kill(t, master)
	second := moveTask(t, job, first)
	must.Equal(t, "the restarted task's source", job.AwaitFile(*second.ContainerID+".source"), privateText)
	job.Touch(*second.ContainerID + ".ask")
	must.Equal(t, "what the restarted task read", job.AwaitFile(*second.ContainerID+".java"), privateText)
	must.Equal(t, "the token's owner", must.Get(tokenIn(t, job, *second.ContainerID+".tokens").Delegation())(t).Owner, "alice")
	must.Equal(t, "the AM attempt that restarted it", must.Get(yarn.ParseContainerID(*second.ContainerID))(t).Attempt.Number, 2)
}

// Without a server, an AM lists the nodes itself, with the ResourceManager's token.
func masterNeedsNoServer(t *testing.T, c cluster) {
	server := c.serve(t)
	job := submit(server, "alice", 1, `echo $CONTAINER_ID >>$SCRATCH/runs; sleep 900`)
	executor := job.ExecutorPID(job.AwaitRunning(1)[0])
	job.AwaitFile("runs")
	server.Kill()
	harness.Signal(t, executor, syscall.SIGKILL)
	must.Eventually(t, "the task to run again", func() bool { return len(strings.Fields(job.File("runs"))) == 2 })
	server.Start()
}

func usersAreKeptApart(t *testing.T, c cluster) {
	server := c.serve(t)
	bob, carol := submit(server, "bob", 0, "cat private"), submit(server, "carol", 0, "true")
	diagnostics := func(job *harness.Job) string {
		return *job.Await("to complete", func(s client.Snapshot) bool { return s.Status.ExitDiagnostics != nil }).Status.ExitDiagnostics
	}
	mentions(t, diagnostics(bob), private, "permission denied")
	mentions(t, diagnostics(carol), "heddle", "is not allowed to impersonate carol")
}

// The server is not HDFS's superuser, and the task saves only after its first token has ended.
func outputsAreTheirUsers(t *testing.T, c cluster) {
	ctx, server := t.Context(), c.serve(t)
	job := submit(server, "alice", 0, `cp $HADOOP_TOKEN_FILE_LOCATION $SCRATCH/tokens; echo up >$SCRATCH/up
		until [ -e $SCRATCH/save ]; do sleep 0.2; done; mkdir $HEDDLE_OUTPUT_DIR/ckpt; echo w >$HEDDLE_OUTPUT_DIR/ckpt/model.pt`)
	job.AwaitFile("up")
	token := tokenIn(t, job, "tokens")
	must.Eventually(t, "the first token to end", func() bool { return !c.accepts(t, token) })
	job.Touch("save")
	dir := must.Get(url.Parse(job.AwaitExit(0).Status.OutputDir))(t).Path

	content := must.Get(server.OpenOutput(ctx, job.Name, "ckpt/model.pt", client.OutputOptions{}))(t)
	defer content.Close()
	must.Equal(t, "the download", string(must.Get(io.ReadAll(content))(t)), "w\n")
	_, err := c.files(t, must.Get(c.Login("bob"))(t)).List(ctx, dir)
	mentions(t, err, "permission denied")
	must.Equal(t, "they are deleted", must.Get(server.DeleteOutputs(ctx, job.Name))(t).Deleted, true)
	_, err = c.superuser.Stat(ctx, dir)
	must.Match(t, "the folder", err, fs.ErrNotExist)
}

func serverLogsInFromTicketCache(t *testing.T, c cluster) {
	cache := filepath.Join(t.TempDir(), "cache")
	must.Succeed(t, c.Kinit(t.Context(), rig.ProxyUser, cache, "-r", "1h"))
	server := c.serve(t, "--ticket-cache", cache)
	submit(server, "alice", 0, fmt.Sprintf("sleep %.0f", rig.TicketLifetime.Seconds())).AwaitExit(0)
	submit(server, "alice", 0, "grep eyes private").AwaitExit(0)
}

func serverExplainsFailedLogins(t *testing.T, c cluster) {
	sandbox := harness.NewSandbox(t)
	sandbox.Env = append(sandbox.Env, "KRB5_CONFIG="+c.KerberosConfig(), "KRB5CCNAME=KEYRING:persistent:0")
	trust, keytab := "--hadoop-ca-file="+c.CertificateFile(), "--keytab="+c.Keytab(rig.ProxyUser)
	for want, flags := range map[string][]string{
		"give --keytab or --ticket-cache":      {trust},
		"--hadoop-ca-file names the authority": {keytab},
		"holds no PEM certificate":             {keytab, "--hadoop-ca-file=" + c.KerberosConfig()},
		"no key for bob; it has heddle@":       {trust, keytab, "--principal=bob"},
		"is not a keytab":                      {trust, "--keytab=" + c.KerberosConfig()},
		"is of the kind KEYRING":               {trust, "--hadoop-conf-dir=" + c.ConfDir()},
		"give --hadoop-conf-dir":               {trust, keytab, "--hdfs=hdfs://" + c.NameNodeAddress()},
	} {
		result := sandbox.Run(append([]string{"serve", "--listen=127.0.0.1:0", "--yarn=" + c.RMURLs()[0], "--zookeeper=" + c.ZooKeeperHosts()[0]}, flags...)...)
		if result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("serve %s gave %s, want a failure that says %q", flags, result, want)
		}
	}
}
