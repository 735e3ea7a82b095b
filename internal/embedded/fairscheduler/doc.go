// Package fairscheduler decides which application gets which part of a node,
// as Hadoop's FairScheduler does: hierarchical queues, fair shares,
// reservations and preemption.
//
// A Scheduler is a plain value with no goroutines, I/O or clock, and is not
// safe for concurrent use. Its owner reports what happened and acts on what
// comes back:
//
//	SetNode, AddApp, AddAsk, Vacate ...   then   OfferAll       -> grants
//	a node's heartbeat                           Offer          -> grants
//	every half second or so                      Update(now)    -> kills
//
// A container is counted twice, against its queue and against its node:
//
//	grant or Restore --Release--> on its node only --Vacate--> forgotten
//
// Hadoop sorts every queue's children on every offer. Here each queue keeps,
// in order, only the children that have an open ask, and a child is moved when
// its usage or demand changes. The order of assignment is the same, and idle
// queues and applications cost nothing.
package fairscheduler
