package pyhooks

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

func TestHooksRunInOrderBeforeTheUsersOwn(t *testing.T) {
	python, err := exec.LookPath("python3")
	if err != nil {
		shareddata.Missing(t, "python3 is not installed")
	}
	parent, own := t.TempDir(), t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(own, "sitecustomize.py"), []byte("print('own')"), 0o644))
	must.Succeed(t, Install(parent, map[string]string{}, "earlier-run", []byte("print(__name__)")))
	env := map[string]string{pathVariable: own}
	for _, name := range []string{"second", "first", "second"} {
		must.Succeed(t, Install(parent, env, name, []byte("print(__name__)")))
	}

	command := exec.Command(python, "-c", "import sys; print(sys.path[1], 'first' in sys.modules)")
	command.Env = append(os.Environ(), pathVariable+"="+env[pathVariable], namesVariable+"="+env[namesVariable])
	output, err := command.CombinedOutput()
	must.Succeed(t, err)
	must.Equal(t, "the output", string(output), "second\nfirst\nown\n"+own+" False\n")

	Uninstall(env)
	must.Equal(t, "the environment that is left", env, map[string]string{pathVariable: own})
}
