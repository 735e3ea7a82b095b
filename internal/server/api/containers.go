package api

import (
	"errors"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/zkstore"
)

func (a *API) getBinary(c *call) error { return c.sendBlob(a.config.Blobs.OpenPublic) }

// callersFramework returns the framework in which the calling container is live.
func (a *API) callersFramework(c *call) (zkstore.Snapshot, error) {
	snapshot, err := a.index.Application(c.ctx, c.container.ApplicationID)
	if errors.Is(err, service.ErrNoApplication) {
		err = gone.errorf("%s has ended", c.container.ApplicationID)
	}
	return snapshot, err
}

func (a *API) locateMaster(c *call) (protocol.Location, error) {
	snapshot, err := a.callersFramework(c)
	if err != nil {
		return protocol.Location{}, err
	}
	if job := snapshot.Job.Status; job != nil && job.MasterURL != "" {
		return protocol.Location{MasterURL: job.MasterURL}, nil
	}
	return protocol.Location{}, notFound.errorf("%s has no ApplicationMaster yet", c.container.ApplicationID)
}

func (a *API) getOwnUpload(c *call) error {
	snapshot, err := a.callersFramework(c)
	if err != nil {
		return err
	}
	hash := c.request.PathValue("sha256")
	// The AM goes by the stored request, or by the record's while that is invalid.
	for _, request := range []*framework.Request{snapshot.Request, snapshot.Record.Request} {
		if request != nil && service.Uploads(&request.Descriptor)[hash] != "" {
			return c.sendBlob(a.config.Blobs.Open)
		}
	}
	return notFound.errorf("framework %s has no upload %.100q", snapshot.Name, hash)
}

func (a *API) getCapacity(c *call) error {
	a.config.Capacity.ServeHTTP(c.writer, c.request)
	return nil
}
