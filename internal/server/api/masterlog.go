package api

import (
	"errors"
	"slices"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/yarn"
)

func (a *API) getMasterLog(c *call) error {
	stream, err := c.stream(client.Stdout, client.Stderr)
	if err != nil {
		return err
	}
	view, err := a.view(c.ctx, c.name())
	if err != nil {
		return err
	}
	source := logSource{frameworkAttempt: c.query.number("FrameworkAttempt", view.attempt()), owner: view.logOwner(), stream: stream}
	applicationID, err := view.applicationOf(source.frameworkAttempt)
	if err != nil {
		return err
	}
	source.over = view.ended() || source.frameworkAttempt != view.attempt()
	if applicationID != nil {
		if err := a.findMasterContainer(c, *applicationID, &source); err != nil {
			return err
		}
	}
	return a.sendLog(c, source)
}

// applicationOf is nil for a framework attempt that has no application.
func (v *view) applicationOf(attempt int) (*string, error) {
	if attempt == v.attempt() {
		return v.Status.ApplicationID, nil
	}
	for _, past := range ptr.Value(v.Record).History {
		if past.Attempt == attempt {
			return past.ApplicationID, nil
		}
	}
	return nil, notFound.errorf("job %s has no record of an attempt %d", v.Request.FrameworkName, attempt)
}

func (a *API) findMasterContainer(c *call, applicationID string, source *logSource) error {
	attempts, err := a.config.Service.Logs().Masters(c.ctx, source.owner, applicationID)
	switch forgotten := errors.Is(err, yarn.ErrNotFound); {
	case forgotten && source.over:
		return notFound.errorf("the ResourceManager does not know %s", applicationID)
	case err != nil && !forgotten:
		return err
	}
	for i, attempt := range slices.Backward(attempts) {
		// The AMs inside the server share one log.
		wanted := a.config.Embedded != nil || attempt.Node != "" && c.query.number("Attempt", attempt.Attempt) == attempt.Attempt
		if attempt.ContainerID != "" && wanted {
			source.container = attempt.Container()
			source.attempt = attempt.Attempt
			source.over = source.over || i < len(attempts)-1
			return nil
		}
	}
	if wanted := c.query.number("Attempt", 0); wanted > len(attempts) {
		return notFound.errorf("%s has no attempt %d", applicationID, wanted)
	}
	return nil
}
