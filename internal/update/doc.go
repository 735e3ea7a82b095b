// Package update decides what a submission does to the job that has its name: what to
// store, and what will start, restart or stop. It does no I/O.
//
// The service and the AMs act only on versions, as FrameworkLauncher did. So to make a
// change take effect, this package raises the right one.
//
//	fields.go   what a change of each field needs
//	plan.go     whether to create, update, run anew or refuse
//	live.go     the update of a live job
//	restart.go  when that takes a restart of the whole job
//	resume.go   a run that goes on from an earlier one
package update
