package framework

// Warmth is a container's part in warm restarts. It is zero where they are off.
type Warmth struct {
	// StartedWarm says that the run began in standby interpreters. If a restart did not,
	// ColdStart says why.
	StartedWarm bool   `json:"startedWarm,omitempty"`
	ColdStart   string `json:"coldStart,omitempty"`
	// StandbyReady says that standbys wait for the next run. If none will, NoStandby says why.
	StandbyReady bool   `json:"standbyReady,omitempty"`
	NoStandby    string `json:"noStandby,omitempty"`
}
