// Package mirror is the executor's part in keeping a task's local output folder. It
// restores the folder before each run, and stages its changes when the AM says so.
//
//	mirror_linux.go   following the AM's orders through a run
//	end_linux.go      what the end of a run leaves unfinished or unsaved
//	link_linux.go     the calls to the AM
//	scan_linux.go     how the folder differs from what was committed
//	folders_linux.go  which renamed and removed folders concern other tasks
//	stage_linux.go    sending that difference
//	restore_linux.go  making the folder what the store holds
//	watch_linux.go    the kernel's events
//	writes_linux.go   which files are half-written, by those events, by their writers
//	                  (process_linux.go), and by their names and content (kinds_linux.go)
//
// It never changes the folder while the command runs.
package mirror
