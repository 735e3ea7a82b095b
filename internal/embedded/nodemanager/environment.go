package nodemanager

import (
	"cmp"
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
	workVariable      = "LOCAL_DIRS"
	uuidsVariable     = "HEDDLE_NODE_GPU_UUIDS"
	devicesVariable   = "HEDDLE_NODE_DEVICES"
)

// environment lays the launch's variables over the server's, and the node's over both.
func (m *Manager) environment(id string, t *tenancy, launch map[string]string) []string {
	inherited, own := t.inherited(), m.nodeVariables(id, t)
	maps.Copy(inherited, own)
	env := maps.Clone(inherited)
	for name, value := range launch {
		env[name] = expand(value, t.logs, func(name string) string { return inherited[name] })
	}
	maps.Copy(env, own)

	list := make([]string, 0, len(env))
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

// publicVariables are the server's that a personal token's task inherits, with the two lists below.
// Proxies are not among them, since their URLs may hold passwords.
var publicVariables = []string{
	"PATH", "LD_LIBRARY_PATH", "CUDA_HOME", "JAVA_HOME", "HADOOP_HOME", "HADOOP_CONF_DIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "LANG", "LANGUAGE", "TZ",
}

// localeVariables are listed, since people pass anything through ssh under names that begin with LC_.
var localeVariables = []string{"LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME"}

var identityVariables = []string{"HOME", "USER", "LOGNAME", "SHELL"}

// inherited returns what a container gets of the server's environment.
func (t *tenancy) inherited() map[string]string {
	env := serverVariables()
	if t.personal {
		kept := slices.Concat(publicVariables, localeVariables, identityVariables)
		maps.DeleteFunc(env, func(name, _ string) bool { return !slices.Contains(kept, name) })
	}
	if t.account != nil {
		env["HOME"] = t.account.Home
		env["USER"] = t.account.Name
		env["LOGNAME"] = t.account.Name
		env["SHELL"] = cmp.Or(t.account.Shell, "/bin/sh")
	}
	return env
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

func (m *Manager) nodeVariables(id string, t *tenancy) map[string]string {
	port := strconv.Itoa(m.config.Port)
	env := map[string]string{
		containerVariable:        id,
		"NM_HOST":                m.config.Host,
		"NM_PORT":                port,
		"NM_HTTP_PORT":           port,
		"PWD":                    t.work,
		workVariable:             t.work,
		"LOG_DIRS":               t.logs,
		credentials.FileVariable: t.tokens,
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
