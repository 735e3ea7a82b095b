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
	// Create the file before the download does, so that it is never readable by others.
	if err := os.WriteFile(c.path, nil, 0o600); err != nil {
		return err
	}
	defer os.Remove(c.path)
	if err := c.link.fetchUpload(ctx, hash, c.path); err != nil {
		// The upload may be gone because the job was just resubmitted with another. That is no bad
		// spec, so the error is flattened to drop its kind.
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
