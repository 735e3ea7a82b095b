// Package am is the ApplicationMaster: it follows one job's request, gets a container
// for each task, tells the executors what to run, and retries what fails.
//
//	RequestManager ──┐                                  ┌─► gateway ───► executors
//	heartbeat ───────┤                                  ├─► heartbeat ─► RM
//	allocator ───────┼─► events ─► job ─► Ready ─► save ┼─► allocator ─► ledger
//	gateway ─────────┤                                  └─► launcher ──► NodeManagers
//	launcher ────────┘
//
// This package holds only the I/O. Every decision is made in internal/job, and
// internal/allocator chooses nodes and leases GPUs and ports. attempt.go starts the
// goroutines, and queue.go is the loop in the middle of the picture. binary.go says where
// nodes fetch the executors' binary, and stacks.go asks the executors for Python's stacks.
package am
