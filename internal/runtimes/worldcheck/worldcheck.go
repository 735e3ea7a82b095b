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
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
)

// folderPrefix and the runtime name the folder that holds the module.
const folderPrefix = "heddle-world-check-"

// RankVariable marks a rank that a script has started as a copy of itself, and to
// which it will not pass a signal on. The module sets it, so that the keeper
// signals that rank too.
const RankVariable = "HEDDLE_SIGNAL_RANK"

const (
	// switchVariable turns the check off when it is 0.
	switchVariable = "HEDDLE_CHECK_WORLD"
	// joinedVariable is set by the module, in a process that is in its job's world.
	joinedVariable = "HEDDLE_WORLD_JOINED"
	pathVariable   = "PYTHONPATH"
)

//go:embed sitecustomize.py
var module []byte

// Install writes the module below parent, and has each Python of the environment load it.
func Install(parent string, runtime framework.Runtime, env map[string]string) error {
	if env[switchVariable] == "0" {
		return nil
	}
	dir := filepath.Join(parent, folderPrefix+string(runtime))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "sitecustomize.py"), module, 0o644); err != nil {
		return fmt.Errorf("write the world check: %w", err)
	}
	// An empty entry would stand for the current folder.
	if env[pathVariable] != "" {
		dir += ":" + env[pathVariable]
	}
	env[pathVariable] = dir
	return nil
}

// Uninstall undoes Install, in the environment of a task that submits another job.
func Uninstall(env map[string]string) {
	delete(env, joinedVariable)
	delete(env, RankVariable)
	entries := strings.Split(env[pathVariable], ":")
	kept := slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return strings.HasPrefix(filepath.Base(entry), folderPrefix) })
	switch {
	case len(kept) == 0:
		delete(env, pathVariable)
	case len(kept) < len(entries):
		env[pathVariable] = strings.Join(kept, ":")
	}
}
