package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

type oneNode struct{}

func (oneNode) Nodes(context.Context, ...yarn.NodeState) ([]yarn.Node, error) {
	return []yarn.Node{{Host: "node1", State: yarn.NodeRunning}}, nil
}

func (oneNode) Scheduler(context.Context) (yarn.Scheduler, error) { return yarn.Scheduler{}, nil }

// An AM also polls, which would hide a lost signal from a test of a whole job. So this one watches as an AM does.
func TestAQuarantineWakesJobsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := must.Get(zkstore.Open(t.Context(), storetest.NewMemory().Connect()))(t)
		a := &API{store: store, config: Config{Capacity: capacity.Share(&capacity.Builder{Cluster: oneNode{}, Store: store})}}
		records := ledger.New(store.Ledger())
		must.Succeed(t, records.SignalFreed(t.Context())) // Until there has been a signal, other writes wake a watch too.
		signals := records.WatchFreed(t.Context())
		<-signals // A watch signals once when it is set.

		request := httptest.NewRequestWithContext(t.Context(), http.MethodPut, "/", nil)
		request.SetPathValue("host", "node1")
		must.Succeed(t, a.putQuarantine(&call{ctx: t.Context(), request: request}, client.QuarantineRequest{}))
		synctest.Wait()
		must.Equal(t, "the signals", len(signals), 1)
		must.Equal(t, "the quarantines", len(must.Get(records.Quarantines(t.Context(), time.Now()))(t)), 1)
	})
}
