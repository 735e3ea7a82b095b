package service

import (
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

// Ending reports whether a run that has not yet completed is sure to. The job is nil if its
// AM has not reported.
func (v *View) Ending(job *framework.JobStatus) bool {
	if v.Request.Descriptor.ExecutionType == framework.Stop {
		return true
	}
	if !v.Current {
		return false
	}
	if privateStateOf(v.Record).Ending == endingStopped {
		return true
	}
	exit := ptr.Or(ptr.Value(job).Outcome, v.Status.ApplicationExit)
	if exit.ExitCode == nil || exit.ExitType == nil {
		return false
	}
	_, retry := v.Request.Descriptor.RetryPolicy.Decide(v.Status.RetryState, *exit.ExitType)
	return *exit.ExitCode == framework.ExitMaxRunTimeExceeded || !retry && *exit.ExitCode != framework.ExitAppRMResyncLost
}
