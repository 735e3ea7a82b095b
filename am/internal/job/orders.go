package job

import (
	"fmt"
	"net/netip"

	"github.com/heddle/heddle/internal/protocol"
)

func (j *Job) order(container string, order protocol.Order) {
	if j.ready.Orders == nil {
		j.ready.Orders = map[string]protocol.Order{}
	}
	j.ready.Orders[container] = order
}

// gatherOrder adds a seated task's order to the output, if it has changed.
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
	s, service := t.Detail.Allocation, j.service(t)
	spec := &protocol.Spec{
		EntryPoint:     service.EntryPoint,
		Hint:           j.hint(t),
		WorkingDir:     service.WorkingDir,
		Sources:        service.SourceLocations,
		ServiceVersion: service.Version,
		HDFS:           j.HDFS,
		User:           j.descriptor.User.Name,
		Compat:         j.Settings.Compat,
		GPUs:           s.GPUs,
		Ports:          s.AllPorts(),
		Runtime:        j.descriptor.Runtime,
		Ranked:         j.descriptor.Runtime != "" && j.plan.Gang.Members.Has(t.TaskRoleName),
		OutputDir:      j.OutputDir,
		HealthCheck:    j.healthCheck(),
		Grace:          j.grace(t),
		LogLimitBytes:  j.Settings.LogLimitBytes,
	}
	j.describeProcesses(t, spec)
	spec.ProgressTimeout, spec.StartupTimeout = j.silenceLimits(t)
	if j.descriptor.TaskRoles[t.TaskRoleName].Platform.SamePortAllocation && isLoopback(s.IP) {
		// Siblings on other nodes of this machine have the same ports, each on its
		// own address, and a test of all addresses would find them taken.
		spec.Ports = spec.Ports.Without(s.Ports)
	}
	if s.GPUs != 0 && !j.containers.topologyAsked[s.Host] {
		j.containers.topologyAsked[s.Host] = true
		s.reportsTopology = true
	}
	spec.ReportTopology = s.reportsTopology
	return spec
}

func isLoopback(ip string) bool {
	address, err := netip.ParseAddr(ip)
	return err == nil && address.IsLoopback()
}
