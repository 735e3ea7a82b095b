package executor

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/executor/runstate"
	"github.com/heddle/heddle/internal/protocol"
)

// These list the machine's device, and its UUID, for each real GPU of a virtual node.
const (
	devicesVariable = "HEDDLE_NODE_DEVICES"
	uuidsVariable   = "HEDDLE_NODE_GPU_UUIDS"
)

const (
	driverTimeout  = 10 * time.Second
	maxDriverBytes = 128 << 10
)

// gpus are the devices of a container.
type gpus struct {
	// own are their indexes on the node.
	own framework.GPUSet
	// isolated is empty unless the NodeManager has chosen them: see isolatedGPUs.
	isolated map[int]int
	// visible is the value of CUDA_VISIBLE_DEVICES.
	visible string
	// locks is nil until they are claimed.
	locks []*gpulock.Lock
}

// gpuQuarantined says that the NodeManager has given the container GPUs that are set aside.
type gpuQuarantined struct{ gpus framework.GPUSet }

func (e gpuQuarantined) Error() string {
	return fmt.Sprintf("the NodeManager chose GPU %s, which is quarantined", e.gpus)
}

// findGPUs finds out which devices are the container's. The NodeManager's choice lasts as long as that.
func (c *container) findGPUs(ctx context.Context, spec *protocol.Spec) error {
	if c.gpus != nil && (c.gpus.own == spec.GPUs || len(c.gpus.isolated) > 0) {
		return nil
	}
	c.releaseGPUs()
	found := &gpus{own: spec.GPUs, visible: spec.GPUs.String()}
	if devices, embedded := os.LookupEnv(devicesVariable); embedded {
		found.visible = machineDevices(spec.GPUs, devices)
	} else if spec.GPUs != 0 {
		found.isolated = c.isolatedGPUs(ctx, spec)
	}
	if len(found.isolated) > 0 {
		found.own = framework.GPUsOf(slices.Collect(maps.Values(found.isolated))...)
		found.visible = framework.GPUsOf(slices.Collect(maps.Keys(found.isolated))...).String()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	c.gpus = found
	return nil
}

// acceptGPUs tells the AM of GPUs that the NodeManager has chosen, and refuses quarantined ones.
func (r *run) acceptGPUs(spec *protocol.Spec) error {
	if err := r.findGPUs(r.ctx, spec); err != nil || len(r.gpus.isolated) == 0 {
		return err
	}
	own := r.gpus.own
	r.emit(func(m *runstate.Machine) runstate.Action { return m.Isolated(own) })
	if own.Overlaps(spec.QuarantinedGPUs) {
		return gpuQuarantined{own & spec.QuarantinedGPUs}
	}
	return nil
}

// claimGPUs waits for the locks of the container's devices.
func (c *container) claimGPUs(ctx context.Context) (err error) {
	if c.gpus.locks != nil || c.gpus.own == 0 {
		return nil
	}
	c.gpus.locks, err = c.lockGPUs(ctx)
	if err != nil {
		return err
	}
	if c.keeper.Hold(c.gpus.locks) != nil {
		return c.ensureKeeper()
	}
	return nil
}

// machineDevices maps a virtual node's GPUs to devices. One that was declared
// beyond the hardware has none.
func machineDevices(assigned framework.GPUSet, list string) string {
	devices := splitList(list)
	var visible []string
	for _, index := range assigned.Indexes() {
		if index < len(devices) {
			visible = append(visible, devices[index])
		}
	}
	return strings.Join(visible, ",")
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

// topology returns how the node's GPUs are connected, or "" if it cannot tell.
func (c *container) topology(ctx context.Context) string {
	if len(c.gpus.isolated) > 0 { // An isolated container sees only a part.
		return ""
	}
	text, err := c.nvidiaSMI(ctx, "topo", "-m")
	if err != nil {
		c.log.WithError(err).Warn("nvidia-smi does not give the topology")
		return ""
	}
	return text
}

// nvidiaSMI returns what that program prints, or "" if the node does not have it.
func (c *container) nvidiaSMI(ctx context.Context, args ...string) (string, error) {
	program, _ := exec.LookPath("nvidia-smi")
	if !filepath.IsAbs(program) {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, driverTimeout)
	defer cancel()
	return c.runHelper(ctx, keeper.Command{Args: append([]string{program}, args...), Env: os.Environ()}, maxDriverBytes)
}
