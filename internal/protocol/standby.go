package protocol

import "github.com/heddle/heddle/framework"

// StandbySpec is what an executor needs to keep standby interpreters.
type StandbySpec struct {
	// Enabled says that the job wants warm restarts.
	Enabled bool `json:"enabled,omitempty"`
	// Version changes when a spare should be sent its order again.
	Version string `json:"version,omitempty"`
}

// StandbyReport is an executor's word of its standbys.
type StandbyReport struct {
	Warmth framework.Warmth `json:"warmth,omitzero"`
}
