package browser

import (
	"fmt"
	"os"
	"testing"

	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestTheMapShowsAGPUThatAnotherServerHolds(t *testing.T) {
	machine := harness.NewFakeGPUs(t, 4)
	defer must.Get(gpulock.Device(machine.UUIDs[1]).TaskLock().TryLock("other"))(t).Release()
	b := signedIn(t, harness.Start(t, harness.Embedded, harness.Options{Env: []string{machine.Path}, Flags: []string{"--nodes", "1"}}))
	b.visit([]view{{"nodes-shared", "nodes", ".holders", "another server's job"}})
	b.see("main", "3 GPUs free")
	b.seeCount(".node .gpu.held", 1)
	b.click(".node button", "127.0.0.1")
	b.see(".gpu-list", fmt.Sprintf("pid %d)", os.Getpid()))
}
