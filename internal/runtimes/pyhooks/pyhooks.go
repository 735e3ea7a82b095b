// Package pyhooks has each Python of a task run some of Heddle's code as it starts, with
// nothing to install.
//
// One folder goes first in PYTHONPATH. Its sitecustomize takes the folder off sys.path again,
// runs the hooks in the order in which they were installed, and hands over to the user's own
// sitecustomize. A hook is run from its file, with its name as __name__, and is not entered in
// sys.modules. Pythons before 3.6 run no hooks, nor do those started with -E, -I or -S.
//
// A hook is given the function watch, by which it wraps functions of a library once the script
// imports that.
//
// A standby waits within its hook, which is the last. When it becomes a rank, with other variables,
// it calls start_anew in each of the EARLIER_HOOKS that has such a function.
package pyhooks

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	folderName = "heddle-python-hooks"
	// namesVariable lists the hooks to run. The folder may hold others, from an earlier run.
	namesVariable = "HEDDLE_PYTHON_HOOKS"
	pathVariable  = "PYTHONPATH"
)

//go:embed sitecustomize.py
var loader []byte

// Install writes a hook below parent, and has each Python of the environment run it.
// The name holds no space or slash.
func Install(parent string, env map[string]string, name string, source []byte) error {
	dir := filepath.Join(parent, folderName)
	if err := Write(parent, "sitecustomize", loader); err != nil {
		return err
	}
	if err := Write(parent, name, source); err != nil {
		return err
	}
	if names := strings.Fields(env[namesVariable]); !slices.Contains(names, name) {
		env[namesVariable] = strings.Join(append(names, name), " ")
	}
	switch path := env[pathVariable]; {
	case path == "": // An empty entry would stand for the current folder.
		env[pathVariable] = dir
	case !slices.Contains(strings.Split(path, ":"), dir):
		env[pathVariable] = dir + ":" + path
	}
	return nil
}

// Write puts NAME.py beside the hooks, for one of them to load. A file that is already right
// is left alone, so that Python's compiled copy stays valid.
func Write(parent, name string, source []byte) error {
	path := filepath.Join(parent, folderName, name+".py")
	if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, source) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// A Python may be reading it. The file need not outlast a crash, so no start waits for a sync.
	if err := os.WriteFile(path+".new", source, 0o644); err != nil {
		return fmt.Errorf("write the Python hook %s: %w", name, err)
	}
	return os.Rename(path+".new", path)
}

// Uninstall undoes Install, in the environment of a task that submits another job.
func Uninstall(env map[string]string) {
	delete(env, namesVariable)
	entries := strings.Split(env[pathVariable], ":")
	kept := slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return filepath.Base(entry) == folderName })
	switch {
	case len(kept) == 0:
		delete(env, pathVariable)
	case len(kept) < len(entries):
		env[pathVariable] = strings.Join(kept, ":")
	}
}
