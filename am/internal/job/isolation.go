package job

import (
	"fmt"

	"github.com/heddle/heddle/framework"
)

// Under its GPU plugin a NodeManager ignores the AM's choice, and gives each container its first
// free devices. The executor reports which they are, and the lease follows. If one is quarantined
// the executor starts nothing, and the task takes another container at no cost.

// IsolatedGPUs are those that a container really has, in place of what was leased to it.
type IsolatedGPUs struct {
	Container, Host string
	GPUs            framework.GPUSet
}

func (j *Job) noteIsolation(t *task, gpus framework.GPUSet) {
	alloc := t.Detail.Allocation
	alloc.isolated = true
	alloc.GPUs = gpus
	t.GPUs = &gpus
	j.tasks.Update(t)
	j.membership.invalidate()
	if gpus.Overlaps(alloc.QuarantinedGPUs) {
		return
	}
	j.ready.Allocator.Isolated = append(j.ready.Allocator.Isolated, IsolatedGPUs{alloc.Container.ID, alloc.Host, gpus})
	j.prolongPlugs(alloc.Host)
}

// refuseGPUs moves a task whose container has some of the unusable GPUs. Another node is the cheap
// way out. If the job comes back, there was no room elsewhere, and those GPUs are plugged.
func (j *Job) refuseGPUs(t *task, unusable framework.GPUSet) {
	if !j.tasks.Holds(t) || j.status.Outcome != nil {
		return
	}
	alloc := t.Detail.Allocation
	j.logFor(t).Infof("The NodeManager chose GPU %s, which cannot be used, so the task takes another container", alloc.GPUs&unusable)
	j.moveAway(t, "handing out a GPU that cannot be used")
	if j.plugs.refusedOn[alloc.Host] {
		j.plug(t, unusable)
		return
	}
	if j.plugs.refusedOn == nil {
		j.plugs.refusedOn = map[string]bool{}
	}
	j.plugs.refusedOn[alloc.Host] = true
}

func handsOut(gpus framework.GPUSet) string {
	return fmt.Sprintf("its NodeManager hands out GPU %s first, which is quarantined or still in use", gpus)
}
