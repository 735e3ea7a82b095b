package job

import "time"

// lull is a run's present spell without progress. It is zero while the run shows progress.
type lull struct {
	since time.Time
}
