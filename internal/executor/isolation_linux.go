package executor

import (
	"context"
	"os"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/executor/devices"
	"github.com/heddle/heddle/internal/hadoop/localnode"
	"github.com/heddle/heddle/internal/protocol"
)

const managedGPUsKey = "yarn.nodemanager.resource-plugins.gpu.allowed-gpu-devices"

// isolatedGPUs finds the GPUs that the NodeManager has chosen in place of the AM. It maps each
// one's position in the container to its index on the node, and is empty if the AM's choice stands.
//
// The device files come first. The plugin's page wants Kerberos credentials that no task has,
// and it fails when nvidia-smi does, which is when a GPU is broken.
func (c *container) isolatedGPUs(ctx context.Context, spec *protocol.Spec) map[int]int {
	view, count := devices.Survey("/", os.Getenv("NVIDIA_VISIBLE_DEVICES"), spec.NodeGPUs), spec.GPUs.Len()
	var managed string
	if len(view.Open) > count {
		managed = localnode.ReadSettings()(managedGPUsKey)
	}
	own := view.Own(count, managed)
	if own != nil && !view.Guessed {
		return view.Positions(own)
	}
	listed, err := c.askGPUPlugin(ctx, spec)
	switch {
	case listed != nil:
		own = listed
	case own == nil && len(view.Open) > 0 && !view.Whole && !framework.FirstGPUs(len(view.Open)).Contains(spec.GPUs):
		own = view.Open[:min(count, len(view.Open))]
		c.log.WithError(err).Warnf("The container can open %d GPUs and was granted %d, so it takes the first", len(view.Open), count)
	}
	return view.Positions(own)
}

// askGPUPlugin returns the devices that the NodeManager gave this container, which
// are none where its GPU plugin is off.
func (c *container) askGPUPlugin(ctx context.Context, spec *protocol.Spec) (own []devices.GPU, err error) {
	all, err := localnode.GPUDevices(ctx, spec.NodeWeb, spec.User)
	for _, device := range all {
		if device.ContainerID == c.id && device.Index >= 0 && device.Index < framework.MaxGPUs {
			own = append(own, devices.GPU{Index: device.Index, Minor: device.Minor})
		}
	}
	return own, err
}
