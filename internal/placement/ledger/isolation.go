package ledger

import (
	"slices"

	"github.com/heddle/heddle/framework"
)

// Correct gives a container's lease the GPUs that its NodeManager really chose. Any other lease of
// those was only an AM's choice, which its own correction will replace. Meanwhile that gets the
// GPUs which this one leaves, so that leases keep their sizes and never overlap.
func (m *Machine) Correct(container string, chosen framework.GPUSet) {
	at := slices.IndexFunc(m.Leases, heldBy(container))
	if at < 0 {
		return
	}
	left := m.Leases[at].GPUs.Without(chosen)
	for i := range m.Leases {
		other := &m.Leases[i]
		if i == at || other.Node != m.Leases[at].Node {
			continue
		}
		swapped := left.Lowest((other.GPUs & chosen).Len())
		other.GPUs = other.GPUs.Without(chosen).Union(swapped)
		left = left.Without(swapped)
	}
	m.Leases[at].GPUs = chosen
}
