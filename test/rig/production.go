package rig

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// What a cluster with [Options.Production] has.
const (
	// Partition is the exclusive label of one more node than Options.Nodes. The queues
	// default and ResearchQueue have half of it each.
	Partition = "reserved"
	// ResearchQueue has a quarter of the cluster, and may grow to all of it. One user may have only that quarter.
	ResearchQueue = "research"
	// BatchQueue has a quarter and at most half, and takes jobs only from alice and bob.
	BatchQueue = "batch"
	// MappedUser's jobs go to ResearchQueue unless they name another queue than default.
	MappedUser = "dave"

	// YARNAdmin and [Superuser] run the daemons, so whoever runs a test has no rights there.
	YARNAdmin = "yarn"

	// DataMount is where the viewfs mount table shows HDFS's folder DataFolder, which is erasure-coded,
	// and in which everybody may write.
	DataMount  = "/data"
	DataFolder = "/warehouse"
)

const (
	mountTableFile = "mount-table.xml"
	// erasurePolicy is the one that needs the fewest DataNodes.
	erasurePolicy    = "XOR-2-1-1024k"
	erasureDataNodes = 3
	logsFolder       = "/app-logs"
)

// IsProduction reports whether the cluster was started with [Options.Production].
func (c *Cluster) IsProduction() bool {
	_, err := os.Stat(filepath.Join(c.ConfDir(), mountTableFile))
	return err == nil
}

// production returns the settings only for a production cluster.
func (l *layout) production(values settings) settings {
	if !l.Production {
		return nil
	}
	return values
}

func (l *layout) productionCore() settings {
	return l.production(settings{
		"fs.defaultFS": "viewfs://rig",
		// Looking up the groups of a user who has no account costs a shell each time.
		"hadoop.user.group.static.mapping.overrides": "hdfs=;yarn=;default=;alice=;bob=;carol=;dave=;dr.who=",
	})
}

func (l *layout) mountTable() settings {
	table := settings{}
	for mount, folder := range map[string]string{DataMount: DataFolder, "/user": "/user", "/tmp": "/tmp", logsFolder: logsFolder} {
		table["fs.viewfs.mounttable.rig.link."+mount] = "hdfs://" + l.host(1) + ":8020" + folder
	}
	return table
}

func (l *layout) productionHDFS() settings {
	return l.production(settings{"dfs.namenode.ec.system.default.policy": erasurePolicy})
}

func (l *layout) productionYARN() settings {
	return l.production(settings{
		"yarn.acl.enable":                     "true",
		"yarn.admin.acl":                      YARNAdmin,
		"yarn.log-aggregation-enable":         "true",
		"yarn.nodemanager.remote-app-log-dir": logsFolder,
		"yarn.node-labels.enabled":            "true",
		"yarn.node-labels.fs-store.root-dir":  "file://" + l.path("node-labels"),
	})
}

func (l *layout) productionQueues() settings {
	const inPartition = "accessible-node-labels." + Partition + ".capacity"
	queues := settings{capacityKey + "queue-mappings": "u:" + MappedUser + ":" + ResearchQueue}
	for key, value := range (settings{
		"queues":                  strings.Join([]string{"default", ResearchQueue, BatchQueue}, ","),
		"acl_submit_applications": " ",
		"acl_administer_queue":    " ",
		inPartition:               "100",

		"default.capacity":                   "50",
		"default.user-limit-factor":          "2",
		"default.minimum-user-limit-percent": "50",
		"default.acl_submit_applications":    "*",
		"default.accessible-node-labels":     Partition,
		"default." + inPartition:             "50",

		ResearchQueue + ".capacity":                "25",
		ResearchQueue + ".acl_submit_applications": "*",
		ResearchQueue + ".accessible-node-labels":  Partition,
		ResearchQueue + "." + inPartition:          "50",

		BatchQueue + ".capacity":                "25",
		BatchQueue + ".maximum-capacity":        "50",
		BatchQueue + ".user-limit-factor":       "2",
		BatchQueue + ".acl_submit_applications": "alice,bob",
		BatchQueue + ".accessible-node-labels":  " ",
	}) {
		queues[capacityKey+"root."+key] = value
	}
	return l.production(queues)
}

// accountOf is the flag that gives a daemon of a production cluster an account of its own.
func (l *layout) accountOf(mainClass string) []string {
	switch {
	case l.Production && strings.HasPrefix(mainClass, hdfsServer):
		return []string{"-DHADOOP_USER_NAME=" + Superuser}
	case l.Production:
		return []string{"-DHADOOP_USER_NAME=" + YARNAdmin}
	}
	return nil
}

// administer does what an admin does once the daemons run: it labels a node, and makes HDFS's folders.
func (c *Cluster) administer(ctx context.Context) error {
	rm := c.rmURLs[c.activeRM()] + "/ws/v1/cluster"
	err := cmp.Or(
		call(ctx, http.MethodPost, rm+"/add-node-labels?user.name="+YARNAdmin, `{"nodeLabelInfo": [{"name": "`+Partition+`", "exclusivity": true}]}`),
		call(ctx, http.MethodPost, rm+"/nodes/"+c.nodes[len(c.nodes)-1]+":0/replace-labels?labels="+Partition+"&user.name="+YARNAdmin, ""),
	)
	host, _, _ := strings.Cut(c.nameNode, ":")
	onHDFS := func(path, operation string) {
		err = cmp.Or(err, call(ctx, http.MethodPut, "http://"+host+":9870/webhdfs/v1"+path+"?user.name="+Superuser+"&op="+operation, ""))
	}
	for _, folder := range []string{DataFolder, "/user", "/tmp", logsFolder} {
		onHDFS(folder, "MKDIRS")
		onHDFS(folder, "SETPERMISSION&permission=1777")
	}
	onHDFS(DataFolder, "SETECPOLICY&ecpolicy="+erasurePolicy)
	return err
}

func call(ctx context.Context, method, url, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s: %s", method, url, response.Status, reply)
	}
	return err
}
