package executor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/executor/keeper"
)

const (
	// activationTimeout bounds an environment's own scripts, which mostly set a few variables.
	activationTimeout = 2 * time.Minute
	// helperTailBytes is how much of a failed helper's output its error quotes.
	helperTailBytes = 2 << 10
)

// sourceScripts reads the scripts that follow its first argument, and writes the
// variables to that file. As in conda, a script's status counts for nothing.
const sourceScripts = `exec 9>"$1"; shift; for heddle_script; do set --; . "$heddle_script"; done; command -p env -0 >&9`

// keptVariables are restored after activation: bash changes the first four by itself, and no
// script may change the task's GPUs.
var keptVariables = []string{"_", "SHLVL", "PWD", "OLDPWD", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}

// activate makes the first Python environment among the sources the command's
// own. It is called once for each run, after all other variables are laid.
func (c *container) activate(ctx context.Context, env environment) error {
	if len(c.sources.environments) == 0 {
		return nil
	}
	python, before := c.sources.environments[0], maps.Clone(env)
	scripts, err := python.Activate(env)
	if err == nil {
		err = python.CheckPython()
	}
	if err != nil {
		err = badSpec(err)
	} else if len(scripts) > 0 {
		err = c.source(ctx, scripts, env)
	}
	if err != nil {
		return fmt.Errorf("activate the environment %s: %w", strings.TrimPrefix(string(python), c.dir+"/"), err)
	}
	for _, name := range keptVariables {
		delete(env, name)
		if value, wasSet := before[name]; wasSet {
			env[name] = value
		}
	}
	return nil
}

// classifyHelperError marks the failure of an environment's own program as the source's,
// unless the node is at fault.
func classifyHelperError(err error) error {
	if errors.Is(err, keeper.ErrGone) || strings.Contains(err.Error(), "No space left on device") {
		return err
	}
	return badSpec(err)
}

// source changes the variables as a shell that read the scripts would.
func (c *container) source(ctx context.Context, scripts []string, env environment) error {
	file := c.private("activated")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		return err
	}
	defer os.Remove(file)
	ctx, cancel := context.WithTimeoutCause(ctx, activationTimeout, fmt.Errorf("not done after %v", activationTimeout))
	defer cancel()
	command := keeper.Command{Args: slices.Concat(shell(sourceScripts), []string{"bash", file}, scripts), Env: env.list(), Dir: c.dir}
	output, err := c.runHelper(ctx, command, helperTailBytes)
	if err != nil {
		return classifyHelperError(fmt.Errorf("its scripts in etc/conda/activate.d: %w\n%s", err, output))
	}
	listed, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if len(listed) == 0 {
		return badSpec(fmt.Errorf("a script in etc/conda/activate.d ended the shell\n%s", output))
	}
	clear(env)
	maps.Copy(env, unpackEnvironment(string(listed)))
	return nil
}
