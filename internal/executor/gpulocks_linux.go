package executor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// leftoverTimeout is how long a task waits for the processes of the cluster's last container
	// to die, before it asks for another GPU.
	leftoverTimeout = 10 * time.Second
	// foreignTimeout is the same for another cluster's. They are more likely at work
	// than dying, and the AM may have another GPU to offer.
	foreignTimeout = time.Second
)

// gpuTaken says that another task has one of the container's GPUs.
type gpuTaken struct{ protocol.ForeignHold }

func (e gpuTaken) Error() string { return fmt.Sprintf("GPU %d is held by %s", e.GPU, e.Holder()) }

// lockGPUs locks the container's GPUs on the node and, where they are real, on the machine. It waits until
// the processes of their last containers are gone. The ascending order rules out deadlock.
func (c *container) lockGPUs(ctx context.Context) (locks []*gpulock.Lock, err error) {
	node := net.JoinHostPort(os.Getenv("NM_HOST"), os.Getenv("NM_PORT"))
	devices, cluster := embeddedDevices(), c.cluster
	if devices == nil {
		devices = c.listDevices(ctx)
		// Two NodeManagers on one machine each hand out its GPUs, unaware of the other.
		cluster = gpulock.ClusterOf(string(cluster), node)
	}
	for _, index := range c.gpus.own.Indexes() {
		names := []gpulock.Name{gpulock.NodeLock(node, index)}
		if device, isReal := devices[index]; isReal {
			names = append(names, device.TaskLock())
		}
		for _, name := range names {
			lock, err := awaitLock(ctx, name, cluster, index)
			if err != nil {
				releaseAll(locks)
				return nil, err
			}
			locks = append(locks, lock)
		}
	}
	return locks, nil
}

func releaseAll(locks []*gpulock.Lock) {
	for _, lock := range locks {
		lock.Release()
	}
}

func awaitLock(ctx context.Context, name gpulock.Name, cluster gpulock.Cluster, index int) (*gpulock.Lock, error) {
	began := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		lock, err := name.TryLock(cluster)
		if !errors.Is(err, gpulock.ErrHeld) {
			return lock, err
		}
		waited := time.Since(began)
		if waited > foreignTimeout {
			holder := gpulock.Holders(name)[name]
			foreign := holder.Cluster != "" && holder.Cluster != cluster
			if foreign || waited > leftoverTimeout {
				return nil, gpuTaken{protocol.ForeignHold{GPU: index, User: holder.User(), PID: holder.PID, Leftover: holder.Cluster == cluster}}
			}
		}
		if err := pace.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// embeddedDevices are a virtual node's real GPUs by index, or nil if the node does not say.
func embeddedDevices() map[int]gpulock.Device {
	list, embedded := os.LookupEnv(uuidsVariable)
	if !embedded {
		return nil
	}
	devices := map[int]gpulock.Device{}
	for index, uuid := range splitList(list) {
		devices[index] = gpulock.Device(uuid)
	}
	return devices
}

// listDevices asks the driver for the node's real GPUs, by index.
func (c *container) listDevices(ctx context.Context) map[int]gpulock.Device {
	text, err := c.nvidiaSMI(ctx, "--query-gpu=index,uuid", "--format=csv,noheader")
	if err != nil {
		c.log.WithError(err).Warn("nvidia-smi does not list the GPUs, so other servers on this machine may use them too")
		return nil
	}
	devices := map[int]gpulock.Device{}
	for line := range strings.Lines(text) {
		fields := strings.Split(line, ",")
		index, err := strconv.Atoi(fields[0])
		if err != nil || len(fields) < 2 || index < 0 {
			continue // nvidia-smi mixes warnings with its rows.
		}
		if onNode, isOwn := c.gpus.isolated[index]; isOwn {
			index = onNode
		} else if len(c.gpus.isolated) > 0 {
			continue
		}
		devices[index] = gpulock.DeviceOf(index, strings.TrimSpace(fields[1]))
	}
	return devices
}

// releaseGPUs frees the container's GPUs. No process of a run may be left.
func (c *container) releaseGPUs() {
	if c.gpus == nil {
		return
	}
	releaseAll(c.gpus.locks)
	c.keeper.ReleaseLocks()
	c.gpus = nil
}

// releaseIdleGPUs is for when no AM answers. A container keeps its GPUs between runs, for
// a retry. But its server may never come back, and other servers' jobs would wait for good.
func (e *executor) releaseIdleGPUs() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.machine.Active() {
		e.releaseGPUs()
	}
}
