package pyenv

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
)

// headBytes holds the longest first lines that name an interpreter.
const headBytes = 8 << 10

const interpreter = `((?:python|pypy)[\w.]*)`

var (
	// The two forms of a Python script's first lines. Each gives the interpreter's
	// name and its options. pip, uv and conda write the second when the path is
	// too long for the first, or has a space.
	plainStart   = lazy.Regexp(`^#![ \t]*(?:\S*/env[ \t]+|[^\n]*/)` + interpreter + `"?((?:[ \t]+-[XW][ \t]*[\w:.=-]+|[ \t]+-\w+)*)[ \t\r]*\n`)
	wrappedStart = lazy.Regexp(`^#!/bin/sh\n'''exec' [^\n]*/` + interpreter + `["']?((?: +-\w+)*) "\$0" "\$@"(?:\n' | #)'''\n`)
	// encodingLine counts only as a script's first or second line.
	encodingLine = lazy.Regexp(`^[ \t]*#[^\n]*coding[:=][^\n]*`)
	// venvPlace is where an activate script names the environment's first place.
	venvPlace = lazy.Regexp(`(?m)^([ \t]*(?:export )?VIRTUAL_ENV=)["']?/.*$`)
)

// Relocate makes the scripts in bin run the Python that is beside them, wherever
// the folder is. As installed they name the place where it was made, and if that
// still exists they would silently run the environment that is there.
func (e Env) Relocate(bash string) error {
	entries, err := os.ReadDir(e.path("bin"))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			continue
		}
		if err := e.relocateFile(entry, bash); err != nil {
			return fmt.Errorf("relocate bin/%s: %w", entry.Name(), err)
		}
	}
	return nil
}

func (e Env) relocateFile(entry fs.DirEntry, bash string) error {
	path := e.path("bin/" + entry.Name())
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, headBytes))
	if err != nil {
		return err
	}
	relocated := e.relocateScript(head, bash)
	if entry.Name() == "activate" {
		// Only bash tells a sourced file its own path. Other shells get the place that the folder has now.
		here := strings.NewReplacer("$", `\$$`, `"`, `\"`, "`", "\\`", `\`, `\\`).Replace(e.path("bin/activate"))
		relocated = venvPlace().ReplaceAll(head, []byte(`${1}"$$(CDPATH= cd -- "$$(dirname -- "$${BASH_SOURCE:-"`+here+`"}")/.." && pwd)"`))
	}
	if bytes.Equal(relocated, head) {
		return nil
	}
	info, err := entry.Info()
	if err != nil {
		return err
	}
	// The old file may be read-only, and is still being read.
	if err := os.Remove(path); err != nil {
		return err
	}
	replacement, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(replacement, io.MultiReader(bytes.NewReader(relocated), file))
	return errors.Join(err, replacement.Close())
}

// relocateScript gives a script a second line that bash runs and Python skips.
//
// The #! line cannot name the interpreter, since a container's path is often longer than the
// kernel allows there. pip's trick, a string literal, would displace the docstring and forbid
// __future__ imports. So the line starts with a form feed and a #: Python sees space and a
// comment, while bash sees a command that it cannot find, and goes on to the rest.
func (e Env) relocateScript(script []byte, bash string) []byte {
	start := plainStart().FindSubmatch(script)
	if start == nil {
		start = wrappedStart().FindSubmatch(script)
	}
	if start == nil || !e.has("bin/"+string(start[1])) {
		return script
	}
	rest := script[len(start[0]):]
	lines := []string{
		"#!" + bash + "\n\f# 2>/dev/null || :",
		`set -- "$0" "$0" "$@"`,
		`[[ -L $1 ]] && set -- "$(readlink -f -- "$1")" "${@:2}"`,
		fmt.Sprintf(`exec "${1%%/*}/%s"%s "${@:2}" %s`+"\n", start[1], start[2], encodingLine().Find(rest)),
	}
	return append([]byte(strings.Join(lines, "; ")), rest...)
}
