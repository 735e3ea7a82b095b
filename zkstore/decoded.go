package zkstore

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"github.com/heddle/heddle/framework"
)

// maxKeptRequestBytes bounds the requests, as JSON, that a Store keeps decoded.
const maxKeptRequestBytes = 2 << 20

// decodedRequests saves validating a request again each time that its framework's
// status changes, which is otherwise most of what a busy server does.
type decodedRequests struct {
	mu     sync.Mutex
	byName map[string]decodedRequest
	bytes  int
}

type decodedRequest struct {
	data    []byte
	request framework.Request
}

func (d *decodedRequests) request(name string, data []byte) (framework.Request, error) {
	d.mu.Lock()
	known, found := d.byName[name]
	d.mu.Unlock()
	if found && bytes.Equal(known.data, data) {
		return cloneRequest(known.request), nil
	}
	request, err := decodeRequest(name, data)
	if err != nil {
		return request, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bytes += len(data) - len(d.byName[name].data)
	if d.byName == nil || d.bytes > maxKeptRequestBytes {
		d.byName = map[string]decodedRequest{}
		d.bytes = len(data)
	}
	d.byName[name] = decodedRequest{bytes.Clone(data), request}
	return cloneRequest(request), nil
}

// cloneRequest returns a request that shares nothing which can be changed.
func cloneRequest(request framework.Request) framework.Request {
	d, p := &request.Descriptor, &request.Descriptor.Platform
	detach(&d.Description, &p.AMNodeLabel, &p.TaskNodeLabel, &p.TaskNodeGPUType)
	detach(&d.ParentFramework)
	detach(&d.WarmRestart)
	request.Outright = maps.Clone(request.Outright)
	detach(&request.Origin)
	if request.Origin != nil {
		request.Origin.ServiceVersions = maps.Clone(request.Origin.ServiceVersions)
	}
	detach(&d.Caller)
	if d.Caller != nil {
		detach(&d.Caller.Key)
		d.Caller.GPUs = maps.Clone(d.Caller.GPUs)
		d.Caller.Files = maps.Clone(d.Caller.Files)
		for role, digests := range d.Caller.Files {
			d.Caller.Files[role] = maps.Clone(digests)
		}
	}
	detach(&p.TaskServiceHealthCheck)
	if p.TaskServiceHealthCheck != nil {
		detach(&p.TaskServiceHealthCheck.EntryPoint, &p.TaskServiceHealthCheck.WebURL)
	}
	p.AMResource.PortDefinitions = slices.Clone(p.AMResource.PortDefinitions)
	d.Env = maps.Clone(d.Env)
	d.Secrets = maps.Clone(d.Secrets)
	d.TaskRoles = maps.Clone(d.TaskRoles)
	for name, shared := range d.TaskRoles {
		role := *shared
		service := &role.TaskService
		detach(&role.Platform.TaskNodeLabel, &role.Platform.TaskNodeGPUType)
		detach(&role.CompletionPolicy.MinFailedTaskCount, &role.CompletionPolicy.MinSucceededTaskCount, &service.StopGraceSec)
		detach(&role.RollingUpdate)
		detach(&role.GrowAfterSec)
		role.DependsOn = slices.Clone(role.DependsOn)
		service.SourceLocations = slices.Clone(service.SourceLocations)
		service.Env = maps.Clone(service.Env)
		service.Resource.PortDefinitions = slices.Clone(service.Resource.PortDefinitions)
		d.TaskRoles[name] = &role
	}
	return request
}

func detach[T any](pointers ...**T) {
	for _, pointer := range pointers {
		if *pointer != nil {
			*pointer = new(**pointer)
		}
	}
}
