package allocator

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/mailbox"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/bubble"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

type twoGPUs struct{}

func (twoGPUs) Snapshot(context.Context) (*capacity.Snapshot, error) {
	node := yarn.Node{Host: "node", State: yarn.NodeRunning, Total: yarn.Resource{MemoryMB: 8192, VCores: 8, GPUs: 2}}
	return &capacity.Snapshot{Taken: time.Now(), Nodes: []capacity.Node{{Node: node, GPUs: 2}}}, nil
}

type anyHardware struct{}

func (anyHardware) Reserve(...ledger.Lease) (func(), error) { return func() {}, nil }

func TestAGPUThatAnExecutorFoundTakenIsPassedOverForAWhile(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		store := must.Get(zkstore.Open(t.Context(), storetest.NewMemory().Connect()))(t)
		defer store.Close()
		a := New(Config{
			Master: protocol.MasterConfig{Settings: protocol.DefaultSettings()}, Ledger: ledger.New(store.Ledger()),
			Source: twoGPUs{}, Random: rand.New(rand.NewPCG(1, 1)), Events: mailbox.New[job.Event](), Log: logrus.New(),
		})
		propose := func(gpus int) job.Proposal {
			task := job.TaskRequest{Resource: framework.Resource{CPUNumber: 1, MemoryMB: 128, GPUNumber: gpus}}
			return a.place(t.Context(), &job.AskBatch{Constraints: job.Constraints{WantsGPUs: true}, Hosts: map[string][]string{}, New: []job.TaskRequest{task}})[0]
		}
		a.noteTaken([]job.TakenGPU{{Host: "node", ForeignHold: protocol.ForeignHold{GPU: 0, User: "alice", PID: 7}}})
		must.Equal(t, "the choice", propose(1).Placement.GPUs, framework.GPUsOf(1))
		both := propose(2)
		must.Equal(t, "YARN is asked for both", both.Viable, false)
		must.Contain(t, both.Reason, "GPU 0 of node is held by another server's job (user alice, pid 7)")

		large := job.TaskRequest{Resource: framework.Resource{CPUNumber: 1, MemoryMB: 128, GPUNumber: 2}}
		missing := []job.GangPart{{TaskRequest: large, Tasks: 1}}
		must.Succeed(t, a.post(t.Context(), &job.PendingJob{Missing: missing, Whole: missing, Constraints: job.Constraints{Starved: true}}))
		must.Equal(t, "jobs that keep nodes from others", len(must.Get(a.Ledger.PendingJobs(t.Context(), time.Now()))(t)), 0)

		time.Sleep(takenFor + time.Second)
		must.Equal(t, "the later choice", propose(2).Placement.GPUs, framework.GPUsOf(0, 1))

		a.Hardware = anyHardware{}
		a.noteTaken([]job.TakenGPU{{Host: "node", ForeignHold: protocol.ForeignHold{GPU: 0, Leftover: true}}})
		must.Equal(t, "the choice after leftovers, which the server's snapshots may lack", propose(2).Viable, false)
	})
}
