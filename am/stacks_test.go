package am

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/mailbox"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/stacks"
	"github.com/heddle/heddle/test/support/must"
)

func TestStacksDoNotWaitForAnExecutorThatIsNotHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGateway(framework.Epoch{}, time.Now, mailbox.New[job.Event](), func() {})
		g.publish(job.Ready{Orders: map[string]protocol.Order{"c0": {Version: "v"}, "c1": {Version: "v"}}})
		tasks := []stacks.Task{{Container: "c0"}, {Container: "c1", Process: framework.Process{TaskIndex: 1}}}
		results := make(chan framework.Stacks)
		gather := func() {
			var found stacks.Gathering
			g.gatherStacks(t.Context(), tasks, &found)
			results <- found.Stacks()
		}
		request := func(container string) string {
			synctest.Wait()
			order, _ := g.orderFor(container)
			return order.ReadStacks
		}
		answer := func(container, request string) {
			stack := protocol.Stack{Part: protocol.RankStack, StackGroup: framework.StackGroup{Processes: []framework.Process{{PID: 1}}}}
			must.Get(g.takeStacks(t.Context(), container, protocol.TaskStacks{Request: request, Stacks: []protocol.Stack{stack}}))(t)
		}

		go gather()
		go gather()
		missed := request("c1")
		answer("c0", request("c0"))
		for range 2 {
			must.Equal(t, "what is not read", (<-results).Unread, []framework.UnreadGroup{{Processes: []framework.Process{{TaskIndex: 1}}, Reason: stacks.Unheard}})
		}

		go gather()
		answer("c0", request("c0"))
		answer("c1", missed)
		must.Equal(t, "a late answer ends the next request", request("c1") == "", false)
		began := time.Now()
		answer("c1", request("c1"))
		must.Equal(t, "the ranks", len((<-results).Ranks[0].Processes), 2)
		must.Equal(t, "the wait once all have answered", time.Since(began), 0)
	})
}

func TestOnlyAServerGetsAJobsStacks(t *testing.T) {
	_, err := new(stacksRoute).answer(t.Context(), "container_1", struct{}{})
	must.Contain(t, err.Error(), "only a server")
}
