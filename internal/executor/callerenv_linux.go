package executor

import (
	"context"
	"fmt"
	"os"
)

// loadCallerEnv fetches the environment of the command that submitted the job, unless
// the hash is empty or loaded. It comes as an upload, so that its secrets are in no
// descriptor and no status.
func (c *container) loadCallerEnv(ctx context.Context, hash string) error {
	if hash == "" || hash == c.callerHash {
		return nil
	}
	path := c.private("caller-env")
	// Create the file before the download does, so that it is never readable by others.
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	defer os.Remove(path)
	if err := c.link.fetchUpload(ctx, hash, path); err != nil {
		// The upload may be gone because the job was just resubmitted with another. That is no bad
		// spec, so the error is flattened to drop its kind.
		return fmt.Errorf("fetch the caller's environment: %s", err.Error())
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	c.callerHash = hash
	c.callerEnv = unpackEnvironment(string(text))
	return nil
}
