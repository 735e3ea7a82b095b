package doctor

import (
	"testing"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/test/support/must"
)

func TestSettingsOfContainers(t *testing.T) {
	found := findings{}
	c := &checker{Options{Config: configs.Default()}, found.add}
	c.checkContainers(func(string) string { return "" })
	must.Equal(t, "findings on Hadoop's defaults", len(found), 0)

	c.checkContainers(func(key string) string {
		return map[string]string{
			"yarn.nodemanager.runtime.linux.allowed-runtimes":                 "default,docker",
			"yarn.nodemanager.runtime.linux.docker.default-container-network": "bridge",
			"yarn.nodemanager.container-log-monitor.enable":                   "true",
			"yarn.federation.enabled":                                         "true",
		}[key]
	})
	found.expect(t, map[string]string{"docker": "warning network=host", "log-size": "note 317 MB", "federation": "note sub-cluster"})
}
