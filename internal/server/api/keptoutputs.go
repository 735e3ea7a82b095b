package api

import (
	"errors"

	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/outputs/remote"
	"github.com/heddle/heddle/internal/server/service"
)

// serveOwnOutputs lets a live application work on its run's outputs in the blob folder.
func (a *API) serveOwnOutputs(c *call) error {
	id := c.container.ApplicationID
	place, err := a.index.OutputsOf(c.ctx, id)
	switch {
	case errors.Is(err, service.ErrNoApplication):
		return gone.errorf("%s has ended", id)
	case err != nil:
		return err
	case place == nil || place.Kind != outputs.OnServer:
		return notFound.errorf("the server does not keep the outputs of %s", id)
	}
	tree := a.config.Blobs.Outputs(place.Path)
	defer tree.Close()
	remote.Serve(c.writer, c.request, c.request.PathValue("operation"), tree)
	return nil
}
