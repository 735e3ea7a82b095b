package protocol

import "github.com/heddle/heddle/framework"

// StandbySpec is what an executor needs to keep standby interpreters.
type StandbySpec struct {
	// Enabled says that the job wants warm restarts.
	Enabled bool `json:"enabled,omitempty"`
	// Version changes when a spare should be sent its order again.
	Version string `json:"version,omitempty"`
	// Recipe is the role's, for a container that has yet to run the command itself.
	Recipe Recipe `json:"recipe,omitempty"`
	// Share asks the executor to report its Recipe.
	Share bool `json:"share,omitempty"`
	// Roving says that the container's next run may well have another rank, or another world size.
	Roving bool `json:"roving,omitempty"`
	// MemoryMB is the container's, and NodeWeb may tell how the node enforces it.
	MemoryMB int64   `json:"memoryMB,omitempty"`
	NodeWeb  NodeWeb `json:"nodeWeb,omitzero"`
}

// StandbyReport is an executor's word of its standbys.
type StandbyReport struct {
	Warmth framework.Warmth `json:"warmth,omitzero"`
	// PID is that of the standby that acts as the command's first process, if one does.
	PID    int    `json:"pid,omitempty"`
	Recipe Recipe `json:"recipe,omitempty"`
}

// Recipe tells another executor which standbys to start, and what they import. The AM only
// passes it on. It may hold variables that the command has set, so it is never stored or shown.
type Recipe string

// MaxRecipeBytes bounds a Recipe.
const MaxRecipeBytes = 128 << 10
