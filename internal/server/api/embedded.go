package api

import (
	"errors"
	"net/http"

	"github.com/heddle/heddle/yarn"
)

func (a *API) reloadQueues(c *call) error {
	return a.administer(c, "yarn rmadmin -refreshQueues", func(cluster Embedded) error {
		warnings, err := cluster.ReloadQueues(c.ctx)
		for _, warning := range warnings {
			c.warn("%s", warning)
		}
		return err
	})
}

func (a *API) decommission(c *call) error {
	return a.administer(c, "its exclude file and yarn rmadmin -refreshNodes -g", func(cluster Embedded) error {
		return cluster.Decommission(c.ctx, c.request.PathValue("host"))
	})
}

func (a *API) restore(c *call) error {
	return a.administer(c, "its exclude file and yarn rmadmin -refreshNodes", func(cluster Embedded) error {
		return cluster.Restore(c.ctx, c.request.PathValue("host"))
	})
}

// administer changes the embedded cluster, or says how that is done on Hadoop.
func (a *API) administer(c *call, onHadoop string, change func(Embedded) error) error {
	if a.config.Embedded == nil {
		return badRequest.errorf("this is only for the embedded cluster; on Hadoop use %s", onHadoop)
	}
	err := change(a.config.Embedded)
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
