package executor

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/yarn"
)

// These list the machine's device, and its UUID, for each real GPU of a virtual node.
const (
	devicesVariable = "HEDDLE_NODE_DEVICES"
	uuidsVariable   = "HEDDLE_NODE_GPU_UUIDS"
)

const (
	pluginTimeout  = 10 * time.Second
	driverTimeout  = 10 * time.Second
	maxDriverBytes = 128 << 10
)

// gpus are the devices that a container holds.
type gpus struct {
	assigned framework.GPUSet
	// isolated is what the NodeManager's GPU plugin chose in place of assigned.
	isolated *framework.GPUSet
	// visible is the value of CUDA_VISIBLE_DEVICES.
	visible string
	locks   []*gpulock.Lock
}

// claimGPUs finds out which devices are the container's, and waits for their locks.
func (c *container) claimGPUs(ctx context.Context, assigned framework.GPUSet) error {
	if c.gpus != nil && c.gpus.assigned == assigned {
		return nil
	}
	c.releaseGPUs()
	claim, devices := c.findGPUs(ctx, assigned)
	if err := ctx.Err(); err != nil {
		return err
	}
	var err error
	claim.locks, err = c.lockGPUs(ctx, devices, claim.isolated != nil)
	if err != nil {
		return err
	}
	c.gpus = claim
	if c.keeper.Hold(claim.locks) != nil {
		return c.ensureKeeper()
	}
	return nil
}

// findGPUs also returns the devices to lock.
func (c *container) findGPUs(ctx context.Context, assigned framework.GPUSet) (*gpus, framework.GPUSet) {
	claim := &gpus{assigned: assigned, visible: assigned.String()}
	if assigned == 0 {
		return claim, 0
	}
	if devices, embedded := os.LookupEnv(devicesVariable); embedded {
		claim.visible = machineDevices(assigned, devices)
		return claim, assigned
	}
	chosen, err := c.askGPUPlugin(ctx)
	switch {
	case chosen != 0:
		claim.isolated = &chosen
		claim.visible = framework.FirstGPUs(chosen.Len()).String()
		return claim, chosen
	case err != nil && someDeviceIsDenied():
		c.log.WithError(err).Warn("The GPUs are isolated, but the NodeManager does not say which they are")
		claim.visible = framework.FirstGPUs(assigned.Len()).String()
		return claim, 0
	default:
		return claim, assigned
	}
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

// askGPUPlugin returns the devices that the NodeManager gave this container, which
// are none where its GPU plugin is off.
func (c *container) askGPUPlugin(ctx context.Context) (framework.GPUSet, error) {
	host, port := os.Getenv("NM_HOST"), os.Getenv("NM_HTTP_PORT")
	if host == "" || port == "" {
		return 0, errors.New("NM_HOST or NM_HTTP_PORT is not set")
	}
	node := net.JoinHostPort(host, port)
	direct := &http.Transport{DisableKeepAlives: true}
	client, err := yarn.NewClient(yarn.Config{URLs: []string{"http://" + node}, Transport: direct})
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, pluginTimeout)
	defer cancel()
	devices, err := client.GPUDevices(ctx, node)
	var chosen framework.GPUSet
	for _, device := range devices {
		if device.ContainerID == c.id {
			chosen = chosen.Union(framework.GPUsOf(device.Index))
		}
	}
	return chosen, err
}

// someDeviceIsDenied reports whether a control group hides a GPU. Asking for
// access consults the group without waking the device, as opening it would.
func someDeviceIsDenied() bool {
	devices, _ := filepath.Glob("/dev/nvidia[0-9]*") // The pattern is well formed.
	isDenied := func(device string) bool { return errors.Is(unix.Access(device, unix.R_OK), unix.EPERM) }
	return slices.ContainsFunc(devices, isDenied)
}

// topology returns how the node's GPUs are connected, or "" if it cannot tell.
func (c *container) topology(ctx context.Context) string {
	if c.gpus.isolated != nil { // An isolated container sees only a part.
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
