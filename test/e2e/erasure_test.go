package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestADeletedRunLeavesOnlyItsOutputs(t *testing.T) {
	m := startSharedMachine(t, harness.Options{Config: "service: {request-pull-interval: 1s}"})
	ann := m.addUser()
	leaks := func(word string) func(*framework.Descriptor) {
		return func(d *framework.Descriptor) { d.Env = map[string]string{"WORD": word} }
	}
	// The noise makes the run's details too large for the store.
	const spill = `head -c 9000 /dev/urandom | base64 >&2; echo $WORD | tee note "$HEDDLE_OUTPUT_DIR/result"; echo $WORD >&2; `
	ann.put("kept", workers(1, spill+"exit 1", leaks("kept-4711"))).AwaitExit(1)
	ann.put("failed", workers(1, spill+"exit 1", leaks("failed-4711"))).AwaitExit(1)
	must.Eventually(t, "the details to be put in a blob", func() bool {
		return slices.ContainsFunc(filesWith("failed-4711", m.DataDir), func(path string) bool { return len(filepath.Base(path)) == 64 })
	})
	submit(m.Server, "running", workers(1, spill+"sleep 600", leaks("running-4711")))
	must.Eventually(t, "the output", func() bool {
		return slices.ContainsFunc(filesWith("running-4711", m.DataDir), func(path string) bool { return filepath.Base(path) == "result" })
	})

	for _, name := range []string{"running", "failed"} {
		application := *m.Job(name).Snapshot().Status.ApplicationID
		must.Succeed(t, m.Delete(t.Context(), name))
		must.Eventually(t, "only the output of "+name+" to be left", func() bool {
			left := filesWith(name+"-4711", m.DataDir, m.usersDir)
			return len(left) > 0 && !slices.ContainsFunc(left, func(path string) bool { return !strings.Contains(path, "/outputs/") })
		})
		must.Eventually(t, "its AM's log and its containers' folders to go", func() bool {
			masters := must.Get(filepath.Glob(filepath.Join(m.DataDir, "master-logs", application)))(t)
			containers := strings.Replace(application, "application", "container", 1) + "_*"
			return len(masters)+len(must.Get(filepath.Glob(filepath.Join(m.DataDir, "cluster/nodes/*/*", containers)))(t)) == 0
		})
	}
	must.Contain(t, ann.log("kept"), "kept-4711")
}
