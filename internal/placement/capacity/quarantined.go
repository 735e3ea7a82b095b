package capacity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/selection"
)

// maxNamedQuarantines bounds the nodes that one reason names.
const maxNamedQuarantines = 8

// QuarantinesInTheWay is for a gang that has TooFewNodes. It names the cluster's quarantines
// if the gang would fit without them, and otherwise returns "".
func (s *Snapshot) QuarantinesInTheWay(gang Gang, options selection.Options) string {
	healthy := *s
	healthy.Nodes = slices.Clone(s.Nodes)
	var names []string
	for i, node := range s.Nodes {
		healthy.Nodes[i].Quarantines = nil
		switch gpus, whole := node.Quarantined(); {
		case whole:
			names = append(names, node.Host)
		case gpus != 0:
			names = append(names, fmt.Sprintf("GPU %s of %s", gpus, node.Host))
		}
	}
	if len(names) == 0 || gang.TooFewNodes(healthy.ManagerFor(ledger.PendingJob{}, options)) != "" {
		return ""
	}
	if len(names) > maxNamedQuarantines {
		names = append(names[:maxNamedQuarantines], "…")
	}
	return "its tasks cannot all run until a quarantine ends (" + strings.Join(names, ", ") + ")"
}
