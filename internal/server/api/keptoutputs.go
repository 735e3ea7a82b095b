package api

import (
	"errors"
	"os"

	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/outputs/remote"
	"github.com/heddle/heddle/internal/server/service"
)

// serveOwnOutputs lets a live application work on its run's outputs in the blob folder.
func (a *API) serveOwnOutputs(c *call) error {
	id := c.container.ApplicationID
	place, user, err := a.index.OutputsOf(c.ctx, id)
	switch {
	case errors.Is(err, service.ErrNoApplication):
		return gone.errorf("%s has ended", id)
	case err != nil:
		return err
	case place == nil || place.Kind != outputs.OnServer:
		return notFound.errorf("the server does not keep the outputs of %s", id)
	}
	// A restore would take a missing folder for an empty one, and the job would start from nothing.
	dir := a.config.Blobs.OutputsDir(place.Path)
	if _, err := os.Stat(dir); err != nil {
		return unavailable.errorf("it lacks the job's outputs, so they have been deleted or the servers do not share their --blob-dir: %v", err)
	}
	tree := a.outputs.Outputs(user, place.Path)
	defer tree.Close()
	remote.Serve(c.writer, c.request, c.request.PathValue("operation"), tree)
	return nil
}
