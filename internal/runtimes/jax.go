package runtimes

import (
	"strconv"
)

// jax serves both a bare jax.distributed.initialize() and one with arguments.
type jax struct{ *Table }

const localDevicesVariable = "JAX_LOCAL_DEVICE_IDS"

func (t jax) variables(p place) map[string]string {
	own := t.members[p.member]
	size, rank := strconv.Itoa(t.size), strconv.Itoa(p.rank)
	variables := map[string]string{
		"JAX_COORDINATOR_ADDRESS": t.members[0].address(0),
		// These two are for a script to pass on. JAX does not read them.
		"JAX_NUM_PROCESSES": size,
		"JAX_PROCESS_ID":    rank,
		// JAX learns the same only from a cluster manager that it knows. Of those,
		// Open MPI's variables mislead the fewest other libraries. JAX asks no
		// more of the first than that it is set.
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

func (t jax) defaults(member int) map[string]string {
	own := t.members[member]
	if own.GPUs == 0 || own.Processes > 1 {
		return nil
	}
	// Under Open MPI, JAX would otherwise take only the GPU of its local rank.
	return map[string]string{localDevicesVariable: Devices(own.GPUs, 1, 0).String()}
}
