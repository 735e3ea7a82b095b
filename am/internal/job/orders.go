package job

import (
	"fmt"
	"net/netip"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

func (j *Job) order(container string, order protocol.Order) {
	if j.ready.Orders == nil {
		j.ready.Orders = map[string]protocol.Order{}
	}
	j.ready.Orders[container] = order
}

// gatherOrder adds a task's order to the next Ready, if it has a container and the
// order has changed. A parked task keeps the order that stopped its last run.
func (j *Job) gatherOrder(t *task) {
	d := &t.Detail
	if d.Allocation == nil || j.finished {
		return
	}
	order := protocol.Order{Run: t.Run, Want: d.Want}
	if d.Want == "" {
		order = protocol.Order{Run: t.Run - 1, Want: protocol.Stop}
	}
	order.Version = fmt.Sprintf("%d.%d.%s", j.Attempt.Number, order.Run, order.Want)
	if j.graceLimit != nil { // A lower limit must reach the executor as a new order.
		order.Version += "." + j.graceLimit.String()
	}
	if isSpare(t) { // It learns what to import from the ranks that run.
		order.Version += "." + j.standbySpec(t).Version
	}
	if order.Version == d.Allocation.ordered {
		return
	}
	d.Allocation.ordered = order.Version
	if d.Stop != nil {
		order.Grace = d.Stop.Grace
		order.DumpStacks = d.Stop.DumpStacks
	} else if order.Want != protocol.Stop {
		order.Spec = j.spec(t)
	}
	j.order(d.Allocation.Container.ID, order)
}

func (j *Job) spec(t *task) *protocol.Spec {
	if isSpare(t) {
		return j.spareSpec(t)
	}
	alloc, service := t.Detail.Allocation, j.service(t)
	spec := &protocol.Spec{
		EntryPoint:     service.EntryPoint,
		Hint:           j.hint(t),
		WorkingDir:     service.WorkingDir,
		Sources:        service.SourceLocations,
		ServiceVersion: service.Version,
		HDFS:           j.HDFS,
		User:           j.descriptor.User.Name,
		Compat:         j.Settings.Compat,
		GPUs:           alloc.GPUs,
		Ports:          alloc.AllPorts(),
		Runtime:        j.descriptor.Runtime,
		Ranked:         j.plan.Gang.Ranked.Has(t.TaskRoleName),
		HealthCheck:    j.healthCheck(t),
		Grace:          j.grace(t),
		LogLimitBytes:  j.Settings.LogLimitBytes,
		GPUFaults:      j.Settings.GPUFaults,
		NodeFaults:     j.Settings.NodeFaults,
		Standby:        j.standbySpec(t),
	}
	if alloc.GPUs != 0 {
		spec.NodeGPUs = alloc.NodeGPUs
		spec.QuarantinedGPUs = alloc.QuarantinedGPUs
		spec.NodeWeb = j.NodeWeb()
	}
	j.describeProcesses(t, spec)
	j.describeOutputs(t, spec)
	spec.ProgressTimeout, spec.StartupTimeout = j.silenceLimits(t)
	if j.descriptor.TaskRoles[t.TaskRoleName].Platform.SamePortAllocation && isLoopback(alloc.IP) {
		// Virtual nodes share a machine, each with a loopback address of its own. The
		// role's tasks on the others have these same ports, so the executor, which
		// tests a port on all addresses, would find them taken.
		spec.Ports = spec.Ports.Without(alloc.Ports)
	}
	if alloc.GPUs != 0 && !j.containers.topologyAsked[alloc.Host] {
		j.containers.topologyAsked[alloc.Host] = true
		alloc.reportsTopology = true
	}
	spec.ReportTopology = alloc.reportsTopology
	return spec
}

func isLoopback(ip string) bool {
	address, err := netip.ParseAddr(ip)
	return err == nil && address.IsLoopback()
}

// beginRun orders a task's current run: to start, or in a gang to prepare and wait.
func (j *Job) beginRun(t *task) {
	if isSpare(t) || j.plan.Gang.Barrier.Has(t.TaskRoleName) {
		t.Detail.Want = protocol.Prepare
		j.tasks.Update(t)
		return
	}
	j.startRun(t)
}

func (j *Job) startRun(t *task) {
	t.Detail.Want = protocol.Start
	t.LaunchedTimestamp = j.timestamp()
	t.Detail.Probed = j.healthCheck(t) != nil
	j.noteBeginning(t)
	j.beginSaving(t)
	j.tasks.Transition(t, framework.ContainerLaunched)
	if j.state.StartedAt.IsZero() {
		j.state.StartedAt = j.now
		j.status.StartedTimestamp = j.now.UnixMilli()
		j.changed = true
	}
}
