package fairscheduler

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/hadooppeer"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
	"github.com/heddle/heddle/yarn"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first random scene played against Hadoop")
	seeds     = flag.Uint64("seeds", 60, "how many random scenes of each kind are played against Hadoop")
)

// TestAgainstHadoop plays the same scenes on both schedulers, and compares the
// verdict on the file, each placement, each grant and the final REST report.
func TestAgainstHadoop(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out the tests on real Hadoop")
	}
	if err := rig.Prerequisites(); err != nil {
		shareddata.Missing(t, err.Error())
	}
	classPath := must.Get(rig.HadoopClassPath(t.Context()))(t)

	scenes := map[string]hadooppeer.Scene{}
	for i, verdict := range must.Get(hadooppeer.Verdicts())(t) {
		scenes[fmt.Sprint("verdict/", i)] = hadooppeer.Scene{File: verdict.File, Nodes: oddCluster}
	}
	addSharedScenes(t, scenes)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		scenes[fmt.Sprint("shares/", seed)] = shareScene(t, newDice(seed))
		scenes[fmt.Sprint("placement/", seed)] = placementScene(newDice(seed))
		scenes[fmt.Sprint("order/", seed)] = orderScene(t, newDice(seed))
	}
	names := slices.Sorted(maps.Keys(scenes))
	var ordered []hadooppeer.Scene
	for _, name := range names {
		ordered = append(ordered, scenes[name])
	}
	outcomes := must.Get(hadooppeer.Play(t.Context(), classPath, ordered, "-XX:TieredStopAtLevel=1"))(t)

	grants := 0
	for i, name := range names {
		grants += len(slices.Concat(outcomes[i].Grants...))
		t.Run(name, func(t *testing.T) { compareWithHadoop(t, ordered[i], outcomes[i]) })
	}
	t.Logf("compared %d scenes and %d grants", len(names), grants)
	must.Equal(t, "the scenes grant enough to test the order of assignment", grants >= int(*seeds), true)
}

var oddCluster = []yarn.Resource{res(100_003, 101, 7)}

func addSharedScenes(t *testing.T, scenes map[string]hadooppeer.Scene) {
	for _, path := range shareddata.Glob(t, "fair-scheduler/*.xml") {
		data := must.Get(os.ReadFile(path))(t)
		name, leaves := "shared/"+filepath.Base(path), leavesOf(data)
		for i, nodes := range [][]yarn.Resource{oddCluster, {res(24576, 12, 0)}, {res(9_000_001, 3001, 64)}} {
			for _, every := range []int{1, 2, 3} {
				scene := hadooppeer.Scene{File: data, Nodes: nodes, Placed: true}
				for j := every - 1; j < len(leaves); j += every {
					scene.Apps = append(scene.Apps, hadooppeer.App{User: "bob", Queue: leaves[j]})
				}
				scenes[fmt.Sprintf("%s/cluster%d/every%d", name, i, every)] = scene
			}
		}
		scene := hadooppeer.Scene{File: data, Nodes: oddCluster}
		for _, user := range knownUsers {
			for _, queue := range append([]string{"default", "new", "root"}, leaves...) {
				scene.Apps = append(scene.Apps, hadooppeer.App{User: user, Queue: queue})
			}
		}
		scenes[name+"/placement"] = scene
	}
}

var knownUsers = slices.Sorted(maps.Keys(hadooppeer.Groups))

// leavesOf returns nothing for a file that does not load.
func leavesOf(data []byte) (leaves []string) {
	if file, err := allocfile.Parse(data); err == nil {
		for _, q := range New(DefaultConfig(), file, epoch).Report().Root().Flatten() {
			if q.LeafInfo != nil {
				leaves = append(leaves, q.Name)
			}
		}
	}
	return leaves
}

func shareScene(t *testing.T, d dice) hadooppeer.Scene {
	scene := hadooppeer.Scene{File: d.allocationFile(anyTree), Placed: true}
	parse(t, string(scene.File))
	for range 1 + d.IntN(3) {
		scene.Nodes = append(scene.Nodes, res(1+d.Int64N(300_000), 1+d.Int64N(100), d.Int64N(9)))
	}
	for _, leaf := range append(leavesOf(scene.File), "root.new", "root.a.new") {
		for range d.IntN(3) {
			scene.Apps = append(scene.Apps, hadooppeer.App{User: pick(d, knownUsers...), Queue: leaf})
		}
	}
	return scene
}

func placementScene(d dice) hadooppeer.Scene {
	scene := hadooppeer.Scene{File: d.placementFile(), Nodes: oddCluster, Settings: map[string]string{
		"user-as-default-queue":  pick(d, "true", "false"),
		"allow-undeclared-pools": pick(d, "true", "false"),
	}}
	for range 25 {
		queue := pick(d, "default", "default", "root.default", "dev", "root.ops", "qa.bob", "dev.alice", "new", "new.er", ".dev", "dev.", "root")
		scene.Apps = append(scene.Apps, hadooppeer.App{User: pick(d, knownUsers...), Queue: queue})
	}
	return scene
}

func orderScene(t *testing.T, d dice) hadooppeer.Scene {
	style := pick(d, fairTree, drfTree)
	// The offers outlast the grants, since Hadoop drops a spent reservation only at the next one.
	scene := hadooppeer.Scene{File: d.allocationFile(style), Placed: true, Offers: 300, Settings: map[string]string{
		"assignmultiple":     pick(d, "true", "false"),
		"dynamic.max.assign": pick(d, "true", "false"),
		"max.assign":         pick(d, "-1", "3"),
		"sizebasedweight":    pick(d, "true", "false", "false"),
		"reservable-nodes":   pick(d, "0", "0.05", "1"),
	}}
	parse(t, string(scene.File))
	if style == drfTree {
		// Who may reserve depends on Scheduler.below, a departure under drf.
		scene.Settings["reservable-nodes"] = "0"
	}
	for range 1 + d.IntN(4) {
		scene.Nodes = append(scene.Nodes, res(1024*(16+d.Int64N(32)), 16+d.Int64N(16), 2+d.Int64N(7)))
	}
	for _, leaf := range leavesOf(scene.File) {
		for range d.IntN(4) {
			app := hadooppeer.App{User: pick(d, knownUsers...), Queue: leaf}
			for range d.IntN(12) {
				app.Asks = append(app.Asks, res(128*(1+d.Int64N(24)), 1+d.Int64N(2), d.Int64N(5)/4))
			}
			scene.Apps = append(scene.Apps, app)
		}
	}
	return scene
}

func configOf(settings map[string]string) Config {
	config := DefaultConfig()
	config.Backfill = false
	config.AssignMultiple = settings["assignmultiple"] == "true"
	config.SizeBasedWeight = settings["sizebasedweight"] == "true"
	config.DynamicMaxAssign = settings["dynamic.max.assign"] != "false"
	config.UserAsDefaultQueue = settings["user-as-default-queue"] != "false"
	config.AllowUndeclaredPools = settings["allow-undeclared-pools"] != "false"
	config.MaxAssign, _ = strconv.Atoi(settings["max.assign"])
	config.ReservableNodes, _ = strconv.ParseFloat(settings["reservable-nodes"], 64)
	return config
}

func playScene(t *testing.T, scene hadooppeer.Scene, file *allocfile.File) (outcome hadooppeer.Outcome) {
	s := New(configOf(scene.Settings), file, epoch)
	for i, capacity := range scene.Nodes {
		s.SetNode(Node{Name: strconv.Itoa(i), Capacity: capacity})
	}
	for i, app := range scene.Apps {
		id, user := strconv.Itoa(i), User{Name: app.User, Groups: hadooppeer.Groups[app.User]}
		queue, err := s.AddApp(App{ID: id, User: user, Queue: app.Queue, Placed: scene.Placed}, epoch.Add(time.Duration(i)))
		if strings.HasPrefix(fmt.Sprint(err), "access denied") {
			// Hadoop creates the queue before it looks at the ACLs, and leaves it for a while.
			name, _ := s.place(user, app.Queue)
			_, _ = s.leafNamed(name)
		}
		outcome.Queues = append(outcome.Queues, queue)
		for j, size := range app.Asks {
			must.Succeed(t, s.AddAsk(id, askFor(int64(j+1), size)))
		}
	}
	// Hadoop keeps an empty undeclared queue until its reload timer next fires.
	s.treeStale = false
	s.Update(epoch)
	for i := range scene.Offers {
		var grants []hadooppeer.Grant
		for _, c := range s.Offer(strconv.Itoa(i % len(scene.Nodes))) {
			app, _ := strconv.Atoi(c.AppID)
			grants = append(grants, hadooppeer.Grant{App: app, Ask: int(c.AskID)})
		}
		outcome.Grants = append(outcome.Grants, grants)
	}
	outcome.Report = must.Get(json.Marshal(s.Report()))(t)
	return outcome
}

func compareWithHadoop(t *testing.T, scene hadooppeer.Scene, want hadooppeer.Outcome) {
	defer func() {
		if t.Failed() {
			t.Logf("settings %v, nodes %v, file:\n%s", scene.Settings, scene.Nodes, scene.File)
		}
	}()
	file, err := allocfile.Parse(scene.File)
	if (err == nil) != (want.Refusal == "") {
		t.Fatalf("our verdict is %v, and Hadoop's is %q", err, want.Refusal)
	}
	if err != nil {
		return
	}
	got := playScene(t, scene, file)
	for i, app := range scene.Apps {
		must.Equal(t, fmt.Sprintf("where app %d of %s for queue %q went", i, app.User, app.Queue), got.Queues[i], want.Queues[i])
	}
	anyOrder := cmpopts.SortSlices(func(a, b hadooppeer.Grant) int { return cmp.Or(a.App-b.App, a.Ask-b.Ask) })
	for i := range want.Grants {
		must.Equal(t, fmt.Sprint("the grants of offer ", i), got.Grants[i], want.Grants[i], anyOrder, cmpopts.EquateEmpty())
	}
	compareReports(t, got.Report, want.Report)
}
