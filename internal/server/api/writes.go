package api

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/protocol/jobenv"
	"github.com/heddle/heddle/internal/runtimes"
	"github.com/heddle/heddle/internal/update"
	"github.com/heddle/heddle/zkstore"
)

var clientTypes = []string{"UNKNOWN", "LIB", "DATA_DEPLOYMENT", "APPLICATION_MASTER", "CLI", "WEB_UI"}

// newRequest makes a request of a descriptor that the caller may submit.
func (a *API) newRequest(c *call, descriptor framework.Descriptor) (framework.Request, error) {
	if c.personal {
		if err := c.requireOwnUser(&descriptor); err != nil {
			return framework.Request{}, err
		}
	}
	if overridden := jobenv.Check(&descriptor); len(overridden) > 0 {
		return framework.Request{}, badRequest.errorf("%s", overridden[0].Problem())
	}
	warnOfExposedSecrets(c, &descriptor)
	if err := a.config.Service.Places().Check(descriptor.OutputDir); err != nil {
		return framework.Request{}, badRequest.errorf("%v", err)
	}
	if descriptor.Name != "" && descriptor.Name != c.name() {
		c.warn("name: %q is ignored, since the path names the job", descriptor.Name)
	}
	descriptor.Name = ""
	if err := a.followParent(c, &descriptor); err != nil {
		return framework.Request{}, err
	}
	request, err := c.stamp(descriptor)
	if err != nil {
		return framework.Request{}, err
	}
	return request, a.assignAccount(c, &request)
}

// stamp makes a request that says who sent a descriptor, and when.
func (c *call) stamp(descriptor framework.Descriptor) (framework.Request, error) {
	clientType := cmp.Or(c.request.Header.Get("LaunchClientType"), clientTypes[0])
	if err := checkChoice(clientType, clientTypes); err != nil {
		return framework.Request{}, badRequest.errorf("header LaunchClientType: %v", err)
	}
	now := time.Now().UnixMilli()
	return framework.Request{
		FrameworkName:         c.name(),
		Descriptor:            descriptor,
		LaunchClientType:      clientType,
		LaunchClientHostName:  c.peer(),
		LaunchClientUserName:  "UNKNOWN",
		FirstRequestTimestamp: now,
		LastRequestTimestamp:  now,
	}, nil
}

// followParent applies the rules of parents to a child that is being written.
// The service applies them when a parent changes.
func (a *API) followParent(c *call, child *framework.Descriptor) error {
	link := child.ParentFramework
	if link == nil || link.ParentFrameworkName == c.name() {
		return nil
	}
	parent, err := a.store.Request(c.ctx, link.ParentFrameworkName)
	_, invalid := errors.AsType[*zkstore.InvalidRequestError](err)
	missing := errors.Is(err, zkstore.ErrNotFound)
	switch {
	case missing && link.DeleteOnParentDeleted:
		return badRequest.errorf("parentFramework: there is no job named %s, and deleteOnParentDeleted is set", link.ParentFrameworkName)
	case missing || invalid:
		return nil
	case err == nil && link.StopOnParentStopped && parent.Descriptor.ExecutionType == framework.Stop:
		c.warn("the parent job %s is stopped, so this one is stopped too", link.ParentFrameworkName)
		child.ExecutionType = framework.Stop
	}
	return err
}

func (a *API) putFramework(c *call, descriptor framework.Descriptor) error {
	request, err := a.newRequest(c, descriptor)
	if err != nil {
		return err
	}
	if err := a.keepUploads(c, &descriptor); err != nil {
		return err
	}
	defer a.noteUploads(c, &descriptor)
	claim := a.quota.begin()
	defer claim.end()
	var before *view
	var after framework.Descriptor
	err = a.revise(c, c.name(), func(present *view) (*zkstore.Revision, error) {
		before = present
		next, added := request, taskCount(&descriptor)
		if err := a.seal(c, &next, ptr.Value(present).Request); err != nil {
			return nil, err
		}
		after = next.Descriptor
		if present != nil {
			next = update.Amend(&present.Request, next)
			added = present.addedTasks(&descriptor)
			if plan, needed := update.Handover(jobOf(present, nil), &next); needed {
				before = nil
				c.warn("%s", strings.Join(plan.Changes, " "))
				return &zkstore.Revision{Request: *plan.Request, NewLife: true}, claim.add(added)
			}
		}
		return &zkstore.Revision{Request: next}, claim.add(added)
	})
	if err == nil && before != nil {
		a.warnIfCompleted(c)
		warnIfIdle(c, before, &after)
	}
	return err
}

// warnIfIdle tells of the changes that running tasks will not get, for want of a new version.
func warnIfIdle(c *call, before *view, descriptor *framework.Descriptor) {
	if !before.live() {
		return
	}
	for _, warning := range update.Unversioned(&before.Request.Descriptor, descriptor) {
		c.warn("%s", warning)
	}
}

func (a *API) putExecutionType(c *call, request framework.ExecutionTypeRequest) error {
	if c.limitsGrace() && request.ExecutionType != framework.Stop {
		return badRequest.errorf("query parameter %s goes only with the executionType %s", graceParameter.key, framework.Stop)
	}
	err := a.editRequest(c, func(stored *framework.Request) error {
		descriptor := &stored.Descriptor
		if descriptor.ExecutionType == framework.Stop && request.ExecutionType == framework.Start {
			if err := a.checkMayAddWork(c, stored); err != nil {
				return err
			}
		}
		descriptor.ExecutionType = request.ExecutionType
		if request.ExecutionType == framework.Stop {
			return nil // No rule of a parent may stand in the way of a stop.
		}
		return a.followParent(c, descriptor)
	})
	if err != nil {
		return err
	}
	if request.ExecutionType == framework.Start {
		a.warnIfCompleted(c)
	}
	return a.limitGrace(c)
}

func (a *API) putTaskNumber(c *call, request framework.TaskNumberRequest) error {
	claim := a.quota.begin()
	defer claim.end()
	err := a.editRequest(c, func(stored *framework.Request) error {
		descriptor, name := &stored.Descriptor, c.request.PathValue("role")
		role := descriptor.TaskRoles[name]
		if role == nil {
			return notFound.errorf("job %s has no role %s; it has %s", c.name(), name, slices.Sorted(maps.Keys(descriptor.TaskRoles)))
		}
		added := request.TaskNumber - role.TaskNumber
		// A gang that shrinks starts its other tasks again.
		if added > 0 || added < 0 && runtimes.NewPlan(descriptor).Gang.Restart.Has(name) {
			if err := a.checkMayAddWork(c, stored); err != nil {
				return err
			}
		}
		if err := role.Scale(request.TaskNumber); err != nil {
			return badRequest.errorf("role %s: %v", name, err)
		}
		if a.hasEnded(c.name()) {
			return nil
		}
		return claim.add(added)
	})
	if err == nil {
		a.warnIfCompleted(c)
	}
	return err
}

func (a *API) editRequest(c *call, edit func(*framework.Request) error) error {
	var tag etag
	err := a.store.UpdateRequest(c.ctx, c.name(), func(request *zkstore.Request) error {
		if err := c.checkConditions(new(etagOf(request.UID, &request.Request))); err != nil {
			return err
		}
		request.LastRequestTimestamp = time.Now().UnixMilli()
		err := edit(&request.Request)
		tag = etagOf(request.UID, &request.Request)
		return err
	})
	if err == nil {
		c.setETag(tag)
	}
	return a.written(c, err)
}

// warnIfCompleted tells of a write that is accepted but will start nothing.
func (a *API) warnIfCompleted(c *call) {
	view, err := a.view(c.ctx, c.name())
	if err == nil && view.Status.FrameworkState == framework.FrameworkCompleted && view.Request.Descriptor.ExecutionType == framework.Start {
		c.warn("version %d has completed and does not run again; change the version, or use the Submit or Resume route", view.Status.FrameworkVersion)
	}
}

func (a *API) deleteFramework(c *call) error {
	if err := a.written(c, a.deleteRequest(c, c.name())); err != nil {
		return err
	}
	if err := a.limitGrace(c); err != nil {
		return err
	}
	a.awaitKill(c)
	return nil
}

func (a *API) putProgress(c *call, override framework.ProgressOverride) error {
	return writeError(c, a.store.SetProgressOverride(c.ctx, c.name(), override))
}

const maxContainerIDBytes = 256

func (a *API) putMigration(c *call, migration framework.Migration) error {
	id := c.request.PathValue("containerId")
	if len(id) > maxContainerIDBytes {
		return badRequest.errorf("the container id has %d bytes; the limit is %d", len(id), maxContainerIDBytes)
	}
	if a.bindsToAccount(c) {
		stored, err := a.store.Request(c.ctx, c.name())
		if err == nil {
			err = a.checkMayAddWork(c, &stored.Request)
		}
		if err != nil {
			return writeError(c, err)
		}
	}
	return writeError(c, a.store.PutMigration(c.ctx, c.name(), id, migration))
}

func (a *API) deleteMigration(c *call) error {
	return a.store.DeleteMigration(c.ctx, c.name(), c.request.PathValue("containerId"))
}

// written finishes a write of a request. It reads the name into the index, so that the
// next list shows the change.
func (a *API) written(c *call, err error) error {
	if err == nil {
		_, _ = a.index.Refresh(c.ctx, c.name()) // If this fails, the index catches up by itself.
		if name, run := framework.SplitRun(c.name()); run != 0 {
			_, _ = a.index.Refresh(c.ctx, name)
		}
	}
	return writeError(c, err)
}

func writeError(c *call, err error) error {
	if invalid, ok := errors.AsType[*zkstore.InvalidRequestError](err); ok {
		return badRequest.errorf("%v; put a whole descriptor to mend it", invalid)
	}
	if errors.Is(err, zkstore.ErrNotFound) {
		return unknownFramework(c.name())
	}
	return err
}
