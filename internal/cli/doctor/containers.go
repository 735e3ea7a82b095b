package doctor

import (
	"strings"

	"github.com/heddle/heddle/internal/hadoop/localnode"
)

// checkContainers is silent about features that the cluster does not use.
func (c *checker) checkContainers(s site) {
	const networkKey = "yarn.nodemanager.runtime.linux.docker.default-container-network"
	if network := s(networkKey); strings.Contains(s("yarn.nodemanager.runtime.linux.allowed-runtimes"), "docker") && network != "" && network != "host" {
		c.warn("docker", "Docker containers join the network %s, where other tasks cannot reach their ports", network).
			fix("Set %s=host, or YARN_CONTAINER_RUNTIME_DOCKER_CONTAINER_NETWORK=host in each job's env.", networkKey)
	}
	wanted := c.Config.Master.LogLimitBytes
	if kept := localnode.Settings(s).LogLimit(wanted); kept != wanted {
		c.note("log-size", "the NodeManagers kill a container whose logs grow large, so tasks keep only %d MB of each stream", kept>>20).
			fix("To keep more, raise the limits of yarn.nodemanager.container-log-monitor.")
	}
	if s.flag("yarn.federation.enabled", false) {
		c.note("federation", "Heddle submits to this ResourceManager, and places tasks only on its nodes").fix("Run one server for each sub-cluster.")
	}
}
