package capacity

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

type fixedSource struct{ snapshot *Snapshot }

func (s fixedSource) Snapshot(context.Context) (*Snapshot, error) { return s.snapshot, nil }

// fullCluster has a task of a job of four on each GPU.
func fullCluster(nodes int) *Snapshot {
	snapshot := &Snapshot{}
	for i := range nodes {
		node := Node{Node: yarn.Node{Host: fmt.Sprintf("node%05d", i), State: yarn.NodeRunning}, GPUs: 8}
		for gpu := range node.GPUs {
			job := (i*8 + gpu) / 4 * 7919 % 10007
			node.Leases = append(node.Leases, ledger.Lease{
				Application: fmt.Sprintf("application_1700000000000_%04d", job), Framework: fmt.Sprintf("job-%04d", job), Role: "worker", Index: gpu % 4,
				Container: fmt.Sprintf("container_1700000000000_%04d_01_%06d", job, gpu%4+2),
				Node:      node.Host, GPUs: 1 << gpu, Ports: framework.PortsOf(20000 + (i*8+gpu)*7919%10007),
			})
		}
		snapshot.Nodes = append(snapshot.Nodes, node)
	}
	return snapshot
}

func TestAFullNodeCostsFewBytesOnTheWire(t *testing.T) {
	const nodes, limit = 1000, 250
	request, reply := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	request.Header.Set("Accept-Encoding", "gzip")
	Share(fixedSource{fullCluster(nodes)}).ServeHTTP(reply, request)
	if each := reply.Body.Len() / nodes; each > limit {
		t.Errorf("a node takes %d bytes, want at most %d", each, limit)
	}
}

func TestSnapshotsSurviveTheWire(t *testing.T) {
	for _, nodes := range []int{1, 100} {
		sent := fullCluster(nodes)
		server := httptest.NewServer(Share(fixedSource{sent}))
		defer server.Close()
		for _, plain := range []bool{false, true} {
			remote := Remote{Client: &http.Client{Transport: &http.Transport{DisableCompression: plain}}}
			got := must.Get(remote.fetch(t.Context(), server.URL))(t)
			must.Equal(t, fmt.Sprintf("%d nodes, plain %t", nodes, plain), must.Get(json.Marshal(got))(t), must.Get(json.Marshal(sent))(t))
		}
	}
}
