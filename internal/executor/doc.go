// Package executor is the process that YARN starts in a task's container. It
// follows its AM's orders, and runs the user's command through a keeper.
//
//	link ──orders──► runstate.Machine ──actions──► run ──► keeper ──► command
//	  ▲                │          ▲                 │
//	  └────reports─────┘          └─────events──────┘
//
// A run's outputs are restored before its command starts, and saved before the run counts as
// ended: see saving_linux.go.
//
// Between runs, package standby keeps interpreters that make the next start quick.
//
// The machine never waits for the network or the disk, and a run never waits for
// the AM once its command has started. So the command goes on while no AM answers.
package executor
