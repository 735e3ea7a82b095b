package simulation

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/heddle/heddle/framework"
)

// awaitAll waits until all acknowledged requests have taken effect at once, or says which has not.
// Reading the store is most of a seed's cost, so it watches one framework at a time, and seldom.
func (o operator) awaitAll() error {
	deadline := time.Now().Add(20 * time.Minute)
	for next, met := 0, 0; met < len(o.names) && o.Violations() == nil; {
		name := o.names[next%len(o.names)]
		switch err := o.check(name, o.wanted[name]); {
		case err == nil:
			next++
			met++
		case time.Now().After(deadline):
			return fmt.Errorf("%s: %w (%s)", name, err, o.waitingReason(name))
		default:
			met = 0
			time.Sleep(5 * time.Second)
		}
	}
	return o.Violations()
}

func (o operator) check(name string, wanted *framework.Descriptor) error {
	request, _ := o.Store.Request(o.ctx, name)
	record, _ := o.Store.Record(o.ctx, name)
	status, running := record.Status, o.Running(name)
	switch {
	case record.UID != request.UID:
		return errors.New("the record is of another life of the name")
	case wanted == nil && len(running) == 0:
		return nil
	case wanted == nil:
		return fmt.Errorf("it is deleted, but runs %v", running)
	case status.FrameworkVersion != wanted.Version:
		return fmt.Errorf("it is at version %d, not %d", status.FrameworkVersion, wanted.Version)
	case name == crasher:
		return checkCrasher(status)
	case status.RetryState.RetriedCount > 0:
		return errors.New("it has spent a retry")
	}
	if web := wanted.TaskRoles["web"]; web != nil && wanted.ExecutionType == framework.Start {
		want := map[string]int{fmt.Sprint("web@", web.TaskService.Version): web.TaskNumber}
		if !maps.Equal(running, want) {
			return fmt.Errorf("it runs %v, not %v", running, want)
		}
		return nil
	}
	if status.FrameworkState != framework.FrameworkCompleted || len(running) > 0 {
		return fmt.Errorf("it is %s and runs %v", status.FrameworkState, running)
	}
	if account := status.Goodput; account.TotalMs() != *status.FrameworkCompletedTimestamp-status.FrameworkCreatedTimestamp {
		return fmt.Errorf("the parts of its time do not add up to the whole: %+v", account)
	}
	if *status.ExitCode == framework.ExitAppStopFrameworkRequested && wanted.ExecutionType == framework.Stop {
		return nil
	}
	return o.CheckResult(name, wanted, status, editedRoles[name] != "")
}
