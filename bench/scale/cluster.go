//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/simulation"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

const (
	nodeGPUs     = 8
	patience     = 10 * time.Minute
	lookInterval = 50 * time.Millisecond

	jobText = `taskRoles:
  worker:
    taskNumber: %d
    taskRetryPolicy: {maxRetryCount: 3}
    taskService:
      entryPoint: train
      resource: {cpuNumber: 4, memoryMB: 32Gi, gpuNumber: 1, portDefinitions: {data: {count: 1}}}
`
)

// cluster is a World whose use of ZooKeeper is counted. It ends with the process.
type cluster struct {
	*simulation.World
	ctx   context.Context
	meter meter
}

func newCluster(ctx context.Context, zooKeeper string, nodes int) (_ *cluster, err error) {
	c, store := &cluster{ctx: ctx}, zkstore.ZooKeeperConfig{Servers: zooKeeper, Root: "/bench-" + rand.Text()}
	c.World, err = simulation.New(simulation.Config{
		Nodes: nodes, NodeSize: yarn.Resource{MemoryMB: 512 << 10, VCores: 64, GPUs: nodeGPUs},
		Servers: 1, Settings: protocol.DefaultSettings(), Unchecked: true,
		Connect: func(ctx context.Context) (zkstore.Backend, error) {
			backend, err := zkstore.DialZooKeeper(ctx, store)
			return metered{backend, &c.meter}, err
		},
	})
	if err != nil {
		return nil, err
	}
	observer, err := zkstore.DialZooKeeper(ctx, store)
	if err != nil {
		return nil, err
	}
	defer observer.Close()
	return c, c.await("a leader", func(simulation.Tally) bool {
		_, _, err := observer.Get(ctx, "/Leader", nil)
		return err == nil
	})
}

func (c *cluster) submit(name string, tasks int) error {
	descriptor, _, err := framework.Decode[framework.Descriptor](fmt.Appendf(nil, jobText, tasks), framework.YAML)
	if err != nil {
		return err
	}
	return c.Put(name, descriptor)
}

// await fails as soon as it sees a GPU granted twice.
func (c *cluster) await(what string, done func(simulation.Tally) bool) error {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	for {
		tally := c.Tally()
		switch {
		case tally.SharedGPUs > 0:
			return fmt.Errorf("%d tasks were granted a GPU that another has", tally.SharedGPUs)
		case done(tally):
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("wait for %s: %w, at %+v", what, ctx.Err(), tally)
		}
		time.Sleep(lookInterval)
	}
}

// awaitSaved returns once the AMs have stopped writing.
func (c *cluster) awaitSaved() {
	for before := int64(-1); before != c.meter.written.Load() && c.ctx.Err() == nil; time.Sleep(time.Second) {
		before = c.meter.written.Load()
	}
}
