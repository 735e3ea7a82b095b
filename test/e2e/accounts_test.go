package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// sharedMachine is a server that is root, with its data folder and its binary in a closed folder.
type sharedMachine struct {
	*harness.Server
	t *testing.T
	// open is a folder in which every user can write.
	open     string
	usersDir string
}

func startSharedMachine(t *testing.T, options harness.Options) *sharedMachine {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("making Unix users, and running tasks as them, takes root")
	}
	t.Parallel()
	m := &sharedMachine{t: t, open: must.Get(os.MkdirTemp("", "heddle-users-test-"))(t)}
	must.Succeed(t, os.Chmod(m.open, 0o777|fs.ModeSticky))
	t.Cleanup(func() { must.Succeed(t, errors.Join(os.RemoveAll(m.open), os.RemoveAll(m.usersDir))) })
	options.Env = append([]string{"HEDDLE_SHARED_ACCOUNT=false"}, options.Env...)
	m.Server = harness.Start(t, harness.Embedded, options)
	m.Client = must.Get(client.New(client.Config{URLs: []string{m.URL()}, Token: m.Token, User: "root"}))(t)
	m.usersDir = must.Get(m.Client.Server(t.Context()))(t).Embedded.UsersDir
	return m
}

// person holds a personal token.
type person struct {
	*client.Client
	m                 *sharedMachine
	name, token, home string
	uid               int
}

// passwd keeps two tests from editing the machine's accounts at once, which useradd refuses.
var passwd sync.Mutex

func administer(t *testing.T, command ...string) {
	t.Helper()
	passwd.Lock()
	defer passwd.Unlock()
	if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", command, err, output)
	}
}

func uniqueName() string { return "heddle-t" + strings.ToLower(rand.Text()[:8]) }

// addUser makes a Unix user, and issues a token to it.
func (m *sharedMachine) addUser(flags ...string) *person {
	m.t.Helper()
	name := uniqueName()
	home := filepath.Join(m.open, name)
	administer(m.t, slices.Concat([]string{"useradd", "--no-log-init", "--create-home", "--home-dir", home}, flags, []string{name})...)
	m.t.Cleanup(func() {
		if _, err := user.Lookup(name); err == nil {
			administer(m.t, "userdel", "--force", name)
		}
	})
	p := m.issue(name)
	p.home = home
	p.uid = must.Get(strconv.Atoi(must.Get(user.Lookup(name))(m.t).Uid))(m.t)
	return p
}

func (m *sharedMachine) issue(name string) *person {
	m.t.Helper()
	p := &person{m: m, name: name, token: must.Get(m.IssueToken(m.t.Context(), client.TokenRequest{User: name}))(m.t).Secret}
	p.connect()
	return p
}

func (p *person) connect() {
	p.Client = must.Get(client.New(client.Config{URLs: []string{p.m.URL()}, Token: p.token}))(p.m.t)
}

func (p *person) put(name string, descriptor *framework.Descriptor) *harness.Job {
	p.m.t.Helper()
	must.Get(p.Put(p.m.t.Context(), name, descriptor))(p.m.t)
	return p.m.Job(name)
}

// output runs a command that must succeed as a job, and returns what it printed.
func (p *person) output(name, command string, edits ...func(*framework.Descriptor)) string {
	p.m.t.Helper()
	p.put(name, workers(1, command, edits...)).AwaitExit(0)
	return p.log(name)
}

func (p *person) log(name string) string {
	p.m.t.Helper()
	return string(must.Get(p.Logs(p.m.t.Context(), name, "worker", 0, client.LogOptions{}))(p.m.t).Data)
}

func (p *person) fetch(name, path string) (string, error) {
	content, err := p.OpenOutput(p.m.t.Context(), name, path, client.OutputOptions{})
	if err != nil {
		return "", err
	}
	defer content.Close()
	text, err := io.ReadAll(content)
	return string(text), err
}

// run is the command line, run by root with the person's token.
func (p *person) run(arguments ...string) harness.Result {
	sandbox := *p.m.Sandbox
	sandbox.Env = append(slices.Clone(sandbox.Env), "HEDDLE_TOKEN="+p.token)
	return sandbox.Run(arguments...)
}

// shell runs a script that must succeed as the person, in their home, and returns all that it printed.
func (p *person) shell(script string) string {
	t, binary := p.m.t, filepath.Join(p.m.open, "heddle")
	t.Helper()
	if _, err := os.Stat(binary); err != nil {
		// A file that this process wrote could still be open in another test's child, and so not run.
		must.Succeed(t, exec.Command("install", p.m.Binary, binary).Run())
	}
	command := exec.Command("bash", "-ec", script)
	command.Dir = p.home
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.home, "HEDDLE=" + binary, "HEDDLE_SERVER=" + p.m.URL(), "HEDDLE_TOKEN=" + p.token}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(p.uid), Gid: uint32(p.uid)}}
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func ownedBy(name string) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) { d.User.Name = name }
}

func outputsIn(dir string) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) { d.OutputDir = dir }
}

func refusedWith(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !errors.Is(err, client.ErrForbidden) {
		t.Fatalf("got %v, want a refusal", err)
	}
	must.Contain(t, err.Error(), parts...)
}

func uidOf(t *testing.T, path string) int {
	t.Helper()
	return int(must.Get(os.Stat(path))(t).Sys().(*syscall.Stat_t).Uid)
}

func TestAPersonalTokensTaskRunsAsItsUnixUser(t *testing.T) {
	m := startSharedMachine(t, harness.Options{Env: []string{"AWS_SECRET_ACCESS_KEY=the-servers", "TZ=Asia/Tokyo"}})
	alice := m.addUser("--groups", "users")
	identity := must.Get(exec.Command("id", alice.name).Output())(t)

	// The task's parent is the keeper, whose parent is the executor.
	got := alice.output("who", `id; echo $HOME $USER $LOGNAME $TZ "[$AWS_SECRET_ACCESS_KEY]" $CUDA_VISIBLE_DEVICES
		stat -c %U /proc/$PPID /proc/$(cut -d' ' -f4 /proc/$PPID/stat)
		echo model >$HEDDLE_OUTPUT_DIR/model; echo note >note`, gpus(1))
	must.Equal(t, "the task's view", got, fmt.Sprintf("%s%s %s %[3]s Asia/Tokyo [] 0\n%[3]s\n%[3]s\n", identity, alice.home, alice.name))
	listed := must.Get(alice.Outputs(t.Context(), "who"))(t)
	must.Equal(t, "the number of outputs and work files", len(listed.Files), 2)
	must.Equal(t, "the output", must.Get(alice.fetch("who", "model"))(t), "model\n")

	must.Get(alice.Resume(t.Context(), "who", client.Resumption{}))(t)
	must.Equal(t, "the resumed run's outputs", m.Job("who").AwaitExit(0).Status.OutputDir, listed.OutputDir)
	must.Equal(t, "deleted", must.Get(alice.DeleteOutputs(t.Context(), "who"))(t).Deleted, true)
	_, err := os.Stat(listed.OutputDir)
	must.Equal(t, "the folder is gone", errors.Is(err, fs.ErrNotExist), true)

	admins := submit(m.Server, "admins", workers(1, `echo $(id -u) $AWS_SECRET_ACCESS_KEY`, ownedBy(alice.name)))
	admins.AwaitLog("worker", 0, "0 the-servers")
	must.Equal(t, "root's own token", m.issue("root").output("roots", `echo $(id -u) $AWS_SECRET_ACCESS_KEY`), "0 the-servers\n")
	must.Contain(t, alice.run("doctor").Stdout, "run as their own Unix users", "a finished task's output can be read")
}

func TestAUsersCommandLineWorksOnASharedMachine(t *testing.T) {
	m := startSharedMachine(t, harness.Options{})
	alice := m.addUser()
	alice.shell(`MINE=hers "$HEDDLE" run --procs 2 -- 'echo $USER $MINE >rank-$HEDDLE_LOCAL_RANK'`)
	written := filepath.Join(alice.home, "rank-1")
	must.Equal(t, "the second rank's file", string(must.Get(os.ReadFile(written))(t)), alice.name+" hers\n")
	must.Equal(t, "its owner", uidOf(t, written), alice.uid)

	// Root holds her token, in a folder that she cannot enter.
	m.WriteFile("train.sh", `echo "$(id -un) $USER $HOME"`)
	must.Contain(t, alice.run("run", "--", "sh", "train.sh").Stdout, alice.name+" "+alice.name+" "+alice.home)
}

func TestATaskReachesNeitherTheDataFolderNorAnotherUser(t *testing.T) {
	data := filepath.Join(t.TempDir(), "data")
	m := startSharedMachine(t, harness.Options{DataDir: data})
	alice, bob := m.addUser(), m.addUser()
	bobs := bob.put("bobs", workers(1, `echo secret >$HEDDLE_OUTPUT_DIR/model
		echo $$ $HEDDLE_OUTPUT_DIR/model $LOG_DIRS/stdout $HADOOP_TOKEN_FILE_LOCATION $PWD $NM_HOST:$NM_PORT $CONTAINER_ID; exec sleep 600`))
	var pid, model, log, tokens, work, node, container string
	must.Get(fmt.Sscan(bobs.AwaitLog("worker", 0, "container_"), &pid, &model, &log, &tokens, &work, &node, &container))(t)
	before := bobs.AwaitRunning(1)

	tries := []string{
		"cat " + data + "/token", "ls " + data, "cat " + model, "cat " + log, "cat " + tokens, "ls " + work, "touch " + model,
		"kill -0 " + pid, "cat /proc/" + pid + "/environ", fmt.Sprintf("cat /proc/%d/environ", m.PID()),
		"ls $HEDDLE_OUTPUT_DIR/..", "ls " + work + "/../../heddle-envs", "touch " + work + "/../../heddle-envs/x",
		"mv $LOG_DIRS $LOG_DIRS.x", "mv $HEDDLE_OUTPUT_DIR $HEDDLE_OUTPUT_DIR.x", "test -w $HEDDLE_CONTAINER_DIR/.heddle", "test -w " + m.usersDir + "/address",
	}
	var script strings.Builder
	for _, try := range tries {
		fmt.Fprintf(&script, "{ %s; } >/dev/null 2>&1 && echo 'allowed: %[1]s'\n", try)
	}
	must.Equal(t, "what alice's task could do", alice.output("tries", script.String()+"true"), "")
	must.Equal(t, "bob's log on the node's port", fetch(node+"/ws/v1/node/containers/"+container+"/logs/stdout"), "")

	// A process that claims to be in bob's container, and has lost its parents, is over his limit.
	claim := `(setsid env LOCAL_DIRS=` + work + ` bash -c 'x=$(head -c 300M /dev/zero | tr "\0" x); sleep 3; touch done; : $x' &)`
	hog := exec.Command("bash", "-c", claim)
	hog.Dir = alice.home
	hog.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(alice.uid), Gid: uint32(alice.uid)}}
	must.Succeed(t, hog.Run())
	must.Eventually(t, "the process to outlast the memory checks", func() bool {
		_, err := os.Stat(filepath.Join(alice.home, "done"))
		return err == nil
	})
	untouched(t, bobs.AwaitRunning(1), before)

	own := alice.put("hog", workers(1, `x=$(head -c 400M /dev/zero | tr '\0' x); sleep 600; : $x`)).AwaitEnd()
	must.Contain(t, *own.Status.ExitDiagnostics, "memory")
}

func TestTheServerLendsAUserNoneOfItsRights(t *testing.T) {
	m := startSharedMachine(t, harness.Options{})
	alice := m.addUser()
	closed := filepath.Join(m.open, "closed")
	secret := filepath.Join(closed, "inner", "secret")
	must.Succeed(t, errors.Join(os.Mkdir(closed, 0o700), os.Mkdir(filepath.Dir(secret), 0o755), os.WriteFile(secret, []byte("root's"), 0o644)))

	job := alice.put("links", workers(1, `echo $LOG_DIRS $HEDDLE_OUTPUT_DIR
		until [ -e $HEDDLE_OUTPUT_DIR/hard ]; do sleep 0.05; done
		cd $HEDDLE_OUTPUT_DIR; ln -s `+secret+` soft; ln -s `+closed+` folder; mkfifo pipe
		cd $LOG_DIRS; ln -sf `+secret+` stderr; rm prelaunch.out; mkfifo prelaunch.out stdout.999`))
	var logs, outputs string
	must.Get(fmt.Sscan(job.AwaitLog("worker", 0, "/outputs/"), &logs, &outputs))(t)
	// Without fs.protected_hardlinks, a user can make these links too.
	private := filepath.Join(m.usersDir, "private")
	must.Succeed(t, os.WriteFile(private, []byte("root's"), 0o600))
	must.Succeed(t, errors.Join(os.Link(private, logs+"/stdout.500"), os.Link(private, outputs+"/hard")))
	job.AwaitExit(0)

	must.Equal(t, "stdout", alice.log("links"), logs+" "+outputs+"\n")
	stderr, _ := alice.Logs(t.Context(), "links", "worker", 0, client.LogOptions{Stream: "stderr"})
	must.Equal(t, "stderr", string(stderr.Data), "")
	for _, name := range []string{"soft", "folder/inner/secret", "hard", "pipe"} {
		if text, err := alice.fetch("links", name); err == nil {
			t.Errorf("the output %s was sent: %q", name, text)
		}
	}
	must.Equal(t, "deleted", must.Get(alice.DeleteOutputs(t.Context(), "links"))(t).Deleted, true)

	// The kept copy serves once the node has lost the logs.
	must.Eventually(t, "the logs to be kept", func() bool {
		kept, _ := filepath.Glob(m.DataDir + "/blobs/logs/*/*/container_*/state.json")
		return len(kept) > 0
	})
	must.Succeed(t, os.RemoveAll(logs))
	must.Equal(t, "the kept stdout", alice.log("links"), logs+" "+outputs+"\n")

	for i, dir := range []string{filepath.Dir(secret), closed + "/new", "/proc/self/cwd", fmt.Sprintf("/proc/%d", m.PID())} {
		name := fmt.Sprint("chosen-", i)
		alice.put(name, workers(1, "true", outputsIn(dir))).AwaitEnd()
		_, err := alice.Outputs(t.Context(), name)
		refusedWith(t, err)
		must.Equal(t, dir+" was deleted", must.Get(alice.DeleteOutputs(t.Context(), name))(t).Deleted, false)
	}
	swapped := alice.home + "/results"
	alice.output("swapped", "rmdir "+swapped+" && ln -s "+filepath.Dir(secret)+" "+swapped, outputsIn(swapped))
	_, err := alice.Outputs(t.Context(), "swapped")
	refusedWith(t, err)
	must.Equal(t, "deleted through the link", must.Get(alice.DeleteOutputs(t.Context(), "swapped"))(t).Deleted, false)

	source := alice.put("source", workers(1, "cat secret", func(d *framework.Descriptor) {
		worker(d).TaskService.SourceLocations = []string{"file://" + secret}
	}))
	must.Contain(t, *source.AwaitEnd().Status.ExitDiagnostics, "permission denied")
	must.Equal(t, "root's folder", len(must.Get(os.ReadDir(closed))(t)), 1)
	must.Equal(t, "root's file", string(must.Get(os.ReadFile(secret))(t)), "root's")

	alice.output("hers", "echo hers >$HEDDLE_OUTPUT_DIR/model", outputsIn(alice.home+"/runs/1"))
	must.Equal(t, "an output in her own folder", must.Get(alice.fetch("hers", "model"))(t), "hers\n")
	must.Equal(t, "deleted", must.Get(alice.DeleteOutputs(t.Context(), "hers"))(t).Deleted, true)
}

func TestAJobRunsAsWhoeverGaveItItsWork(t *testing.T) {
	m := startSharedMachine(t, harness.Options{Config: "acl: {enable: true}"})
	alice, bob := m.addUser(), m.addUser()
	must.Succeed(t, m.SetACLConfiguration(t.Context(), framework.ACLConfiguration{NamespaceACLs: map[string]framework.AccessControlList{
		"team": {Users: []framework.User{{Name: alice.name}, {Name: bob.name}}},
	}}))
	inHerName := must.Get(client.New(client.Config{URLs: []string{m.URL()}, Token: m.Token, User: alice.name}))(t)
	const tell = `id -un >>$HEDDLE_OUTPUT_DIR/users; echo users: $(cat $HEDDLE_OUTPUT_DIR/users).; `
	service := func(mark string) *framework.Descriptor {
		return workers(1, tell+"exec sleep 600 # "+mark, ownedBy(alice.name))
	}
	submit := func(by *client.Client, name string, descriptor *framework.Descriptor) error {
		_, err := by.Submit(t.Context(), name, descriptor, client.SubmitOptions{})
		return err
	}
	put := func(by *client.Client, name string, descriptor *framework.Descriptor) error {
		_, err := by.Put(t.Context(), name, descriptor)
		return err
	}

	for name, write := range map[string]func(*client.Client, string, *framework.Descriptor) error{"team~put": put, "team~submit": submit} {
		job := m.Job(name)
		must.Succeed(t, write(inHerName, name, service("the admin's")))
		job.AwaitLog("worker", 0, "users: root.")
		must.Succeed(t, write(alice.Client, name, service("the admin's")))
		must.Equal(t, "the run after a write that changes nothing", must.Get(m.Request(t.Context(), name))(t).Run, 0)

		// Her run has a copy of the outputs, which she could not have reached.
		must.Succeed(t, write(alice.Client, name, service("hers")))
		job.AwaitLog("worker", 0, "users: root "+alice.name+".")

		edited := service("edited by the admin")
		edited.Version = 7
		must.Succeed(t, write(inHerName, name, edited))
		job.AwaitLog("worker", 0, "users: root "+alice.name+" "+alice.name+".")
	}

	job := m.Job("team~put")
	job.Stop()
	job.AwaitEnd()
	must.Get(m.Resume(t.Context(), job.Name, client.Resumption{}))(t)
	job.AwaitLog("worker", 0, "users: root "+strings.Repeat(alice.name+" ", 2)+alice.name+".")

	bobs := service("bob's")
	bobs.Version = 7
	must.Contain(t, fmt.Sprint(put(bob.Client, job.Name, bobs)), "must be the caller")
	bobs.User.Name = bob.name
	must.Succeed(t, put(bob.Client, job.Name, bobs))
	job.AwaitLog("worker", 0, "users: "+bob.name+".")

	must.Succeed(t, put(inHerName, "team~resumed", workers(1, tell, ownedBy(alice.name))))
	m.Job("team~resumed").AwaitExit(0)
	must.Get(alice.Resume(t.Context(), "team~resumed", client.Resumption{}))(t)
	m.Job("team~resumed").AwaitLog("worker", 0, "users: root "+alice.name+".")
}

// A job that 9baf83d stored has no account, just as one that an admin submits in a user's name.
func TestAUserStartsNoTaskInTheServersAccount(t *testing.T) {
	m := startSharedMachine(t, harness.Options{})
	alice, ctx := m.addUser(), t.Context()
	mayEnd := m.open + "/may-end"
	tell := "trap 'until [ -e " + mayEnd + " ]; do sleep 0.05; done; exit' TERM; echo as $(id -un).; sleep 600 & wait"
	job := submit(m.Server, "job", workers(2, tell, ownedBy(alice.name)))
	job.AwaitLog("worker", 0, "as root.")
	submit(m.Server, "gang", workers(2, "exec sleep 600", ownedBy(alice.name), func(d *framework.Descriptor) { d.Runtime = framework.PyTorch }))

	remedy := []string{"server's account", "heddle stop", "heddle resume"}
	refusedWith(t, alice.Scale(ctx, "job", "worker", 3), remedy...)
	refusedWith(t, alice.Scale(ctx, "gang", "worker", 1), remedy...)
	refusedWith(t, alice.Migrate(ctx, "job", "container_1_0001_01_000002", framework.AntiAffinityLevel("ANY")), remedy...)
	must.Succeed(t, alice.Scale(ctx, "job", "worker", 1))
	must.Succeed(t, m.Scale(ctx, "job", "worker", 2))
	must.Succeed(t, alice.Delete(ctx, "gang"))

	must.Succeed(t, alice.SetExecutionType(ctx, "job", framework.Stop))
	refusedWith(t, alice.SetExecutionType(ctx, "job", framework.Start), remedy...)
	must.Succeed(t, os.WriteFile(mayEnd, nil, 0o644))
	job.AwaitEnd()
	must.Get(alice.Resume(ctx, "job", client.Resumption{}))(t)
	must.Succeed(t, alice.Scale(ctx, "job", "worker", 3))
	job.AwaitLog("worker", 2, "as "+alice.name+".")
}

func TestAUsersTasksOutliveTheServer(t *testing.T) {
	m := startSharedMachine(t, harness.Options{})
	alice := m.addUser()
	const untilTold = `id -un; until [ -e ~/$FRAMEWORK_NAME ]; do sleep 0.05; done; `
	long := alice.put("long", workers(1, untilTold+`[ -e ~/again ] || { touch ~/again; exit 1; }`, retries(1)))
	short := alice.put("short", workers(1, untilTold+"exit 7"))
	before, ending := long.AwaitRunning(1), short.AwaitRunning(1)

	m.Kill()
	must.Succeed(t, os.WriteFile(alice.home+"/short", nil, 0o644))
	must.Eventually(t, "the task to end while no server runs", func() bool { return !harness.Alive(ending[0].PID) })
	m.Flags = replaceFlag(m.Flags, "--listen", fmt.Sprint("127.0.0.1:", harness.FreePort(t)))
	m.Start()
	alice.connect()

	short.AwaitExit(7)
	untouched(t, long.AwaitRunning(1), before)
	must.Succeed(t, alice.Scale(t.Context(), "long", "worker", 2))
	long.AwaitLog("worker", 1, alice.name)
	must.Succeed(t, os.WriteFile(alice.home+"/long", nil, 0o644))
	long.AwaitExit(0)
	must.Equal(t, "the retried task's user", alice.log("long"), alice.name+"\n")

	m.Stop()
	_, err := os.Stat(m.usersDir + "/address")
	must.Equal(t, "the address is withdrawn", errors.Is(err, fs.ErrNotExist), true)
}

func TestATokenWithoutAUsableAccountIsRefusedWithTheRemedy(t *testing.T) {
	m := startSharedMachine(t, harness.Options{})
	alice := m.addUser()
	for name, reason := range map[string]string{
		uniqueName(): "useradd", "daemon": "system account", "0": "no such account", fmt.Sprint(alice.uid): "no such account",
	} {
		must.Contain(t, m.Run("token", "issue", name).Stderr, "will be refused", reason, "--shared-account")
		p := m.issue(name)
		_, err := p.Put(t.Context(), "job", workers(1, "true"))
		refusedWith(t, err, reason, "--shared-account")
		_, err = p.DryRun(t.Context(), "job", workers(1, "true"))
		refusedWith(t, err, reason)
		fails(t, p.run("run", "--no-folder", "--", "true"), reason, "--shared-account")
	}
	must.Equal(t, "the jobs", len(must.Get(m.List(t.Context(), client.ListOptions{}))(t).Summaries), 0)

	job := alice.put("vanishing", workers(1, "echo kept >$HEDDLE_OUTPUT_DIR/model; echo up; exec sleep 600"))
	job.AwaitLog("worker", 0, "up")
	administer(t, "userdel", "--force", alice.name)
	must.Eventually(t, "the server to miss the account", func() bool {
		_, err := alice.DryRun(t.Context(), "job", workers(1, "true"))
		return err != nil
	})
	must.Succeed(t, m.Scale(t.Context(), job.Name, "worker", 2))
	must.Contain(t, *job.AwaitEnd().Status.ExitDiagnostics, "no such account", "useradd")
	must.Equal(t, "the outputs of a user who has left", must.Get(alice.fetch(job.Name, "model"))(t), "kept\n")
	_, err := m.Resume(t.Context(), job.Name, client.Resumption{})
	refusedWith(t, err, "no such account")
}

// without returns a program that runs the given one as root, but without a capability.
func without(m *sharedMachine, capability, program string) string {
	return m.WriteFile("../without-"+capability, fmt.Sprintf("#!/bin/sh\nexec setpriv --bounding-set -%s %s \"$@\"\n", capability, program))
}

func TestTheSharedAccountTakesWhatWouldBeRefused(t *testing.T) {
	m := startSharedMachine(t, harness.Options{Env: []string{"AWS_SECRET_ACCESS_KEY=the-servers"}})
	alice, binary, flags := m.addUser(), m.Binary, m.Flags
	restart := func(program string, more ...string) {
		m.Stop()
		m.Binary = program
		m.Flags = slices.Concat(flags, more)
		m.Start()
		m.Binary = binary
		alice.connect()
	}
	const tell = `echo $(id -un) "[$AWS_SECRET_ACCESS_KEY]"`
	own := alice.put("own", workers(1, tell+"; exec sleep 600"))
	own.AwaitRunning(1)

	restart(without(m, "setuid", binary))
	_, err := alice.Put(t.Context(), "job", workers(1, "true"))
	refusedWith(t, err, "CAP_SETUID", "--shared-account")
	must.Contain(t, m.Run("doctor").Stdout, "are refused, since the server lacks CAP_SETUID")
	must.Succeed(t, m.Scale(t.Context(), own.Name, "worker", 2))
	must.Contain(t, *own.AwaitEnd().Status.ExitDiagnostics, "CAP_SETUID")

	restart(without(m, "setuid", binary), "--shared-account")
	shared := alice.put("shared", workers(1, tell+"; exec sleep 600"))
	shared.AwaitLog("worker", 0, "root []\n")
	must.Contain(t, m.Run("doctor").Stdout, "can read its token")

	restart(without(m, "sys_admin", binary))
	must.Succeed(t, alice.Scale(t.Context(), shared.Name, "worker", 2))
	must.Contain(t, *shared.AwaitEnd().Status.ExitDiagnostics, "accepted under --shared-account")
	must.Get(alice.Resume(t.Context(), shared.Name, client.Resumption{}))(t)
	shared.AwaitLog("worker", 1, alice.name+" []\n")

	restart(binary, "--shared-account")
	must.Equal(t, "a user who has an account", alice.output("hers", tell), alice.name+" []\n")
	must.Equal(t, "a user who has none", m.issue(uniqueName()).output("nobodys", tell), "root []\n")
}

func TestAnAccountFromADirectoryServerIsFound(t *testing.T) {
	// No file has this user, as with LDAP. Only the C library's programs know of it.
	tools := t.TempDir()
	for name, answer := range map[string]string{"getent": "carol:*:61234:61235:Carol:/nonexistent:/bin/sh", "id": "61235 61236"} {
		script := fmt.Sprintf("#!/bin/sh\n[ \"$3\" = carol ] && exec echo '%s'\nexec %s \"$@\"\n", answer, must.Get(exec.LookPath(name))(t))
		must.Succeed(t, os.WriteFile(filepath.Join(tools, name), []byte(script), 0o755))
	}
	m := startSharedMachine(t, harness.Options{Env: []string{"PATH=" + tools + ":" + os.Getenv("PATH")}})
	got := m.issue("carol").output("job", `echo $(id -u) $(id -G) $USER; touch ~/file`)
	must.Equal(t, "the task's ids", got, "61234 61235 61236 carol\n")
}

func TestUsersOutputsGoUnderTheOutputRoot(t *testing.T) {
	m := startSharedMachine(t, harness.Options{})
	alice := m.addUser()
	useRoot := func(dir string) {
		m.Stop()
		m.Flags = replaceFlag(m.Flags, "--output-root", dir)
		m.Start()
		alice.connect()
	}
	useRoot(m.open + "/results")
	dir := strings.TrimSpace(alice.output("job", "echo $HEDDLE_OUTPUT_DIR"))
	must.Equal(t, "the folder's parent", filepath.Dir(dir), m.open+"/results")
	must.Equal(t, "its owner", uidOf(t, dir), alice.uid)
	must.Equal(t, "its mode", must.Get(os.Stat(dir))(t).Mode().Perm(), 0o700)

	useRoot(m.Dir)
	must.Contain(t, *alice.put("closed", workers(1, "true")).AwaitEnd().Status.ExitDiagnostics, "cannot enter", "--output-root")
}

func TestAnAdminsShellNeverReachesAUsersTask(t *testing.T) {
	m := startSharedMachine(t, harness.Options{})
	alice := m.addUser()
	m.Env = append(m.Env, "ADMINS=dummy")
	const command = `echo "$(id -un) <$ADMINS>"`
	asAdmin := func(name string, flags ...string) string {
		return m.Output(slices.Concat([]string{"run", "--name", name, "--user", alice.name, "--no-folder"}, flags, []string{"--", command})...)
	}
	printsNothingOfIt := func(name string) {
		t.Helper()
		job := m.Job(name)
		job.AwaitExit(0)
		must.Equal(t, "what "+name+" printed", job.AwaitLog("worker", 0, ">"), alice.name+" <>\n")
	}

	must.Equal(t, "the admin's own job", asAdmin("resumed"), "root <dummy>\n")
	must.Get(alice.Resume(t.Context(), "resumed", client.Resumption{}))(t)
	printsNothingOfIt("resumed")

	asAdmin("edited")
	descriptor := must.Get(alice.Request(t.Context(), "edited"))(t).Descriptor
	descriptor.Version++
	alice.put("edited", &descriptor)
	printsNothingOfIt("edited")

	for _, flags := range [][]string{{"--resume"}, nil} {
		must.Equal(t, fmt.Sprint("the user's job, run again with ", flags), asAdmin("edited", flags...), alice.name+" <>\n")
	}
}
