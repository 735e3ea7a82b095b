package hdfs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

const link = "fs.viewfs.mounttable.all.link."

func siteFile(settings hdfs.Settings) []byte {
	text := "<configuration>"
	for key, value := range settings {
		text += fmt.Sprintf("<property name=%q value=%q/>", key, value)
	}
	return []byte(text + "</configuration>")
}

func TestCallsFollowTheMountTable(t *testing.T) {
	plain, dir := scratch(t)
	ctx, address := t.Context(), rig.Shared(t).NameNodeAddress()
	_, second := startRelay(t, address)
	view := open(t, hdfs.Config{Settings: hdfs.Settings{
		hdfs.DefaultKey: "viewfs://all", "dfs.nameservices": "ns", "dfs.namenode.rpc-address.ns": second,
		link + "/top/a": "hdfs://" + address + dir + "/one", link + "/top/a/in/side": "hdfs://ns" + dir + "/two", link + "/cloud": "s3a://bucket",
	}})
	must.Equal(t, "the volumes", view.Volumes("/top/a/in/side/x"), []string{"ns", address})
	must.Succeed(t, view.MakeOwned(ctx, "/top/a/job", 0o755))
	must.Succeed(t, view.Replace(ctx, "/top/a/job/f", []byte("1")))
	tree := view.Tree("/top")
	defer tree.Close()
	must.Succeed(t, tree.Create(ctx, outputs.Entry{Name: "a/in/side/g", Mode: outputs.Regular, Size: 1}, strings.NewReader("2")))
	wantError(t, "a rename to another NameNode", tree.Rename(ctx, "a/job/f", "a/in/side/f"), fs.ErrInvalid)

	local, before := t.TempDir(), must.Get(view.Version(ctx, "/top"))(t)
	must.Succeed(t, view.Download(ctx, "/top", local, archive.Limits{}))
	for stored, seen := range map[string]string{"/one/job/f": "/a/job/f", "/two/g": "/a/in/side/g"} {
		must.Equal(t, seen, must.Get(os.ReadFile(local+seen))(t), must.Get(plain.ReadSmall(ctx, dir+stored))(t))
	}
	must.Succeed(t, plain.Replace(ctx, dir+"/two/g", nil))
	must.Equal(t, "whether the version stayed", must.Get(view.Version(ctx, "/top"))(t) == before, false)
	must.Equal(t, "whether /top is a folder", must.Get(view.Stat(ctx, "/top"))(t).IsDir(), true)
	wantError(t, "a path that is not mounted", view.Download(ctx, dir, local, archive.Limits{}), fs.ErrNotExist)
	wantError(t, "a path on S3", view.Download(ctx, "/cloud/x", local, archive.Limits{}), hdfs.ErrUnsupported)
}

func TestANodesSettingsAndTheServersAreJoined(t *testing.T) {
	node := t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(node, "core-site.xml"), siteFile(hdfs.Settings{
		hdfs.DefaultKey: "hdfs://own", link + "/stale": "hdfs://own/", "dfs.nameservices": "own", "dfs.namenode.rpc-address.own": "moved:1",
	}), 0o644))
	view := open(t, hdfs.Config{ConfDir: node, Settings: hdfs.Settings{
		hdfs.DefaultKey: "viewfs://all", link + "/a": "hdfs://own/", link + "/b": "hdfs://told/",
		"dfs.nameservices": "own,told", "dfs.namenode.rpc-address.own": "former:1", "dfs.namenode.rpc-address.told": "other:1",
	}})
	for url, want := range map[string]string{"hdfs://moved:1/x": "/a/x", "hdfs://other:1/x": "/b/x", "hdfs://former:1/x": ""} {
		name, _ := view.PathOf(url)
		must.Equal(t, "the path of "+url, name, want)
	}
	wantError(t, "a mount point that only the node has", view.Check("/stale"), fs.ErrNotExist)
}

func TestAnOverloadedSchemeUsesTheLatestTableFile(t *testing.T) {
	plain, dir := scratch(t)
	local := t.TempDir()
	for _, version := range []string{"9", "10"} {
		name, content := "/mount-table."+version+".xml", siteFile(hdfs.Settings{link + "/data": "hdfs://real/" + version})
		must.Succeed(t, plain.Replace(t.Context(), dir+name, content))
		must.Succeed(t, os.WriteFile(local+name, content, 0o644))
	}
	for location, want := range map[string]string{plain.URL() + dir: "10", "file:" + local: "10", plain.URL() + dir + "/mount-table.9.xml": "9"} {
		settings := must.Get(hdfs.Discover(t.Context(), hdfs.Config{Settings: hdfs.Settings{
			hdfs.DefaultKey: "hdfs://all:8020", "fs.hdfs.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
			"fs.viewfs.mounttable.path": location, "fs.s3a.secret.key": "secret",
		}}))(t)
		must.Equal(t, location, must.Get(open(t, hdfs.Config{Settings: settings}).Resolve("/data/x"))(t).String(), "hdfs://real/"+want+"/x")
		must.Equal(t, "a setting that containers have no use for", settings["fs.s3a.secret.key"], "")
	}
}
