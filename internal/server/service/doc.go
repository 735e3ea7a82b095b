// Package service turns requests into YARN applications and follows them to
// their end. Every server runs it; the one that leads runs the state machines.
//
//	store ──watches──► Index (every server) ──► the API's lists
//	                     │ what changed
//	                     ▼
//	RM's batch report ─► queue ─► controller.step ◄─► machine
//	                     ▲          store, RM, HDFS     pure decisions
//	                  timers
//
// A step starts from what the store holds and keeps nothing afterwards, so a
// new leader needs no recovery of its own: it takes the same steps. The machine
// says what to do next, and the controller saves the record before it does so.
// That is why an application is submitted exactly once: its id is saved first,
// and the RM ignores an id that it knows.
//
// A job gets its application once it is admitted: waiting.go is the step's part in that,
// admitter.go judges the jobs, and waitlist.go is what the two share.
// backoff.go spaces out a job's attempts, and masters.go bounds the failures of its AMs.
// goodput.go keeps the account of its time across attempts.
// submission.go describes an application, and binary.go says where its nodes get Heddle.
// runs.go packs ended runs, and tombstones.go drops the last trace of deleted ones.
package service
