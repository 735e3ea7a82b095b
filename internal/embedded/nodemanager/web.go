package nodemanager

import (
	"net/http"

	"github.com/heddle/heddle/internal/embedded/rest"
)

// Handler serves the node's part of Hadoop's REST API. Logs and diagnostics need the secret.
func (m *Manager) Handler() http.Handler {
	const base = "GET /ws/v1/node"
	logList := rest.Guard(m.config.Secret, rest.Handler(m.serveLogList))
	logText := rest.Guard(m.config.Secret, http.HandlerFunc(m.serveLog))

	mux := http.NewServeMux()
	mux.Handle("/", rest.Handler(rest.NoRoute))
	mux.Handle(base, rest.Handler(m.serveInfo))
	mux.Handle(base+"/info", rest.Handler(m.serveInfo))
	mux.Handle(base+"/containers", rest.Handler(m.serveContainers))
	mux.Handle(base+"/containers/{container}", rest.Handler(m.serveContainer))
	mux.Handle(base+"/containers/{container}/logs", logList)
	mux.Handle(base+"/containers/{container}/logs/{file}", logText)
	mux.Handle(base+"/containerlogs/{container}/{file}", logText)
	// Hadoop answers so where its GPU plugin is off: the node does not pick devices.
	mux.Handle(base+"/resources/{name}", rest.Handler(func(*http.Request) (any, error) { return rest.Object{}, nil }))
	return mux
}

// LogURL is the address of the list of a container's logs.
func (n Node) LogURL(container string) string {
	return "http://" + n.Address() + "/ws/v1/node/containers/" + container + "/logs"
}

func (m *Manager) serveInfo(r *http.Request) (any, error) {
	health := m.Health()
	return rest.Object{"nodeInfo": rest.Object{
		"id":                             m.config.Address(),
		"nodeHostName":                   m.config.Host,
		"nodeHealthy":                    health.Problem == "",
		"healthReport":                   rest.Private(r, m.config.Secret, health.Problem),
		"lastNodeUpdateTime":             health.Checked.UnixMilli(),
		"nmStartupTime":                  m.started.UnixMilli(),
		"totalPmemAllocatedContainersMB": m.config.Capacity.MemoryMB,
		"totalVCoresAllocatedContainers": m.config.Capacity.VCores,
		"pmemCheckEnabled":               true,
		"vmemCheckEnabled":               false,
		"resourceTypes":                  "yarn.io/gpu, memory-mb (unit=Mi), vcores",
		"hadoopVersion":                  rest.HadoopVersion,
		"nodeManagerVersion":             rest.HadoopVersion,
	}}, nil
}

func (m *Manager) serveContainers(r *http.Request) (any, error) {
	var list []rest.Object
	for _, report := range m.Containers() {
		list = append(list, m.containerInfo(r, report))
	}
	return rest.Object{"containers": rest.List("container", list)}, nil
}

func (m *Manager) serveContainer(r *http.Request) (any, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.containers[r.PathValue("container")]
	if c == nil {
		return nil, rest.NotFound("container %q is not on this node", r.PathValue("container"))
	}
	return rest.Object{"container": m.containerInfo(r, c.report())}, nil
}

func (m *Manager) containerInfo(r *http.Request, report Report) rest.Object {
	state, exitCode, diagnostics := "RUNNING", ExitNotLaunched, ""
	if report.Exit != nil {
		state = "DONE"
		exitCode = report.Exit.ExitStatus
		diagnostics = rest.Private(r, m.config.Secret, report.Exit.Diagnostics)
	}
	return rest.Object{
		"id":                  report.ID,
		"state":               state,
		"exitCode":            exitCode,
		"diagnostics":         diagnostics,
		"user":                report.User,
		"totalMemoryNeededMB": report.Resource.MemoryMB,
		"totalVCoresNeeded":   report.Resource.VCores,
		"executionType":       "GUARANTEED",
		"containerLogsLink":   m.config.LogURL(report.ID),
		"nodeId":              m.config.Address(),
	}
}
