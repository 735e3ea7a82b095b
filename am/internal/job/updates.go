package job

import (
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/update"
)

// serveUpdate sees a submitted update through. Unlike a bare new version, it promises that
// every task runs it, so those that have completed without it run again. If the application
// ends before the status says that it was served, the service starts another.
func (j *Job) serveUpdate() {
	if j.status.Update >= j.update || j.state.Restarting != nil {
		return
	}
	served := true
	for _, role := range j.plan.Roles {
		if j.rollout(role).OverallStatus == framework.RolloutFailed {
			continue
		}
		for t := range j.tasks.In(superseded, role) {
			t.TaskServiceStatus.ServiceVersion = j.wantedVersion(role)
			t.RetryState = framework.RetryState{}
			j.tasks.Transition(t, framework.ContainerCompleted)
			j.rerun(t)
		}
		served = served && !j.lagsBehind(role)
	}
	if served {
		j.status.Update = j.update
		j.changed = true
	}
}

// isOutright reports whether a role's target version takes the place of all earlier ones.
func (j *Job) isOutright(role string) bool {
	version, listed := j.outright[role]
	return listed && version == j.state.Roles[role].Target
}

// forgetEarlierVersions leaves a role nothing to fall back to, and gives its tasks the
// retries that earlier commands have spent.
func (j *Job) forgetEarlierVersions(role string) {
	state := j.state.Roles[role]
	state.Stable = state.Target
	for index, shelved := range state.Shelved {
		state.Shelved[index] = shelvedTask{Attempt: shelved.Attempt}
	}
	for _, t := range j.tasks.Tasks(role) {
		t.RetryState = framework.RetryState{}
		t.Detail.Streak = 0
		t.Detail.NotBefore = time.Time{}
		j.tasks.Update(t)
	}
}

// noteFatalFailure counts an update as served if its own command ends the job. Other tasks may
// still be stopping, but another application would only give that command more retries.
func (j *Job) noteFatalFailure(t *task) {
	if j.status.Outcome == nil && *t.ExitCode != framework.ExitSucceeded && j.isOutright(t.TaskRoleName) && j.hasTargetVersion(t) {
		j.status.Update = j.update
	}
}

// isQueuedBatch reports whether some of a role's tasks wait for room, and nothing in the
// descriptor marks it as a service. A paced update would then wait for room that only its
// own outdated tasks can give, and they would run the old command to its end.
func (j *Job) isQueuedBatch(role string) bool {
	isService := j.descriptor.TaskRoles[role].RollingUpdate != nil || update.HealthCheck(j.descriptor) != nil
	return j.update > 0 && !isService && j.asks.reasons[role] != "" && j.tasks.Count(unallocated, role) > 0
}

// updateAll updates a role's tasks at once. Queueing is no failure, so one that waits for a
// container has no deadline.
func (j *Job) updateAll(role string) {
	for t := range j.tasks.In(outdatedReady|outdatedDown, role) {
		j.roll(t)
	}
	for t := range j.tasks.In(updating, role) {
		if t.Detail.Allocation == nil {
			t.Detail.UpdatingSince = time.Time{}
			j.tasks.Update(t)
		}
	}
}

func (j *Job) lagsBehind(role string) bool {
	for t := range j.tasks.In(offTarget, role) {
		if !j.hasTargetVersion(t) {
			return true
		}
	}
	return false
}

func (j *Job) hasTargetVersion(t *task) bool {
	state := j.state.Roles[t.TaskRoleName]
	return state == nil || t.TaskServiceStatus.ServiceVersion == state.Target
}

// serviceID names one version of a role's service.
type serviceID struct {
	role    string
	version int
}

// fingerprint sums up what a run of a service would begin with now.
func (j *Job) fingerprint(id serviceID) string {
	if j.fingerprints == nil {
		j.fingerprints = map[serviceID]string{}
	}
	if j.fingerprints[id] == "" {
		descriptor := j.descriptorAt(id)
		j.fingerprints[id] = update.Fingerprint(descriptor, descriptor.TaskRoles[id.role])
	}
	return j.fingerprints[id]
}

// noteBeginning remembers what a run begins with, since an edit may later overwrite that
// version of the service.
func (j *Job) noteBeginning(t *task) {
	t.Detail.BeganWith = j.fingerprint(serviceID{t.TaskRoleName, t.TaskServiceStatus.ServiceVersion})
	j.markIfOutdated(t)
}

func (j *Job) markIfOutdated(t *task) {
	began, target := t.Detail.BeganWith, serviceID{t.TaskRoleName, j.state.Roles[t.TaskRoleName].Target}
	outdated := t.LaunchedTimestamp != nil && began != "" && began != j.fingerprint(target)
	if t.Outdated != outdated {
		t.Outdated = outdated
		j.tasks.Update(t)
	}
}

// countExtraGPUs lets the job's total count what its tasks have, and not what the descriptor asks.
func (j *Job) countExtraGPUs() {
	extra := 0
	for t := range j.tasks.In(offTarget, j.plan.Roles...) {
		held := j.service(t).Resource.GPUNumber
		if t.Outdated {
			held = ptr.Value(t.GPUs).Len()
		}
		extra += held - j.descriptor.TaskRoles[t.TaskRoleName].TaskService.Resource.GPUNumber
	}
	for _, role := range j.plan.Gang.Restart {
		spec := j.descriptor.TaskRoles[role]
		extra += (j.size(role) - spec.TaskNumber) * spec.TaskService.Resource.GPUNumber
	}
	for _, spare := range j.status.Spares {
		extra += spare.GPUs.Len()
	}
	if extra != j.status.ExtraGPUNumber {
		j.status.ExtraGPUNumber = extra
		j.changed = true
	}
}
