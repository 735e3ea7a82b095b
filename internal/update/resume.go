package update

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

// Resume plans a run that goes on with the outputs of resumed. The latest run of the name
// is nil if it has been deleted. The error is a Refusal.
func Resume(latest, resumed *Job, request framework.Request) (Plan, error) {
	name := request.FrameworkName
	switch {
	case len(request.Descriptor.TaskRoles) == 0:
		return refuse("job %s has never had a valid descriptor, so there is nothing to resume", name)
	case latest != nil && latest.Request.Descriptor.User != request.Descriptor.User:
		return refuse("the name %s now belongs to a job of %s", name, latest.Request.Descriptor.User.Name)
	case latest != nil && !latest.Ended && !latest.Ending:
		return refuse("job %s is still running or waiting, and only one that has ended can be resumed; stop it first", name)
	}
	keepAccount(&resumed.Request, &request)
	request.ResumedRun = resumed.Run
	request.Origin = resumed.Request.Origin
	return start(latest, &request), nil
}

// Adjust returns the descriptor of a resumed run.
func Adjust(earlier framework.Descriptor, with client.Resumption) (framework.Descriptor, error) {
	descriptor := withOwnRoles(earlier)
	descriptor.ExecutionType = framework.Start
	if err := errors.Join(
		checkRange("maxRunTimeSec", with.MaxRunTimeSec, 0, math.MaxInt32),
		checkRange("retries", with.Retries, -1, math.MaxInt32),
	); err != nil {
		return descriptor, err
	}
	if with.MaxRunTimeSec != nil {
		descriptor.MaxRunTimeSec = *with.MaxRunTimeSec
	}
	if with.Retries != nil {
		for _, role := range descriptor.TaskRoles {
			role.TaskRetryPolicy.MaxRetryCount = *with.Retries
		}
	}
	return descriptor, setSizes(&descriptor, with)
}

func setSizes(descriptor *framework.Descriptor, with client.Resumption) error {
	roles, sizes := roleNames(descriptor), with.TaskNumbers
	switch {
	case with.TaskNumber == nil:
	case len(sizes) > 0:
		return errors.New("give either one number of tasks, or one for each role, not both")
	case len(roles) != 1:
		return fmt.Errorf("the job has the roles %s, so say whose number of tasks it is: -n ROLE=N, or taskNumbers in the API", list(roles))
	default:
		sizes = map[string]int{roles[0]: *with.TaskNumber}
	}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if descriptor.TaskRoles[name] == nil {
			return fmt.Errorf("the job has no role %.300q; it has %s", name, list(roles))
		}
		if err := checkRange("the taskNumber of role "+name, new(sizes[name]), 0, framework.MaxTaskNumber); err != nil {
			return err
		}
		if err := descriptor.TaskRoles[name].Scale(sizes[name]); err != nil {
			return fmt.Errorf("role %s: %w", name, err)
		}
	}
	hasTasks := func(role string) bool { return descriptor.TaskRoles[role].TaskNumber > 0 }
	if len(sizes) > 0 && !slices.ContainsFunc(roles, hasTasks) {
		return errors.New("that leaves the job no task, so nothing would run")
	}
	return nil
}

func checkRange(what string, value *int, lowest, highest int) error {
	if value != nil && (*value < lowest || *value > highest) {
		return fmt.Errorf("%s is %d, but must be from %d to %d", what, *value, lowest, highest)
	}
	return nil
}
