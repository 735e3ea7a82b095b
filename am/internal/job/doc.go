// Package job is the core of the ApplicationMaster: every decision about one job's
// tasks is made here. It does no I/O, reads no clock, and is used from one goroutine.
//
//	j := job.New(config)
//	j.Recover(now, saved, url) // once, with what earlier AMs stored
//	for {
//		// wait for events, or until j.NextWake()
//		j.Step(now, events...)
//		ready := j.Ready(now)
//		// store ready.Save, and only then act on the rest
//	}
//
// A task's life passes through the files in this order:
//
//	request.go     roles are added, scaled and removed, and wait for each other
//	asks.go        a task without a container gets an ask to YARN
//	grant.go       YARN grants it, and GPUs and ports are leased
//	allocation.go  the task takes the container, and later gives it up
//	orders.go      its executor is told what to run (environment.go, membership.go)
//	reports.go     the executor reports, and the run ends
//	retry.go       who is to blame, and whether the task is retried
//	rerun.go       where and when its next run starts
//	completion.go  the task, and then the application, ends
//
// The other files each hold one rule:
//
//	gang.go      the barrier, and restarts of a whole gang
//	generation.go who takes part in one start of a gang, and with which ranks
//	spares.go    containers that wait to take a task's place (spareasks.go, takeover.go)
//	elastic.go   gangs that shrink and grow
//	loans.go     containers that are given to jobs which wait for them (shortfall.go)
//	deadnodes.go nodes that are given up before YARN notices
//	room.go      tasks that wait for room without an ask, and asks that have lost theirs
//	gangwait.go  gangs that hold only some of their containers
//	nodes.go     nodes that come back, and nodes whose containers cannot be used
//	evict.go     stopping a run: migration, preemption and draining
//	grace.go     stops that a user has hurried
//	dropped.go   tasks that were scaled away and are still stopping
//	hang.go      tasks that make no progress within their timeout (stacks.go)
//	silence.go   jobs that are silent for far longer than their habit
//	contact.go   executors that cannot be heard
//	hardware.go  failures whose stderr points at the machine
//	isolation.go GPUs that the NodeManager chooses, and bad ones that it keeps choosing (plugs.go)
//	saving.go    runs that end only once their outputs are stored
//	timeline.go  exits and the time limit in their true order, after an outage too
//	             (dating.go, rollcall.go)
//	cause.go     which member made a gang restart
//	exitorder.go exits that wait for an earlier one, which still saves
//	executorloss.go runs that end because Heddle's own processes were killed
//	goodput.go   where the job's time goes
//	rollout.go   rolling updates
//	recovery.go  taking over from an AM that has died (an earlier "attempt")
//	stalls.go    time that deadlines leave out
//
// The scenarios in testdata show most of them at work.
package job
