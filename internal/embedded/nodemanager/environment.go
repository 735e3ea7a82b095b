package nodemanager

import (
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	containerVariable = "CONTAINER_ID"
	uuidsVariable     = "HEDDLE_NODE_GPU_UUIDS"
	devicesVariable   = "HEDDLE_NODE_DEVICES"
)

// environment lays the launch's variables over the server's, and the node's over both.
func (m *Manager) environment(id string, launch map[string]string) []string {
	inherited, own := serverVariables(), m.nodeVariables(id)
	maps.Copy(inherited, own)
	env := maps.Clone(inherited)
	for name, value := range launch {
		env[name] = expand(value, m.dirs.logs(id), func(name string) string { return inherited[name] })
	}
	maps.Copy(env, own)

	list := make([]string, 0, len(env))
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

// serverVariables leaves out the server's HEDDLE_* settings, which hold its secrets.
func serverVariables() map[string]string {
	env := map[string]string{}
	// A service manager may start the server with none of these.
	if account, err := user.Current(); err == nil {
		env["USER"] = account.Username
		env["LOGNAME"] = account.Username
		env["HOME"] = account.HomeDir
	}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); !strings.HasPrefix(name, "HEDDLE_") {
			env[name] = value
		}
	}
	return env
}

func (m *Manager) nodeVariables(id string) map[string]string {
	port := strconv.Itoa(m.config.Port)
	env := map[string]string{
		containerVariable:        id,
		"NM_HOST":                m.config.Host,
		"NM_PORT":                port,
		"NM_HTTP_PORT":           port,
		"PWD":                    m.dirs.work(id),
		"LOCAL_DIRS":             m.dirs.work(id),
		"LOG_DIRS":               m.dirs.logs(id),
		credentials.FileVariable: m.dirs.tokens(id),
	}
	if m.config.Devices != nil {
		var indexes, uuids []string
		for _, gpu := range m.config.Devices {
			indexes = append(indexes, strconv.Itoa(gpu.Index))
			uuids = append(uuids, string(gpu.Device()))
		}
		env[uuidsVariable] = strings.Join(uuids, ",")
		env[devicesVariable] = strings.Join(indexes, ",")
	}
	return env
}

var marker = lazy.Regexp(`<LOG_DIR>|<CPS>|\{\{[A-Za-z_]\w*\}\}`)

// expand replaces Hadoop's markers. Unlike Hadoop it leaves other braces alone.
func expand(text, logDir string, variable func(name string) string) string {
	return marker().ReplaceAllStringFunc(text, func(found string) string {
		switch found {
		case "<LOG_DIR>":
			return logDir
		case "<CPS>":
			return ":"
		}
		return variable(strings.Trim(found, "{}"))
	})
}

func memoryEnforced(env map[string]string) bool {
	enforced, err := strconv.ParseBool(env[protocol.MemoryEnforcedVariable])
	return enforced || err != nil
}
