package harness

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

// FakeGPUs is a machine's GPUs as an nvidia-smi shows them. Servers lock GPUs by UUID across
// the machine, so each test's have their own.
type FakeGPUs struct {
	UUIDs []string
	// Path is the variable that puts the nvidia-smi first on PATH.
	Path string
}

// NewFakeGPUs makes an nvidia-smi that any user may run.
func NewFakeGPUs(t testing.TB, count int) FakeGPUs {
	t.Helper()
	dir := PublicDir(t)
	fake, rows := FakeGPUs{Path: "PATH=" + dir + ":" + os.Getenv("PATH")}, ""
	for index := range count {
		var id [16]byte
		_, _ = rand.Read(id[:]) // It never fails.
		uuid := fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
		fake.UUIDs = append(fake.UUIDs, uuid)
		rows += fmt.Sprintf("%d, %s, A100\n", index, uuid)
	}
	script := "#!/bin/sh\ncase $1 in --query-gpu*) printf '" + rows + "';; *) exit 1;; esac\n"
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(script), 0o755))
	return fake
}

// PublicDir is a temporary folder that other users can reach, as they cannot t.TempDir.
func PublicDir(t testing.TB) string {
	t.Helper()
	dir := must.Get(os.MkdirTemp("", "heddle-public-"))(t)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must.Succeed(t, os.Chmod(dir, 0o755))
	return dir
}
