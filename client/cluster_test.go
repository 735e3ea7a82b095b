package client_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
	"github.com/heddle/heddle/yarn"
)

func gpuJob(t *testing.T, tasks, gpus int) *framework.Descriptor {
	return servertest.Descriptor(t, fmt.Sprintf(`{taskRoles: {main: {taskNumber: %d, taskService:
  {entryPoint: sleep 600, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: %d}}}}}`, tasks, gpus))
}

func awaitReason(t *testing.T, s *servertest.Server, name, text string) {
	t.Helper()
	must.Eventually(t, "a reason with "+text, func() bool {
		return strings.Contains(strings.Join(must.Get(s.Why(t.Context(), name))(t).Reasons, "\n"), text)
	})
}

func TestQuarantineHoldsAJobUntilItIsLifted(t *testing.T) {
	s, ctx := start(t)
	nodes := must.Get(s.Nodes(ctx))(t)
	must.Succeed(t, s.Quarantine(ctx, nodes[0].Host, client.QuarantineRequest{Reason: "fan"}))
	must.Succeed(t, s.Quarantine(ctx, nodes[1].Host, client.QuarantineRequest{GPUs: []int{2}, DurationSec: 3600}))
	is(t, s.Quarantine(ctx, nodes[1].Host, client.QuarantineRequest{GPUs: []int{4}}), client.ErrInvalid, "it has 4")
	is(t, s.Quarantine(ctx, "elsewhere", client.QuarantineRequest{}), client.ErrNotFound, "elsewhere")
	nodes = must.Get(s.Nodes(ctx))(t)
	must.Equal(t, "the node's quarantine", nodes[0].Quarantine, &client.Quarantine{Reason: "fan"})
	if gpus := nodes[1].GPUs; nodes[1].Quarantine != nil || gpus[1].Quarantine != nil || gpus[2].Quarantine.UntilTimestamp == 0 {
		t.Errorf("the second node is %+v", nodes[1])
	}

	plan := must.Get(s.DryRun(ctx, "job", gpuJob(t, 3, 3)))(t)
	must.Equal(t, "placements", plan.Placements, []client.Placement{{Role: "main", Host: nodes[1].Host, GPUs: []int{0, 1, 3}}})
	if plan.Fits || len(plan.Unplaced) != 1 || plan.Unplaced[0].TaskNumber != 2 || plan.Unplaced[0].Never {
		t.Errorf("the plan is %+v", plan)
	}
	must.Equal(t, "never", must.Get(s.DryRun(ctx, "job", gpuJob(t, 1, 5)))(t).Unplaced[0].Never, true)
	is(t, errorOf(s.Status(ctx, "job")), client.ErrNotFound, "job")

	must.Get(s.Put(ctx, "job", gpuJob(t, 1, 4)))(t)
	awaitReason(t, s, "job", "quarantine")
	must.Succeed(t, s.LiftQuarantine(ctx, nodes[1].Host, 2))
	awaitReason(t, s, "job", "every task has started")
	must.Equal(t, "holder", must.Get(s.Nodes(ctx))(t)[1].GPUs[2].Holder.FrameworkName, "job")
	for _, line := range []string{
		`heddle_gpus{state="leased"} 4`, `heddle_gpus{state="quarantined"} 4`, `heddle_tasks{state="CONTAINER_RUNNING"} 1`,
		`heddle_task_launch_seconds_count 1`, `heddle_api_requests_total{code="202",route="PUT /v1/Frameworks/{name}"} 1`,
	} {
		must.Contain(t, s.Caller().Get(t, "/metrics").Text, line+"\n")
	}
}

func TestAdminVerbs(t *testing.T) {
	t.Parallel()
	config, ctx := servertest.Config(t), t.Context()
	config.Embedded.AllocationFile = filepath.Join(t.TempDir(), "fair-scheduler.xml")
	write := func(queue string) {
		must.Succeed(t, os.WriteFile(config.Embedded.AllocationFile, []byte("<allocations>\n<queue name=\"a\">"+queue+"</queue></allocations>"), 0o644))
	}
	write("<maxRunningApps>0</maxRunningApps>")
	s := servertest.Start(t, config)
	descriptor := gpuJob(t, 0, 0)
	descriptor.Platform.Queue = "a"
	must.Get(s.Put(ctx, "job", descriptor))(t)
	awaitReason(t, s, "job", "queue root.a is at its maxRunningApps")

	write("<weight>heavy</weight>")
	is(t, errorOf(s.ReloadQueues(ctx)), client.ErrInvalid, "line 2")
	write("<weight>3</weight><wieght/>")
	if warnings := must.Get(s.ReloadQueues(ctx))(t); len(warnings) != 1 || !strings.Contains(warnings[0], "wieght") {
		t.Errorf("the warnings are %q", warnings)
	}
	queue, _ := must.Get(s.Queues(ctx))(t).Find("a")
	must.Equal(t, "weight", queue.Weight, 3)
	awaitReason(t, s, "job", "has no tasks")

	host := must.Get(s.Nodes(ctx))(t)[1].Host
	awaitState := func(want yarn.NodeState) {
		must.Eventually(t, string(want), func() bool { return must.Get(s.Nodes(ctx))(t)[1].State == want })
	}
	must.Succeed(t, s.Decommission(ctx, host))
	awaitState(yarn.NodeDecommissioned)
	must.Succeed(t, s.Restore(ctx, host))
	awaitState(yarn.NodeRunning)
	is(t, s.Decommission(ctx, "elsewhere"), client.ErrNotFound, "elsewhere")
}

func TestSettingsReadBack(t *testing.T) {
	s, ctx := start(t)
	cluster := framework.ClusterConfiguration{Nodes: map[string]*framework.NodeConfiguration{"127.0.0.1": {GPUType: new("V100")}}}
	must.Get(s.SetClusterConfiguration(ctx, cluster))(t)
	must.Succeed(t, s.SetACLConfiguration(ctx, framework.ACLConfiguration{NamespaceACLs: map[string]framework.AccessControlList{"a": {}}}))
	must.Succeed(t, s.SetDataDeploymentVersion(ctx, "LAUNCHED", "1"))
	must.Equal(t, "request", must.Get(s.LauncherRequest(ctx))(t), framework.LauncherRequest{
		LaunchedDataDeploymentVersion: new("1"), ClusterConfiguration: cluster,
		ACLConfiguration: framework.ACLConfiguration{
			NamespaceACLs: map[string]framework.AccessControlList{"a": {Users: []framework.User{}}}, NormalAdminUsers: []framework.User{},
		},
	})
	must.Equal(t, "GPU type", must.Get(s.Nodes(ctx))(t)[0].GPUType, "V100")
	cluster.Nodes["127.0.0.1"].GPUTopology = "not a matrix"
	is(t, errorOf(s.SetClusterConfiguration(ctx, cluster)), client.ErrInvalid, "gpuTopology")

	var gpus []client.EmbeddedGPU
	for i := range 8 {
		gpus = append(gpus, client.EmbeddedGPU{Node: fmt.Sprint("127.0.0.", 1+i/4), Index: i % 4, Device: i % 4})
	}
	embedded := must.Get(s.Server(ctx))(t).Embedded
	must.Equal(t, "cluster", embedded, &client.EmbeddedInfo{
		DataDir: s.DataDir, Nodes: 2, NodeGPUs: 4, NodeCPUs: 16, NodeMemoryMB: 16384, GPUs: gpus, SharedAccount: true,
		UsersDir: embedded.UsersDir, NoOwnAccounts: embedded.NoOwnAccounts, // These depend on who runs the test.
		AccountsRemedy: embedded.AccountsRemedy,
	})
	must.Equal(t, "address", must.Get(s.LauncherStatus(ctx))(t).ServiceIP, "127.0.0.1")
	log := must.Get(s.ServiceLog(ctx, must.Get(s.ServiceLogs(ctx))(t)[0]))(t)
	defer log.Close()
	must.Contain(t, string(must.Get(io.ReadAll(must.Get(gzip.NewReader(log))(t)))(t)), s.URL())
}
