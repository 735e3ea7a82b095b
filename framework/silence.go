package framework

// Silence flags a job that has shown no progress for far longer than is its habit.
type Silence struct {
	// SinceTimestamp is the time of its last progress.
	SinceTimestamp int64 `json:"sinceTimestamp"`
	// HabitSec is the longest that it had been silent before.
	HabitSec float64 `json:"habitSec"`
}
