//go:build soak

package fairscheduler

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"testing"
	"time"

	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// TestAgainstARunningResourceManager checks, on a few trees, that the daemon
// shows over REST what TestAgainstHadoop finds by calling its scheduler.
func TestAgainstARunningResourceManager(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+3; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			// With no AM share, applications make their queues active but never start.
			file := bytes.Replace(newDice(seed).allocationFile(drfTree),
				[]byte("<allocations>"), []byte("<allocations><queueMaxAMShareDefault>0</queueMaxAMShareDefault>"), 1)
			cluster := rig.Start(t, rig.Options{YARNOnly: true, Nodes: 1, Allocations: string(file)})
			client := must.Get(yarn.NewClient(yarn.Config{URLs: cluster.RMURLs(), User: "bob"}))(t)
			defer client.Close()

			ours := New(DefaultConfig(), parse(t, string(file)), epoch)
			ours.SetNode(Node{Name: "n1", Capacity: yarn.Resource(liveReport(t, cluster).Root().Cluster)})
			for i, leaf := range leavesOf(file) {
				if i%3 == 1 {
					continue
				}
				fresh := must.Get(client.NewApplication(t.Context()))(t)
				must.Succeed(t, client.Submit(t.Context(), yarn.Submission{
					ID: fresh.ID, Name: leaf, Queue: leaf, Resource: res(128, 1, 0), Launch: yarn.LaunchContext{Command: "true"},
				}))
				must.Get(ours.AddApp(App{ID: fresh.ID, User: User{Name: "bob"}, Queue: leaf}, epoch))(t)
			}

			want := sharesIn(ours.Report())
			must.Poll(time.Minute, 10*time.Millisecond, func() bool { return maps.Equal(sharesIn(liveReport(t, cluster)), want) })
			must.Equal(t, "Hadoop's shares under "+string(file), sharesIn(liveReport(t, cluster)), want)
		})
	}
}

func liveReport(t *testing.T, cluster *rig.Cluster) (report Report) {
	request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, cluster.RMURLs()[0]+"/ws/v1/cluster/scheduler", nil))(t)
	request.Header.Set("Accept", "application/json")
	reply, err := http.DefaultClient.Do(request)
	must.Succeed(t, err)
	defer reply.Body.Close()
	must.Succeed(t, json.NewDecoder(reply.Body).Decode(&report))
	return report
}

func sharesIn(report Report) map[string][2]Resource {
	shares := map[string][2]Resource{}
	for _, q := range report.Root().Flatten() {
		shares[q.Name] = [2]Resource{q.SteadyShare, q.FairShare}
	}
	return shares
}
