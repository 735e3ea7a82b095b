package simulate

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/selection"
)

// Pick is the outcome of PickGPUs.
type Pick struct {
	GPUs  []int `json:"gpus"`
	Score int   `json:"score"`
}

// String is the pick as a line of text.
func (p Pick) String() string {
	return fmt.Sprintf("GPUs %s, score %d", framework.GPUsOf(p.GPUs...), p.Score)
}

// PickGPUs chooses count GPUs on one machine, given the text of `nvidia-smi topo
// -m` and a decimal, 0x or 0b mask of the free GPUs. An empty mask means all.
func PickGPUs(topologyText, freeMask string, count int, policy selection.Policy) (Pick, error) {
	policy, err := selection.ParsePolicy(string(policy))
	if err != nil {
		return Pick{}, err
	}
	topology, err := selection.ParseTopology(string(text.Decode([]byte(topologyText))))
	if err != nil {
		return Pick{}, err
	}
	free, err := parseMask(freeMask, topology.GPUs())
	if err != nil {
		return Pick{}, err
	}
	if count < 1 {
		return Pick{}, fmt.Errorf("cannot pick %d GPUs: ask for at least 1", count)
	}
	if count > free.Len() {
		return Pick{}, fmt.Errorf("cannot pick %d GPUs: only %d of the machine's %d are free", count, free.Len(), topology.GPUs())
	}
	node := selection.Node{Topology: topology, TotalGPUs: topology.GPUs(), FreeGPUs: free}
	placement, err := selection.PickOnNode(node, selection.Request{GPUs: count}, selection.Options{Policy: policy})
	return Pick{GPUs: placement.GPUs.Indexes(), Score: placement.Score}, err
}

func parseMask(given string, gpus int) (framework.GPUSet, error) {
	all := framework.FirstGPUs(gpus)
	digits := strings.ToLower(strings.TrimSpace(given))
	if digits == "" {
		return all, nil
	}
	base := 10 // so that a leading zero does not mean octal
	if strings.HasPrefix(digits, "0x") || strings.HasPrefix(digits, "0b") {
		base = 0
	}
	mask, err := strconv.ParseUint(digits, base, framework.MaxGPUs)
	if err != nil {
		return 0, fmt.Errorf("free GPU mask %.40q is not a number such as 240 or 0xf0, of at most 64 bits", given)
	}
	free := framework.GPUSet(mask)
	if !all.Contains(free) {
		return 0, fmt.Errorf("free GPU mask %s names GPU %s, but the topology has GPUs 0 to %d", given, free.Without(all), gpus-1)
	}
	return free, nil
}
