package yarn_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var small = yarn.Resource{MemoryMB: 128, VCores: 1}

// cluster is a ResourceManager on which the test itself plays the ApplicationMaster.
type cluster struct {
	*yarn.Client
	// prepare completes a submission. Its result waits for the attempt of that number.
	prepare func(t *testing.T, submission *yarn.Submission) func(number int) *attempt
	// knowsRunning reports whether a container that runs would outlive its AM.
	knowsRunning func(containerID string) bool
}

// attempt is an ApplicationMaster that remembers its grants, completions and refusals.
type attempt struct {
	yarn.Master
	t       *testing.T
	secrets map[string][]byte
	crash   func()
	heard   yarn.AllocateResponse
}

// hadoop runs AMs that hand their token file to the test and sleep.
func hadoop(t *testing.T, on *rig.Cluster) cluster {
	client := must.Get(yarn.NewClient(yarn.Config{URLs: on.RMURLs()}))(t)
	t.Cleanup(func() { _ = client.Close() })
	schedulers := must.Get(client.SchedulerAddresses(t.Context()))(t)
	// For its first ten seconds an RM allows any number of GPUs, in case a larger node is yet to register.
	must.Eventually(t, "the largest container to fit a node", func() bool {
		largest := must.Get(client.NewApplication(t.Context()))(t).Maximum
		return slices.ContainsFunc(must.Get(client.Nodes(t.Context()))(t), func(node yarn.Node) bool { return largest.GPUs <= node.Total.GPUs })
	})
	return cluster{client, func(t *testing.T, submission *yarn.Submission) func(int) *attempt {
		dir := t.TempDir()
		submission.Launch.Command = script(t, `cp "$HADOOP_TOKEN_FILE_LOCATION" `+dir+`/$CONTAINER_ID
echo $$ >`+dir+`/pid && mv `+dir+`/pid `+dir+`/$CONTAINER_ID.pid
exec sleep 900`)
		return func(number int) *attempt {
			var pidFiles []string
			must.Eventually(t, "the AM's container to start", func() bool {
				pidFiles, _ = filepath.Glob(fmt.Sprintf("%s/container_*_%02d_000001.pid", dir, number))
				return len(pidFiles) > 0
			})
			pid := must.Get(strconv.Atoi(strings.TrimSpace(string(must.Get(os.ReadFile(pidFiles[0]))(t)))))(t)
			tokens := must.Get(credentials.ReadFile(strings.TrimSuffix(pidFiles[0], ".pid")))(t)
			master := must.Get(yarn.NewIPCMaster(yarn.IPCConfig{Schedulers: schedulers, Credentials: tokens}))(t)
			t.Cleanup(func() { _ = master.Close() })
			return &attempt{
				Master: master, t: t, secrets: tokens.Secrets,
				crash: func() { must.Succeed(t, syscall.Kill(pid, syscall.SIGKILL)) },
			}
		}
	}, on.KnowsRunning}
}

// submit submits an application that is killed when the test ends.
func (c cluster) submit(t *testing.T, submission yarn.Submission) (yarn.Submission, func(number int) *attempt) {
	t.Helper()
	submission.ID = must.Get(c.NewApplication(t.Context()))(t).ID
	submission.Name = t.Name()
	submission.Type = "CONTRACT"
	submission.Resource = small
	attempts := c.prepare(t, &submission)
	must.Succeed(t, c.Submit(t.Context(), submission))
	t.Cleanup(func() {
		if err := c.As(submission.User).Kill(context.Background(), submission.ID, "the test is over"); !errors.Is(err, yarn.ErrNotFound) {
			must.Succeed(t, err)
		}
	})
	return submission, attempts
}

// start returns the id and the registered first attempt of a new application.
func (c cluster) start(t *testing.T) (string, *attempt) {
	t.Helper()
	submission, attempts := c.submit(t, yarn.Submission{})
	am := attempts(1)
	am.register()
	return submission.ID, am
}

func (c cluster) hosts(t *testing.T) []yarn.Host {
	t.Helper()
	var hosts []yarn.Host
	for _, node := range must.Get(c.Nodes(t.Context(), yarn.NodeRunning))(t) {
		hosts = append(hosts, yarn.Host{Name: node.Host, Rack: node.Rack})
	}
	return hosts
}

func (c cluster) awaitEnd(t *testing.T, id string) yarn.Application {
	t.Helper()
	var application yarn.Application
	must.Eventually(t, id+" to end", func() bool {
		application = must.Get(c.Application(t.Context(), id))(t)
		return application.State.Ended()
	})
	return application
}

func (a *attempt) register() yarn.Registration {
	a.t.Helper()
	return must.Get(a.Register(a.t.Context(), yarn.RegisterRequest{Host: "localhost", Port: 4242}))(a.t)
}

// beat is one heartbeat. It fails the test for any error but an unreachable RM.
func (a *attempt) beat(request yarn.AllocateRequest) {
	a.t.Helper()
	response, err := a.Allocate(a.t.Context(), request)
	if !errors.Is(err, yarn.ErrUnreachable) {
		must.Succeed(a.t, err)
	}
	a.heard.Granted = append(a.heard.Granted, response.Granted...)
	a.heard.Completed = append(a.heard.Completed, response.Completed...)
	a.heard.Refused = append(a.heard.Refused, response.Refused...)
}

func (a *attempt) ask(asks ...yarn.Ask) {
	a.t.Helper()
	a.beat(yarn.AllocateRequest{Asks: asks})
}

// await heartbeats until the list holds a match.
func await[T any](a *attempt, what string, list *[]T, match func(T) bool) T {
	a.t.Helper()
	must.Eventually(a.t, what, func() bool {
		if !slices.ContainsFunc(*list, match) {
			a.beat(yarn.AllocateRequest{})
		}
		return slices.ContainsFunc(*list, match)
	})
	return (*list)[slices.IndexFunc(*list, match)]
}

func (a *attempt) grant(askID int64) yarn.Container {
	a.t.Helper()
	return await(a, fmt.Sprint("the grant of ask ", askID), &a.heard.Granted, func(c yarn.Container) bool { return c.AskID == askID })
}

// obtain asks for a small container on any node, and waits for it.
func (a *attempt) obtain(askID int64) yarn.Container {
	a.t.Helper()
	a.ask(yarn.Ask{ID: askID, Resource: small})
	return a.grant(askID)
}

func (a *attempt) completion(container yarn.Container) yarn.ContainerStatus {
	a.t.Helper()
	return await(a, container.ID+" to complete", &a.heard.Completed, func(s yarn.ContainerStatus) bool { return s.ID == container.ID })
}

// release gives a container back, and returns its exit status.
func (a *attempt) release(container yarn.Container) int {
	a.t.Helper()
	a.beat(yarn.AllocateRequest{Release: []string{container.ID}})
	return a.completion(container).ExitStatus
}

// runSleeper starts a container and returns once its command runs.
func (a *attempt) runSleeper(container yarn.Container) {
	a.t.Helper()
	running := filepath.Join(a.t.TempDir(), "running")
	must.Succeed(a.t, a.StartContainer(a.t.Context(), container, yarn.LaunchContext{Command: script(a.t, "touch "+running+"\nexec sleep 900")}))
	must.Eventually(a.t, container.ID+" to run", func() bool {
		_, err := os.Stat(running)
		return err == nil
	})
}

func (a *attempt) awaitOver() {
	a.t.Helper()
	must.Eventually(a.t, "the attempt to be over", func() bool {
		_, err := a.Allocate(a.t.Context(), yarn.AllocateRequest{})
		if err != nil && !errors.Is(err, yarn.ErrAttemptOver) && !errors.Is(err, yarn.ErrUnreachable) {
			a.t.Fatal(err)
		}
		return errors.Is(err, yarn.ErrAttemptOver)
	})
}

// script returns a launch command that runs the text with its output in stdout.
func script(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "script")
	must.Succeed(t, os.WriteFile(path, []byte(text+"\n"), 0o644))
	return "exec sh " + path + " 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"
}
