//go:build production

package production

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
	"github.com/heddle/heddle/yarn"
)

func TestWaitsAndQueuesAreToldAsYARNHasThem(t *testing.T) {
	settings := capacitySettings(map[string]string{
		"queue-mappings": "u:dave:narrow",
		"root.queues":    "default,narrow",

		"root.default.capacity":                    "50",
		"root.default.user-limit-factor":           "2",
		"root.default.maximum-am-resource-percent": "1",
		"root.narrow.capacity":                     "50",
		"root.narrow.maximum-am-resource-percent":  "0.03",
	})
	settings["yarn.scheduler.maximum-allocation-mb"] = "16384"
	cluster := rig.Start(t, rig.Options{Nodes: 2, Settings: settings})
	server := harness.Start(t, harness.Hadoop, harness.Options{Cluster: cluster})

	t.Run("a foreign application has the AMs' share", func(t *testing.T) {
		holder := "room for ApplicationMasters in queue root.narrow is held by erin's SPARK " + startForeign(t, cluster, "narrow", 1024)
		// Nothing has shown the mapping yet, so this one gets an application, which YARN holds back.
		inYARN := server.Submit("in-yarn", oneTask("dave", "default", 128))
		awaitWhy(t, server, inYARN, "not yet activated", "maximum-am-resource-percent", holder)
		inHeddle := server.Submit("in-heddle", oneTask("alice", "narrow", 128))
		awaitWhy(t, server, inHeddle, "maximum-am-resource-percent", holder)
		server.Output("delete", inYARN.Name, inHeddle.Name)
	})

	t.Run("a job's queue follows a mapping and a move", func(t *testing.T) {
		job := server.Submit("mapped", oneTask("dave", "default", 128))
		job.AwaitRunning(1)
		awaitQueue(t, server, "narrow", "default")
		move := servertest.Caller{URL: must.Get(cluster.ActiveRMURL(t.Context()))(t)}
		move.Do(t, http.MethodPut, "/ws/v1/cluster/apps/"+*job.Snapshot().Status.ApplicationID+"/queue?user.name=dave", `{"queue": "default"}`).Require(t, http.StatusOK)
		awaitQueue(t, server, "default", "narrow")
		job.Touch("end")
		job.AwaitExit(0)

		job.Put(harness.Descriptor(t, "version: 2\n"+strings.ReplaceAll(oneTask("dave", "default", 128), "\t", "")))
		job.Await("its second end", func(s client.Snapshot) bool {
			return s.Status.FrameworkVersion == 2 && s.Status.FrameworkCompletedTimestamp != nil
		})
		awaitQueue(t, server, "narrow", "default")
	})

	t.Run("foreign applications hold and reserve the memory", func(t *testing.T) {
		// Each node has 16 GiB, so the third must wait, though the cluster has room for it.
		first, second := startForeign(t, cluster, "default", 9<<10), startForeign(t, cluster, "default", 9<<10)
		third := startForeign(t, cluster, "default", 8<<10)
		var nodes client.NodeList
		must.Eventually(t, "a reserved node", func() bool {
			nodes = must.Get(server.NodeList(t.Context()))(t)
			return slices.ContainsFunc(nodes.Nodes, func(node client.Node) bool { return strings.HasSuffix(node.ReservedFor, third) })
		})
		must.Contain(t, server.Output("nodes"), "rrrr", "YARN has reserved room on 127.", third)

		job := server.Submit("large", oneTask("alice", "default", 10<<10))
		why := awaitWhy(t, server, job, first+" (9GiB)", second+" (9GiB)", "for erin's SPARK "+third)
		must.Equal(t, "an application's name is shown", strings.Contains(why, foreignName), false)
	})
}

func oneTask(user, queue string, memoryMB int) string {
	return fmt.Sprintf(`
		user: {name: %s}
		platformSpecificParameters: {queue: %s}
		taskRoles:
		  worker:
		    taskNumber: 1
		    taskService:
		      entryPoint: until [ -e $SCRATCH/end ]; do sleep 0.1; done
		      resource: {cpuNumber: 1, memoryMB: %d}`, user, queue, memoryMB)
}

// awaitQueue waits until the job is listed in one queue, by either of its names, and not in the other.
func awaitQueue(t *testing.T, server *harness.Server, in, notIn string) {
	t.Helper()
	listed := func(queue string) int {
		return len(must.Get(server.List(t.Context(), client.ListOptions{Queue: queue, Search: "mapped"}))(t).Summaries)
	}
	must.Eventually(t, "the job to be in queue "+in, func() bool { return listed(in) == 1 })
	must.Equal(t, "the jobs under the full name, and in "+notIn, []int{listed("root." + in), listed(notIn)}, []int{1, 0})
	must.Contain(t, server.Output("list", "mapped"), in)
}

// awaitWhy waits until the status gives all of parts, and requires that heddle why does too.
func awaitWhy(t *testing.T, server *harness.Server, job *harness.Job, parts ...string) string {
	t.Helper()
	job.Await(fmt.Sprintf("the reason %q", parts), func(s client.Snapshot) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(s.Status.WaitingReason, part) })
	})
	why := server.Output("why", job.Name)
	must.Contain(t, why, parts...)
	t.Log(why)
	return why
}

const foreignName = "select salary from staff"

// startForeign submits an application that is only an AM of some size, and waits until YARN holds or reserves that.
func startForeign(t *testing.T, cluster *rig.Cluster, queue string, memoryMB int64) (id string) {
	t.Helper()
	rm := must.Get(yarn.NewClient(yarn.Config{URLs: cluster.RMURLs(), User: "erin"}))(t)
	id = must.Get(rm.NewApplication(t.Context()))(t).ID
	must.Succeed(t, rm.Submit(t.Context(), yarn.Submission{
		ID: id, Name: foreignName, Type: "SPARK", User: "erin", Queue: queue, MaxAttempts: 1,
		Resource: yarn.Resource{MemoryMB: memoryMB, VCores: 1}, Launch: yarn.LaunchContext{Command: "sleep 900"},
	}))
	room := func(ctx context.Context) (mb int64) {
		for _, usage := range must.Get(rm.Usages(ctx))(t) {
			if usage.Application == id {
				mb += usage.Used.MemoryMB + usage.Reserved.MemoryMB
			}
		}
		return mb
	}
	t.Cleanup(func() {
		must.Succeed(t, rm.Kill(context.Background(), id, ""))
		must.Eventually(t, id+" to end", func() bool { return room(context.Background()) == 0 })
	})
	must.Eventually(t, "room for "+id, func() bool { return room(t.Context()) >= memoryMB })
	return id
}
