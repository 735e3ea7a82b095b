package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/embedded/nodemanager"
	"github.com/heddle/heddle/internal/protocol/jobenv"
)

const visibleDevicesVariable = "CUDA_VISIBLE_DEVICES"

// describeCaller gives a job on this machine the environment and the GPUs of the
// shell that submits it. The environment is sealed and uploaded, except in a dry run.
func (s *session) describeCaller(ctx context.Context, j *job) error {
	j.descriptor.Caller = nil
	if !s.sharesMachine() {
		return nil
	}
	gpus, err := callersGPUs(&j.descriptor, s.info.Embedded.GPUs)
	if err != nil {
		return err
	}
	j.descriptor.Caller = &framework.Caller{GPUs: gpus}
	packed, leftOut := jobenv.Inherit(s.environForTasks())
	if len(leftOut) > 0 {
		s.app.console.say("The job does not inherit %s, since launchers describe a job by such names.", shorten(printable(strings.Join(leftOut, ", ")), 200))
	}
	sealed, key := jobenv.Seal(packed, *s.bearer.Load())
	j.descriptor.Caller.Key = &framework.Secret{Value: key}
	if j.dryRun {
		j.descriptor.Caller.Env = fmt.Sprintf("%x", sha256.Sum256(sealed))
		return nil
	}
	j.descriptor.Caller.Env, err = s.api().Upload(ctx, bytes.NewReader(sealed), int64(len(sealed)))
	return err
}

// callersGPUs are those that the caller's CUDA_VISIBLE_DEVICES allows, by node. It
// is nil where that sets no limit, or the job needs no GPU.
func callersGPUs(descriptor *framework.Descriptor, all []client.EmbeddedGPU) (map[string]framework.GPUSet, error) {
	setting, set := os.LookupEnv(visibleDevicesVariable)
	// In one of Heddle's tasks the variable describes that task, which holds those GPUs itself.
	inTask := jobenv.InTask(os.Environ())
	needed := 0
	for _, role := range descriptor.TaskRoles {
		needed = max(needed, role.TaskService.Resource.GPUNumber)
	}
	if !set || inTask || needed == 0 || len(all) == 0 {
		return nil, nil
	}
	allowed, most := map[string]framework.GPUSet{}, 0
	for _, gpu := range all {
		if nodemanager.IsVisible(nodemanager.GPU{Index: gpu.Device, UUID: gpu.UUID}, setting) {
			allowed[gpu.Node] = allowed[gpu.Node].Union(framework.GPUsOf(gpu.Index))
			most = max(most, allowed[gpu.Node].Len())
		}
	}
	if most < needed {
		return nil, invalid("a task needs %s, but your %s=%q leaves it %d of the server's (%s); widen or unset the variable",
			plural(needed, "GPU"), visibleDevicesVariable, setting, most, describeDevices(all))
	}
	return allowed, nil
}

func describeDevices(all []client.EmbeddedGPU) string {
	var nodes []string
	for i, gpu := range all {
		if i == 0 || gpu.Node != all[i-1].Node {
			nodes = append(nodes, fmt.Sprintf("%s has %d", gpu.Node, gpu.Device))
		} else {
			nodes[len(nodes)-1] += fmt.Sprintf(",%d", gpu.Device)
		}
	}
	return shorten(strings.Join(nodes, "; "), 200)
}
