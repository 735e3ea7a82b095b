package api

import (
	"context"
	"net/http"
	"net/url"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// masterClient has no proxy, since one meant for the internet cannot reach the cluster.
var masterClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (a *API) getStacks(c *call) (framework.Stacks, error) {
	view, err := a.view(c.ctx, c.name())
	if err != nil {
		return framework.Stacks{}, err
	}
	if view.ended() {
		return framework.Stacks{}, conflict.errorf("job %s has ended, and only a running job has stacks", c.name())
	}
	if view.job == nil || view.job.MasterURL == "" || !view.live() {
		return framework.Stacks{}, conflict.errorf("job %s has no task yet, and only a running job has stacks", c.name())
	}
	if err := c.hold(streamBytes); err != nil {
		return framework.Stacks{}, err
	}
	// All who ask while a job's stacks are being read share that reading.
	found, err, _ := a.readingStacks.Do(view.job.ApplicationID, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), 2*protocol.StacksTimeout)
		defer cancel()
		return a.askForStacks(ctx, *view.Status.ApplicationID, view.job.MasterURL)
	})
	if err != nil {
		return framework.Stacks{}, unavailable.errorf("the ApplicationMaster of job %s does not answer, as while it is replaced: %v", c.name(), err)
	}
	return found.(framework.Stacks), nil
}

func (a *API) askForStacks(ctx context.Context, applicationID, masterURL string) (found framework.Stacks, err error) {
	master, err := url.Parse(masterURL)
	if err != nil {
		return found, err
	}
	// An AM runs as its job's user, so no more than the host is taken from what it has stored.
	route := url.URL{Scheme: "http", Host: master.Host, Path: protocol.JobStacksPath}
	secret := protocol.TaskSecret(protocol.AppSecret(a.config.Service.ApplicationKey(applicationID), applicationID), protocol.ServerCaller)
	err = protocol.Call(ctx, masterClient, route.String(), protocol.ServerCaller, secret, struct{}{}, &found)
	return found, err
}
