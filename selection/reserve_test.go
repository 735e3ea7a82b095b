package selection

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

func TestNodesToReserve(t *testing.T) {
	manager := New([]Node{
		testNode("full", 8, freeGPUs(), onMachine("m")),
		testNode("half", 8, freeGPUs(0, 1, 2, 3), onMachine("m")),
		testNode("nearly", 8, freeGPUs(0, 1, 2, 3, 4, 5, 6), onMachine("m"), takenPorts(80)),
		testNode("small", 2),
		testNode("closed", 8, closedAs("kept for an older gang")),
	}, Options{})
	for _, test := range []struct {
		name    string
		request Request
		copies  int
		want    []string
	}{
		{"the nearest first", Request{GPUs: 8}, 2, []string{"nearly", "half"}},
		{"several copies on one node", Request{GPUs: 4}, 2, []string{"nearly"}},
		{"more than the cluster holds", Request{GPUs: 8}, 4, nil},
		{"a fixed port once on a machine", Request{GPUs: 4, FixedPorts: framework.PortsOf(80)}, 2, nil},
		{"a node with its port free", Request{GPUs: 1, FixedPorts: framework.PortsOf(80)}, 1, []string{"small"}},
	} {
		must.Equal(t, test.name, manager.NodesToReserve(test.request, test.copies), test.want)
	}
}

// gangStarts runs a full cluster in which a small task takes the place of each
// that ends, and reports whether a gang of two whole nodes ever fits.
func gangStarts(keep func(*SelectionManager, Request) []string) bool {
	random := rand.New(rand.NewPCG(1, 2))
	manager := New(testNodes("n", 10, 8), Options{})
	gang := Request{GPUs: 8}
	var running []Placement
	for range 2000 {
		small := Request{GPUs: 1, AvoidHosts: map[string]string{}}
		if len(running) > 0 {
			for _, name := range keep(manager, gang) {
				small.AvoidHosts[name] = "kept for an older gang"
			}
		}
		for placement, err := manager.SelectSingleNode(small); err == nil; placement, err = manager.SelectSingleNode(small) {
			running = append(running, placement)
		}
		i := random.IntN(len(running))
		manager.Release(running[i])
		running = slices.Delete(running, i, i+1)
		if empty := slices.DeleteFunc(manager.Eligible(gang), func(n Node) bool { return n.FreeGPUCount < 8 }); len(empty) >= 2 {
			return true
		}
	}
	return false
}

func TestKeepingNodesEndsStarvation(t *testing.T) {
	must.Equal(t, "it runs with none reserved", gangStarts(func(*SelectionManager, Request) []string { return nil }), false)
	must.Equal(t, "it runs", gangStarts(func(m *SelectionManager, gang Request) []string { return m.NodesToReserve(gang, 2) }), true)
}
