package zookeeper

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

const (
	jobName = "resnet50-sweep-original"
	// A job is copied mostCopies times, or until the copies have mostBytes, which fits in the rig's heap.
	mostCopies = 10_000
	mostBytes  = 128 << 20
	jobs       = 100_000
	targetMB   = 500
)

// crash prints 4 KB that compress as a stack trace does, and differ between tasks.
const crash = `for i in {1..30}; do echo "  File \"/opt/env/lib/python3.12/site-packages/torch/m$RANDOM.py\", line $RANDOM, in f$RANDOM: ` +
	`return self._call_impl(*args, **kwargs) at 0x$RANDOM$RANDOM"; done >&2; sleep 1; exit 1`

var kinds = []struct {
	name           string
	tasks, retries int
	command        string
}{
	{"succeeded-1", 1, 0, "true"},
	{"succeeded-8", 8, 0, "true"},
	{"failed-8", 8, 2, crash},
	{"failed-32", 32, 2, crash},
}

// tree holds the data of nodes by their path under the root.
type tree map[string][]byte

func BenchmarkEndedJobs(b *testing.B) {
	for _, kind := range kinds {
		b.Run(kind.name, func(b *testing.B) {
			states := runJob(b, fmt.Sprintf(`
				description: a sweep over learning rates
				env: {WANDB_PROJECT: sweeps, DATA: /mnt/datasets/imagenet}
				taskRoles:
				  worker:
				    taskNumber: %d
				    taskRetryPolicy: {maxRetryCount: %d}
				    taskService:
				      resource: {cpuNumber: 1, memoryMB: 128, portDefinitions: {http: {start: 0, count: 1}}}
				      entryPoint: |
				        : python train.py --model resnet50 --epochs 90 --lr 0.1 --out $HEDDLE_OUTPUT_DIR
				        %s`, kind.tasks, kind.retries, kind.command))
			for _, state := range []string{"unpacked", "packed", "earlier", "deleted"} {
				b.Run(state, func(b *testing.B) {
					heapMB, snapshotMB := cost(b, states[state])
					b.ReportMetric(heapMB, "heap-MB")
					b.ReportMetric(snapshotMB, "snapshot-MB")
					b.ReportMetric(0, "ns/op")
					if state != "unpacked" && heapMB > targetMB {
						b.Errorf("%.0f MB of heap; the target is %d", heapMB, targetMB)
					}
				})
			}
		})
	}
}

// runJob returns a job's nodes in each state that they pass through once it has ended.
func runJob(b *testing.B, descriptor string) map[string]tree {
	server := harness.Start(b, harness.ZooKeeper, harness.Options{Config: "am: {retry-min-delay: 1ms, retry-max-delay: 1ms}"})
	conn := server.ZooKeeper()
	read := func(paths ...string) tree {
		nodes := tree{}
		for ; len(paths) > 0; paths = paths[1:] {
			data, _, err := conn.Get(server.Root + paths[0])
			must.Succeed(b, err)
			nodes[paths[0]] = data
			children, _, err := conn.Children(server.Root + paths[0])
			must.Succeed(b, err)
			for _, child := range children {
				paths = append(paths, paths[0]+"/"+child)
			}
		}
		return nodes
	}
	await := func(path string, wanted bool) {
		must.Eventually(b, path, func() bool {
			exists, _, err := conn.Exists(server.Root + path)
			return err == nil && exists == wanted
		})
	}

	// Nothing is packed while a server of an earlier release is up.
	oldServer := server.Root + "/Servers/old"
	must.Get(conn.Create(oldServer, []byte(`{"format":1}`+"\n"+`{"url":"`+server.URL()+`"}`), zk.FlagEphemeral, zk.WorldACL(zk.PermAll)))(b)
	server.Submit(jobName, descriptor).AwaitEnd()
	states := map[string]tree{"unpacked": read("/Requests/"+jobName, "/Statuses/"+jobName)}

	must.Succeed(b, conn.Delete(oldServer, -1))
	await("/Statuses/"+jobName+"/Job", false)
	states["packed"] = read("/Requests/"+jobName, "/Statuses/"+jobName)

	must.Get(server.Client.Submit(b.Context(), jobName, harness.Descriptor(b, "taskRoles: {idle: {taskNumber: 0, taskService: {entryPoint: x}}}"), client.SubmitOptions{}))(b)
	states["earlier"] = read("/Runs/"+jobName+"@1", "/Names/"+jobName)

	must.Succeed(b, server.Delete(b.Context(), jobName+"@1"))
	states["deleted"] = read("/Names/" + jobName)
	return states
}

// cost copies nodes into a ZooKeeper of their own, and returns the MB that 100,000 copies take.
func cost(b *testing.B, nodes tree) (heapMB, snapshotMB float64) {
	cluster := rig.Start(b, rig.Options{ZooKeeperOnly: true})
	heapBefore, snapshotBefore := measure(b, cluster)

	conn := must.Get(storetest.DialPlain(cluster.ZooKeeperHosts()...))(b)
	for _, folder := range []string{"", "/Requests", "/Statuses", "/Runs", "/Names"} {
		must.Get(conn.Create("/heddle"+folder, nil, 0, zk.WorldACL(zk.PermAll)))(b)
	}
	paths := slices.Sorted(maps.Keys(nodes))
	copies := min(mostCopies, mostBytes/len(slices.Concat(slices.Collect(maps.Values(nodes))...)))
	var batch []any // ZooKeeper keeps its last 500 writes in memory, so each must be small.
	for i, size := 0, 0; i < copies; i++ {
		for _, path := range paths {
			copied := "/heddle" + strings.Replace(path, "original", fmt.Sprintf("%08d", i), 1)
			batch = append(batch, &zk.CreateRequest{Path: copied, Data: nodes[path], Acl: zk.WorldACL(zk.PermAll)})
			size += len(nodes[path]) + 2*len(copied)
		}
		if size > 32<<10 || i == copies-1 {
			must.Get(conn.Multi(batch...))(b)
			batch = nil
			size = 0
		}
	}
	conn.Close()

	heap, snapshot := measure(b, cluster)
	scale := jobs / float64(copies) / 1e6
	return float64(heap-heapBefore) * scale, float64(snapshot-snapshotBefore) * scale
}

// measure returns the bytes of ZooKeeper's live objects, and of its snapshot. The first
// restart writes that snapshot, and the second forgets the transactions that led to it.
func measure(b *testing.B, cluster *rig.Cluster) (heap, snapshot int64) {
	daemon := rig.ZooKeeperServer(1)
	for range 2 {
		must.Succeed(b, cluster.Restart(b.Context(), daemon))
	}
	jcmd := filepath.Join(must.Get(rig.JavaHome())(b), "bin", "jcmd")
	pid := strconv.Itoa(cluster.PID(daemon))
	defer os.Remove("/tmp/.java_pid" + pid) // A JVM that is killed leaves jcmd's socket behind.
	histogram := strings.Fields(string(must.Get(exec.Command(jcmd, pid, "GC.class_histogram").Output())(b)))
	heap = must.Get(strconv.ParseInt(histogram[len(histogram)-1], 10, 64))(b)
	for _, file := range must.Get(filepath.Glob(filepath.Join(cluster.Dir(), string(daemon), "version-2", "snapshot.*")))(b) {
		snapshot = max(snapshot, must.Get(os.Stat(file))(b).Size())
	}
	return heap, snapshot
}
