package api

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/heddle/heddle/yarn"
)

func (a *API) reloadQueues(c *call) error {
	return a.administer(c, "/queues/reload", "yarn rmadmin -refreshQueues")
}

func (a *API) decommission(c *call) error {
	return a.administer(c, c.nodeRoute("decommission"), "its exclude file and yarn rmadmin -refreshNodes -g")
}

func (a *API) restore(c *call) error {
	return a.administer(c, c.nodeRoute("restore"), "its exclude file and yarn rmadmin -refreshNodes")
}

func (c *call) nodeRoute(verb string) string {
	return "/nodes/" + url.PathEscape(c.request.PathValue("host")) + "/" + verb
}

// administer changes the embedded cluster, or says how that is done on Hadoop.
func (a *API) administer(c *call, path, onHadoop string) error {
	if a.config.Embedded == nil {
		return badRequest.errorf("this is only for the embedded cluster; on Hadoop use %s", onHadoop)
	}
	warnings, err := a.config.Embedded.Administer(c.ctx, path)
	for _, warning := range warnings {
		c.warn("%s", warning)
	}
	a.scheduler.forget()
	if err == nil {
		a.wakePendingJobs(c)
	}
	if refused, ok := errors.AsType[*yarn.RefusedError](err); ok {
		switch refused.Status {
		case http.StatusNotFound:
			return notFound.errorf("%s", refused.Message)
		case http.StatusBadRequest:
			return badRequest.errorf("%s", refused.Message)
		}
	}
	return err
}

func (a *API) getQueues(c *call) (yarn.Scheduler, error) { return a.scheduler.get(c.ctx) }
