package hdfs_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s gave %v, want %v", what, got, want)
	}
}

func open(t *testing.T, config hdfs.Config) *hdfs.FS {
	t.Helper()
	return must.Get(hdfs.New(config))(t)
}

// scratch returns the real HDFS, known by its address alone, and a new folder on it.
func scratch(t *testing.T) (*hdfs.FS, string) {
	t.Helper()
	t.Setenv("HADOOP_CONF_DIR", "/no/such/folder")
	f, dir := open(t, hdfs.Config{Address: "hdfs://" + rig.Shared(t).NameNodeAddress() + "/"}), "/test-"+rand.Text()
	must.Succeed(t, f.MakeOwned(t.Context(), dir, 0o755))
	t.Cleanup(func() { must.Succeed(t, f.RemoveOwned(context.Background(), dir)) })
	return f, dir
}

func TestDownloadCopiesFilesAndFolders(t *testing.T) {
	f, dir := scratch(t)
	large := make([]byte, 1<<20+17)
	_, _ = mathrand.NewChaCha8([32]byte{}).Read(large)
	files := map[string][]byte{"run.sh": []byte("echo hi\n"), "empty": nil, "deep/er/naïve name%20": large}
	must.Succeed(t, f.MkdirAll(t.Context(), dir+"/src/deep/er", 0o755))
	must.Succeed(t, f.MkdirAll(t.Context(), dir+"/src/hollow", 0o755))
	for name, data := range files {
		must.Succeed(t, f.Replace(t.Context(), dir+"/src/"+name, data))
	}

	local := t.TempDir()
	must.Succeed(t, open(t, hdfs.Config{ConfDir: rig.Shared(t).ConfDir(), User: "reader"}).Download(t.Context(), dir+"/src", local+"/src", archive.Limits{}))
	must.Succeed(t, f.Download(t.Context(), dir+"/src/run.sh", local+"/src/alone", archive.Limits{}))
	files["alone"] = files["run.sh"]
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(local, "src", name)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s has %d bytes, want %d: %v", name, len(got), len(want), err)
		}
	}
	for _, name := range []string{"hollow", "run.sh"} {
		if info, err := os.Stat(filepath.Join(local, "src", name)); err != nil || info.Mode()&0o100 == 0 {
			t.Errorf("%s is missing or not executable: %v", name, err)
		}
	}
	wantError(t, "downloading a missing file", f.Download(t.Context(), dir+"/absent", local+"/absent", archive.Limits{}), fs.ErrNotExist)

	whole := archive.Limits{Bytes: int64(len(large) + len(files["run.sh"])), Entries: 7}
	must.Succeed(t, f.Download(t.Context(), dir+"/src", local+"/whole", whole))
	for _, limits := range []archive.Limits{{Bytes: whole.Bytes - 1}, {Entries: whole.Entries - 1}} {
		wantError(t, "downloading past a limit", f.Download(t.Context(), dir+"/src", t.TempDir(), limits), archive.ErrTooLarge)
	}
}

func TestReplaceLeavesOnlyTheNewFile(t *testing.T) {
	f, dir := scratch(t)
	for _, text := range []string{"a longer first text", "second"} {
		must.Succeed(t, f.Replace(t.Context(), dir+"/info.json", []byte(text)))
	}
	local := filepath.Join(t.TempDir(), "copy")
	must.Succeed(t, f.Download(t.Context(), dir+"/info.json", local, archive.Limits{}))
	must.Equal(t, "the file", string(must.Get(os.ReadFile(local))(t)), "second")
	must.Equal(t, "entries, with the marker", len(must.Get(f.List(t.Context(), dir))(t)), 2)
	stranger := open(t, hdfs.Config{Address: rig.Shared(t).NameNodeAddress(), User: "stranger"})
	wantError(t, "writing as a stranger", stranger.Replace(t.Context(), dir+"/info.json", nil), fs.ErrPermission)
	must.Succeed(t, f.Chmod(t.Context(), dir+"/info.json", 0o600))
	wantError(t, "reading as a stranger", stranger.Download(t.Context(), dir+"/info.json", t.TempDir()+"/copy", archive.Limits{}), fs.ErrPermission)
	must.Succeed(t, f.Share(t.Context(), dir, "friend", 0o755))
	must.Succeed(t, f.As("friend").Replace(t.Context(), dir+"/note", nil))
	wantError(t, "writing in a folder shared with another", stranger.Replace(t.Context(), dir+"/note", nil), fs.ErrPermission)
	must.Succeed(t, f.Chown(t.Context(), dir, "stranger"))
	must.Succeed(t, stranger.Replace(t.Context(), dir+"/info.json", nil))
	must.Succeed(t, f.Chmod(t.Context(), dir, 0o500))
	wantError(t, "writing to a read-only folder", stranger.Replace(t.Context(), dir+"/info.json", nil), fs.ErrPermission)
}

func TestOnlyOwnedFoldersAreRemoved(t *testing.T) {
	f, dir := scratch(t)
	ctx := t.Context()
	must.Succeed(t, f.MkdirAll(ctx, dir+"/theirs", 0o755))
	must.Succeed(t, f.Replace(ctx, dir+"/file", []byte("x")))
	for _, name := range []string{dir + "/theirs", dir + "/file"} {
		wantError(t, "claiming "+name, f.MakeOwned(ctx, name, 0o755), hdfs.ErrNotOwned)
		wantError(t, "removing "+name, f.RemoveOwned(ctx, name), hdfs.ErrNotOwned)
		must.Get(f.Stat(ctx, name))(t)
	}

	ours := dir + "/root/ours"
	var servers sync.WaitGroup
	for range 4 {
		servers.Go(func() { wantError(t, "making a folder at once", f.MakeOwned(ctx, ours, 0o777), nil) })
	}
	servers.Wait()
	must.Succeed(t, open(t, hdfs.Config{Address: rig.Shared(t).NameNodeAddress(), User: "alice"}).Replace(ctx, ours+"/data", []byte("x")))
	must.Succeed(t, f.Replace(ctx, dir+"/theirs/file", nil))
	wantError(t, "removing their file", f.RemoveFile(ctx, dir+"/theirs/file"), hdfs.ErrNotOwned)
	must.Succeed(t, f.RemoveFile(ctx, ours+"/data"))
	_, err := f.Stat(ctx, ours+"/data")
	wantError(t, "Stat of a removed file", err, fs.ErrNotExist)
	wantError(t, "removing the parent", f.RemoveOwned(ctx, dir+"/root"), hdfs.ErrNotOwned)
	must.Succeed(t, f.RemoveOwned(ctx, ours))
	must.Succeed(t, f.RemoveOwned(ctx, ours))
	must.Equal(t, "entries left", len(must.Get(f.List(ctx, dir+"/root"))(t)), 0)
}

var awkwardNames = []string{
	"user~job", ".", "..", "...", ".snapshot", ".reserved", hdfs.Marker, "a/../b", "a:b", "a_b", "a%b", "",
	strings.Repeat("n", 255), strings.Repeat("n", 256), strings.Repeat("n", 255) + "m", strings.Repeat("é", 256),
}

func TestFrameworkDirsAreDistinctAndInsideTheRoot(t *testing.T) {
	seen := map[string]string{}
	for _, name := range awkwardNames {
		dir := hdfs.FrameworkDir("/Launcher/", name)
		if other, taken := seen[dir]; taken || path.Dir(dir) != "/Launcher" || len(path.Base(dir)) > 255 {
			t.Errorf("%q has the folder %s (also of %q)", name, dir, other)
		}
		seen[dir] = name
	}
	// The folders of running frameworks must not move with an upgrade.
	must.Equal(t, "a plain name's folder", hdfs.FrameworkDir("/Launcher", "user~job"), "/Launcher/user~job")
	must.Equal(t, "an awkward name's folder", hdfs.FrameworkDir("/Launcher", ".."), "/Launcher/..%5ec1f7e700f37c3d0b2981d04855fc34")
}

func TestHDFSTakesEveryFrameworkDir(t *testing.T) {
	f, root := scratch(t)
	for _, name := range awkwardNames {
		must.Succeed(t, f.MakeOwned(t.Context(), hdfs.FrameworkDir(root, name), 0o755))
	}
	must.Equal(t, "entries, with the marker", len(must.Get(f.List(t.Context(), root))(t)), len(awkwardNames)+1)
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestNameServiceSkipsADeadNameNode(t *testing.T) {
	dead := listen(t)
	must.Succeed(t, dead.Close())
	site := t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(site, "hdfs-site.xml"), fmt.Appendf(nil, `<configuration>
<property name="dfs.nameservices" value="prod"/><property name="dfs.ha.namenodes.prod" value="a,b"/>
<property name="dfs.namenode.rpc-address.prod.a" value="%s"/><property name="dfs.namenode.rpc-address.prod.b" value="%s"/>
</configuration>`, dead.Addr(), rig.Shared(t).NameNodeAddress()), 0o644))
	must.Get(open(t, hdfs.Config{Address: "hdfs://prod", ConfDir: site}).Stat(t.Context(), "/"))(t)

	_, err := open(t, hdfs.Config{Address: dead.Addr().String()}).Stat(t.Context(), "/")
	must.Contain(t, fmt.Sprint(err), dead.Addr().String())
}

func TestContextEndsACallToASilentNameNode(t *testing.T) {
	silent := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		if conn, err := silent.Accept(); err == nil {
			defer conn.Close()
			cancel()
			<-t.Context().Done()
		}
	}()
	_, err := open(t, hdfs.Config{Address: silent.Addr().String()}).Stat(ctx, "/")
	wantError(t, "Stat", err, context.Canceled)
}

func TestBadAddressesAreNamed(t *testing.T) {
	t.Setenv("HADOOP_CONF_DIR", "")
	for _, address := range []string{"hdfs:///path", "host:port"} {
		_, err := hdfs.New(hdfs.Config{Address: address})
		must.Contain(t, fmt.Sprint(err), fmt.Sprintf("%q", address))
	}
	_, err := hdfs.New(hdfs.Config{Address: "viewfs://absent"})
	must.Contain(t, fmt.Sprint(err), "viewfs://absent", "no mount table")
	for address, want := range map[string]string{"": "file:///a", "s3a://bucket": "s3a://bucket/a"} {
		must.Contain(t, fmt.Sprint(open(t, hdfs.Config{Address: address}).Check("/a")), want, "not on HDFS")
	}
}
