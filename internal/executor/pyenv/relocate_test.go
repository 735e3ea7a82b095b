package pyenv

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

func TestScriptsRunThePythonBesideThem(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		shareddata.Missing(t, "python3 is not installed")
	}
	made := filepath.Join(t.TempDir(), "made")
	must.Succeed(t, exec.Command("python3", "-m", "venv", "--without-pip", made).Run())
	const body = "'doc'\nfrom __future__ import annotations\nimport sys\nprint(__doc__, sys.prefix, sys.argv[1:], sys.flags.ignore_environment)\n"
	starts := map[string]string{
		"plain":    "#!/gone/bin/python3\n",
		"spaced":   "#!/gone/my env/bin/python\r\n",
		"options":  "#! /gone/bin/python -E -s\n",
		"warnings": "#!/gone/bin/python -W ignore -X utf8\n",
		"packed":   "#!/usr/bin/env python3\n",
		"encoding": "#!/gone/bin/python\n# -*- coding: latin-1 -*-\n# \xe9\n",
		"pip":      "#!/bin/sh\n'''exec' \"/gone/a b/bin/python\" \"$0\" \"$@\"\n' '''\n",
		"conda":    "#!/bin/sh\n'''exec' \"/gone/bin/python\" \"$0\" \"$@\" #'''\n",
	}
	for name, start := range starts {
		must.Succeed(t, os.WriteFile(made+"/bin/"+name, []byte(start+body), 0o555))
	}
	must.Succeed(t, Env(made).Relocate("/bin/bash"))

	top := must.Get(filepath.EvalSymlinks(t.TempDir()))(t)
	moved := filepath.Join(top, strings.Repeat("long ", 50), "it's $here")
	must.Succeed(t, os.Mkdir(filepath.Dir(moved), 0o755))
	must.Succeed(t, os.Rename(made, moved))
	for name := range starts {
		want := "doc " + moved + " ['a b', ''] 0\n"
		if name == "options" {
			want = strings.Replace(want, "] 0", "] 1", 1)
		}
		must.Succeed(t, os.Symlink(moved+"/bin/"+name, top+"/"+name))
		for _, script := range []string{moved + "/bin/" + name, top + "/" + name} {
			command := exec.Command(script, "a b", "")
			command.Env = append(os.Environ(), "SHELLOPTS=errexit")
			got, err := command.CombinedOutput()
			if string(got) != want {
				t.Errorf("%s printed %q, %v", name, got, err)
			}
		}
	}
}

func TestAnyShellCanSourceActivate(t *testing.T) {
	top := t.TempDir()
	moved := filepath.Join(top, "home", "it's $here", "venv")
	if exec.Command("python3", "-m", "venv", "--without-pip", top+"/made").Run() != nil {
		shareddata.Missing(t, "python3 cannot make a venv")
	}
	must.Succeed(t, os.MkdirAll(filepath.Dir(moved), 0o755))
	must.Succeed(t, os.Rename(top+"/made", moved))
	env, found := Find(top)
	must.Equal(t, "an environment that was packed by its path is found", found, true)
	must.Succeed(t, env.Relocate("/bin/bash"))
	for _, shell := range []string{"sh", "bash"} {
		got, err := exec.Command(shell, "-c", `. "$0/bin/activate"; echo "$VIRTUAL_ENV"`, moved).CombinedOutput()
		if string(got) != moved+"\n" {
			t.Errorf("%s has %q, %v", shell, got, err)
		}
	}
}

func TestAMissingInterpreterIsNamed(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, os.Mkdir(dir+"/bin", 0o755))
	must.Succeed(t, os.Symlink("python3", dir+"/bin/python"))
	must.Succeed(t, os.Symlink("/gone/python3", dir+"/bin/python3"))
	must.Contain(t, fmt.Sprint(Env(dir).CheckPython()), "/gone/python3")
}

func FuzzRelocateScript(f *testing.F) {
	dir := f.TempDir()
	must.Succeed(f, os.Mkdir(dir+"/bin", 0o755))
	must.Succeed(f, os.WriteFile(dir+"/bin/python", nil, 0o755))
	f.Add([]byte("#!/a/python -E\n# coding: ascii"))
	f.Add([]byte("#!/bin/sh\n'''exec' /a/python \"$0\" \"$@\"\n' '''"))
	f.Fuzz(func(t *testing.T, start []byte) {
		const body = "\nprint('kept')\n"
		once := Env(dir).relocateScript(append(start, body...), "/bin/bash")
		if !bytes.HasSuffix(once, []byte(body)) || !bytes.Equal(once, Env(dir).relocateScript(once, "/bin/bash")) {
			t.Errorf("%q became %q", start, once)
		}
	})
}
