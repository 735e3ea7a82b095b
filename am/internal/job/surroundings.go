package job

import (
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/update"
)

// surroundings are what a task gets from outside its role's service. They are kept with each
// version of the service, or a task that falls back would get the very edit that made it fail.
type surroundings struct {
	Env         map[string]string      `json:"env,omitempty"`
	CallerEnv   string                 `json:"callerEnv,omitempty"`
	CallerKey   *framework.Secret      `json:"callerKey,omitempty"`
	Secrets     framework.Secrets      `json:"secrets,omitempty"`
	HealthCheck *framework.HealthCheck `json:"healthCheck,omitempty"`
	Label       *string                `json:"label,omitempty"`
	GPUType     *string                `json:"gpuType,omitempty"`
}

func (j *Job) noteSurroundings(role string) {
	d, state := j.descriptor, j.state.Roles[role]
	if state.Surroundings == nil {
		state.Surroundings = map[int]surroundings{}
	}
	state.Surroundings[d.TaskRoles[role].TaskService.Version] = surroundings{
		Env:         d.Env,
		CallerEnv:   ptr.Value(d.Caller).Env,
		CallerKey:   ptr.Value(d.Caller).Key,
		Secrets:     d.Secrets,
		HealthCheck: d.Platform.TaskServiceHealthCheck,
		Label:       d.NodeLabel(d.TaskRoles[role]),
		GPUType:     d.GPUType(d.TaskRoles[role]),
	}
}

// descriptorAt is the descriptor as one version of a role's service has it. For an earlier
// version it holds no other role.
func (j *Job) descriptorAt(id serviceID) *framework.Descriptor {
	state := j.state.Roles[id.role]
	if state == nil || id.version == state.Target {
		return j.descriptor
	}
	d, role := *j.descriptor, ptr.Value(j.descriptor.TaskRoles[id.role])
	role.TaskService = state.Services[id.version]
	d.TaskRoles = map[string]*framework.TaskRole{id.role: &role}
	if then, known := state.Surroundings[id.version]; known {
		d.Env = then.Env
		d.Caller = &framework.Caller{Env: then.CallerEnv, Key: then.CallerKey}
		d.Secrets = then.Secrets
		d.Platform.TaskServiceHealthCheck = then.HealthCheck
		d.Platform.TaskNodeLabel = then.Label
		d.Platform.TaskNodeGPUType = then.GPUType
		role.Platform.TaskNodeLabel = nil
		role.Platform.TaskNodeGPUType = nil
	}
	return &d
}

func (j *Job) descriptorOf(t *task) *framework.Descriptor {
	return j.descriptorAt(serviceID{t.TaskRoleName, t.TaskServiceStatus.ServiceVersion})
}

// healthCheck is a task's health check, if it has something to probe.
func (j *Job) healthCheck(t *task) *framework.HealthCheck {
	return update.HealthCheck(j.descriptorOf(t))
}
