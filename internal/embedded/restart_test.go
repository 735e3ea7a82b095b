//go:build linux

package embedded_test

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/embedded"
	"github.com/heddle/heddle/internal/embedded/resourcemanager"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// serverVariable makes the test binary a server, on the folder that it names.
const serverVariable = "EMBEDDED_TEST_SERVER"

// runServer prints its URL and each attempt as an Attempt, until it is killed.
func runServer(dir string) {
	config := baseConfig(dir)
	config.RunMaster = func(ctx context.Context, attempt embedded.Attempt) error {
		_ = json.NewEncoder(os.Stdout).Encode(attempt)
		<-ctx.Done()
		return nil
	}
	server, err := embedded.Start(context.Background(), config)
	if err != nil {
		panic(err)
	}
	_ = json.NewEncoder(os.Stdout).Encode(embedded.Attempt{URL: server.URL()})
	select {}
}

// openProcess runs the cluster in a process of its own, and returns a function that kills it with SIGKILL.
func (c *cluster) openProcess() (kill func()) {
	server := exec.Command(os.Args[0])
	server.Env = append(os.Environ(), serverVariable+"="+c.config.DataDir)
	server.Stderr = os.Stderr
	lines := json.NewDecoder(must.Get(server.StdoutPipe())(c.t))
	must.Succeed(c.t, server.Start())
	url := make(chan string, 1)
	go func() {
		defer close(url)
		for attempt := (embedded.Attempt{}); lines.Decode(&attempt) == nil; attempt = (embedded.Attempt{}) {
			if attempt.Token == "" {
				url <- attempt.URL
			}
			c.announce(hosted{Attempt: attempt})
		}
	}()
	kill = sync.OnceFunc(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		// A child that was between fork and exec still has the folder's lock. A real
		// server waits that out at the lock of its data folder.
		if lock, err := os.Open(filepath.Join(c.config.DataDir, "cluster.lock")); err == nil {
			_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
			lock.Close()
		}
	})
	c.t.Cleanup(kill)
	c.connect(<-url)
	return kill
}

func TestContainersOutliveTheServer(t *testing.T) {
	for name, open := range map[string]func(*cluster) (stop func()){
		"Close":   func(c *cluster) func() { c.open(); return c.close },
		"kill -9": (*cluster).openProcess,
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			stop, url := open(c), c.url
			first := c.run(yarn.Submission{MaxAttempts: 1, KeepContainers: true})
			gpus := yarn.Ask{Resource: yarn.Resource{MemoryMB: 128, VCores: 1, GPUs: 2}}
			survivor, stubborn, quitter := first.startTask(gpus), first.startTask(anywhere), first.startTask(anywhere)
			stop()
			quitter.end(t, 7)

			// A second restart before any AM has called must lose nothing either.
			open(c)()
			open(c)
			must.Equal(t, "the URL", c.url, url)
			third := c.master(first.ApplicationID, 3)
			must.Equal(t, "the status of the exit that no server saw", third.completion(quitter.Container).ExitStatus, 7)
			for _, adopted := range []task{survivor, stubborn} {
				must.Equal(t, "a task lives", alive(adopted.pid), true)
				must.Equal(t, "it is listed", slices.Contains(third.welcome.Containers, adopted.Container), true)
			}
			must.Equal(t, "an ended task's log, at its old address", c.output(quitter.Container), "started\n")
			c.expect(http.StatusGone, "POST /apps/"+first.ApplicationID+"/master/allocate", first.Token, "{}")

			must.Equal(t, "grants of the adopted GPUs", len(third.ask(1, gpus)), 0)
			survivor.end(t, 5)
			must.Equal(t, "an adopted task's status", third.completion(survivor.Container).ExitStatus, 5)
			must.Equal(t, "grants once they are free", len(third.granted), 1)
			third.release(stubborn.Container)
			must.Equal(t, "a stopped task's status", third.completion(stubborn.Container).ExitStatus, -100)
			must.Equal(t, "the stopped task lives", alive(stubborn.pid), false)
		})
	}
}

// The server is killed at a different moment of each round of launches. Every
// start that it acknowledged must be accounted for, and none may run twice.
func TestKillAtAnyMomentLosesNoContainer(t *testing.T) {
	c, runs := newCluster(t), t.TempDir()
	var app string
	acknowledged := map[string]bool{}
	const rounds = 8
	for round := 1; round <= rounds; round++ {
		kill := c.openProcess()
		if app == "" {
			app = c.submit(yarn.Submission{KeepContainers: true})
		}
		am := c.master(app, round)
		ctx, cancel := context.WithCancel(t.Context())
		granted := am.ask(2, anywhere)
		time.AfterFunc(time.Duration(round*round)*150*time.Microsecond, func() { kill(); cancel() })
		for _, container := range granted {
			launch := yarn.LaunchContext{Command: "echo >>" + runs + "/$CONTAINER_ID; exit 9"}
			acknowledged[container.ID] = am.StartContainer(ctx, container, launch) == nil
		}
		<-ctx.Done()
	}
	c.open()
	last := c.master(app, rounds+1)
	must.Eventually(t, "every container to end", func() bool {
		last.beat(yarn.AllocateRequest{})
		return c.app(app).Containers == 0
	})
	last.beat(yarn.AllocateRequest{})
	for id, wasAcknowledged := range acknowledged {
		ran, _ := os.ReadFile(filepath.Join(runs, id))
		status, reported := last.completed[id]
		switch {
		case len(ran) == 1 && status.ExitStatus == 9:
		case len(ran) == 0 && (status.ExitStatus == -100 || !reported && !wasAcknowledged):
		default:
			t.Errorf("%s ran %d times, was acknowledged: %v, and is reported as %+v", id, len(ran), wasAcknowledged, status)
		}
	}
}

func TestAnAcknowledgedExitIsRepeatedOnlyWithinTheWindow(t *testing.T) {
	c := start(t)
	first := c.run(yarn.Submission{})
	container := first.launch(first.get(anywhere), "exit 4")
	first.completion(container)
	first.beat(yarn.AllocateRequest{})

	ticking(&c.config)
	c.config.ResourceManager.RedeliveryWindow = time.Millisecond
	c.restart()
	second := c.master(first.ApplicationID, 2)
	must.Equal(t, "the repeated status", second.completion(container).ExitStatus, 4)
	must.Eventually(t, "the node's records to go", func() bool {
		second.beat(yarn.AllocateRequest{})
		return len(must.Get(filepath.Glob(filepath.Join(c.config.DataDir, "nodes/*/state/*")))(t)) == 0
	})
	c.restart()
	must.Equal(t, "completions", c.master(first.ApplicationID, 3).beat(yarn.AllocateRequest{}).Completed, nil)
	must.Equal(t, "the cause of the end of an AM's context", errors.Is(context.Cause(first.ctx), resourcemanager.ErrClosed), true)
}

func TestARestartReplacesAMasterInAContainer(t *testing.T) {
	c, dir := start(t), t.TempDir()
	id := c.submit(yarn.Submission{MaxAttempts: 1, Resource: small, Launch: yarn.LaunchContext{Command: "touch " + dir + "/$CONTAINER_ID; exec sleep 600"}})
	started := func(n int) func() bool { return func() bool { return len(must.Get(os.ReadDir(dir))(t)) == n } }
	must.Eventually(t, "the first AM", started(1))
	c.restart()
	must.Eventually(t, "the second AM", started(2))
	must.Eventually(t, "the first to be stopped", func() bool { return c.app(id).Containers == 1 })
	must.Equal(t, "the state", c.app(id).State, yarn.ApplicationAccepted)
}

func TestANodeThatLeavesTheConfigurationSeesItsContainersOut(t *testing.T) {
	c := start(t, nodes(2))
	first := c.run(yarn.Submission{})
	running := first.startTask(on("127.0.0.2"))
	nodes(1)(&c.config)
	c.restart()
	must.Equal(t, "the nodes", c.nodeStates(), []yarn.NodeState{yarn.NodeRunning, yarn.NodeDecommissioning})
	running.end(t, 6)
	must.Equal(t, "the status", c.master(first.ApplicationID, 2).completion(running.Container).ExitStatus, 6)
	must.Equal(t, "the nodes afterwards", c.nodeStates(), []yarn.NodeState{yarn.NodeRunning})
	must.Equal(t, "the log", c.output(running.Container), "started\n")
}

func TestATakenPortIsReplaced(t *testing.T) {
	c := start(t)
	address := strings.TrimPrefix(c.url, "http://")
	c.close()
	squatter := must.Get(net.Listen("tcp", address))(t)
	defer squatter.Close()
	c.open()
	must.Equal(t, "the nodes, through the new port", len(c.nodeStates()), 1)

	fixed := baseConfig(t.TempDir())
	fixed.Listen = address
	_, err := embedded.Start(t.Context(), fixed)
	must.Equal(t, "a port that was asked for is not replaced", errors.Is(err, syscall.EADDRINUSE), true)
}

func TestTwoServersCannotShareAFolder(t *testing.T) {
	c := start(t)
	startFails(t, c.config, "another server is using the data folder "+c.config.DataDir)
}

func (c *cluster) recordOf(app string) string {
	return filepath.Join(c.config.DataDir, "apps", app+".json")
}

func TestADamagedRecordCostsOnlyItsApplication(t *testing.T) {
	c := start(t)
	lost, kept := c.run(yarn.Submission{}), c.run(yarn.Submission{})
	orphan, survivor := lost.startTask(anywhere), kept.startTask(anywhere)
	c.close()
	must.Succeed(t, os.Truncate(c.recordOf(lost.ApplicationID), 40))
	must.Succeed(t, os.WriteFile(filepath.Join(c.config.DataDir, "cluster.json"), []byte("\x00\x00"), 0o600))
	c.open()

	must.Equal(t, "the damage is logged", c.logged("damaged record"), true)
	_, err := c.Application(t.Context(), lost.ApplicationID)
	must.Equal(t, "the application is unknown", errors.Is(err, yarn.ErrNotFound), true)
	must.Eventually(t, "its task to be stopped", func() bool { return !alive(orphan.pid) })
	must.Equal(t, "the other's container", c.master(kept.ApplicationID, 2).welcome.Containers[0].ID, survivor.ID)
}

func TestARecordFromANewerVersionIsRefused(t *testing.T) {
	config := baseConfig(t.TempDir())
	path := filepath.Join(config.DataDir, "apps", "application_1_0001.json")
	must.Succeed(t, os.Mkdir(filepath.Dir(path), 0o700))
	must.Succeed(t, os.WriteFile(path, []byte(`{"format":2,"attempts":"something else"}`), 0o600))
	startFails(t, config, path, "format 2, from a newer Heddle")
}

// testdata/format1 is what the first release wrote. Every later one must open it.
func TestTheFirstFormatStillOpens(t *testing.T) {
	c := newCluster(t)
	must.Succeed(t, os.CopyFS(c.config.DataDir, os.DirFS("testdata/format1")))
	c.open()
	ended := c.app("application_1700000000000_0001")
	must.Equal(t, "the ended application", []string{string(ended.FinalStatus), ended.Diagnostics}, []string{"SUCCEEDED", "all done"})
	must.Contain(t, c.expect(http.StatusOK, "GET /apps/"+ended.ID, secret, ""), `"queue":"root.alice"`)
	am := c.master("application_1700000000000_0002", 2)
	must.Equal(t, "the secret", string(am.Secrets["key"]), "value")
	must.Equal(t, "an exit", am.completion(yarn.Container{ID: "container_1700000000000_0002_01_000002"}).ExitStatus, 7)
	rebooted := am.completion(yarn.Container{ID: "container_1700000000000_0002_01_000003"})
	must.Equal(t, "a container of an earlier boot", rebooted.ExitStatus, -100)
	must.Contain(t, rebooted.Diagnostics, "machine restarted")
	must.Equal(t, "the nodes", c.nodeStates(), []yarn.NodeState{yarn.NodeDecommissioned})
}

// failSaves hides the folder of the applications' records until mend is called.
func (c *cluster) failSaves() (mend func()) {
	dir := filepath.Dir(c.recordOf("any"))
	must.Succeed(c.t, os.Rename(dir, dir+".hidden"))
	return func() { must.Succeed(c.t, os.Rename(dir+".hidden", dir)) }
}

func TestAFailingDiskLosesNothing(t *testing.T) {
	c := start(t, ticking)
	id := must.Get(c.NewApplication(t.Context()))(t).ID
	body := `{"application-id":"` + id + `","application-tags":{"tag":"heddle-in-process"}}`
	mend := c.failSaves()
	must.Contain(t, c.expect(http.StatusServiceUnavailable, "POST /apps", secret, body), "save the application")
	mend()
	must.Equal(t, "idle", c.Idle(), true)
	c.expect(http.StatusAccepted, "POST /apps", secret, body)

	mend = c.failSaves()
	c.attempt(id, 1).exit <- nil
	must.Eventually(t, "the second attempt to wait", func() bool { return c.logged("waits until it can be saved") })
	mend()
	second := c.master(id, 2)

	mend = c.failSaves()
	c.expect(http.StatusServiceUnavailable, "POST /apps/"+id+"/master/finish", second.Token, `{"status":"SUCCEEDED"}`)
	mend()
	must.Succeed(t, second.Finish(t.Context(), yarn.Succeeded, ""))
	draft := filepath.Join(filepath.Dir(c.recordOf(id)), "."+id+".json123")
	must.Succeed(t, os.WriteFile(draft, nil, 0o600))
	c.restart()
	must.Equal(t, "a crash's draft is gone", errors.Is(os.Remove(draft), os.ErrNotExist), true)
	must.Equal(t, "the final status", c.app(id).FinalStatus, yarn.Succeeded)
}
