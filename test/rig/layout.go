package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	yarnServer = "org.apache.hadoop.yarn.server."
	hdfsServer = "org.apache.hadoop.hdfs.server."

	allocationFile     = "fair-scheduler.xml"
	defaultAllocations = "<allocations><defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy></allocations>\n"

	logSettings = `log4j.rootLogger=INFO,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%d %p %c{1}: %m%n
`
)

// javaFlags favour a quick start on few cores over peak speed.
var javaFlags = []string{
	"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
	"-Djava.net.preferIPv4Stack=true", "--add-opens=java.base/java.lang=ALL-UNNAMED",
}

// layout writes a cluster's folder: its settings, and a command line for each daemon.
type layout struct {
	Options
	dir  string
	java string
	// err is the first failure to write, so that the steps read as a list.
	err error
}

func (l *layout) write(ctx context.Context) error {
	home, err := JavaHome()
	if err != nil {
		return err
	}
	l.java = filepath.Join(home, "bin", "java")
	for _, earlier := range (&Cluster{dir: l.dir}).Daemons() {
		l.fail(os.Remove(l.path(string(earlier) + ".cmd")))
	}
	if !l.YARNOnly || l.HA {
		l.zooKeeper(ctx)
	}
	if l.Kerberos {
		l.realm(ctx)
	}
	if !l.ZooKeeperOnly {
		l.hadoop(ctx)
	}
	return l.err
}

func zooKeeperFile(server int) string {
	return "zoo" + strings.TrimPrefix(string(ZooKeeperServer(server)), "zk") + ".cfg"
}

func (l *layout) zooKeeperHosts() (hosts []string) {
	for i := 1; i <= l.ZooKeeperServers; i++ {
		hosts = append(hosts, l.host(i)+":2181")
	}
	return hosts
}

func (l *layout) zooKeeper(ctx context.Context) {
	classPath, err := zooKeeperJars.classPath(ctx)
	l.fail(err)
	// Short ticks allow sessions of one second, for tests of expiry.
	common := "clientPort=2181\ntickTime=500\ninitLimit=40\nsyncLimit=10\nmaxSessionTimeout=60000\n" +
		"maxClientCnxns=0\nadmin.enableServer=false\n4lw.commands.whitelist=*\n"
	for _, line := range l.ZooKeeperSettings {
		common += line + "\n"
	}
	for i := 1; i <= l.ZooKeeperServers && l.ZooKeeperServers > 1; i++ {
		common += fmt.Sprintf("server.%d=%s:2888:3888\n", i, l.host(i))
	}
	for i := 1; i <= l.ZooKeeperServers; i++ {
		server := ZooKeeperServer(i)
		l.file(string(server)+"/myid", strconv.Itoa(i))
		l.file(zooKeeperFile(i), fmt.Sprintf("dataDir=%s\nclientPortAddress=%s\n%s", l.path(string(server)), l.host(i), common))
		l.daemon(server, classPath, "org.apache.zookeeper.server.quorum.QuorumPeerMain", zooKeeperFile(i))
	}
}

func (l *layout) hadoop(ctx context.Context) {
	jars, err := hadoopJars(l.Version).classPath(ctx)
	l.fail(err)
	classPath := l.path("conf") + ":" + jars
	site := l.yarnSite(jars)
	l.settings("conf/yarn-site.xml", site)
	l.settings("conf/capacity-scheduler.xml", l.capacityScheduler())
	l.settings("conf/resource-types.xml", l.gpuSetting("yarn.resource-types", "yarn.io/gpu"))
	l.file("conf/log4j.properties", logSettings)
	if l.Scheduler == Fair {
		l.file("conf/"+allocationFile, cmp.Or(l.Allocations, defaultAllocations))
	}
	if !l.YARNOnly {
		l.hdfs(ctx, classPath)
	}
	if l.Production {
		l.settings("conf/"+mountTableFile, l.mountTable())
		l.settings("conf/core-site.xml", l.coreSite(), mountTableFile)
	} else {
		l.settings("conf/core-site.xml", l.coreSite())
	}
	if l.Kerberos {
		l.certificate(ctx)
	}
	for i := 1; i <= l.resourceManagers(); i++ {
		rm := ResourceManager(i)
		l.settings(string(rm)+"/conf/yarn-site.xml", merged(site, l.haIdentity(i)))
		l.daemon(rm, l.path(string(rm), "conf")+":"+classPath, yarnServer+"resourcemanager.ResourceManager")
	}
	for i := 1; i <= l.Nodes; i++ {
		nm := NodeManager(i)
		l.settings(string(nm)+"/conf/yarn-site.xml", merged(site, l.nodeSite(i)))
		l.settings(string(nm)+"/conf/node-resources.xml", l.gpuSetting("yarn.nodemanager.resource-type.yarn.io/gpu", strconv.Itoa(l.GPUs)))
		l.daemon(nm, l.path(string(nm), "conf")+":"+classPath, yarnServer+"nodemanager.NodeManager")
	}
}

func (l *layout) hdfs(ctx context.Context, classPath string) {
	l.settings("conf/hdfs-site.xml", l.hdfsSite())
	// Maven's jars lack the web pages. The servers need only their folders.
	for _, app := range []string{"hdfs", "datanode", "static"} {
		l.fail(os.MkdirAll(l.path("conf", "webapps", app), 0o755))
	}
	l.daemon(NameNode, classPath, hdfsServer+"namenode.NameNode")
	l.daemon(DataNode, classPath, hdfsServer+"datanode.DataNode")
	for i := 2; i <= erasureDataNodes && l.Production; i++ {
		dn := dataNode(i)
		l.settings(string(dn)+"/conf/hdfs-site.xml", merged(l.hdfsSite(), l.dataNodeSite(i)))
		l.daemon(dn, l.path(string(dn), "conf")+":"+classPath, hdfsServer+"datanode.DataNode")
	}
	if _, err := os.Stat(l.path("tmp", "dfs", "name")); l.err == nil && errors.Is(err, os.ErrNotExist) {
		// No KDC runs yet, so the formatter must not know of one.
		l.settings("conf/core-site.xml", merged(l.coreSite(), settings{"hadoop.security.authentication": "simple"}))
		command := l.command(classPath, hdfsServer+"namenode.NameNode", "-format")
		if output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
			l.fail(fmt.Errorf("format the NameNode: %w\n%s", err, lastLines(output)))
		}
	}
}

func (l *layout) command(classPath string, main ...string) []string {
	flags := []string{"-cp", classPath}
	if l.Kerberos {
		flags = append(flags, "-Djava.security.krb5.conf="+l.path(krb5File))
	}
	return slices.Concat([]string{l.java}, javaFlags, flags, l.accountOf(main[0]), main)
}

func (l *layout) daemon(name Daemon, classPath string, main ...string) {
	l.commandLine(name, l.command(classPath, main...))
}

func (l *layout) commandLine(name Daemon, argv []string) {
	command, err := json.Marshal(append(l.namespaceOf(name), argv...))
	l.fail(err)
	l.file(string(name)+".cmd", string(command))
}

func (l *layout) settings(name string, values settings, includes ...string) {
	var text strings.Builder
	text.WriteString("<configuration>\n")
	for _, file := range includes {
		fmt.Fprintf(&text, "  <include xmlns=\"http://www.w3.org/2001/XInclude\" href=\"%s\"/>\n", escape(file))
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&text, "  <property><name>%s</name><value>%s</value></property>\n", escape(key), escape(values[key]))
	}
	l.file(name, text.String()+"</configuration>\n")
}

func (l *layout) file(name, text string) {
	l.fail(os.MkdirAll(filepath.Dir(l.path(name)), 0o755))
	l.fail(os.WriteFile(l.path(name), []byte(text), 0o644))
}

func (l *layout) path(elements ...string) string {
	return filepath.Join(l.dir, filepath.Join(elements...))
}

func (l *layout) fail(err error) { l.err = cmp.Or(l.err, err) }

func escape(text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // A strings.Builder never fails.
	return escaped.String()
}
