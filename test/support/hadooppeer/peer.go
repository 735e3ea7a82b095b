// Package hadooppeer runs Hadoop's own FairScheduler in a JVM, so that tests can
// compare decisions with it and the benchmark can compare speed.
package hadooppeer

import (
	"bytes"
	"context"
	_ "embed" // for Peer.java
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle/heddle/yarn"
)

//go:embed Peer.java
var source string

// Groups are the users that Hadoop knows, each with the primary group first.
var Groups = map[string][]string{
	"alice":    {"dev", "ops", "qa"},
	"bob":      {"ops"},
	"john":     {"hadoop_users", "dev"},
	"hadoop":   {"hadoop"},
	"mary.ann": {"r.d", "qa"},
}

// Scene is a scheduler's whole life: it loads File, gains Nodes, then Apps, and
// then takes Offers heartbeats from the nodes in turn.
type Scene struct {
	File []byte `json:"file"`
	// Settings are keyed by what follows "yarn.scheduler.fair.".
	Settings map[string]string `json:"settings"`
	Nodes    []yarn.Resource   `json:"nodes"`
	Apps     []App             `json:"apps"`
	// Placed puts each app in the queue that it names, whatever the rules and ACLs.
	Placed bool `json:"placed"`
	Offers int  `json:"offers"`
	// Churn replaces the offers with a timed run.
	Churn *Churn `json:"churn"`
}

// App is an application whose AM has no container. Its asks are numbered from 1.
type App struct {
	User  string          `json:"user"`
	Queue string          `json:"queue"`
	Asks  []yarn.Resource `json:"asks"`
}

// Churn is a steady load. In each round every app tops its asks up to Backlog,
// shares are updated twice, and every node has one heartbeat, which first ends
// the containers granted there Lifetime rounds ago.
type Churn struct {
	Size          yarn.Resource `json:"size"`
	Backlog       int           `json:"backlog"`
	Lifetime      int           `json:"lifetime"`
	WarmUpSeconds float64       `json:"warmUpSeconds"`
	Seconds       float64       `json:"seconds"`
}

// Outcome is what Hadoop made of a scene.
type Outcome struct {
	// Refusal is why the file did not load, or "".
	Refusal string `json:"refusal"`
	// Queues holds each app's queue, or "" if it was rejected.
	Queues []string `json:"queues"`
	// Grants holds what each offer granted, in no order.
	Grants [][]Grant `json:"grants"`
	// Report is the body of GET /ws/v1/cluster/scheduler at the end.
	Report json.RawMessage `json:"report"`
	// Rate is the allocations per CPU-second under Churn.
	Rate float64 `json:"rate"`
}

// Grant names an app by its index in the scene, and one of its asks.
type Grant struct {
	App int `json:"app"`
	Ask int `json:"ask"`
}

// Play runs the scenes in one JVM, which has Hadoop's jars in classPath.
func Play(ctx context.Context, classPath string, scenes []Scene, javaOptions ...string) ([]Outcome, error) {
	dir, err := os.MkdirTemp("", "heddle-peer-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	for name, text := range files(scenes) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	var input, output, diagnostics bytes.Buffer
	for _, scene := range scenes {
		if err := json.NewEncoder(&input).Encode(scene); err != nil {
			return nil, err
		}
	}
	java := exec.CommandContext(ctx, "java", javaOptions...)
	java.Args = append(java.Args, "-XX:+UseSerialGC", "--add-opens=java.base/java.lang=ALL-UNNAMED",
		"-cp", dir+string(os.PathListSeparator)+classPath, "Peer.java")
	java.Dir = dir
	java.Stdin = &input
	java.Stdout = &output
	java.Stderr = &diagnostics
	if err := java.Run(); err != nil {
		return nil, fmt.Errorf("run Hadoop's scheduler: %w\n%s", err, diagnostics.Bytes()[max(0, diagnostics.Len()-4000):])
	}
	outcomes, decoder := make([]Outcome, len(scenes)), json.NewDecoder(&output)
	for i := range outcomes {
		if err := decoder.Decode(&outcomes[i]); err != nil {
			return nil, fmt.Errorf("read the outcome of scene %d: %w", i, err)
		}
	}
	return outcomes, nil
}

// files configures Hadoop with the embedded cluster's container sizes. It
// declares GPUs only if a node has some, since a third type slows Hadoop down.
func files(scenes []Scene) map[string]string {
	types := properties()
	for _, scene := range scenes {
		if slices.ContainsFunc(scene.Nodes, func(node yarn.Resource) bool { return node.GPUs > 0 }) {
			types = properties("yarn.resource-types", "yarn.io/gpu")
		}
	}
	var mappings []string
	for user, groups := range Groups {
		mappings = append(mappings, user+"="+strings.Join(groups, ","))
	}
	return map[string]string{
		"Peer.java":          source,
		"log4j.properties":   "log4j.rootLogger=OFF\n",
		"resource-types.xml": types,
		"core-site.xml": properties(
			"hadoop.user.group.static.mapping.overrides", strings.Join(mappings, ";"),
			"hadoop.security.group.mapping", "org.apache.hadoop.security.NullGroupsMapping"),
		"yarn-site.xml": properties(
			"yarn.resourcemanager.hostname", "127.0.0.1",
			"yarn.resourcemanager.scheduler.class", "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler",
			"yarn.resourcemanager.work-preserving-recovery.enabled", "false",
			"yarn.scheduler.minimum-allocation-mb", "128",
			"yarn.scheduler.increment-allocation-mb", "128",
			"yarn.scheduler.maximum-allocation-mb", "100000000",
			"yarn.scheduler.maximum-allocation-vcores", "100000"),
	}
}

func properties(pairs ...string) string {
	var xml strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		fmt.Fprintf(&xml, "<property><name>%s</name><value>%s</value></property>\n", pairs[i], pairs[i+1])
	}
	return "<configuration>\n" + xml.String() + "</configuration>\n"
}
