// Package pyenv knows conda and virtual environments: how to tell one, how to make
// it work where it was not made, and what activating it sets.
package pyenv

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	venvMarker  = "pyvenv.cfg"
	condaMarker = "conda-meta"

	defaultPath = "/usr/local/bin:/usr/bin:/bin"
)

// Markers are the names of which an environment has one at its top, beside bin.
func Markers() []string { return []string{venvMarker, condaMarker} }

// Env is the folder of an environment.
type Env string

// Find looks at a folder and, if that holds nothing else, at the folder inside it,
// as `tar czf env.tar.gz path/to/venv` leaves it.
func Find(dir string) (Env, bool) {
	if Env(dir).Exists() {
		return Env(dir), true
	}
	folder, err := os.Open(dir)
	if err != nil {
		return "", false
	}
	defer folder.Close()
	// tar on macOS adds a file, ._NAME, for the folder's attributes.
	const most = 2
	entries, _ := folder.ReadDir(most + 1)
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return strings.HasPrefix(entry.Name(), "._") })
	if len(entries) != 1 || !entries[0].IsDir() {
		return "", false
	}
	return Find(filepath.Join(dir, entries[0].Name()))
}

func (e Env) path(name string) string { return filepath.Join(string(e), name) }

func (e Env) has(name string) bool {
	_, err := os.Lstat(e.path(name))
	return err == nil
}

// Exists reports whether the folder is an environment. Its bin must be no link,
// since Relocate writes there.
func (e Env) Exists() bool {
	bin, err := os.Lstat(e.path("bin"))
	return err == nil && bin.IsDir() && (e.has(venvMarker) || e.has(condaMarker))
}

// CheckPython fails if the environment's python is a link to a program that this
// machine lacks. The shell would pass over it, and run another Python.
func (e Env) CheckPython() error {
	link := e.path("bin/python")
	if _, err := os.Stat(link); err == nil || !e.has("bin/python") {
		return nil
	}
	const maxLinks = 40
	for range maxLinks {
		target, err := os.Readlink(link)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(link), target)
		}
		link = target
	}
	return fmt.Errorf("its python is a link to %s, which this node lacks; make the venv with a Python that the nodes have, or use conda pack", link)
}

// UnpackCommand is the command that finishes what conda pack made, or nil. It writes
// the environment's present path into its files, and can do so only once.
func (e Env) UnpackCommand() []string {
	if !e.has("bin/conda-unpack") || !e.has("bin/python") {
		return nil
	}
	return []string{e.path("bin/python"), "-s", e.path("bin/conda-unpack")}
}

// Activate sets the variables that activating sets, in place of any other
// environment's. It returns the scripts that a shell must then read.
func (e Env) Activate(variables map[string]string) (scripts []string, err error) {
	for _, name := range []string{"PYTHONHOME", "VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "CONDA_PREFIX", "CONDA_DEFAULT_ENV"} {
		delete(variables, name)
	}
	variables["PATH"] = e.path("bin") + ":" + cmp.Or(variables["PATH"], defaultPath)
	if !e.has(condaMarker) {
		variables["VIRTUAL_ENV"] = string(e)
		return nil, nil
	}
	variables["CONDA_PREFIX"] = string(e)
	variables["CONDA_DEFAULT_ENV"] = string(e)
	return e.list("etc/conda/activate.d", "*.sh"), e.addCondaVariables(variables)
}

// addCondaVariables adds those of the packages, and then those of `conda env config vars`.
func (e Env) addCondaVariables(variables map[string]string) error {
	var state struct {
		Variables map[string]string `json:"env_vars"`
	}
	for _, file := range e.list("etc/conda/env_vars.d", "*") {
		if err := readJSON(file, &state.Variables); err != nil {
			return err
		}
	}
	if err := readJSON(e.path(condaMarker+"/state"), &state); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	maps.DeleteFunc(state.Variables, func(_, value string) bool { return value == "***unset***" })
	maps.Copy(variables, state.Variables)
	return nil
}

// list is filepath.Glob for a folder whose own name may look like a pattern.
func (e Env) list(dir, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(string(e)), dir+"/"+pattern)
	for i, name := range names {
		names[i] = e.path(name)
	}
	return names
}

func readJSON(file string, into any) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}
