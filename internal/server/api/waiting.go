package api

import "github.com/heddle/heddle/framework"

// awaitsAdmission reports whether the service has found that the job cannot start yet.
func (v *view) awaitsAdmission() bool {
	return v.Current && v.Status.FrameworkState == framework.FrameworkWaiting && v.Status.WaitingReason != ""
}

// waitingRoles lists the tasks of a job that has no AM to store them, so that a job looks the
// same whether it waits in Heddle or in YARN.
func (v *view) waitingRoles() map[string]framework.AggregatedRoleStatus {
	roles := map[string]framework.AggregatedRoleStatus{}
	for name, spec := range v.Request.Descriptor.TaskRoles {
		roles[name] = v.showRole(name, v.sizeOf(name, spec), nil)
		for i := range roles[name].Tasks.Array {
			task := &roles[name].Tasks.Array[i]
			task.TaskCreatedTimestamp = v.Status.FrameworkCreatedTimestamp
			task.TaskServiceStatus.ServiceVersion = spec.TaskService.Version
		}
	}
	return roles
}
