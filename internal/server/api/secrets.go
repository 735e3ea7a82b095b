package api

import (
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/secrets"
)

// seal readies a request's secrets for the store. Those that it withholds are kept from the
// name's present request, which may be empty, unless that is another user's.
func (a *API) seal(request *framework.Request, present framework.Request) error {
	descriptor := &request.Descriptor
	var stored *framework.Descriptor
	if present.Descriptor.User == descriptor.User {
		stored = &present.Descriptor
	}
	if err := a.config.Service.JobKey(request).SealJob(descriptor, stored); err != nil {
		return badRequest.errorf("%v", err)
	}
	return nil
}

// shown is a request as routes return it.
func shown(request framework.Request) framework.Request {
	secrets.Withhold(&request.Descriptor)
	return request
}

// minTellingBytes is the length from which a value is unlikely to be in a command by chance.
const minTellingBytes = 8

// warnOfExposedSecrets tells of a secret whose value is also in a command. That happens when
// the submitter's shell expands $NAME.
func warnOfExposedSecrets(c *call, descriptor *framework.Descriptor) {
	for _, name := range slices.Sorted(maps.Keys(descriptor.Secrets)) {
		value := strings.TrimSpace(descriptor.Secrets[name].Value)
		exposes := func(role *framework.TaskRole) bool { return strings.Contains(role.TaskService.EntryPoint, value) }
		if len(value) >= minTellingBytes && slices.ContainsFunc(slices.Collect(maps.Values(descriptor.TaskRoles)), exposes) {
			c.warn("the command holds the value of secret %s, and commands are not encrypted; write $%[1]s there, in single quotes", name)
		}
	}
}
