package browser

import (
	"fmt"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
)

func TestThePageSaysWhoHoldsAndWhoHasReserved(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{Flags: []string{"--nodes", "1"}, Config: "am: {starved-after: 100ms}"})
	submit := func(name string, tasks, gpus int) *harness.Job {
		return server.Submit(name, fmt.Sprintf(`{user: {name: alice}, runtime: pytorch, taskRoles: {worker: {taskNumber: %d,
			taskService: {entryPoint: sleep 600, resource: {cpuNumber: 1, memoryMB: 128, gpuNumber: %d}}}}}`, tasks, gpus))
	}
	submit("holder", 1, 2).AwaitRunning(1)
	submit("gang", 4, 1)
	b := signedIn(t, server)
	b.visit([]view{{"nodes-reserved", "nodes", ".holders", "reserved for gang"}})
	b.see("main", "0 GPUs free · 2 reserved")
	b.seeCount(".node .gpu.reserved", 2)
	submit("small", 1, 2)
	b.visit([]view{
		{"job-behind-a-reservation", "jobs/small", ".callout", "the older job gang has reserved 127.0.0.1"},
		{"job-behind-a-holder", "jobs/gang", ".callout", "the GPUs are held by holder (2 GPUs)"},
		{"jobs-with-reasons", "jobs?queue=alice", "tbody", "the older job gang"},
	})
}
