package doctor

import (
	"strconv"
	"strings"

	"github.com/heddle/heddle/yarn"
)

// site returns one of Hadoop's settings, or "" if it has its default.
type site func(key string) string

func (s site) flag(key string, standard bool) bool {
	if value, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(s(key)))); err == nil {
		return value
	}
	return standard
}

func (s site) number(key string, standard float64) float64 {
	if value, err := strconv.ParseFloat(strings.TrimSpace(s(key)), 64); err == nil {
		return value
	}
	return standard
}

func (e *checker) judgeSite(s site, scheduler yarn.SchedulerType) {
	e.judgeSubmission(s)
	e.judgeVirtualMemory(s)
	e.judgeRecovery(s)
	e.judgeAttempts(s)
	e.judgeLaunchSpeed(s, scheduler)
}

func (e *checker) judgeSubmission(s site) {
	const restKey, maxKey = "yarn.webapp.enable-rest-app-submissions", "yarn.scheduler.maximum-allocation-mb"
	switch largest := s.number(maxKey, 8192); {
	case !s.flag(restKey, true):
		e.fail("submission", "the ResourceManager refuses submissions over REST, which is how Heddle makes them").fix("Set %s=true.", restKey)
	case largest < float64(masterMemoryMB()):
		e.warn("submission", "no container may exceed %.0f MB, and an ApplicationMaster asks for %d by default", largest, masterMemoryMB()).
			fix("Raise %s, or lower amResource.memoryMB in descriptors.", maxKey)
	default:
		e.ok("submission", "submissions over REST are allowed, with containers of up to %.0f MB", largest)
	}
}

func (e *checker) judgeVirtualMemory(s site) {
	const checkKey = "yarn.nodemanager.vmem-check-enabled"
	// While memory is "enforced", the NodeManager leaves it to cgroups and polls nothing.
	if !s.flag(checkKey, true) || s.flag("yarn.nodemanager.resource.memory.enforced", true) {
		e.ok("virtual-memory", "containers are not killed for their virtual memory")
		return
	}
	e.warn("virtual-memory", "a container is killed (-103) once it maps %g times its memory, which CUDA does at once", s.number("yarn.nodemanager.vmem-pmem-ratio", 2.1)).
		fix("Set %s=false on the NodeManagers.", checkKey)
}

func (e *checker) judgeRecovery(s site) {
	const key, keepKey = "yarn.resourcemanager.recovery.enabled", "yarn.resourcemanager.work-preserving-recovery.enabled"
	switch {
	case !s.flag(key, false):
		e.warn("rm-recovery", "a restart of the ResourceManager kills every running task").fix("Set %s=true, with a yarn.resourcemanager.store.class.", key)
	case !s.flag(keepKey, true):
		e.warn("rm-recovery", "applications survive a restart of the ResourceManager, but their containers do not").fix("Set %s=true.", keepKey)
	default:
		e.ok("rm-recovery", "tasks survive a restart of the ResourceManager")
	}
}

func (e *checker) judgeAttempts(s site) {
	key := "yarn.resourcemanager.am.global.max-attempts"
	if s.number(key, 0) == 0 {
		key = "yarn.resourcemanager.am.max-attempts"
	}
	if limit, wanted := int(s.number(key, 2)), e.Config.Service.AMMaxAttempts; limit < wanted {
		e.warn("am-attempts", "YARN caps an ApplicationMaster's attempts at %d, and Heddle asks for %d; after the last, its tasks die too", limit, wanted).
			fix("Set %s to at least %d.", key, wanted)
	} else {
		e.ok("am-attempts", "an ApplicationMaster may have %d attempts", limit)
	}
}

func (e *checker) judgeLaunchSpeed(s site, scheduler yarn.SchedulerType) {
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
		e.warn(check, "a node is granted one container a heartbeat, so eight tasks on one node wait %g s", 8*heartbeat/1000).fix("Set %s=true.", single)
	}
	if heartbeat > 1000 {
		e.warn(check, "nodes report only every %g ms, and each step of a launch waits for a report", heartbeat).fix("Set %s to 1000 or less.", heartbeatKey)
	} else if single == "" {
		e.ok(check, "nodes report every %g ms, and nothing known limits them to one container each time", heartbeat)
	}
}
