package framework

import "encoding/json"

// defaultTaskMemoryMB is the memory of a task that names no resource.
const defaultTaskMemoryMB = 2048

// NewDescriptor returns a descriptor of defaults, which needs a role to be valid.
func NewDescriptor() Descriptor {
	return Descriptor{
		ExecutionType: Start,
		User:          defaultUser(),
		TaskRoles:     map[string]*TaskRole{},
		Platform:      defaultPlatform(),
	}
}

// NewTaskRole returns a role of defaults whose tasks run the given command.
func NewTaskRole(taskNumber int, entryPoint string) *TaskRole {
	role := defaultTaskRole()
	role.TaskNumber = taskNumber
	role.TaskService.EntryPoint = entryPoint
	return &role
}

func defaultUser() User { return User{Name: "default"} }

func defaultPlatform() Platform {
	return Platform{
		AMResource:                        Resource{CPUNumber: 1, MemoryMB: 4096, DiskType: "HDD"},
		Queue:                             "default",
		ContainerConnectionMaxLostCount:   -2,
		ContainerConnectionMaxExceedCount: 2,
		SkipLocalTriedResource:            true,
		AMType:                            "DEFAULT",
		AgentHeartbeatIntervalSec:         30,
		AgentExpiryIntervalSec:            180,
	}
}

func defaultHealthCheck() HealthCheck {
	return HealthCheck{
		HealthCheckType:        CommandCheck,
		DelaySeconds:           30,
		IntervalSeconds:        30,
		TimeoutSeconds:         30,
		ConsecutiveFailures:    10,
		GracePeriodSeconds:     60,
		HealthCheckFailureType: TransientError,
	}
}

func defaultTaskRole() TaskRole {
	return TaskRole{ScaleUnitNumber: 1, CompletionPolicy: defaultCompletionPolicy(), TaskService: defaultTaskService()}
}

func defaultCompletionPolicy() CompletionPolicy { return CompletionPolicy{MinFailedTaskCount: new(1)} }

func defaultTaskService() TaskService {
	return TaskService{
		SourceLocations: []string{},
		Resource:        Resource{CPUNumber: 1, MemoryMB: defaultTaskMemoryMB, DiskType: "HDD", Defaulted: true},
	}
}

func defaultACLConfiguration() ACLConfiguration {
	return ACLConfiguration{NamespaceACLs: map[string]AccessControlList{}, NormalAdminUsers: []User{}}
}

// MarshalJSON writes no sources as an empty list, since null is refused.
func (s TaskService) MarshalJSON() ([]byte, error) {
	type plain TaskService
	s.SourceLocations = notNil(s.SourceLocations)
	return json.Marshal(plain(s))
}

// MarshalJSON writes what is nil as empty, since null is refused.
func (c ACLConfiguration) MarshalJSON() ([]byte, error) {
	type plain ACLConfiguration
	if c.NamespaceACLs == nil {
		c.NamespaceACLs = map[string]AccessControlList{}
	}
	c.NormalAdminUsers = notNil(c.NormalAdminUsers)
	return json.Marshal(plain(c))
}

// MarshalJSON writes no users as an empty list, since null is refused.
func (l AccessControlList) MarshalJSON() ([]byte, error) {
	type plain AccessControlList
	return json.Marshal(plain{notNil(l.Users)})
}

func notNil[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
