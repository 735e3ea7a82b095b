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
	"github.com/heddle/heddle/test/support/must"
)

// hdfsRoot is a folder of the real HDFS that lasts as long as the test.
type hdfsRoot struct {
	*testing.T
	url, path string
	blobs     *blob.Folder
}

func newHDFSRoot(t *testing.T) *hdfsRoot {
	t.Parallel()
	r := &hdfsRoot{t, "hdfs://" + rig.Shared(t).NameNodeAddress(), "/service-test-" + rand.Text(), must.Get(blob.OpenFolder(t.TempDir()))(t)}
	must.Succeed(t, r.as("").MakeOwned(t.Context(), r.path, 0o777))
	t.Cleanup(func() { must.Succeed(t, r.as("").RemoveOwned(context.Background(), r.path)) })
	return r
}

// as takes "" for HDFS's superuser.
func (r *hdfsRoot) as(user string) *hdfs.FS {
	return must.Get(hdfs.New(hdfs.Config{Address: r.url, User: user}))(r)
}

func (r *hdfsRoot) files(serverUser string) *service.Files {
	log, _ := logtest.NewNullLogger()
	return service.NewHDFS(r.as(serverUser), r.path, r.blobs, log)
}

func (r *hdfsRoot) exists(name string) bool {
	_, err := r.as("").Stat(r.Context(), name)
	if err != nil {
		must.Match(r, "error", err, fs.ErrNotExist)
	}
	return err == nil
}

func TestFolderIsItsUsersAndGoesWithTheFramework(t *testing.T) {
	for name, serverUser := range map[string]string{"a superuser's server": "", "a plain user's": "heddle"} {
		t.Run(name, func(t *testing.T) {
			r := newHDFSRoot(t)
			ctx, files := t.Context(), r.files(serverUser)
			for _, name := range []string{"..", strings.Repeat("n", 256)} {
				dir := must.Get(files.MakeFolder(ctx, name, "ann"))(t)
				must.Match(t, "parent", path.Dir(dir), r.path)
				must.Succeed(t, r.as("ann").Replace(ctx, dir+"/FrameworkInfo.json", nil))
				must.Succeed(t, r.as("ann").Replace(ctx, dir+"/UserStore/checkpoint", nil))
				if serverUser == "" {
					must.Match(t, "another user's write", r.as("bob").Replace(ctx, dir+"/UserStore/x", nil), fs.ErrPermission)
				}
				must.Get(files.MakeFolder(ctx, name, "ann"))(t)
				must.Match(t, "the store outlasts a retry", r.exists(dir+"/UserStore/checkpoint"), true)
				must.Succeed(t, r.as("ann").Tree(dir).RemoveAll(ctx, "UserStore/checkpoint"))
				for range 2 {
					must.Succeed(t, files.RemoveFolder(ctx, name, "ann"))
				}
				must.Match(t, "the folder exists", r.exists(dir), false)
			}
		})
	}
}

func TestAUserStoreIsKeptForItsUserUntilAskedFor(t *testing.T) {
	for name, serverUser := range map[string]string{"a superuser's server": "", "a plain user's": "heddle"} {
		t.Run(name, func(t *testing.T) {
			r := newHDFSRoot(t)
			ctx, files, store := t.Context(), r.files(serverUser), r.path+"/job/UserStore/"
			run := func(user string, finds, lacks string) {
				t.Helper()
				must.Get(files.MakeFolder(ctx, "job", user))(t)
				must.Match(t, user+" finds "+finds, r.exists(store+finds), true)
				must.Match(t, user+" finds "+lacks, r.exists(store+lacks), false)
				must.Succeed(t, r.as(user).MkdirAll(ctx, store+user+"/results", 0o700))
				must.Succeed(t, files.RemoveFolder(ctx, "job", user))
				must.Match(t, "it outlasts the job", r.exists(store+user), true)
			}
			run("ann", "", "ann")
			run("ann", "ann", "bob")
			run("bob", "", "ann")
			run("ann", "ann", "bob")
			must.Succeed(t, files.DeleteUserStore(ctx, "job", "bob", false))
			run("ann", "ann", "bob")
			must.Succeed(t, files.DeleteUserStore(ctx, "job", "ann", false))
			must.Match(t, "what is left beside the marker", len(must.Get(r.as("").List(ctx, r.path))(t)), 1)
		})
	}
}

func TestFolderThatHeddleDidNotMakeIsUsedAndNeverDeleted(t *testing.T) {
	r := newHDFSRoot(t)
	ctx, files, dir := t.Context(), r.files(""), r.path+"/job"
	must.Succeed(t, r.as("bob").MkdirAll(ctx, dir, 0o755))
	must.Succeed(t, r.as("bob").Replace(ctx, dir+"/data", nil))
	must.Match(t, "folder", must.Get(files.MakeFolder(ctx, "job", "ann"))(t), dir)
	must.Succeed(t, r.as("ann").Replace(ctx, dir+"/UserStore/checkpoint", nil))
	must.Match(t, "ann's write to bob's folder", r.as("ann").Replace(ctx, dir+"/data", nil), fs.ErrPermission)
	must.Succeed(t, files.RemoveFolder(ctx, "job", "ann"))
	must.Succeed(t, files.DeleteUserStore(ctx, "job", "ann", true))
	must.Match(t, "the data exists", r.exists(dir+"/data"), true)
}

func TestBinaryIsPutOnceAndCollectedWhenUnused(t *testing.T) {
	r := newHDFSRoot(t)
	ctx, files, local := t.Context(), r.files(""), filepath.Join(t.TempDir(), "heddle")
	must.Succeed(t, os.WriteFile(local, []byte("a build"), 0o600))
	hash := must.Get(r.blobs.PutFile(local))(t).SHA256
	first := must.Get(files.PutBinary(ctx, hash))(t)
	must.Match(t, "size", first.Size, 7)
	must.Match(t, "the file as another server finds it", must.Get(r.files("").PutBinary(ctx, hash))(t), first)

	must.Succeed(t, r.as("").Upload(ctx, strings.TrimPrefix(first.URL, r.url), strings.NewReader("a slower server's copy")))
	must.Match(t, "the file after a race", must.Get(files.PutBinary(ctx, hash))(t), first)
	must.Match(t, "the files beside the marker", len(must.Get(r.as("").List(ctx, r.path+"/@binaries"))(t))-1, 1)

	must.Succeed(t, r.as("").Chmod(ctx, r.path, 0o750))
	_, err := files.PutBinary(ctx, hash)
	must.Match(t, "putting it in a closed folder", err, hdfs.ErrNotPublic)

	name, later := strings.TrimPrefix(first.URL, r.url), time.Now().Add(time.Hour)
	must.Succeed(t, files.CollectBinaries(ctx, func(string) bool { return true }, later))
	must.Succeed(t, files.CollectBinaries(ctx, func(string) bool { return false }, time.UnixMilli(first.ModifiedMillis)))
	must.Match(t, "kept", r.exists(name), true)
	must.Succeed(t, files.CollectBinaries(ctx, func(string) bool { return false }, later))
	must.Match(t, "kept", r.exists(name), false)
}

func TestAFolderIsClosedToOthersUnlessFoldersAreOpen(t *testing.T) {
	for name, serverUser := range map[string]string{"a superuser's server": "", "a plain user's": "heddle"} {
		t.Run(name, func(t *testing.T) {
			r := newHDFSRoot(t)
			ctx, files := t.Context(), r.files(serverUser)
			readers := func(name string) (users []string) {
				for _, user := range []string{"ann", "bob"} {
					if _, err := r.as(user).ReadSmall(ctx, r.path+name); err == nil {
						users = append(users, user)
					}
				}
				return users
			}
			for name, open := range map[string]bool{"new": false, "old": true} {
				files.Open = open
				dir := must.Get(files.MakeFolder(ctx, name, "ann"))(t)
				must.Succeed(t, r.as("ann").Replace(ctx, dir+"/UserStore/file", []byte("x")))
			}
			must.Succeed(t, r.as("bob").MkdirAll(ctx, r.path+"/foreign", 0o755))
			must.Succeed(t, r.as("bob").Replace(ctx, r.path+"/foreign/file", []byte("x")))
			must.Equal(t, "who reads a closed folder", readers("/new/UserStore/file"), []string{"ann"})
			must.Equal(t, "who reads an open one", readers("/old/UserStore/file"), []string{"ann", "bob"})

			for _, dir := range []string{"/@binaries", "/.%new-BINARIES"} {
				must.Succeed(t, r.as(serverUser).MakeOwned(ctx, r.path+dir, 0o755))
				must.Succeed(t, r.as(serverUser).Replace(ctx, r.path+dir+"/file", []byte("x")))
			}

			must.Succeed(t, files.CloseFolders(ctx))
			must.Equal(t, "who reads the binaries", readers("/@binaries/file"), []string{"ann", "bob"})
			must.Equal(t, "who reads them while their folder is being made", readers("/.%new-BINARIES/file"), []string{"ann", "bob"})
			must.Equal(t, "who reads one that was closed later", readers("/old/UserStore/file"), []string{"ann"})
			must.Succeed(t, r.as("ann").Replace(ctx, r.path+"/old/FrameworkInfo.json", nil))
			must.Equal(t, "who reads one that Heddle did not make", readers("/foreign/file"), []string{"ann", "bob"})
		})
	}
}
