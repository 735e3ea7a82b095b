package rig

import (
	"fmt"
	"maps"
	"strings"
)

// Heartbeats and the schedulers' assignment settings keep their defaults,
// because users' clusters do.

type settings = map[string]string

const (
	rmKey       = "yarn.resourcemanager."
	capacityKey = "yarn.scheduler.capacity."
)

// merged lets later settings override earlier ones.
func merged(layers ...settings) settings {
	all := settings{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

func (l *layout) coreSite() settings {
	core := settings{"hadoop.tmp.dir": l.path("tmp"), "fs.defaultFS": "hdfs://" + l.host(1) + ":8020"}
	if l.YARNOnly {
		core["fs.defaultFS"] = "file:///"
	}
	return merged(core, l.secureCore(), l.productionCore(), l.Settings)
}

func (l *layout) hdfsSite() settings {
	host := l.host(1)
	return merged(settings{
		"dfs.replication":           "1",
		"dfs.namenode.rpc-address":  host + ":8020",
		"dfs.namenode.http-address": host + ":9870",
		"dfs.datanode.hostname":     host,
		"dfs.datanode.address":      host + ":9866",
		"dfs.datanode.ipc.address":  host + ":9867",
		"dfs.datanode.http.address": host + ":9864",
		// The DataNode's connections come from 127.0.0.1, where it does not listen.
		"dfs.datanode.use.datanode.hostname":                   "true",
		"dfs.client.use.datanode.hostname":                     "true",
		"dfs.namenode.datanode.registration.ip-hostname-check": "false",
		// There is no DataNode to spare. If a busy one were passed over, a stripe would lack its parity.
		"dfs.namenode.redundancy.considerLoad": "false",
	}, l.secureHDFS(), l.productionHDFS(), l.Settings)
}

// dataNodeSite tells further DataNodes from the first. The NameNode knows them by port, since all call from one address.
func (l *layout) dataNodeSite(node int) settings {
	address := func(port int) string { return fmt.Sprintf("%s:%d", l.host(1), port+100*node) }
	return settings{
		"dfs.datanode.data.dir":     l.path(string(dataNode(node)), "data"),
		"dfs.datanode.address":      address(9866),
		"dfs.datanode.ipc.address":  address(9867),
		"dfs.datanode.http.address": address(9864),
	}
}

func (l *layout) yarnSite(jars string) settings {
	site := settings{
		rmKey + "hostname":                  l.host(1),
		rmKey + "scheduler.class":           yarnServer + "resourcemanager.scheduler.capacity.CapacityScheduler",
		rmKey + "am.max-attempts":           "10",
		rmKey + "connect.retry-interval.ms": "1000",

		"yarn.application.classpath":                         l.path("conf") + "," + jars,
		"yarn.scheduler.minimum-allocation-mb":               "128",
		"yarn.resource-types.memory-mb.increment-allocation": "128",
		"yarn.nodemanager.resource.memory-mb":                "16384",
		"yarn.nodemanager.resource.cpu-vcores":               "32",

		"yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",

		// Each test's server leaves its binary in the public cache under another URL.
		"yarn.nodemanager.localizer.cache.target-size-mb":      "256",
		"yarn.nodemanager.localizer.cache.cleanup.interval-ms": "10000",

		// By default all of a user's clusters share a folder in /tmp, and two that start at once collide there.
		"yarn.node-attribute.fs-store.root-dir": "file://" + l.path("node-attributes"),
	}
	if l.Scheduler == Fair {
		site[rmKey+"scheduler.class"] = yarnServer + "resourcemanager.scheduler.fair.FairScheduler"
		site["yarn.scheduler.fair.allocation.file"] = l.path("conf", allocationFile)
	}
	if l.Recovery {
		site[rmKey+"recovery.enabled"] = "true"
		site[rmKey+"fs.state-store.uri"] = "file://" + l.path("rmstore")
	}
	return merged(site, l.haSettings(), l.secureYARN(), l.productionYARN(), l.Settings)
}

func (l *layout) resourceManagers() int {
	if l.HA {
		return 2
	}
	return 1
}

func (l *layout) haSettings() settings {
	if !l.HA {
		return nil
	}
	ha := settings{
		rmKey + "ha.enabled":  "true",
		rmKey + "ha.rm-ids":   "rm1,rm2",
		rmKey + "cluster-id":  "rig",
		rmKey + "store.class": yarnServer + "resourcemanager.recovery.ZKRMStateStore",
		"hadoop.zk.address":   strings.Join(l.zooKeeperHosts(), ","),
	}
	for i := 1; i <= l.resourceManagers(); i++ {
		ha[fmt.Sprintf("%shostname.rm%d", rmKey, i)] = l.host(i)
		ha[fmt.Sprintf("%swebapp.address.rm%d", rmKey, i)] = l.host(i) + ":8088"
		ha[fmt.Sprintf("%swebapp.https.address.rm%d", rmKey, i)] = l.host(i) + ":8090"
	}
	return ha
}

// haIdentity is needed because each RM would find every address to be local.
func (l *layout) haIdentity(rm int) settings {
	if !l.HA {
		return nil
	}
	return settings{rmKey + "ha.id": fmt.Sprintf("rm%d", rm)}
}

func (l *layout) nodeSite(node int) settings {
	name := string(NodeManager(node))
	return merged(l.secureNode(l.host(10+node)), settings{
		"yarn.nodemanager.hostname":     l.host(10 + node),
		"yarn.nodemanager.address":      l.host(10+node) + ":8041",
		"yarn.nodemanager.local-dirs":   l.path(name, "local"),
		"yarn.nodemanager.log-dirs":     l.path(name, "logs"),
		"yarn.nodemanager.recovery.dir": l.path(name, "recovery"),
	})
}

func (l *layout) gpuSetting(key, value string) settings {
	if l.NoGPUs {
		return nil
	}
	return settings{key: value}
}

func (l *layout) capacityScheduler() settings {
	queues := settings{
		capacityKey + "root.queues":           "default",
		capacityKey + "root.default.capacity": "100",
		// With the default tenth, a small cluster runs few applications at once.
		capacityKey + "maximum-am-resource-percent": "0.5",
	}
	maps.Copy(queues, l.productionQueues())
	for key, value := range l.Settings {
		if strings.HasPrefix(key, capacityKey) {
			queues[key] = value
		}
	}
	return merged(l.gpuSetting(capacityKey+"resource-calculator", "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"), l.secureQueues(), queues)
}
