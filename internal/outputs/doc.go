// Package outputs is where a job's results are kept, and how they get there.
//
// Where the nodes share no folder, each task writes to a local one, and the job's
// Place holds the union of them as plain files:
//
//	task ─► local folder ─► mirror ──stages files and Changes──► PrivateDir
//	                          ▲                                     │ Store.Commit
//	                     coordinator (in the AM) ───────────────────┤
//	                                                                ▼
//	next run ◄─ local folder ◄─ mirror ◄──restores─────────────  the Tree
//
// The coordinator picks a moment at which all tasks' folders stand still. What they
// then hold enters the Tree in one commit, which a journal makes atomic. So a restore
// sees the folders as they once were together, and a marker comes with all that any
// task wrote before it.
//
//	place.go, tree.go  where outputs are, and what a file system must offer
//	folder.go          the Tree of a local folder; remote and hdfs have the others
//	claim.go           how a job shows a server that a folder is its own
//	changes.go         what one task has changed
//	plan*.go           all tasks' changes, as renames and removals
//	store.go           the commit and its journal
//	list.go            reading from outside the job
package outputs
