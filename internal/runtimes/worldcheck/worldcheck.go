// Package worldcheck keeps the tasks of a training job from training as independent
// copies, or waiting for each other for ever.
//
// Variables tell a script where its peers are, but nothing makes it listen. A
// Trainer with one device, `torchrun --standalone` and a hard-coded MASTER_ADDR
// all pass them by, and from outside that looks like any healthy job. So Python
// loads a small module at its start, which watches the few calls at which the
// libraries form their world.
package worldcheck

import (
	_ "embed"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/runtimes/pyhooks"
)

// hookPrefix and the runtime name the hook.
const hookPrefix = "worldcheck-"

// RankVariable marks a rank that a script has started as a copy of itself, and to
// which it will not pass a signal on. The module sets it, so that the keeper
// signals that rank too.
const RankVariable = "HEDDLE_SIGNAL_RANK"

const (
	// switchVariable turns the check off when it is 0.
	switchVariable = "HEDDLE_CHECK_WORLD"
	// joinedVariable is set by the module, in a process that is in its job's world.
	joinedVariable = "HEDDLE_WORLD_JOINED"
)

//go:embed check.py
var module []byte

// Install writes the module below parent, and has each Python of the environment run it.
func Install(parent string, runtime framework.Runtime, env map[string]string) error {
	if env[switchVariable] == "0" {
		return nil
	}
	return pyhooks.Install(parent, env, hookPrefix+string(runtime), module)
}

// Forget removes what the module has set, from the environment of a task that submits another job.
func Forget(env map[string]string) {
	delete(env, joinedVariable)
	delete(env, RankVariable)
}
