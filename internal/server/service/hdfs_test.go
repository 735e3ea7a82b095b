package service_test

import (
	"context"
	"crypto/rand"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/test/rig"
)

// hdfsRoot is a folder of the real HDFS that lasts as long as the test.
type hdfsRoot struct {
	*testing.T
	url, path string
	blobs     *blob.Folder
}

func newHDFSRoot(t *testing.T) *hdfsRoot {
	t.Parallel()
	r := &hdfsRoot{t, "hdfs://" + rig.Shared(t).NameNodeAddress(), "/service-test-" + rand.Text(), must(blob.OpenFolder(t.TempDir()))(t)}
	check(t, r.as("").MakeOwned(t.Context(), r.path, 0o777))
	t.Cleanup(func() { check(t, r.as("").RemoveOwned(context.Background(), r.path)) })
	return r
}

// as takes "" for HDFS's superuser.
func (r *hdfsRoot) as(user string) *hdfs.FS {
	return must(hdfs.New(hdfs.Config{Address: r.url, User: user}))(r)
}

func (r *hdfsRoot) files(serverUser string) service.Files {
	log, _ := logtest.NewNullLogger()
	return service.NewHDFS(r.as(serverUser), r.url, r.path, r.blobs, log)
}

func (r *hdfsRoot) exists(name string) bool {
	_, err := r.as("").Stat(r.Context(), name)
	if err != nil {
		equal(r, "error", err, fs.ErrNotExist)
	}
	return err == nil
}

func TestFolderIsItsUsersAndGoesWithTheFramework(t *testing.T) {
	for name, serverUser := range map[string]string{"a superuser's server": "", "a plain user's": "heddle"} {
		t.Run(name, func(t *testing.T) {
			r := newHDFSRoot(t)
			ctx, files := t.Context(), r.files(serverUser)
			for _, name := range []string{"..", strings.Repeat("n", 256)} {
				dir := must(files.MakeFolder(ctx, name, "ann"))(t)
				equal(t, "parent", path.Dir(dir), r.path)
				check(t, r.as("ann").Replace(ctx, dir+"/FrameworkInfo.json", nil))
				check(t, r.as("ann").Replace(ctx, dir+"/UserStore/checkpoint", nil))
				if serverUser == "" {
					equal(t, "another user's write", r.as("bob").Replace(ctx, dir+"/UserStore/x", nil), fs.ErrPermission)
				}
				must(files.MakeFolder(ctx, name, "ann"))(t)
				equal(t, "the store outlasts a retry", r.exists(dir+"/UserStore/checkpoint"), true)
				for range 2 {
					check(t, files.RemoveFolder(ctx, name))
				}
				equal(t, "the folder exists", r.exists(dir), false)
			}
		})
	}
}

func TestFolderThatHeddleDidNotMakeIsUsedAndNeverDeleted(t *testing.T) {
	r := newHDFSRoot(t)
	ctx, files, dir := t.Context(), r.files(""), r.path+"/job"
	check(t, r.as("bob").MkdirAll(ctx, dir, 0o755))
	check(t, r.as("bob").Replace(ctx, dir+"/data", nil))
	equal(t, "folder", must(files.MakeFolder(ctx, "job", "ann"))(t), dir)
	check(t, r.as("ann").Replace(ctx, dir+"/UserStore/checkpoint", nil))
	equal(t, "ann's write to bob's folder", r.as("ann").Replace(ctx, dir+"/data", nil), fs.ErrPermission)
	check(t, files.RemoveFolder(ctx, "job"))
	equal(t, "the data exists", r.exists(dir+"/data"), true)
}

func TestBinaryIsPutOnceAndCollectedWhenUnused(t *testing.T) {
	r := newHDFSRoot(t)
	ctx, files, local := t.Context(), r.files(""), filepath.Join(t.TempDir(), "heddle")
	check(t, os.WriteFile(local, []byte("a build"), 0o600))
	hash := must(r.blobs.PutFile(local))(t).SHA256
	first := must(files.PutBinary(ctx, hash))(t)
	equal(t, "size", first.Size, 7)
	equal(t, "the file as another server finds it", must(r.files("").PutBinary(ctx, hash))(t), first)

	name, later := strings.TrimPrefix(first.URL, r.url), time.Now().Add(time.Hour)
	check(t, files.CollectBinaries(ctx, func(string) bool { return true }, later))
	check(t, files.CollectBinaries(ctx, func(string) bool { return false }, time.UnixMilli(first.ModifiedMillis)))
	equal(t, "kept", r.exists(name), true)
	check(t, files.CollectBinaries(ctx, func(string) bool { return false }, later))
	equal(t, "kept", r.exists(name), false)
}
