package harness

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

// Sandbox is a folder and an environment for heddle commands. Whatever they
// start is killed when the test ends. A command that needs a server starts one
// in the background, as it does for a user who has none.
type Sandbox struct {
	// Dir is the commands' working folder.
	Dir string
	// Binary is the program that commands run.
	Binary string
	// Env is the commands' environment. Later entries win.
	Env []string

	t         testing.TB
	footprint *footprint
}

// NewSandbox returns a Sandbox with no server.
func NewSandbox(t testing.TB) *Sandbox {
	t.Helper()
	return newSandbox(t, &footprint{})
}

func newSandbox(t testing.TB, f *footprint) *Sandbox {
	t.Helper()
	needMain(t)
	f.Mark = "test-" + strings.ToLower(rand.Text()[:12])
	f.Dir = filepath.Join(runDir, f.Mark)
	s := &Sandbox{Dir: filepath.Join(f.Dir, "work"), Binary: Binary(t), t: t, footprint: f}
	s.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "HEDDLE_") || strings.HasPrefix(entry, "HADOOP_")
	}), markVariable+"="+f.Mark, "XDG_STATE_HOME="+filepath.Join(f.Dir, "state"))
	must.Succeed(t, os.MkdirAll(s.Dir, 0o755))
	must.Succeed(t, tellCleaner(note{footprint: *f}))
	t.Cleanup(func() {
		if t.Failed() {
			s.dumpFiles()
		}
		if err := f.erase(); err != nil {
			t.Errorf("clean up: %v", err)
		}
		must.Succeed(t, tellCleaner(note{footprint: *f, Erased: true}))
	})
	return s
}

// WriteFile writes an executable file under Dir, and returns its path. The text
// may be indented with tabs, as Go source is.
func (s *Sandbox) WriteFile(name, text string) string {
	s.t.Helper()
	path := filepath.Join(s.Dir, name)
	must.Succeed(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must.Succeed(s.t, os.WriteFile(path, []byte(unindent(text)), 0o755))
	return path
}

// unindent drops the tabs that begin lines, and a first line that is empty.
func unindent(text string) string {
	var plain strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(text, "\n")) {
		plain.WriteString(strings.TrimLeft(line, "\t"))
	}
	return plain.String()
}

// ContainerPIDs lists every live process in a container of this test.
func (s *Sandbox) ContainerPIDs() (pids []int) {
	for _, p := range s.containerProcesses() {
		pids = append(pids, p.PID)
	}
	return pids
}

func (s *Sandbox) containerProcesses() []process {
	return slices.DeleteFunc(s.footprint.processes(), func(p process) bool { return p.container() == "" })
}
