package executor

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/protocol/jobenv"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/executortest"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func variables(t *testing.T, c *executortest.Container, run int, spec protocol.Spec) environment {
	t.Helper()
	spec.EntryPoint = "env -0"
	return unpackEnvironment(succeed(t, c, run, spec))
}

func TestVariables(t *testing.T) {
	t.Parallel()
	const hostile = "\" $(id) `id`\n{\"a\":{\"b\":1}} <LOG_DIR> é"
	c := start(t, "INHERITED=caf\xe9", "CUDA_VISIBLE_DEVICES=7")
	outputDir, workingDir := filepath.Join(t.TempDir(), "a", "b"), t.TempDir()
	env := variables(t, c, 0, protocol.Spec{
		Runtime: framework.PyTorch, OutputDir: outputDir, WorkingDir: workingDir, Grace: longGrace,
		Env: map[string]string{"V": hostile, "CONTAINER_IP": "127.9.0.11", "MASTER_ADDR": "127.9.0.12", "NCCL_SOCKET_IFNAME": "ib0"},
	})
	for name, want := range map[string]string{
		"V": hostile, "INHERITED": "caf\xe9", "PWD": workingDir, "HEDDLE_CONTAINER_DIR": c.Dir,
		"LAUNCHER_LOG_DIR": c.LogDir, "HEDDLE_OUTPUT_DIR": outputDir,
		"CUDA_VISIBLE_DEVICES": "", "CUDA_DEVICE_ORDER": "PCI_BUS_ID", "PYTHONUNBUFFERED": "1",
		"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "ib0", "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "600",
	} {
		if got, ok := env[name]; !ok || got != want {
			t.Errorf("%s = %q (set: %v), want %q", name, got, ok, want)
		}
	}
	for _, name := range append(privateVariables, "GOMAXPROCS") {
		must.Equal(t, name, env[name], "")
	}
	must.Get(os.Stat(outputDir))(t)

	env = variables(t, c, 1, protocol.Spec{Env: map[string]string{"PYTHONUNBUFFERED": ""}})
	must.Equal(t, "the user's PYTHONUNBUFFERED", env["PYTHONUNBUFFERED"], "")
	must.Equal(t, "GLOO_SOCKET_IFNAME without a runtime", env["GLOO_SOCKET_IFNAME"], "")
}

func TestTheCallersVariablesReplaceTheNodes(t *testing.T) {
	t.Parallel()
	c := start(t, "SERVERS_OWN=1", "HOME="+t.TempDir())
	home := t.TempDir()
	caller := "PATH=" + os.Getenv("PATH") + "\x00HOME=" + home + "\x00odd name=caf\xe9\x00OMP_NUM_THREADS=7\x00BOTH=caller's\x00CONTAINER_ID=other\x00"
	sealed, key := jobenv.Seal([]byte(caller), "token")
	hash := fmt.Sprintf("%x", sha256.Sum256(sealed))
	write(t, filepath.Join(c.Service.Uploads, hash), string(sealed))
	job := framework.Descriptor{Caller: &framework.Caller{Env: hash, Key: &framework.Secret{Value: key}}}
	must.Succeed(t, jobKey.SealJob(&job, nil))
	env := variables(t, c, 0, protocol.Spec{
		CallerEnv: hash, CallerKey: *job.Caller.Key, JobKey: jobKey, Defaults: []string{"OMP_NUM_THREADS", "PET_MAX_RESTARTS"},
		Env: map[string]string{"BOTH": "descriptor's", "OMP_NUM_THREADS": "1", "PET_MAX_RESTARTS": "0"},
	})
	for name, want := range map[string]string{
		"SERVERS_OWN": "", "HOME": home, "odd name": "caf\xe9", "BOTH": "descriptor's", "CONTAINER_ID": executortest.ContainerID,
		"OMP_NUM_THREADS": "7", "PET_MAX_RESTARTS": "0", protocol.DefaultsVariable: "PET_MAX_RESTARTS,PYTHONFAULTHANDLER,PYTHONUNBUFFERED",
	} {
		must.Equal(t, name, env[name], want)
	}

	c.Run(1, protocol.Spec{EntryPoint: "true", CallerEnv: strings.Repeat("0", 64), CallerKey: *job.Caller.Key, JobKey: jobKey})
	must.Equal(t, "cause when the upload has been replaced", c.AwaitExit(1).Cause, protocol.SetupFailed)
}

func TestHomeCanBeWritten(t *testing.T) {
	t.Parallel()
	account := must.Get(user.Current())(t)
	admins := t.TempDir()
	for name, test := range map[string]struct{ inherited, user, want string }{
		"from YARN under a shared account": {"/home/", "someone-else", ".heddle-task/home"},
		"missing":                          {"/no/such/home", "someone-else", ".heddle-task/home"},
		"from YARN under the user's own":   {"/home/", account.Username, account.HomeDir},
		"chosen by the admin":              {admins, "someone-else", admins},
	} {
		t.Run(name, func(t *testing.T) {
			home := succeed(t, start(t, "HOME="+test.inherited), 0, protocol.Spec{User: test.user, EntryPoint: `test -w "$HOME" && printf %s "$HOME"`})
			if !strings.HasSuffix(home, test.want) {
				t.Errorf("HOME is %q, want %q", home, test.want)
			}
		})
	}
}

func TestSecretIsKeptFromTheCommandAndTheLogs(t *testing.T) {
	t.Parallel()
	c := start(t)
	seen := succeed(t, c, 0, protocol.Spec{
		Env:        map[string]string{"PASSWORD": "the user's password"},
		EntryPoint: `env; cat /proc/$PPID/{cmdline,environ}; find . -type f -exec cat {} +`,
	})
	must.Contain(t, seen, "for the command", "the user's password")
	c.Order(protocol.Order{Want: protocol.Quit})
	c.Wait()
	log, secret := c.Log("executor.log"), executortest.Secret
	for _, form := range []string{string(secret), hex.EncodeToString(secret), base64.RawStdEncoding.EncodeToString(secret)} {
		must.Equal(t, "the secret is shown", strings.Contains(seen+log, form), false)
	}
	must.Equal(t, "a variable is in the executor's log", strings.Contains(log, "password"), false)
}

func TestCommandInheritsNothingElse(t *testing.T) {
	t.Parallel()
	// Signals above 31 are left out: the C library ignores its own in what make starts.
	const ignored = `echo $((0x$(sed -n 's/^SigIgn:\t//p' /proc/self/status) & 0x7fffffff))`
	oneReal := harness.NewFakeGPUs(t, 1).Path
	got := succeed(t, start(t, oneReal), 0, protocol.Spec{GPUs: 3, EntryPoint: "ls -v /proc/$$/fd; cat; " + ignored})
	must.Equal(t, "descriptors with the real GPU's lock, input and ignored signals", got, "0\n1\n2\n100\n101\n0\n")
}

func TestVisibleDevices(t *testing.T) {
	t.Parallel()
	plugin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"totalGpuDevices":[{"index":0},{"index":1},{"index":2},{"index":3}],"assignedGpuDevices":[
			{"index":0,"containerId":"other"},{"index":1,"containerId":%[1]q},{"index":3,"containerId":%[1]q}]}`, executortest.ContainerID)
	}))
	defer plugin.Close()
	_, port, _ := net.SplitHostPort(plugin.Listener.Addr().String())
	for name, test := range map[string]struct {
		env            []string
		want, isolated string
	}{
		"counted only":          {want: "0,2"},
		"a virtual node":        {env: []string{"HEDDLE_NODE_DEVICES=4,5,6,7"}, want: "4,6"},
		"beyond the hardware":   {env: []string{"HEDDLE_NODE_DEVICES=3"}, want: "3"},
		"no hardware left over": {env: []string{"HEDDLE_NODE_DEVICES="}, want: ""},
		"the GPU plugin":        {env: []string{"NM_HOST=127.0.0.1", "NM_HTTP_PORT=" + port}, want: "0,1", isolated: "1,3"},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, test.env...)
			env := variables(t, c, 0, protocol.Spec{GPUs: framework.GPUsOf(0, 2)})
			must.Equal(t, "CUDA_VISIBLE_DEVICES", env["CUDA_VISIBLE_DEVICES"], test.want)
			isolated := ""
			if gpus := c.AwaitPhase(0, protocol.Exited).IsolatedGPUs; gpus != nil {
				isolated = gpus.String()
				must.Equal(t, "CONTAINER_GPUS", env["CONTAINER_GPUS"], "10")
			}
			must.Equal(t, "isolated GPUs", isolated, test.isolated)
		})
	}
}

func TestRealNodeManagerWithoutThePluginIsolatesNothing(t *testing.T) {
	t.Setenv("NM_HOST", rig.Shared(t).NodeHosts()[0])
	t.Setenv("NM_HTTP_PORT", "8042")
	chosen := must.Get((&container{id: executortest.ContainerID}).askGPUPlugin(t.Context(), &protocol.Spec{}))(t)
	must.Equal(t, "isolated GPUs", len(chosen), 0)
}

func TestTopologyIsReportedWhenAsked(t *testing.T) {
	t.Parallel()
	tool := write(t, filepath.Join(t.TempDir(), "nvidia-smi"), "#!/bin/sh\nprintf '\\tGPU0 %s\\n' \"$*\"")
	c := start(t, "PATH="+filepath.Dir(tool))
	c.Order(protocol.Order{Want: protocol.Prepare, Spec: &protocol.Spec{ReportTopology: true}})
	must.Equal(t, "topology", c.AwaitPhase(0, protocol.Prepared).Topology, "\tGPU0 topo -m")
}

func TestPeerInterface(t *testing.T) {
	must.Equal(t, "all on loopback", peerInterface("127.0.1.1", "127.0.0.1"), "lo")
	must.Equal(t, "nothing known", peerInterface("", ""), "")
	interfaces := must.Get(net.Interfaces())(t)
	for _, own := range interfaces {
		addresses := must.Get(own.Addrs())(t)
		for _, address := range addresses {
			if ip := address.(*net.IPNet).IP; ip.IsGlobalUnicast() && ip.To4() != nil && own.Flags&net.FlagUp != 0 {
				must.Equal(t, "the holder of "+ip.String(), peerInterface(ip.String(), "127.0.0.1"), own.Name)
				must.Equal(t, "the route to "+ip.String(), peerInterface("127.0.1.1", ip.String()), own.Name)
			}
		}
	}
}

func TestCompatParsesTwice(t *testing.T) {
	t.Parallel()
	c := start(t)
	for run, test := range []struct{ entryPoint, want string }{
		{`echo '$V'`, "outer\n"},
		{`V=inner; echo $V \$V`, "outer inner\n"},
		{`printf '%s\n' \"a  b\"`, "a  b\n"},
		{`echo first; echo last >file`, "first\nlast\n"},
		{`echo {{V}} <LOG_DIR>`, "outer " + c.LogDir + "\n"},
		{"source /dev/null && echo yaml block\n", "yaml block\n"},
	} {
		got := succeed(t, c, run, protocol.Spec{Compat: true, EntryPoint: test.entryPoint, Env: map[string]string{"V": "outer"}})
		must.Equal(t, test.entryPoint, got, test.want)
	}
	must.Equal(t, "parsed once", succeed(t, c, 10, protocol.Spec{EntryPoint: `echo '$V' {{V}}`}), "$V {{V}}\n")
}

func TestImpossibleCommands(t *testing.T) {
	t.Parallel()
	c := start(t)
	for run, test := range []struct {
		spec    protocol.Spec
		cause   protocol.Cause
		message string
	}{
		{protocol.Spec{EntryPoint: "true", WorkingDir: "nowhere"}, protocol.BadSpec, "nowhere"},
		{protocol.Spec{EntryPoint: "true", WorkingDir: "container_tokens"}, protocol.BadSpec, "not a folder"},
		{protocol.Spec{EntryPoint: strings.Repeat(":;", 2<<20)}, protocol.BadSpec, "too long"},
		{protocol.Spec{EntryPoint: "true", Env: map[string]string{"V": "\x00"}}, protocol.BadSpec, "NUL"},
		{protocol.Spec{EntryPoint: "true", OutputDir: "/dev/null/out"}, protocol.SetupFailed, "output folder"},
	} {
		c.Run(run, test.spec)
		exit := c.AwaitExit(run)
		must.Equal(t, "cause", exit.Cause, test.cause)
		must.Contain(t, exit.Message, test.message)
	}
}

func TestPorts(t *testing.T) {
	t.Parallel()
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	spec := protocol.Spec{EntryPoint: "true", Ports: framework.PortsOf(listener.Addr().(*net.TCPAddr).Port)}
	c := start(t)
	c.Run(0, spec)
	exit := c.AwaitExit(0)
	must.Equal(t, "cause", exit.Cause, protocol.PortsTaken)
	must.Equal(t, "ports", exit.Ports.String(), spec.Ports.String())

	// The side that closes first is left in TIME_WAIT.
	client := must.Get(net.Dial("tcp", listener.Addr().String()))(t)
	served := must.Get(listener.Accept())(t)
	served.Close()
	must.Get(io.ReadAll(client))(t)
	client.Close()
	listener.Close()
	// A process that another test is forking holds the listener for a moment.
	must.Eventually(t, "a free port", func() bool { return checkPorts(spec.Ports) == nil })
	c.Order(protocol.Order{Run: 1, Want: protocol.Prepare, Spec: &spec})
	c.AwaitPhase(1, protocol.Prepared)

	thief := must.Get(net.Listen("tcp", listener.Addr().String()))(t)
	defer thief.Close()
	c.Run(1, spec)
	must.Equal(t, "cause when taken at the barrier", c.AwaitExit(1).Cause, protocol.PortsTaken)
}

func TestPeersAreThereFirstAndKeptCurrent(t *testing.T) {
	t.Parallel()
	c := start(t)
	peers := protocol.Peers{Tasks: []protocol.Peer{
		{Role: "worker", Rank: new(0), Host: "n2", GPUs: []int{0, 1}, Ports: map[string][]int{"http": {80}}},
		{Role: "worker", Index: 1, Rank: new(1), Host: "n1"},
		{Role: "worker", Index: 2, Rank: new(2), Host: "n2", GPUs: []int{3}},
		{Role: "tensorboard", Host: "n3"},
	}}
	c.SetPeers(peers)
	spec := protocol.Spec{EntryPoint: `cp $HEDDLE_PEERS_FILE first.json; cat $HEDDLE_HOST_FILE
		until grep -q n9 $HEDDLE_HOST_FILE; do sleep 0.01; done`}
	c.Run(0, spec)
	c.AwaitLog("stdout", "n1")
	must.Equal(t, "hosts", c.Log("stdout"), "n2 slots=3\nn1 slots=1\n")
	text := must.Get(os.ReadFile(filepath.Join(c.Dir, "first.json")))(t)
	var got protocol.Peers
	must.Succeed(t, json.Unmarshal(text, &got))
	peers.Version = peers.Files().Version
	must.Equal(t, "peers", got, peers)

	c.SetPeers(protocol.Peers{Tasks: []protocol.Peer{{Host: "n9"}}})
	succeed(t, c, 0, spec)
}
