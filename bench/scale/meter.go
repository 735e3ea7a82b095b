//go:build linux

package main

import (
	"context"
	"math"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/heddle/heddle/bench/internal/benchkit"
	"github.com/heddle/heddle/zkstore"
)

// meter counts the operations of all sessions on ZooKeeper, each part of a transaction
// as one, and the bytes that they write.
type meter struct{ ops, written atomic.Int64 }

type metered struct {
	zkstore.Backend
	*meter
}

func (m metered) Get(ctx context.Context, path string, watcher *zkstore.Watcher) ([]byte, zkstore.Stat, error) {
	m.ops.Add(1)
	return m.Backend.Get(ctx, path, watcher)
}

func (m metered) Children(ctx context.Context, path string, watcher *zkstore.Watcher) ([]string, zkstore.Stat, error) {
	m.ops.Add(1)
	return m.Backend.Children(ctx, path, watcher)
}

func (m metered) Multi(ctx context.Context, ops ...zkstore.Op) error {
	m.ops.Add(int64(len(ops)))
	for _, op := range ops {
		m.written.Add(int64(len(op.Path) + len(op.Data)))
	}
	return m.Backend.Multi(ctx, ops...)
}

// cost is what a phase took. The CPU time includes the simulation's.
type cost struct {
	seconds, cpuSeconds           float64
	storeOps, written, rmRequests float64
}

func (c *cluster) spent() cost {
	return cost{
		cpuSeconds: benchkit.CPUTime().Seconds(),
		storeOps:   float64(c.meter.ops.Load()), written: float64(c.meter.written.Load()), rmRequests: float64(c.RMRequests()),
	}
}

// costOf times a phase to its end, and counts its work until that has been saved.
func (c *cluster) costOf(phase func() error) (cost, error) {
	before, began := c.spent(), time.Now()
	err := phase()
	seconds := time.Since(began).Seconds()
	c.awaitSaved()
	after := c.spent()
	return cost{
		seconds, after.cpuSeconds - before.cpuSeconds,
		after.storeOps - before.storeOps, after.written - before.written, after.rmRequests - before.rmRequests,
	}, err
}

// heapSampling is fine enough for a heap of a few MiB.
const heapSampling = 32 << 10

// masterHeapMiB estimates the live heap that am, zkstore and their callees allocated.
// The simulated executors share the process, and would hide it in the total.
func masterHeapMiB() float64 {
	runtime.GC()
	count, _ := runtime.MemProfile(nil, false)
	records := make([]runtime.MemProfileRecord, 2*count+100)
	count, _ = runtime.MemProfile(records, false)
	total := 0.0
	for _, r := range records[:count] {
		if r.InUseObjects() > 0 && passesThroughMaster(r.Stack()) {
			// An object is sampled with a chance that depends on its size.
			size := float64(r.InUseBytes()) / float64(r.InUseObjects())
			total += float64(r.InUseBytes()) / -math.Expm1(-size/heapSampling)
		}
	}
	return total / (1 << 20)
}

func passesThroughMaster(stack []uintptr) bool {
	for frames := runtime.CallersFrames(stack); ; {
		frame, more := frames.Next()
		switch {
		case strings.Contains(frame.Function, "/test/simulation."):
			return false
		case strings.Contains(frame.Function, "/heddle/am"), strings.Contains(frame.Function, "/heddle/zkstore."):
			return true
		case !more:
			return false
		}
	}
}
