package ledger

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
)

// MachineOf names the machine of a node. Nodes on loopback addresses, such as the
// embedded cluster's, are all one machine and so share its ports.
func MachineOf(host string) string {
	if address, err := netip.ParseAddr(host); err == nil && address.IsLoopback() {
		return "localhost"
	}
	return strings.ToLower(host)
}

// Lease is one task's claim on a node.
type Lease struct {
	Application string `json:"application"`
	Framework   string `json:"framework"`
	Role        string `json:"role"`
	// Index is negative for a spare.
	Index int `json:"index"`
	// Container is empty for an intent.
	Container string `json:"container,omitempty"`

	Node  string            `json:"node"`
	GPUs  framework.GPUSet  `json:"gpus,omitempty"`
	Ports framework.PortSet `json:"ports,omitzero"`
	// SharedPorts are those of Ports that the role's tasks on the machine's other
	// nodes may have too, as samePortAllocation demands.
	SharedPorts framework.PortSet `json:"sharedPorts,omitzero"`

	// Only a held lease of GPUs has a Grant.
	Grant Grant `json:"grant,omitzero"`

	// Only an intent has these, since YARN does not count it yet.
	Expires  time.Time `json:"expires,omitzero"`
	MemoryMB int64     `json:"memoryMB,omitempty"`
	CPUs     int64     `json:"cpus,omitempty"`
}

// Grant says since when, and on whose account, GPUs are held. That tells whether a reservation is worth keeping.
type Grant struct {
	// At is in epoch milliseconds.
	At    int64  `json:"at"`
	Queue string `json:"queue"`
	User  string `json:"user"`
}

// Held reports whether the lease belongs to a granted container.
func (l Lease) Held() bool { return l.Container != "" }

// Expired reports whether the lease is an intent that has run out.
func (l Lease) Expired(now time.Time) bool { return !l.Held() && !now.Before(l.Expires) }

// SameTask reports whether two leases are for one task.
func (l Lease) SameTask(other Lease) bool { return l.sameRole(other) && l.Index == other.Index }

func (l Lease) sameRole(other Lease) bool {
	return l.Application == other.Application && l.Role == other.Role
}

// Conflicts reports whether two leases on one machine name the same GPU or port.
func (l Lease) Conflicts(other Lease) bool {
	if l.Node == other.Node {
		return l.GPUs.Overlaps(other.GPUs) || l.Ports.Overlaps(other.Ports)
	}
	if !l.Ports.Overlaps(other.Ports) {
		return false
	}
	return !l.sameRole(other) || !l.Ports.Intersect(other.Ports).Without(l.SharedPorts.Intersect(other.SharedPorts)).IsZero()
}

// replaces reports whether the lease takes the other's place: that of the same
// container, or an intent of the same task.
func (l Lease) replaces(other Lease) bool {
	if other.Held() {
		return l.Container == other.Container
	}
	return l.SameTask(other)
}

// Machine is the leases on the nodes of one machine.
type Machine struct {
	Leases []Lease `json:"leases"`
}

// Intend adds an intent, unless another lease is in its way.
func (m *Machine) Intend(intent Lease) bool {
	if slices.ContainsFunc(m.Leases, func(other Lease) bool { return !intent.replaces(other) && intent.Conflicts(other) }) {
		return false
	}
	m.Leases = append(slices.DeleteFunc(m.Leases, intent.replaces), intent)
	return true
}

// Hold adds or changes a container's lease, unless another held one is in its
// way. Intents that are in its way are dropped.
func (m *Machine) Hold(lease Lease) bool {
	blocks := func(other Lease) bool { return other.Held() && !lease.replaces(other) && lease.Conflicts(other) }
	if slices.ContainsFunc(m.Leases, blocks) {
		return false
	}
	if i := slices.IndexFunc(m.Leases, heldBy(lease.Container)); i >= 0 {
		lease.Grant = m.Leases[i].Grant // Only its ports change.
	}
	m.Leases = slices.DeleteFunc(m.Leases, func(other Lease) bool { return lease.replaces(other) || lease.Conflicts(other) })
	m.Leases = append(m.Leases, lease)
	return true
}

// Holds reports whether a container has a lease.
func (m *Machine) Holds(container string) bool {
	return slices.ContainsFunc(m.Leases, heldBy(container))
}

// Release removes a container's lease.
func (m *Machine) Release(container string) {
	m.Leases = slices.DeleteFunc(m.Leases, heldBy(container))
}

func heldBy(container string) func(Lease) bool {
	return func(lease Lease) bool { return lease.Held() && lease.Container == container }
}

// DropExpired removes the intents that have run out.
func (m *Machine) DropExpired(now time.Time) {
	m.Leases = slices.DeleteFunc(m.Leases, func(lease Lease) bool { return lease.Expired(now) })
}

// UpdateMachine changes a machine's record. It may call change more than once.
func (l Ledger) UpdateMachine(ctx context.Context, machine string, change func(*Machine)) error {
	return update(ctx, l, machinesFolder, machine, func(m *Machine) bool {
		change(m)
		return len(m.Leases) == 0
	})
}

// Machines reads the record of every machine that has a lease.
func (l Ledger) Machines(ctx context.Context) (map[string]Machine, error) {
	return readAll[Machine](ctx, l, machinesFolder)
}
