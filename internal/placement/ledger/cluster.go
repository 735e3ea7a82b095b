package ledger

import (
	"context"

	"github.com/heddle/heddle/selection"
)

// AddDemand merges requests that have not been shared yet into the cluster's demand.
func (l Ledger) AddDemand(ctx context.Context, observed selection.Demand) error {
	return update(ctx, l, clusterFolder, demandKey, func(stored *selection.Demand) bool {
		stored.Merge(observed)
		return false
	})
}

// Demand is what all AMs have been asked for.
func (l Ledger) Demand(ctx context.Context) (selection.Demand, error) {
	demand, _, err := read[selection.Demand](ctx, l, clusterFolder, demandKey)
	return demand, err
}

// SetTopology records the `nvidia-smi topo -m` that an executor saw on a node.
func (l Ledger) SetTopology(ctx context.Context, node, text string) error {
	return update(ctx, l, topologiesFolder, node, func(stored *string) bool {
		*stored = text
		return text == ""
	})
}

// Topologies are the recorded topologies by node.
func (l Ledger) Topologies(ctx context.Context) (map[string]string, error) {
	return readAll[string](ctx, l, topologiesFolder)
}
