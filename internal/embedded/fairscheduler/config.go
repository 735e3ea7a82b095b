package fairscheduler

import "github.com/heddle/heddle/configs"

// MemoryStepMB is the step in which container sizes go.
const MemoryStepMB = 128

// Config is what a Scheduler is told. Start from DefaultConfig.
type Config struct {
	configs.Scheduler

	// NameContainer returns an unused id for a container about to be granted.
	// It must not call the Scheduler. Nil numbers containers from 1.
	NameContainer func(appID string) string
}

// DefaultConfig returns the settings of a server that is told nothing.
func DefaultConfig() Config { return Config{Scheduler: configs.DefaultScheduler()} }
