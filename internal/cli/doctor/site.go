package doctor

import (
	"strconv"
	"strings"

	"github.com/heddle/heddle/yarn"
)

// site returns one of Hadoop's settings, or "" if it has its default.
type site func(key string) string

func (s site) flag(key string, byDefault bool) bool {
	if value, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(s(key)))); err == nil {
		return value
	}
	return byDefault
}

func (s site) number(key string, byDefault float64) float64 {
	if value, err := strconv.ParseFloat(strings.TrimSpace(s(key)), 64); err == nil {
		return value
	}
	return byDefault
}

func (c *checker) checkSite(s site, scheduler yarn.SchedulerType) {
	c.checkSubmission(s)
	c.checkVirtualMemory(s)
	c.checkRecovery(s)
	c.checkAttempts(s)
	c.checkLogRecovery(s)
	c.checkLaunchSpeed(s, scheduler)
	c.checkContainers(s)
	c.checkVisibility(s)
}

func (c *checker) checkSubmission(s site) {
	const restKey, maxKey = "yarn.webapp.enable-rest-app-submissions", "yarn.scheduler.maximum-allocation-mb"
	switch largest := s.number(maxKey, 8192); {
	case !s.flag(restKey, true):
		c.fail("submission", "the ResourceManager refuses submissions over REST, which is how Heddle makes them").fix("Set %s=true.", restKey)
	case largest < float64(masterMemoryMB()):
		c.warn("submission", "no container may exceed %.0f MB, and an ApplicationMaster asks for %d by default", largest, masterMemoryMB()).
			fix("Raise %s, or lower amResource.memoryMB in descriptors.", maxKey)
	default:
		c.ok("submission", "submissions over REST are allowed, with containers of up to %.0f MB", largest)
	}
}

func (c *checker) checkVirtualMemory(s site) {
	const checkKey = "yarn.nodemanager.vmem-check-enabled"
	// While memory is "enforced", the NodeManager leaves it to cgroups and polls nothing.
	if !s.flag(checkKey, true) || s.flag("yarn.nodemanager.resource.memory.enforced", true) {
		c.ok("virtual-memory", "containers are not killed for their virtual memory")
		return
	}
	c.warn("virtual-memory", "a container is killed (-103) once it maps %g times its memory, which CUDA does at once", s.number("yarn.nodemanager.vmem-pmem-ratio", 2.1)).
		fix("Set %s=false on the NodeManagers.", checkKey)
}

func (c *checker) checkRecovery(s site) {
	const key, keepKey = "yarn.resourcemanager.recovery.enabled", "yarn.resourcemanager.work-preserving-recovery.enabled"
	switch {
	case !s.flag(key, false):
		c.warn("rm-recovery", "a restart of the ResourceManager kills every running task").fix("Set %s=true, with a yarn.resourcemanager.store.class.", key)
	case !s.flag(keepKey, true):
		c.warn("rm-recovery", "applications survive a restart of the ResourceManager, but their containers do not").fix("Set %s=true.", keepKey)
	default:
		c.ok("rm-recovery", "tasks survive a restart of the ResourceManager")
	}
}

func (c *checker) checkAttempts(s site) {
	key := "yarn.resourcemanager.am.global.max-attempts"
	if s.number(key, 0) == 0 {
		key = "yarn.resourcemanager.am.max-attempts"
	}
	if limit, wanted := int(s.number(key, 2)), c.Config.Service.AMMaxAttempts; limit < wanted {
		c.warn("am-attempts", "YARN caps an ApplicationMaster's attempts at %d, and Heddle asks for %d; after the last, its tasks die too", limit, wanted).
			fix("Set %s to at least %d.", key, wanted)
	} else {
		c.ok("am-attempts", "an ApplicationMaster may have %d attempts", limit)
	}
}

func (c *checker) checkLaunchSpeed(s site, scheduler yarn.SchedulerType) {
	const (
		check        = "launch-speed"
		heartbeatKey = "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms"
		fairKey      = "yarn.scheduler.fair.assignmultiple"
		capacityKey  = "yarn.scheduler.capacity.per-node-heartbeat.multiple-assignments-enabled"
	)
	heartbeat, single := s.number(heartbeatKey, 1000), ""
	if scheduler == yarn.FairScheduler && !s.flag(fairKey, false) {
		single = fairKey
	} else if scheduler == yarn.CapacityScheduler && !s.flag(capacityKey, true) {
		single = capacityKey
	}
	if single != "" {
		c.warn(check, "a node is granted one container a heartbeat, so eight tasks on one node wait %g s", 8*heartbeat/1000).fix("Set %s=true.", single)
	}
	if heartbeat > 1000 {
		c.warn(check, "nodes report only every %g ms, and each step of a launch waits for a report", heartbeat).fix("Set %s to 1000 or less.", heartbeatKey)
	} else if single == "" {
		c.ok(check, "nodes report every %g ms, and nothing known limits them to one container each time", heartbeat)
	}
}
