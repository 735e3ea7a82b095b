package executor

import (
	"context"
	"os"
	"path/filepath"
)

// activate makes the first Python environment among the sources the command's
// own. It is called once for each run, after all other variables are laid.
func (c *container) activate(ctx context.Context, env environment) error {
	if c.sources.present.Compat {
		return nil
	}
	for _, name := range c.sources.placed {
		dir := filepath.Join(c.dir, name)
		if _, err := os.Stat(filepath.Join(dir, "pyvenv.cfg")); err == nil {
			env["VIRTUAL_ENV"] = dir
			env["PATH"] = filepath.Join(dir, "bin") + ":" + env["PATH"]
			break
		}
	}
	return ctx.Err()
}
