package runtimes

import (
	"net"
	"strconv"

	"github.com/heddle/heddle/framework"
)

func init() { adapters[framework.JAX] = jax{} }

// jax serves both a bare jax.distributed.initialize() and one with arguments.
type jax struct{}

const (
	coordinatorVariable  = "JAX_COORDINATOR_ADDRESS"
	localDevicesVariable = "JAX_LOCAL_DEVICE_IDS"
)

func (jax) traits() traits {
	return traits{
		picksDevices: true,
		decidedBy:    map[string]Setting{"JAX_NUM_PROCESSES": TaskNumberSetting, "OMPI_COMM_WORLD_SIZE": TaskNumberSetting},
	}
}

func (jax) variables(t *Table) func(position) map[string]string {
	return func(p position) map[string]string {
		own := t.members[p.member]
		size, rank := strconv.Itoa(t.size), strconv.Itoa(p.rank)
		variables := map[string]string{
			coordinatorVariable: t.members[0].address(0),
			// These two are for a script to pass on. JAX does not read them.
			"JAX_NUM_PROCESSES": size,
			"JAX_PROCESS_ID":    rank,
			// Called with no arguments, JAX learns its rank only from a cluster manager
			// that it knows. Heddle poses as Open MPI, whose variables mislead the fewest
			// other libraries. JAX detects it by the first of them, whatever its value.
			"OMPI_MCA_orte_hnp_uri":      "",
			"OMPI_COMM_WORLD_SIZE":       size,
			"OMPI_COMM_WORLD_RANK":       rank,
			"OMPI_COMM_WORLD_LOCAL_RANK": strconv.Itoa(p.local),
		}
		if own.GPUs > 0 && own.Processes > 1 {
			variables[localDevicesVariable] = Devices(own.GPUs, own.Processes, p.local).String()
		}
		return variables
	}
}

func (jax) defaults(_ *Table, member Member) map[string]string {
	if member.GPUs == 0 || member.Processes > 1 {
		return nil
	}
	// Under Open MPI, JAX would otherwise take only the GPU of its local rank.
	return map[string]string{localDevicesVariable: framework.FirstGPUs(member.GPUs).String()}
}

func (jax) nodeDefaults(node Node) map[string]string {
	coordinator, _, _ := net.SplitHostPort(node.FromAM[coordinatorVariable]) // A sidecar has none.
	name := node.InterfaceTo(coordinator)
	if name == "" {
		return nil
	}
	return map[string]string{glooInterfaceVariable: name}
}
