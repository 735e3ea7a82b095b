package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func permissionsOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	return must.Get(os.Stat(path))(t).Mode().Perm()
}

func TestADataFolderThatAUserCouldReplaceRunsNoUsersTasks(t *testing.T) {
	hers := t.TempDir()
	if os.Geteuid() == 0 {
		must.Succeed(t, os.Chown(hers, 61000, 61000))
	}
	m := startSharedMachine(t, harness.Options{DataDir: hers + "/data"})
	_, err := m.addUser().Put(t.Context(), "job", workers(1, "true"))
	refusedWith(t, err, hers+" does not belong to root", "--data-dir")
	must.Contain(t, m.Run("doctor").Stdout, "are refused, since a user could replace the server's data folder", "--data-dir")
	submit(m.Server, "admins", workers(1, "true")).AwaitExit(0)
}

func TestOutputFoldersAreMadeClosedAndTasksHaveTheirCallersUmask(t *testing.T) {
	m := startSharedMachine(t, harness.Options{})
	alice := m.addUser()
	m.Stop()
	m.Flags = replaceFlag(m.Flags, "--output-root", m.open+"/results")
	m.Start()
	alice.connect()

	admins := strings.TrimSpace(submit(m.Server, "admins", workers(1, "echo $HEDDLE_OUTPUT_DIR")).AwaitLog("worker", 0, "/results/"))
	must.Equal(t, "the folder of an admin's job", permissionsOf(t, admins), 0o700)
	must.Equal(t, "the umask of a job with no shell", alice.output("bare", "umask"), "0077\n")

	alice.shell(`umask 002; mkdir open
		"$HEDDLE" run --output-dir ../made -- 'touch $HEDDLE_OUTPUT_DIR/model; test -z "$HEDDLE_UMASK"'
		umask 027; "$HEDDLE" run --output-dir open -- touch open/model`)
	for path, want := range map[string]fs.FileMode{"../made": 0o700, "../made/model": 0o664, "open": 0o775, "open/model": 0o640} {
		must.Equal(t, path, permissionsOf(t, filepath.Join(alice.home, path)), want)
	}
}

func TestAFolderThatTasksCannotUseIsShippedAndTheHolderIsTold(t *testing.T) {
	m := startSharedMachine(t, harness.Options{})
	alice := m.addUser()
	project := filepath.Join(m.open, "project")
	must.Succeed(t, errors.Join(os.MkdirAll(project+"/.venv", 0o700), os.Chmod(project, 0o755), os.WriteFile(project+"/.venv/pyvenv.cfg", nil, 0o644)))
	run := func(dir string, arguments ...string) harness.Result {
		sandbox := *m.Sandbox
		sandbox.Dir = dir
		sandbox.Env = append(slices.Clone(sandbox.Env), "HEDDLE_TOKEN="+alice.token, "TMPDIR="+project, "VIRTUAL_ENV="+project+"/.venv")
		return sandbox.Run(append([]string{"run"}, arguments...)...)
	}

	result := run(project, "--name", "job", "--", `echo "[$VIRTUAL_ENV]" >result && rm $(mktemp)`)
	must.Contain(t, result.Stderr, alice.name+", who cannot write in "+project, ".venv stays behind", "not inherit TMPDIR", "not inherit VIRTUAL_ENV", "succeeded")
	files := must.Get(alice.Outputs(t.Context(), "job"))(t).Files
	must.Equal(t, "the number of files kept", len(files), 1)
	must.Equal(t, "the result", must.Get(alice.fetch("job", files[0].Path))(t), "[]\n")

	must.Contain(t, run("/", "--", "true").Stderr, "results must go to $HEDDLE_OUTPUT_DIR", "succeeded")
	must.Succeed(t, os.Chown(project, alice.uid, alice.uid))
	must.Equal(t, "where she can write", run(project, "--", `echo $PWD $TMPDIR`).Stdout, project+" "+project+"\n")
}

func TestUnderTheSharedAccountAUsersClosedFolderIsShipped(t *testing.T) {
	m := startSharedMachine(t, harness.Options{})
	alice, server := m.addUser(), m.addUser()
	port := harness.FreePort(t)
	script := fmt.Sprintf(`unset HEDDLE_SERVER HEDDLE_TOKEN
		"$HEDDLE" serve --shared-account --data-dir data --listen 127.0.0.1:%d >log 2>&1 & echo $!`, port)
	var pid int
	must.Get(fmt.Sscan(server.shell(script), &pid))(t)
	t.Cleanup(func() {
		must.Succeed(t, must.Get(os.FindProcess(pid))(t).Signal(os.Interrupt))
		must.Await(func() bool { return !harness.Alive(pid) })
	})
	must.Eventually(t, "the server to be ready", func() bool {
		_, err := os.Stat(server.home + "/data/address")
		return err == nil
	})
	token := server.shell(`unset HEDDLE_SERVER HEDDLE_TOKEN; "$HEDDLE" token issue --data-dir data ` + alice.name + ` 2>/dev/null`)
	hers := func(script string) string {
		return alice.shell(fmt.Sprintf("HEDDLE_SERVER=http://127.0.0.1:%d HEDDLE_TOKEN=%s\n%s", port, token, script))
	}

	must.Contain(t, hers(`chmod 700 .; "$HEDDLE" run -- id`), "runs in an empty folder", "("+server.name+")")
	must.Contain(t, hers(`mkdir project; cd project; echo her-data >data; "$HEDDLE" run -- cat data`), "runs in a copy", "her-data")
	descriptor := `taskRoles: {w: {taskNumber: 1, taskService: {entryPoint: id, workingDir: ` + alice.home + `}}}`
	must.Contain(t, hers(`echo '`+descriptor+`' >job.yaml; ! "$HEDDLE" run job.yaml`), "may not enter the folder "+alice.home)
}
