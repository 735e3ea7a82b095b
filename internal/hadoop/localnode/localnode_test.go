package localnode

import (
	"context"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

type values = map[string]string

func settingsOf(site values) Settings { return func(key string) string { return site[key] } }

// startNode serves a NodeManager's pages by HTTPS, and returns the configuration of an AM there.
func startNode(t *testing.T, page http.HandlerFunc) protocol.MasterConfig {
	node := httptest.NewTLSServer(page)
	t.Cleanup(node.Close)
	host, port, _ := net.SplitHostPort(node.Listener.Addr().String())
	t.Setenv("NM_HOST", host)
	t.Setenv("NM_HTTP_PORT", port)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: node.Certificate().Raw})
	return protocol.MasterConfig{
		ResourceManagers: []string{"https://rm:8090"}, Schedulers: []string{"rm:8030"}, Hadoop: protocol.Hadoop{Certificates: string(certificate)},
	}
}

func TestThePluginIsAskedWithTheClustersSchemeAndTheUser(t *testing.T) {
	config := startNode(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("user.name") != "alice" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `{"totalGpuDevices":[{"index":1,"minorNumber":3}],"assignedGpuDevices":[{"index":1,"containerId":"c"}]}`)
	})
	must.Equal(t, "the devices", must.Get(GPUDevices(t.Context(), config.NodeWeb(), "alice"))(t), []yarn.GPUDevice{{Index: 1, Minor: 3, ContainerID: "c"}})
}

func TestProxyAddresses(t *testing.T) {
	const schedulerKey, shown = "yarn.resourcemanager.scheduler.address", "127.0.0.1:9"
	config := startNode(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"property":{"value":"0.0.0.0:9"}}`) })
	for name, test := range map[string]struct {
		site values
		want []string
	}{
		"no settings":          {nil, []string{"127.0.0.1:8049", shown}},
		"an address":           {values{proxyAddressKey: "localhost:7"}, []string{"localhost:7", shown}},
		"an unknown variable":  {values{proxyAddressKey: "${host}:7"}, []string{"127.0.0.1:7", shown}},
		"named as a scheduler": {values{schedulerKey: "localhost:7"}, []string{"127.0.0.1:8049", "localhost:7", shown}},
		"the RM's scheduler":   {values{schedulerKey: "alias:8030"}, []string{"127.0.0.1:8049", shown}},
	} {
		must.Equal(t, name, slices.Collect(settingsOf(test.site).Proxy(config).Addresses(t.Context())), test.want)
	}
}

// recorder is a Master that keeps the last launch's mounts, and ends a container with the given diagnostics.
type recorder struct {
	yarn.Master
	tmpfs, diagnostics string
}

func (r *recorder) StartContainer(_ context.Context, _ yarn.Container, launch yarn.LaunchContext) error {
	r.tmpfs = launch.Env[protocol.DockerTmpfsVariable]
	return nil
}

func (r *recorder) Allocate(context.Context, yarn.AllocateRequest) (yarn.AllocateResponse, error) {
	return yarn.AllocateResponse{Completed: []yarn.ContainerStatus{{Diagnostics: r.diagnostics}}}, nil
}

func TestDockerContainersGetALargeShm(t *testing.T) {
	const runtime, tmpfs, mounts = protocol.RuntimeTypeVariable, protocol.DockerTmpfsVariable, protocol.DockerMountsVariable
	for name, test := range map[string]struct {
		site, env         values
		diagnostics, want string
	}{
		"no Docker":            {},
		"the job's choice":     {env: values{runtime: "docker"}, want: "/dev/shm"},
		"the node's default":   {site: values{runtimeKey + "type": "docker"}, want: "/dev/shm"},
		"only an image":        {env: values{dockerImageVariable: "pytorch"}, want: "/dev/shm"},
		"another runtime":      {site: values{runtimeKey + "type": "docker"}, env: values{runtime: "runc"}},
		"beside other mounts":  {env: values{runtime: "docker", tmpfs: "/run", mounts: "/dev/shm:/host:ro"}, want: "/run,/dev/shm"},
		"the job's own tmpfs":  {env: values{runtime: "docker", tmpfs: "/dev/shm/"}, want: "/dev/shm/"},
		"the job's own mount":  {env: values{runtime: "docker", mounts: "/a:/a,/big:/dev/shm:rw"}},
		"the admin's mount":    {site: values{runtimeKey + "docker.default-rw-mounts": "/a:/a, /dev/shm:/dev/shm"}, env: values{runtime: "docker"}},
		"one that Docker told": {env: values{runtime: "docker"}, diagnostics: "docker: Error response from daemon: Duplicate mount point: /dev/shm."},
	} {
		below := &recorder{diagnostics: test.diagnostics}
		master := settingsOf(test.site).WithLargeShm(below)
		must.Get(master.Allocate(t.Context(), yarn.AllocateRequest{}))(t)
		must.Succeed(t, master.StartContainer(t.Context(), yarn.Container{}, yarn.LaunchContext{Env: test.env}))
		must.Equal(t, name, below.tmpfs, test.want)
	}
}

func TestLogsStayWithinTheNodesLimit(t *testing.T) {
	limits := func(site values) []int64 {
		return []int64{settingsOf(site).LogLimit(0), settingsOf(site).LogLimit(100), settingsOf(site).LogLimit(1 << 30)}
	}
	must.Equal(t, "with no monitor", limits(nil), []int64{0, 100, 1 << 30})
	must.Equal(t, "with its defaults", limits(values{logMonitorKey + "enable": "true"}), []int64{333333333, 100, 333333333})
	must.Equal(t, "with a total", limits(values{logMonitorKey + "enable": "true", logMonitorKey + "total-size-limit-bytes": "900"}), []int64{300, 100, 300})
}
