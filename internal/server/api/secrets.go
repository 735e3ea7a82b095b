package api

import (
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/internal/update"
)

// seal readies a request's secrets for the store. Those that it withholds are kept from the
// name's present request, which may be empty, unless that is another user's.
func (a *API) seal(c *call, request *framework.Request, present framework.Request) error {
	descriptor := &request.Descriptor
	if len(descriptor.Secrets) > 0 {
		if err := a.checkServersKnowSecrets(c); err != nil {
			return err
		}
	}
	if !a.config.Service.HasSealingKey() && secrets.NeedsSealing(descriptor) {
		return conflict.errorf("this server cannot encrypt secrets, since it lacks the secret of its ZooKeeper root; " +
			"submit to another server, or have an admin give it that secret as its log says")
	}
	var stored *framework.Descriptor
	if present.Descriptor.User == descriptor.User {
		stored = &present.Descriptor
	}
	if err := a.config.Service.JobKey(request).SealJob(descriptor, stored); err != nil {
		return badRequest.errorf("%v", err)
	}
	return nil
}

func (a *API) checkServersKnowSecrets(c *call) error {
	upgraded, err := a.store.AllServersUpgraded(c.ctx)
	if err != nil || upgraded {
		return err
	}
	return conflict.errorf("a server of an earlier release is still up, and would run the job without its secrets; upgrade or stop that server first")
}

// secretsSource is the request whose secrets a submission may keep. A new run from another file
// is another job, which only has the same name.
func secretsSource(present *update.Job, submitted update.Submitted) framework.Request {
	if present == nil {
		return framework.Request{}
	}
	startsAnew := submitted.Replace || present.Ended || present.Ending
	if startsAnew && submitted.Origin != "" && submitted.Origin != ptr.Value(present.Request.Origin).Place {
		return framework.Request{}
	}
	return present.Request
}

// shown is a request as routes return it.
func shown(request framework.Request) framework.Request {
	secrets.Withhold(&request.Descriptor)
	return request
}

// warnOfExposedSecrets tells of a secret whose value is also where nothing is encrypted. That
// happens when the submitter's shell expands $NAME.
func warnOfExposedSecrets(c *call, descriptor *framework.Descriptor) {
	var commands []string
	variables := slices.Collect(maps.Values(descriptor.Env))
	for _, role := range descriptor.TaskRoles {
		commands = append(commands, role.TaskService.EntryPoint)
		variables = slices.AppendSeq(variables, maps.Values(role.TaskService.Env))
	}
	if name := secrets.FoundIn(strings.Join(commands, "\x00"), descriptor.Secrets); name != "" {
		c.warn("the command holds the value of secret %s, and commands are not encrypted; write $%[1]s there, in single quotes", name)
	}
	if name := secrets.FoundIn(strings.Join(variables, "\x00"), descriptor.Secrets); name != "" {
		c.warn("a variable in env holds the value of secret %s, and env is not encrypted; make that variable a secret too", name)
	}
}
