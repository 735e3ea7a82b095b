package configs

import "time"

// Scheduler holds the embedded cluster's counterparts of the settings that Hadoop
// keeps in yarn-site.xml under yarn.scheduler.fair. Start from DefaultScheduler.
type Scheduler struct {
	// AssignMultiple lets one offer grant more than one container.
	AssignMultiple bool
	// DynamicMaxAssign ends such an offer once it has granted more than half of
	// what was free. Without it the limit is MaxAssign, where 0 or less is none.
	DynamicMaxAssign bool
	MaxAssign        int

	// ReservableNodes is the fraction of the nodes that one application may
	// reserve for asks that do not name them.
	ReservableNodes float64
	// Backfill grants what is left of a reserved node once the whole reservation
	// is set aside, so that a wait for a GPU does not idle the CPUs. Hadoop
	// grants nothing on a reserved node.
	Backfill bool

	// SizeBasedWeight weighs an application by log2(1 + its demand in MB).
	SizeBasedWeight bool

	// Preemption does nothing until the allocation file sets a timeout.
	Preemption bool
	// UtilizationThreshold is the fraction of memory, vcores or GPUs that must
	// be exceeded before anything is preempted.
	UtilizationThreshold float64
	// WaitBeforeKill is the time between a victim's warning and its kill.
	WaitBeforeKill time.Duration
	// A starved application is next examined after WaitBeforeKill, four times
	// HeartbeatInterval, and WaitBeforeNextStarvationCheck.
	WaitBeforeNextStarvationCheck time.Duration
	HeartbeatInterval             time.Duration
	// SpareAMsIn names the queues beneath which no AM's container is preempted.
	SpareAMsIn []string

	// UserAsDefaultQueue and AllowUndeclaredPools shape the placement rules of
	// an allocation file that has none.
	UserAsDefaultQueue   bool
	AllowUndeclaredPools bool
}

// DefaultScheduler returns Hadoop's defaults, but with Preemption and Backfill on.
func DefaultScheduler() Scheduler {
	return Scheduler{
		DynamicMaxAssign:              true,
		MaxAssign:                     -1,
		ReservableNodes:               0.05,
		Backfill:                      true,
		Preemption:                    true,
		UtilizationThreshold:          0.8,
		WaitBeforeKill:                15 * time.Second,
		WaitBeforeNextStarvationCheck: 10 * time.Second,
		HeartbeatInterval:             time.Second,
		UserAsDefaultQueue:            true,
		AllowUndeclaredPools:          true,
	}
}

func (s *Scheduler) settings() []setting {
	return []setting{
		{key: "scheduler.assign-multiple", value: boolean(&s.AssignMultiple)},
		{key: "scheduler.dynamic-max-assign", value: boolean(&s.DynamicMaxAssign)},
		{key: "scheduler.max-assign", value: number(&s.MaxAssign, -1, unbounded)},
		{key: "scheduler.reservable-nodes", value: number(&s.ReservableNodes, 0, 1)},
		{key: "scheduler.backfill", value: boolean(&s.Backfill)},
		{key: "scheduler.size-based-weight", value: boolean(&s.SizeBasedWeight)},
		{key: "scheduler.preemption", value: boolean(&s.Preemption)},
		{key: "scheduler.utilization-threshold", value: number(&s.UtilizationThreshold, 0, 1)},
		{key: "scheduler.spare-ams-in", value: several(&s.SpareAMsIn, "QUEUES", func(name string) (string, error) { return name, nil })},
		{key: "scheduler.wait-before-kill", value: duration(&s.WaitBeforeKill, 0)},
		{key: "scheduler.wait-before-next-starvation-check", value: duration(&s.WaitBeforeNextStarvationCheck, 0)},
		{key: "scheduler.heartbeat-interval", value: duration(&s.HeartbeatInterval, minPeriod)},
		{key: "scheduler.user-as-default-queue", value: boolean(&s.UserAsDefaultQueue)},
		{key: "scheduler.allow-undeclared-pools", value: boolean(&s.AllowUndeclaredPools)},
	}
}
