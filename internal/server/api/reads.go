package api

import (
	"cmp"
	"math"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server/service"
)

func (a *API) listFrameworks(c *call) (list client.List, err error) {
	wanted := service.Query{
		User: c.query["UserName"], ClientType: c.query["LaunchClientType"], Queue: c.query["Queue"],
		Search: c.query["Search"], After: c.query["After"], Limit: c.query.number("Limit", 0),
		EarlierRuns: c.query["Runs"] == "all",
		Deleting:    c.query["Deleting"] == "true" || c.query["Deleting"] == "" && !c.launcherCompat,
	}
	for _, state := range c.query.list("State") {
		wanted.States = append(wanted.States, framework.State(state))
	}
	recent := c.query.number("Recent", 0)
	if err := c.awaitTurn(min(cmp.Or(wanted.Limit, recent, math.MaxInt), a.index.Len())); err != nil {
		return list, err
	}
	switch {
	case recent > 0 && wanted.Limit > 0:
		return list, badRequest.errorf("query parameters Recent and Limit exclude each other")
	case recent > 0:
		list.Summaries, list.Omitted, err = a.index.ListRecent(c.ctx, wanted, recent)
	default:
		list.Summaries, list.Next, err = a.index.List(c.ctx, wanted)
	}
	if err != nil {
		return list, err
	}
	return list, a.hideTexts(c, list.Summaries)
}

func (a *API) getInfo(c *call) (framework.Info, error) {
	view, roles, err := a.requestedWithTasks(c)
	if err != nil {
		return framework.Info{}, err
	}
	c.warnIfLost(view)
	c.rewordDiagnostics(&view.Status, roles)
	c.setETag(view.etag)
	request, err := a.aggregate(c, shown(view.Request))
	return framework.NewInfo(request, framework.AggregatedStatus{Status: upToNow(view.Status), Roles: roles}), err
}

func (a *API) getStatus(c *call) (framework.Status, error) {
	view, err := a.requested(c.ctx, c.name())
	if err != nil {
		return framework.Status{}, err
	}
	if view.job == nil { // Otherwise it would take the tasks to tell what is missing.
		a.explainWait(c.ctx, view, nil)
	}
	c.rewordDiagnostics(&view.Status, nil)
	return upToNow(view.Status), nil
}

func (a *API) getAggregatedStatus(c *call) (framework.AggregatedStatus, error) {
	view, roles, err := a.requestedWithTasks(c)
	if err != nil {
		return framework.AggregatedStatus{}, err
	}
	c.warnIfLost(view)
	c.rewordDiagnostics(&view.Status, roles)
	return framework.AggregatedStatus{Status: upToNow(view.Status), Roles: roles}, nil
}

func (a *API) getRequest(c *call) (framework.Request, error) {
	view, err := a.requested(c.ctx, c.name())
	if err != nil {
		return framework.Request{}, err
	}
	c.setETag(view.etag)
	return shown(view.Request), nil
}

func (a *API) getAggregatedRequest(c *call) (framework.AggregatedRequest, error) {
	request, err := a.getRequest(c)
	if err != nil {
		return framework.AggregatedRequest{}, err
	}
	return a.aggregate(c, request)
}

func (a *API) aggregate(c *call, request framework.Request) (all framework.AggregatedRequest, err error) {
	all.Request = request
	all.OverrideProgress, err = a.store.ProgressOverride(c.ctx, request.FrameworkName)
	if err == nil {
		all.Migrations, err = a.store.Migrations(c.ctx, request.FrameworkName)
	}
	return all, err
}
