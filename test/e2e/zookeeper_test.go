package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
	"github.com/heddle/heddle/test/support/shell"
)

func secretOf(t *testing.T, server *harness.Server) string {
	return strings.TrimSpace(string(must.Get(os.ReadFile(server.SecretFile()))(t)))
}

// openTo lists the nodes of a server's root that a client can read with the secret, or with none.
func openTo(t *testing.T, server *harness.Server, secret string) (open []string) {
	admin, stranger := server.ZooKeeper(), server.ZooKeeperStranger()
	if secret != "" {
		must.Succeed(t, stranger.AddAuth("digest", []byte("heddle:"+secret)))
	}
	for paths := []string{server.Root}; len(paths) > 0; paths = paths[1:] {
		children, _, err := admin.Children(paths[0])
		if errors.Is(err, zk.ErrNoNode) {
			continue
		}
		must.Succeed(t, err)
		paths = append(paths, each(children, func(child string) string { return paths[0] + "/" + child })...)
		if _, _, err := stranger.Get(paths[0]); err == nil {
			open = append(open, strings.TrimPrefix(paths[0], server.Root))
		}
	}
	return open
}

// awaitRoot waits until the root has a state, and these servers or jobs keep it from the next.
func awaitRoot(t *testing.T, server *harness.Server, state string, holders ...string) {
	t.Helper()
	var access *client.ZooKeeperAccess
	if !must.Await(func() bool {
		access = must.Get(server.Server(t.Context()))(t).ZooKeeperAccess
		return access.State == state && slices.Equal(slices.Concat(access.Servers, access.Jobs), holders)
	}) {
		t.Fatalf("the root is %+v, want it %s with %q", access, state, holders)
	}
}

func refusedStart(t *testing.T, server *harness.Server, parts ...string) {
	t.Helper()
	result := server.Launch().Wait()
	must.Equal(t, "the server failed", result.Code != 0, true)
	must.Contain(t, result.Stderr, parts...)
}

// grow has a job's AM create nodes, and requires that its tasks run on.
func grow(t *testing.T, server *harness.Server, job *harness.Job, before []framework.TaskStatus) []framework.TaskStatus {
	t.Helper()
	must.Succeed(t, server.Scale(t.Context(), job.Name, "worker", len(before)+1))
	now := job.AwaitRunning(len(before) + 1)
	untouched(t, now[:len(before)], before)
	return now
}

func sleepers() *framework.Descriptor { return workers(1, "exec sleep 600", ports("http", 0, 1)) }

func TestANewRootIsClosed(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, harness.Hadoop, harness.Options{})
	must.Equal(t, "the secret's mode", must.Get(os.Stat(first.SecretFile()))(t).Mode(), 0o600)
	must.Contain(t, first.Log(), first.SecretFile()+". Back that file up")
	job := submit(first, "train", sleepers())
	before := job.AwaitRunning(1)
	must.Equal(t, "what is open", openTo(t, first, ""), nil)
	_, err := first.ZooKeeperStranger().Create(first.Root+"/Requests/intruder", nil, 0, zk.WorldACL(zk.PermAll))
	must.Match(t, "a stranger's submission", err, zk.ErrNoAuth)

	second := first.NewPeer()
	refusedStart(t, second, "has a secret, and this server has none", "Copy zookeeper.secret", second.SecretFile())
	must.Equal(t, "the secrets left behind", must.Get(filepath.Glob(second.SecretFile()+"*"))(t), nil)
	must.Succeed(t, os.WriteFile(second.SecretFile(), []byte("the secret of another root"), 0o600))
	refusedStart(t, second, "another secret than the one in "+second.SecretFile())
	doctor := func() string {
		box := harness.NewSandbox(t)
		return box.Run("doctor", "--data-dir", second.DataDir, "--zookeeper", first.ZooKeeperHosts(), "--zookeeper-root", first.Root).Stdout
	}
	must.Contain(t, doctor(), "failure  zookeeper-secret")
	second.CopySecret(first)
	must.Contain(t, doctor(), "ok       zookeeper-secret", "is closed to clients that give no password")
	second.Flags = append(second.Flags, "--zookeeper-open")
	refusedStart(t, second, "--zookeeper-open opens no closed root")

	runManualsKazoo(t, first)
	untouched(t, job.AwaitRunning(3)[:1], before)
}

func runManualsKazoo(t *testing.T, server *harness.Server) {
	python := cmp.Or(os.Getenv("HEDDLE_TEST_PYTHON"), "python3")
	if exec.Command(python, "-c", "import kazoo").Run() != nil {
		shareddata.Missing(t, python+" lacks kazoo: install it with pip, or set HEDDLE_TEST_PYTHON")
	}
	page := must.Get(os.ReadFile("../../docs/operations/zookeeper.md"))(t)
	program := regexp.MustCompile("(?s)```python\n(.*?)```").FindSubmatch(page)[1]
	here := strings.NewReplacer("/var/lib/heddle", server.DataDir, "zk1:2181,zk2:2181,zk3:2181", server.ZooKeeperHosts(), `"/heddle`, `"`+server.Root)
	shell.Output(t, exec.Command(python, "-c", here.Replace(string(program))))
}

func TestAnOpenRootClosesInPlace(t *testing.T) {
	t.Parallel()
	t.Run("of the release", func(t *testing.T) {
		t.Parallel()
		options := harness.Options{HDFS: true, Binary: buildCommit(t, releasedCommit)}
		if cluster := rig.Shared(t); cluster.IsProduction() {
			// The release knows neither mount tables nor erasure coding.
			options.Flags = []string{"--hdfs", "hdfs://" + cluster.NameNodeAddress(), "--hdfs-root", "/tmp/" + rand.Text()}
		}
		closeInPlace(t, options)
	})
	t.Run("that was kept open", func(t *testing.T) {
		t.Parallel()
		closeInPlace(t, harness.Options{HDFS: true, Flags: []string{"--zookeeper-open"}})
	})
}

func closeInPlace(t *testing.T, earlier harness.Options) {
	ctx, old := t.Context(), harness.Start(t, harness.Hadoop, earlier)
	token := must.Get(old.IssueToken(ctx, client.TokenRequest{User: "alice"}))(t).Secret
	ended := submit(old, "ended", workers(1, "true"))
	older := submit(old, "older", sleepers())
	olderTasks := older.AwaitRunning(1)
	ended.AwaitExit(0)
	clusterKey := readClusterKey(t, old)

	server := old.NewPeer()
	server.CopySecret(old)
	server.Binary = harness.Binary(t)
	server.Flags = slices.DeleteFunc(server.Flags, func(flag string) bool { return flag == "--zookeeper-open" })
	server.Start()
	awaitRoot(t, server, "open", old.URL(), "older")
	olderTasks = grow(t, old, older, olderTasks)
	if earlier.Binary != "" {
		_, err := server.Client.Submit(ctx, "secretive", workers(1, "true", secret("a-value")), client.SubmitOptions{})
		must.Contain(t, fmt.Sprint(err), "would run the job without its secrets")
	}
	old.Stop()
	awaitRoot(t, server, "closing", "older")
	must.Contain(t, server.Log(), "open: older")
	must.Contain(t, server.Run("doctor", "--trial-nodes", "0").Stdout, "open: older")

	newer := submit(server, "newer", sleepers())
	newerTasks := newer.AwaitRunning(1)
	must.Eventually(t, "the sweep", func() bool { return !slices.Contains(openTo(t, server, ""), "/Statuses/ended") })
	for _, path := range openTo(t, server, "") {
		if !regexp.MustCompile(`^(|/Requests|/(Ledger|Servers|Leader|Requests/older|Statuses/older)(/.*)?)$`).MatchString(path) {
			t.Errorf("%s is open, and no AM needs it so", path)
		}
	}
	must.Equal(t, "the old key passes for the older job", passesFor(t, server, older, clusterKey), true)
	must.Equal(t, "the old key passes for the newer job", passesFor(t, server, newer, clusterKey), false)
	older.AwaitReported()
	harness.Kill(t, older.MasterPID()) // Its successor, too, has no login.
	grow(t, server, older, olderTasks)

	older.Stop()
	awaitRoot(t, server, "closed")
	grow(t, server, newer, newerTasks)
	must.Equal(t, "what is open", openTo(t, server, ""), nil)
	must.Equal(t, "the ended job's tasks", len(ended.AwaitExit(0).Tasks), 1)
	alice := must.Get(client.New(client.Config{URLs: []string{server.URL()}, Token: token}))(t)
	must.Equal(t, "the token's user", must.Get(alice.Server(ctx))(t).User, "alice")
}

func TestServersOfAnOpenRootShareTheirSecret(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, harness.Hadoop, harness.Options{Flags: []string{"--zookeeper-open"}})
	must.Contain(t, first.Log(), "open to all")
	closing := first.NewPeer()
	closing.Flags = slices.DeleteFunc(closing.Flags, func(flag string) bool { return flag == "--zookeeper-open" })
	refusedStart(t, closing, "under a secret that this one lacks", closing.SecretFile())
	must.Equal(t, "the secrets left behind", must.Get(filepath.Glob(closing.SecretFile()+"*"))(t), nil)
	must.Equal(t, "the root has a keyring", slices.Contains(openTo(t, first, secretOf(t, first)), "/Keyring"), false)

	second := first.NewPeer()
	second.Start()
	must.Contain(t, second.Log(), "under a secret that this one lacks")
	_, err := second.Client.Submit(t.Context(), "secretive", workers(1, "true", secret("a-value")), client.SubmitOptions{})
	must.Contain(t, fmt.Sprint(err), "cannot encrypt secrets")
	submit(second, "plain", workers(1, "true")).AwaitExit(0)
	second.Stop()
	must.Equal(t, "the second server's secrets", must.Get(filepath.Glob(second.SecretFile()+"*"))(t), nil)
	second.Flags = closing.Flags
	refusedStart(t, second, "under a secret that this one lacks")
}

func readClusterKey(t *testing.T, server *harness.Server) (key []byte) {
	data, _, err := server.ZooKeeperStranger().Get(server.Root + "/ClusterKey")
	must.Succeed(t, err)
	_, body, _ := strings.Cut(string(data), "\n")
	must.Succeed(t, json.Unmarshal([]byte(body), &key))
	return key
}

// passesFor reports whether the server takes a credential made with the key for that of a job's AM.
func passesFor(t *testing.T, server *harness.Server, job *harness.Job, key []byte) bool {
	caller := protocol.Caller{ApplicationID: *job.Snapshot().Status.ApplicationID}
	request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL()+protocol.CapacityPath, nil))(t)
	request.Header.Set("Authorization", caller.Bearer(protocol.AppSecret(key, caller.ApplicationID)))
	response, err := web.Do(request)
	must.Succeed(t, err)
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func TestTheSecretChangesWhileJobsRun(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, harness.Hadoop, harness.Options{})
	second, old := first.StartPeer(), secretOf(t, first)
	job := submit(first, "train", sleepers())
	sealed := submit(first, "sealed", workers(1, `[ "$KEY" = "the sealed value" ]`, func(d *framework.Descriptor) {
		d.Secrets = framework.Secrets{"KEY": {Value: "the sealed value"}}
	}))
	tasks := job.AwaitRunning(1)
	sealed.AwaitExit(0)

	must.Contain(t, first.Output("zookeeper", "change-secret", "--data-dir", first.DataDir), first.SecretFile(), "still use it: "+second.URL())
	tasks = grow(t, second, job, tasks)
	second.CopySecret(first)
	awaitRoot(t, second, "closed")
	first.Stop()
	job.AwaitReported()
	harness.Kill(t, job.MasterPID())
	tasks = grow(t, second, job, tasks)
	must.Equal(t, "what the old secret opens", openTo(t, second, old), nil)

	// With no server up, the command does it all.
	second.Stop()
	old = secretOf(t, second)
	given := second.WriteFile("given", "a secret of the admin's own\n")
	said := second.Output("zookeeper", "change-secret", "--data-dir", second.DataDir, "--to", given, "--zookeeper", second.ZooKeeperHosts(), "--zookeeper-root", second.Root)
	must.Contain(t, said, "The old secret opens nothing.")
	must.Equal(t, "the secret", secretOf(t, second), "a secret of the admin's own")
	must.Equal(t, "what the old secret opens", openTo(t, second, old), nil)
	refusedStart(t, first, "another secret")

	// This is what a crash leaves after the root has taken the secret, and before its file has.
	must.Succeed(t, os.Rename(second.SecretFile(), first.SecretFile()+".new"))
	first.Start()
	must.Equal(t, "the secret", secretOf(t, first), "a secret of the admin's own")
	grow(t, first, job, tasks)
	first.Output("resume", sealed.Name)
	must.Equal(t, "the run that got the secret", sealed.AwaitExit(0).Status.Run, 2)
}

func TestTheSecretOfARootThatTheReleaseClosedChanges(t *testing.T) {
	t.Parallel()
	options := harness.Options{Binary: buildCommit(t, releasedCommit), DataDir: t.TempDir()}
	const old = harness.ZooKeeperSecret
	file := filepath.Join(options.DataDir, "configured.secret")
	must.Succeed(t, os.WriteFile(file, []byte(old), 0o640))
	options.Env = []string{"HEDDLE_ZOOKEEPER_SECRET_FILE=" + file}
	server := harness.Start(t, harness.Hadoop, options)
	older := submit(server, "older", sleepers())
	olderTasks := older.AwaitRunning(1)
	server.Stop()
	server.Binary = harness.Binary(t)
	server.Start()
	awaitRoot(t, server, "closed")

	// The harness finds the new secret there, to look at the root and to erase it.
	next := server.WriteFile("zookeeper.secret", "the next secret of the root")
	server.Env = append(server.Env, options.Env...)
	must.Contain(t, server.Output("zookeeper", "change-secret", "--data-dir", server.DataDir, "--to", next), "release: older")
	must.Equal(t, "the file's mode", must.Get(os.Stat(file))(t).Mode(), 0o640)
	awaitRoot(t, server, "changing", "older")
	must.Equal(t, "what the old secret opens", openTo(t, server, old), nil)
	newer := submit(server, "newer", sleepers())
	newerTasks := newer.AwaitRunning(1)
	grow(t, server, older, olderTasks)
	newerTasks = grow(t, server, newer, newerTasks)

	older.Stop()
	awaitRoot(t, server, "closed")
	grow(t, server, newer, newerTasks)
	must.Equal(t, "what the old secret opens", openTo(t, server, old), nil)
}
