package e2e

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// holdDevices notes a run's devices, and keeps them until the test creates the file "done".
const holdDevices = `echo $CUDA_VISIBLE_DEVICES >>$SCRATCH/devices; until rm $SCRATCH/fail 2>/dev/null; do [ -e $SCRATCH/done ] && exit; sleep 0.02; done; exit 1`

// serverOn starts a server of its own on a machine's GPUs.
func serverOn(t *testing.T, machine harness.FakeGPUs, nodes, nodeGPUs int, env ...string) *harness.Server {
	t.Helper()
	return harness.Start(t, harness.Embedded, harness.Options{
		Env:   append(env, machine.Path, "HOME="+t.TempDir(), "TMPDIR="+t.TempDir()),
		Flags: []string{"--nodes", fmt.Sprint(nodes), "--node-gpus", fmt.Sprint(nodeGPUs)},
	})
}

// devicesOf waits until n runs of a job have started, and lists their devices.
func devicesOf(t *testing.T, job *harness.Job, n int) []string {
	t.Helper()
	must.Eventually(t, job.Name+"'s devices", func() bool { return strings.Count(job.File("devices"), "\n") >= n })
	return strings.FieldsFunc(job.File("devices"), func(r rune) bool { return r == ',' || r == '\n' })
}

func otherServers(t *testing.T, server *harness.Server) (holders []*client.OtherServer) {
	for _, node := range must.Get(server.Nodes(t.Context()))(t) {
		holders = append(holders, each(node.GPUs, func(gpu client.GPU) *client.OtherServer { return gpu.OtherServer })...)
	}
	return holders
}

func TestServersThatChooseAtOnceChooseDifferentGPUs(t *testing.T) {
	t.Parallel()
	machine := harness.NewFakeGPUs(t, 8)
	servers := []*harness.Server{
		serverOn(t, machine, 1, 8), serverOn(t, machine, 4, 2), serverOn(t, machine, 1, 8, "CUDA_VISIBLE_DEVICES=7,6,5,4,3,2,1,0"),
	}
	jobs := make([]*harness.Job, len(servers))
	var submitting sync.WaitGroup
	for i, shape := range []*framework.Descriptor{workers(2, holdDevices, gpus(2)), workers(2, holdDevices, gpus(1)), workers(2, holdDevices, gpus(1), pytorch)} {
		submitting.Go(func() { jobs[i] = submit(servers[i], "job", shape) })
	}
	submitting.Wait()
	var used []string
	for _, job := range jobs {
		must.Equal(t, "retries", harness.RetriesSpent(job.AwaitRunning(2)), 0)
		used = append(used, devicesOf(t, job, 2)...)
	}
	slices.Sort(used)
	must.Equal(t, "the devices in use", used, strings.Fields("0 1 2 3 4 5 6 7"))
}

func TestAJobWaitsForAnotherServersGPUAndSaysWhose(t *testing.T) {
	t.Parallel()
	machine := harness.NewFakeGPUs(t, 2)
	// To both servers the machine's GPU 1 is a node's GPU 0.
	first, second := serverOn(t, machine, 1, 1, "CUDA_VISIBLE_DEVICES="+machine.UUIDs[1]), serverOn(t, machine, 2, 1)
	holder := submit(first, "private-name", workers(1, holdDevices, gpus(1), retries(1)))
	task := holder.AwaitRunning(1)[0]
	must.Equal(t, "the other GPU", devicesOf(t, submit(second, "other", workers(1, holdDevices, gpus(1))), 1), []string{"0"})

	waiter := submit(second, "waiter", workers(1, holdDevices, gpus(1)))
	want := client.OtherServer{User: must.Get(user.Current())(t).Username, PID: holder.ExecutorPID(task)}
	whose := fmt.Sprintf("another server's job (user %s, pid %d)", want.User, want.PID)
	awaitReason(waiter, "GPU 0 of 127.0.0.2 is held by "+whose)
	for _, command := range []string{"why waiter", "status waiter", "nodes --gpus", "submit --dry-run --gpus 1 -- true"} {
		result := second.Run(strings.Fields(command)...)
		must.Contain(t, result.Stdout+result.Stderr, whose)
		must.Equal(t, command+" names the other job", strings.Contains(result.String(), "private-name"), false)
	}
	must.Equal(t, "the API's holders", otherServers(t, second), []*client.OtherServer{nil, &want})

	holder.Touch("fail")
	must.Equal(t, "the retry's devices", devicesOf(t, holder, 2), []string{"1", "1"})
	must.Equal(t, "the waiter's devices meanwhile", waiter.File("devices"), "")
	holder.Touch("done")
	must.Equal(t, "the freed GPU", devicesOf(t, waiter, 1), []string{"1"})
	must.Equal(t, "retries", harness.RetriesSpent(waiter.AwaitRunning(1)), 0)
}

func TestAGPUIsHeldForAsLongAsItsTaskLives(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *harness.Server, *harness.Job){
		"the command ends": func(_ *testing.T, _ *harness.Server, job *harness.Job) { job.Touch("done") },
		"all is killed": func(_ *testing.T, server *harness.Server, _ *harness.Job) {
			for _, pid := range server.ContainerPIDs() {
				_ = syscall.Kill(pid, syscall.SIGKILL) // It may have gone with another.
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			machine := harness.NewFakeGPUs(t, 1)
			first, second := serverOn(t, machine, 1, 1), serverOn(t, machine, 1, 1)
			holder := submit(first, "holder", workers(1, holdDevices, gpus(1)))
			before := holder.AwaitRunning(1)
			first.Kill()
			waiter := submit(second, "waiter", workers(1, holdDevices, gpus(1)))
			awaitReason(waiter, "another server's job")

			first.Start()
			untouched(t, holder.AwaitRunning(1), before)
			must.Equal(t, "what the restarted server takes for another's", otherServers(t, first), []*client.OtherServer{nil})
			first.Kill()
			must.Equal(t, "the waiter's devices meanwhile", waiter.File("devices"), "")
			end(t, first, holder)
			must.Equal(t, "the freed GPU", devicesOf(t, waiter, 1), []string{"0"})
		})
	}
}

func TestARetryMovesIfItsGPUWasTakenWhileItsServerWasDown(t *testing.T) {
	t.Parallel()
	machine := harness.NewFakeGPUs(t, 2)
	first := serverOn(t, machine, 1, 2)
	job := submit(first, "job", workers(1, holdDevices, gpus(1), retries(1)))
	job.AwaitRunning(1)
	lost := devicesOf(t, job, 1)[0]
	first.Kill()
	job.Touch("fail")
	submit(serverOn(t, machine, 1, 1, "CUDA_VISIBLE_DEVICES="+lost), "taker", workers(1, holdDevices, gpus(1))).AwaitRunning(1)

	first.Start()
	differs(t, "the retry's device", devicesOf(t, job, 2)[1], lost)
	must.Equal(t, "retries", harness.RetriesSpent(job.AwaitRunning(1)), 1)
}

func TestGangsOfTwoServersTakeTurnsAtAMachine(t *testing.T) {
	t.Parallel()
	machine := harness.NewFakeGPUs(t, 4)
	servers := []*harness.Server{serverOn(t, machine, 1, 4), serverOn(t, machine, 2, 2)}
	blocker := submit(serverOn(t, machine, 1, 4), "blocker", workers(1, holdDevices, gpus(1)))
	blocker.AwaitRunning(1)
	gangs := []*harness.Job{
		submit(servers[0], "gang", workers(4, holdDevices, gpus(1), pytorch)),
		submit(servers[1], "gang", workers(2, holdDevices, gpus(2), gangAllocation)),
	}
	for _, gang := range gangs {
		awaitReason(gang, "its tasks start together", "another server's job")
	}
	submit(servers[0], "small", workers(1, "true", gpus(3))).AwaitExit(0) // The waiting gangs hold nothing.

	blocker.Touch("done")
	must.Eventually(t, "a gang to start", func() bool { return gangs[0].File("devices")+gangs[1].File("devices") != "" })
	if gangs[0].File("devices") == "" {
		slices.Reverse(gangs)
	}
	awaitReason(gangs[1], "another server's job")
	for _, gang := range gangs {
		must.Eventually(t, "the gang's turn", func() bool { return len(devicesOf(t, gang, 1)) == 4 })
		gang.Touch("done")
		must.Equal(t, "restarts", gang.AwaitExit(0).Status.RestartCount, 0)
	}
}

func TestDeclaredGPUsAreEachServersOwn(t *testing.T) {
	t.Parallel()
	none := harness.NewFakeGPUs(t, 0)
	for range 2 {
		must.Equal(t, "devices", devicesOf(t, submit(serverOn(t, none, 1, 1), "job", workers(1, holdDevices, gpus(1))), 1), []string{"0"})
	}
}

// shellOf is a shell of another Unix user, with a home of their own and a strict umask.
func shellOf(t *testing.T, name string, machine harness.FakeGPUs) *harness.Sandbox {
	account := must.Get(user.Lookup(name))(t)
	home := harness.PublicDir(t)
	must.Succeed(t, os.Chmod(home, 0o777))
	shell := with(harness.NewSandbox(t), machine.Path, "HOME="+home, "TMPDIR="+home, "XDG_STATE_HOME="+home, "USER="+name)
	binary := filepath.Join(home, "program")
	must.Succeed(t, os.WriteFile(binary, must.Get(os.ReadFile(shell.Binary))(t), 0o755))
	shell.Binary = shell.WriteFile("as-user", fmt.Sprintf(`
		#!/bin/sh
		umask 077; exec setpriv --reuid %s --regid %s --clear-groups %s "$@"`, account.Uid, account.Gid, binary))
	shell.Dir = home
	return shell
}

func TestTwoUnixUsersGetDifferentGPUs(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can run commands as two other Unix users")
	}
	machine := harness.NewFakeGPUs(t, 2)
	first, second := shellOf(t, "daemon", machine), shellOf(t, "nobody", machine)
	t.Parallel() // Only now, since a fork by another test could keep the new binaries open for writing.
	const show = "echo $CUDA_VISIBLE_DEVICES"
	first.Output("submit", "--name", "holder", "--gpus", "1", "--", "sleep 600")
	first.Output("wait", "holder", "--for", "running")
	must.Equal(t, "the second user's device", second.Output("run", "--gpus", "1", "--", show), "1\n")

	waiter := second.Spawn("run", "--gpus", "2", "--", show)
	waiter.AwaitOutput("GPU 0 of 127.0.0.1 is held by another server's job (user daemon, pid ")
	first.Output("stop", "holder")
	must.Equal(t, "once both are free", waiter.Wait().Stdout, "0,1\n")
}

func TestTwoRootsOnOneHadoopGiveNoGPUTwice(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, harness.Hadoop, harness.Options{GPUs: true})
	held := map[string]framework.GPUSet{}
	for _, task := range submit(first, "holder", workers(3, holdDevices, gpus(3))).AwaitRunning(3) {
		held[*task.Host] = *task.GPUs
	}
	// This root's ledger is empty, so it first tries the GPUs that the other chose first.
	job := submit(harness.Start(t, harness.Hadoop, harness.Options{}), "late", workers(1, holdDevices, gpus(1)))
	tasks := job.AwaitRunning(1)
	must.Equal(t, "it shares a GPU", held[*tasks[0].Host].Overlaps(*tasks[0].GPUs), false)
	must.Equal(t, "retries", harness.RetriesSpent(tasks), 0)
}

func TestAWaitingGangKeepsNoGPUWhenAnotherServerTakesTheRest(t *testing.T) {
	t.Parallel()
	machine := harness.NewFakeGPUs(t, 2)
	first, second := serverOn(t, machine, 1, 2), serverOn(t, machine, 1, 2)
	own := submit(first, "own", workers(1, holdDevices, gpus(1)))
	own.AwaitRunning(1)
	gang := submit(first, "gang", workers(2, holdDevices, gpus(1), gangAllocation))
	awaitReason(gang, "only 1 of the 2 have room")

	// While its server is down, its own job's GPU goes to the other server.
	first.Kill()
	own.Touch("done")
	taker := submit(second, "taker", workers(1, holdDevices, gpus(1)))
	taker.AwaitRunning(1)
	first.Start()
	awaitReason(gang, "another server's job")
	submit(second, "later", workers(1, "true", gpus(1))).AwaitExit(0)
	taker.Touch("done")
	must.Equal(t, "retries", harness.RetriesSpent(gang.AwaitRunning(2)), 0)
}

func TestAPersonalTokensTaskHoldsItsGPUAsItsUser(t *testing.T) {
	machine := harness.NewFakeGPUs(t, 1)
	shared := startSharedMachine(t, harness.Options{Env: []string{machine.Path}, Flags: []string{"--nodes", "1", "--node-gpus", "1"}})
	alice := shared.addUser()
	holder := alice.put("holder", workers(1, "sleep 600", gpus(1)))
	holder.AwaitRunning(1)
	shared.Kill()
	waiter := submit(serverOn(t, machine, 1, 1), "waiter", workers(1, "true", gpus(1)))
	awaitReason(waiter, "another server's job (user "+alice.name+",")
	shared.Start()
	holder.Stop()
	waiter.AwaitExit(0)
}
