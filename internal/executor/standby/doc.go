// Package standby keeps interpreters that have made a Python task's imports, for its next run.
//
// A command is any shell text, so it always runs. Each Python that it starts calls the executor
// from a hook, before it reads its script, and offers its place:
//
//	keeper ─► bash -c … ─► python train.py ◄── exit status ──┐
//	   │                        │ variables, arguments,      │
//	   │                        ▼ open files                 │
//	   └────► standby ◄──── executor ────────────────────────┘
//
// If a standby accepts, that runs the script, and the other stays as a stand-in for its parent to
// wait for. Otherwise the Python runs the script itself, and writes a journal of its imports and of
// the variables and paths under which it made them. The next standby follows that journal.
//
// A warm start must not differ from a cold one, which is checked three times:
//
//  1. As it imports, a standby watches what each package reads and does, and weighs that against what
//     the user's code may do first. It leaves out a package that would not be the same next time,
//     and stops before one changes a file.
//  2. When it is offered a place, it compares the variables, the files and the rest of the process.
//     It refuses before any of the user's code has run.
//  3. Its modules stay hidden until the script imports them, and are compared again then.
//
// The Go files keep the standbys, and the folder python has those checks:
//
//	pool       a run's slots, one for each Python, and the report
//	handover   the calls of a starting Python
//	tend       starting standbys, and dismissing them
//	priority   how they give way to the run
//	room       the memory that they may use
//	recipe     a slot's form for other containers
package standby
