package executor

import (
	"context"
	"fmt"
	"os"
)

// callerEnv is the environment of the command that submitted the job. It comes as
// an upload, so that its secrets are in no descriptor and no status.
type callerEnv struct {
	path string
	link *link

	hash string
	env  environment
}

// load fetches the upload with the given hash, unless that is empty or loaded.
func (c *callerEnv) load(ctx context.Context, hash string) error {
	if hash == "" || hash == c.hash {
		return nil
	}
	// The file exists before the download, so that others can never read it.
	if err := os.WriteFile(c.path, nil, 0o600); err != nil {
		return err
	}
	defer os.Remove(c.path)
	if err := c.link.fetchUpload(ctx, hash, c.path); err != nil {
		// The job may just have been submitted again, with another. That is no
		// fault of the spec, so the error's kind is dropped.
		return fmt.Errorf("fetch the caller's environment: %s", err.Error())
	}
	text, err := os.ReadFile(c.path)
	if err != nil {
		return err
	}
	c.hash = hash
	c.env = unpackEnvironment(string(text))
	return nil
}
