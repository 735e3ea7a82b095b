package selection

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxListed bounds the reasons, GPU types and labels that one message names.
const maxListed = 12

// NoFitError says why no node can take a request.
type NoFitError struct {
	// Nodes counts the nodes looked at. Each is in exactly one tally.
	Nodes int `json:"nodes"`
	// Tallies are sorted, the commonest reason first.
	Tallies []Tally `json:"tallies,omitempty"`
	// Never is true when waiting cannot help: no node would do even if it were
	// empty, open and healthy. A cluster with no nodes yet is not such a case.
	Never bool `json:"never"`
	// UnknownLabel is the label asked for, if no node has it, and KnownLabels those that nodes have.
	UnknownLabel *string  `json:"unknownLabel,omitempty"`
	KnownLabels  []string `json:"knownLabels,omitempty"`
	// UnknownGPUTypes are the types asked for that no node has, and KnownGPUTypes those that nodes have.
	UnknownGPUTypes []string `json:"unknownGpuTypes,omitempty"`
	KnownGPUTypes   []string `json:"knownGpuTypes,omitempty"`
}

// Tally counts the nodes refused for one reason.
type Tally struct {
	Nodes int `json:"nodes"`
	// Reason follows the number in a sentence: "lack 4 free GPUs".
	Reason string `json:"reason"`
}

// Error reads like "0 of 40 nodes fit: 31 lack 4 free GPUs, 9 have port 8080 taken".
func (e *NoFitError) Error() string {
	if e.Nodes == 0 {
		return "0 of 0 nodes fit: the cluster has no running node"
	}
	reasons := make([]string, len(e.Tallies))
	for i, tally := range e.Tallies {
		reasons[i] = fmt.Sprintf("%d %s", tally.Nodes, tally.Reason)
	}
	text := fmt.Sprintf("0 of %s fit: %s", plural(int64(e.Nodes), "node"), list(reasons))
	if e.UnknownLabel != nil {
		text += fmt.Sprintf("; no node has the label %q (known labels: %s)", *e.UnknownLabel, list(quoted(e.KnownLabels)))
	}
	if len(e.UnknownGPUTypes) > 0 {
		text += fmt.Sprintf("; no node has the GPU type %s (known types: %s)",
			strings.Join(quoted(e.UnknownGPUTypes), " or "), list(e.KnownGPUTypes))
	}
	if e.Never {
		text += "; no node could ever hold this task"
	}
	return text
}

// refusal is an obstacle with the one detail that differs from node to node.
type refusal struct {
	obstacle obstacle
	reason   string
	port     int
}

func explain(q *query, nodes []*nodeState) *NoFitError {
	e := &NoFitError{Nodes: len(nodes), Never: len(nodes) > 0}
	var plain [portsBusy + 1]int // spares the map, which is far slower, most of the nodes
	counts := map[refusal]int{}
	var quarantined []string
	for _, n := range nodes {
		r := q.refusalBy(n)
		if r.obstacle == gpusQuarantined {
			quarantined = append(quarantined, fmt.Sprintf("GPU %s of %s", n.QuarantinedGPUs&n.allGPUs(), n.Name))
		}
		e.Never = e.Never && r.obstacle.lasting()
		if r.reason == "" && r.port == 0 {
			plain[r.obstacle]++
		} else {
			counts[r]++
		}
	}
	for o, count := range plain {
		if count > 0 {
			counts[refusal{obstacle: obstacle(o)}] = count
		}
	}
	for r, count := range counts {
		reason := q.describe(r, count)
		if r.obstacle == gpusQuarantined {
			slices.Sort(quarantined)
			reason += " (" + list(quarantined) + ")"
		}
		e.Tallies = append(e.Tallies, Tally{Nodes: count, Reason: reason})
	}
	slices.SortFunc(e.Tallies, func(a, b Tally) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Reason, b.Reason))
	})
	e.noteUnknownLabel(q, nodes)
	e.noteUnknownGPUTypes(q, nodes)
	return e
}

func (q *query) refusalBy(n *nodeState) refusal {
	r := refusal{obstacle: q.obstacleOn(n)}
	switch r.obstacle {
	case closed:
		r.reason = n.Closed
	case avoided:
		r.reason, _ = q.avoids(n)
	case gpusBusy:
		// If the node's idle GPUs would be enough, it is a quarantine that keeps the task waiting.
		if min(n.FreeGPUCount, (n.FreeGPUs&n.allGPUs()).Len()) >= q.need.gpus {
			r.obstacle = gpusQuarantined
		}
	case portNotAllowed:
		r.port = lowestPort(q.FixedPorts.Without(n.PortRanges))
	case portTaken:
		r.port = lowestPort(q.FixedPorts.Intersect(n.machine.takenPorts()))
	}
	return r
}

// describe words a refusal to follow the number of nodes that gave it.
func (q *query) describe(r refusal, nodes int) string {
	are, have, lack := "are ", "have ", "lack "
	if nodes == 1 {
		are = "is "
		have = "has "
		lack = "lacks "
	}
	gpus := int64(q.need.gpus)
	switch r.obstacle {
	case wrongLabel:
		if q.Label == "" {
			return are + "outside the default partition"
		}
		return lack + "the label " + strconv.Quote(q.Label)
	case wrongGPUType:
		return lack + "GPUs of type " + strings.Join(q.GPUTypes, " or ")
	case hasGPUs:
		return are + "kept for jobs that use GPUs"
	case tooFewGPUs:
		if gpus == 1 {
			return have + "no GPU"
		}
		return have + "fewer than " + plural(gpus, "GPU")
	case noSuchGPUs:
		return lack + "GPU " + q.GPUMask.String()
	case tooLittleCPU:
		return have + "less than " + cpus(q.MilliCPU, "CPU")
	case tooLittleMemory:
		return have + fmt.Sprintf("less than %d MB of memory", q.MemoryMB)
	case portNotAllowed:
		return have + fmt.Sprintf("port %d outside the allowed ranges", r.port)
	case tooFewPorts:
		return have + "fewer than " + plural(int64(q.DynamicPorts), "dynamic port")
	case closed, avoided:
		return are + cmp.Or(r.reason, "avoided")
	case gpusQuarantined:
		return have + "GPUs in quarantine"
	case gpusBusy:
		return lack + plural(gpus, "free GPU")
	case maskBusy:
		return have + "GPU " + q.GPUMask.String() + " in use"
	case cpuBusy:
		return lack + cpus(q.MilliCPU, "free CPU")
	case memoryBusy:
		return lack + fmt.Sprintf("%d MB of free memory", q.MemoryMB)
	case portTaken:
		return have + fmt.Sprintf("port %d taken", r.port)
	default:
		return lack + plural(int64(q.DynamicPorts), "free port")
	}
}

func (e *NoFitError) noteUnknownLabel(q *query, nodes []*nodeState) {
	if len(nodes) > 0 && !slices.ContainsFunc(nodes, func(n *nodeState) bool { return n.Label == q.Label }) {
		e.UnknownLabel = &q.Label
		e.KnownLabels = distinct(nodes, func(n *nodeState) string { return n.Label })
	}
}

func (e *NoFitError) noteUnknownGPUTypes(q *query, nodes []*nodeState) {
	for _, name := range q.GPUTypes {
		folded := foldType(name)
		if folded != "" && !slices.ContainsFunc(nodes, func(n *nodeState) bool { return n.foldedType == folded }) {
			e.UnknownGPUTypes = append(e.UnknownGPUTypes, name)
		}
	}
	if len(e.UnknownGPUTypes) > 0 {
		types := distinct(nodes, func(n *nodeState) string { return n.GPUType })
		e.KnownGPUTypes = slices.DeleteFunc(types, func(name string) bool { return name == "" })
	}
}

func distinct(nodes []*nodeState, field func(*nodeState) string) []string {
	seen := map[string]bool{}
	for _, n := range nodes {
		seen[field(n)] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func list(items []string) string {
	switch {
	case len(items) == 0:
		return "none"
	case len(items) > maxListed:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), len(items)-maxListed)
	}
	return strings.Join(items, ", ")
}

func quoted(names []string) []string {
	result := make([]string, len(names))
	for i, name := range names {
		result[i] = strconv.Quote(name)
	}
	return result
}

func plural(count int64, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func cpus(milliCPU int64, noun string) string {
	if milliCPU%1000 == 0 {
		return plural(milliCPU/1000, noun)
	}
	return strconv.FormatFloat(float64(milliCPU)/1000, 'f', -1, 64) + " " + noun + "s"
}
