package runtimes_test

import (
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/runtimes"
	"github.com/heddle/heddle/test/support/must"
)

func TestTheGangPolicyOfWorkersWithASidecar(t *testing.T) {
	type policy = runtimes.GangPolicy
	workers, all := runtimes.Roles{"worker"}, runtimes.Roles{"worker", "tensorboard"}
	for _, test := range []struct {
		name           string
		runtime        framework.Runtime
		scope          framework.RestartScope
		gangAllocation bool
		want           policy
	}{
		{"a plain job", "", "", false, policy{}},
		{"gangAllocation", "", "", true, policy{Barrier: all, Progress: all, OnTimeout: runtimes.Fail}},
		{"the gang scope", "", framework.RestartGang, false, policy{Members: all, Barrier: all, Progress: all, Restart: all, Generations: true}},
		{"a runtime", framework.PyTorch, "", false, policy{Members: workers, Ranked: workers, Barrier: workers, Progress: workers, Restart: workers, Generations: true}},
		{"a runtime with the task scope", framework.PyTorch, framework.RestartTask, false, policy{Members: workers, Ranked: workers, Barrier: workers, Progress: workers}},
		{"a runtime with gangAllocation", framework.PyTorch, "", true,
			policy{Members: workers, Ranked: workers, Barrier: all, Progress: workers, Restart: workers, Generations: true, OnTimeout: runtimes.FailIfUnstarted}},
	} {
		descriptor := framework.Descriptor{Runtime: test.runtime, RestartScope: test.scope}
		descriptor.TaskRoles = map[string]*framework.TaskRole{"worker": {}, "tensorboard": {}}
		descriptor.Platform.GangAllocation = test.gangAllocation
		must.Match(t, test.name, runtimes.NewPlan(&descriptor).Gang, test.want)
	}
}
