//go:build kerberos

package kerberos_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

// Only the server knows the mount table, and the name service that stands for a second HDFS.
func eachMountHasItsToken(t *testing.T, c cluster) {
	dir := t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "core-site.xml"), fmt.Appendf(nil, `<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
		<xi:include href="%[1]s/core-site.xml"/><xi:include href="%[1]s/hdfs-site.xml"/>
		<property name="fs.defaultFS" value="viewfs://all" final="true"/>
		<property name="fs.viewfs.mounttable.all.linkFallback" value="hdfs://%[2]s/"/>
		<property name="fs.viewfs.mounttable.all.link./user" value="hdfs://pair/user"/>
		<property name="dfs.nameservices" value="pair"/><property name="dfs.ha.namenodes.pair" value="a,b"/>
		<property name="dfs.namenode.rpc-address.pair.a" value="%[2]s"/><property name="dfs.namenode.rpc-address.pair.b" value="%[3]s:1"/>
		</configuration>`, c.ConfDir(), c.NameNodeAddress(), c.NodeHosts()[0]), 0o644))
	server := c.serve(t, "--keytab", c.Keytab(rig.ProxyUser), "--hadoop-conf-dir", dir)
	job := submit(server, "alice", 0, `cp $HADOOP_TOKEN_FILE_LOCATION $SCRATCH/tokens; cat private >$SCRATCH/source`)
	job.AwaitExit(0)
	must.Equal(t, "the source", job.AwaitFile("source"), privateText)
	tokens := must.Get(credentials.ReadFile(filepath.Join(job.Dir, "tokens")))(t).Tokens
	for _, service := range []string{c.NameNodeAddress(), "ha-hdfs:pair"} {
		must.Equal(t, "whether the token for "+service+" works", c.accepts(t, tokens[service]), true)
	}
}

// A job also runs where the server's folder is closed to the nodes.
func nodesCacheTheBinary(t *testing.T, c cluster) {
	for _, mode := range []os.FileMode{0o755, 0o750} {
		root := "/" + rand.Text()
		must.Succeed(t, errors.Join(c.superuser.MkdirAll(t.Context(), root, mode), c.superuser.Chown(t.Context(), root, rig.ProxyUser)))
		server := c.serve(t, "--keytab", c.Keytab(rig.ProxyUser), "--hdfs-root", root, "--output-root", t.TempDir())
		job := submit(server, "alice", 0, `echo "at $(readlink $HEDDLE_CONTAINER_DIR/.heddle)" >$SCRATCH/binary`)
		job.AwaitExit(0)
		must.Equal(t, "whether the public cache is used", strings.Contains(job.AwaitFile("binary"), "/local/filecache/"), mode == 0o755)
		must.Equal(t, "whether a problem is reported", must.Get(server.Server(t.Context()))(t).FileSystem.BinariesProblem != "", mode == 0o750)
	}
}
