//go:build production

package capacity_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

const (
	partition   = "x"
	capacityKey = "yarn.scheduler.capacity."

	// silence is how long YARN must grant nothing for a job to count as waiting: ten
	// heartbeats of each node. On a slow machine it can hide a fault, but not invent one.
	silence = time.Second
	// patience is how long a job that should fit is given for its next container.
	patience = time.Minute
)

type settings = map[string]string

// hadoop is a cluster of three nodes with 16 GB and 8 CPUs, on which the test plays the AMs.
type hadoop struct {
	*rig.Cluster
	rm      *yarn.Client
	builder *capacity.Builder
	// queueSettings are those that the last call of configure made.
	queueSettings settings
	verdicts      map[verdict]int
}

func startHadoop(t *testing.T, options rig.Options) *hadoop {
	own := options.Settings
	options.YARNOnly = true
	options.Version = *release
	options.Settings = settings{
		"yarn.scheduler.minimum-allocation-mb":                    "1024",
		"yarn.nodemanager.resource.cpu-vcores":                    "8",
		"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "100",
		"yarn.scheduler.configuration.store.class":                "memory",
		"yarn.node-labels.enabled":                                "true",
		"yarn.node-labels.fs-store.root-dir":                      "file://" + t.TempDir(),
	}
	maps.Copy(options.Settings, own)
	h := &hadoop{Cluster: rig.Start(t, options), verdicts: map[verdict]int{}}
	h.rm = must.Get(yarn.NewClient(yarn.Config{URLs: h.RMURLs()}))(t)
	t.Cleanup(func() { _ = h.rm.Close() })
	h.builder = &capacity.Builder{Cluster: h.rm, Store: must.Get(zkstore.Open(t.Context(), storetest.NewMemory().Connect()))(t)}
	if !h.IsFair() {
		h.administer(t, http.MethodPost, "/add-node-labels?", map[string]any{"nodeLabelInfo": []any{map[string]any{"name": partition, "exclusivity": true}}})
		h.administer(t, http.MethodPost, "/nodes/"+h.NodeHosts()[2]+":8041/replace-labels?labels="+partition+"&", nil)
	}
	return h
}

func (h *hadoop) administer(t *testing.T, method, path string, body any) {
	t.Helper()
	url := h.RMURLs()[0] + "/ws/v1/cluster" + path + "user.name=admin"
	request := must.Get(http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(must.Get(json.Marshal(body))(t))))(t)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must.Succeed(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s %s: %s: %s", method, path, response.Status, must.Get(io.ReadAll(response.Body))(t))
	}
}

// configure replaces the settings of CapacityScheduler's queues. The keys lack capacityKey.
func (h *hadoop) configure(t *testing.T, queues settings) {
	t.Helper()
	var entries []settings
	for key := range h.queueSettings {
		if _, kept := queues[key]; !kept {
			entries = append(entries, settings{"key": capacityKey + key})
		}
	}
	for key, value := range queues {
		entries = append(entries, settings{"key": capacityKey + key, "value": value})
	}
	h.administer(t, http.MethodPut, "/scheduler-conf?", map[string]any{"global-updates": map[string]any{"entry": entries}})
	h.queueSettings = queues
}

func (h *hadoop) snapshot(t *testing.T) *capacity.Snapshot {
	t.Helper()
	return must.Get(h.builder.Snapshot(t.Context()))(t)
}

// use is the memory that the queues count, with reservations, and that the nodes do. A node
// counts a container until its process has ended.
type use struct{ queuesMB, nodesMB int64 }

func (h *hadoop) use(t *testing.T) (total use) {
	t.Helper()
	root := must.Get(h.rm.Scheduler(t.Context()))(t).Root
	total.queuesMB = root.In("").Used.MemoryMB
	if !h.IsFair() {
		total.queuesMB += root.In(partition).Used.MemoryMB
	}
	for _, node := range must.Get(h.rm.Nodes(t.Context()))(t) {
		total.nodesMB += node.Used.MemoryMB
	}
	return total
}

// application is a job that the test has submitted.
type application struct {
	*hadoop
	t          *testing.T
	descriptor *framework.Descriptor
	id, dir    string
	usedBefore use
	master     yarn.Master
	lastAsk    int64
}

// run submits a job and asks for all its tasks, as its AM would. It returns "" if YARN
// grants them all, and otherwise how far the job came. Each step may take up to wait.
func (h *hadoop) run(t *testing.T, descriptor *framework.Descriptor, wait time.Duration) (*application, string) {
	a := &application{hadoop: h, t: t, descriptor: descriptor, dir: t.TempDir(), usedBefore: h.use(t)}
	if stuck := a.start(wait); stuck != "" {
		return a, stuck
	}
	snapshot, queue := h.snapshot(t), descriptor.Platform.Queue
	names := slices.Sorted(maps.Keys(descriptor.TaskRoles))
	var want []capacity.Containers
	for _, name := range names {
		role := descriptor.TaskRoles[name]
		want = append(want, capacity.Containers{
			Label: snapshot.Label(descriptor.NodeLabel(role), queue), Each: capacity.Amount(role.TaskService.Resource, 1), Count: role.TaskNumber,
		})
	}
	hosts := chooseHosts(snapshot, descriptor, names)
	for _, i := range snapshot.GrantOrder(want) {
		if stuck := a.obtain(want[i], hosts[i], wait); stuck != "" {
			return a, "role " + names[i] + ": " + stuck
		}
	}
	return a, ""
}

// chooseHosts places the first tasks of each role, as far as the selector finds room.
func chooseHosts(snapshot *capacity.Snapshot, descriptor *framework.Descriptor, roles []string) [][]selection.Placement {
	manager := snapshot.ManagerFor(ledger.PendingJob{}, snapshot.Options(protocol.DefaultSettings()))
	hosts := make([][]selection.Placement, len(roles))
	for i, name := range roles {
		role := descriptor.TaskRoles[name]
		request := snapshot.Request(role.TaskService.Resource, snapshot.Label(descriptor.NodeLabel(role), descriptor.Platform.Queue), nil)
		for range role.TaskNumber {
			placement, err := manager.SelectSingleNode(request)
			if err == nil {
				hosts[i] = append(hosts[i], placement)
			}
		}
	}
	return hosts
}

// start runs an AM that hands its tokens to the test.
func (a *application) start(wait time.Duration) (stuck string) {
	t, platform, tokens := a.t, &a.descriptor.Platform, filepath.Join(a.dir, "tokens")
	a.id = must.Get(a.rm.NewApplication(t.Context()))(t).ID
	err := a.rm.Submit(t.Context(), yarn.Submission{
		ID: a.id, Name: t.Name(), User: a.descriptor.User.Name, Queue: platform.Queue, MaxAttempts: 1,
		Resource: capacity.Amount(platform.AMResource, 1), AMLabel: a.snapshot(t).MasterOf(a.descriptor, platform.Queue).Label,
		Launch: yarn.LaunchContext{Command: fmt.Sprintf("cp $HADOOP_TOKEN_FILE_LOCATION %[1]s.part && mv %[1]s.part %[1]s && exec sleep 900", tokens)},
	})
	if _, refused := errors.AsType[*yarn.RefusedError](err); refused {
		a.id = ""
		return err.Error()
	}
	must.Succeed(t, err)
	granted := func() bool { return a.use(t).nodesMB > a.usedBefore.nodesMB }
	launched := func() bool {
		_, err := os.Stat(tokens)
		return err == nil
	}
	if !poll(wait, granted) || !poll(patience, launched) {
		return "the AM did not start: " + must.Get(a.rm.Application(t.Context(), a.id))(t).Diagnostics
	}
	a.master = must.Get(yarn.NewIPCMaster(yarn.IPCConfig{Schedulers: a.SchedulerAddresses(), Credentials: must.Get(credentials.ReadFile(tokens))(t)}))(t)
	must.Get(a.master.Register(t.Context(), yarn.RegisterRequest{Host: "localhost"}))(t)
	return ""
}

// obtain lets any node serve the containers that have no host.
func (a *application) obtain(want capacity.Containers, hosts []selection.Placement, wait time.Duration) (stuck string) {
	var request yarn.AllocateRequest
	for i := range want.Count {
		a.lastAsk++
		ask := yarn.Ask{ID: a.lastAsk, Resource: want.Each, Label: &want.Label}
		if i < len(hosts) {
			ask.Hosts = []yarn.Host{{Name: hosts[i].Node, Rack: hosts[i].Rack}}
		}
		request.Asks = append(request.Asks, ask)
	}
	for granted := 0; granted < want.Count; {
		var response yarn.AllocateResponse
		poll(wait, func() bool {
			response = must.Get(a.master.Allocate(a.t.Context(), request))(a.t)
			request = yarn.AllocateRequest{}
			return len(response.Granted)+len(response.Refused) > 0
		})
		if len(response.Granted) == 0 {
			return fmt.Sprintf("%d of %d granted; refused: %v", granted, want.Count, response.Refused)
		}
		granted += len(response.Granted)
	}
	return ""
}

// keepAsking makes the user compete for the queue, with an ask that no node serves.
func (a *application) keepAsking() {
	ask := yarn.Ask{ID: a.lastAsk + 1, Resource: yarn.Resource{MemoryMB: 1, VCores: 1}, Hosts: []yarn.Host{{Name: "absent", Rack: "/absent"}}}
	must.Get(a.master.Allocate(a.t.Context(), yarn.AllocateRequest{Asks: []yarn.Ask{ask}}))(a.t)
}

// kill returns once YARN has freed all that the job held. Younger jobs must have been killed.
func (a *application) kill() {
	if a.master != nil {
		_ = a.master.Close()
	}
	if a.id == "" {
		return
	}
	must.Succeed(a.t, a.rm.As(a.descriptor.User.Name).Kill(a.t.Context(), a.id, "the test is over"))
	must.Eventually(a.t, "YARN to free the job's containers", func() bool {
		return must.Get(a.rm.Application(a.t.Context(), a.id))(a.t).State.Ended() && a.use(a.t) == a.usedBefore
	})
}

func poll(limit time.Duration, done func() bool) bool {
	return must.Poll(limit, 50*time.Millisecond, done)
}
