package blob

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/renameio/v2"

	"github.com/heddle/heddle/test/support/must"
)

func hashOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func newFolder(t *testing.T) *Folder {
	t.Helper()
	return must.Get(OpenFolder(filepath.Join(t.TempDir(), "blobs")))(t)
}

func fileNames(t *testing.T, f *Folder) []string {
	t.Helper()
	var names []string
	for _, entry := range must.Get(os.ReadDir(f.dir))(t) {
		names = append(names, entry.Name())
	}
	return names
}

func TestPutFileThenOpen(t *testing.T) {
	folder, path := newFolder(t), filepath.Join(t.TempDir(), "source")
	must.Succeed(t, os.WriteFile(path, []byte("hello"), 0o600))
	for range 2 {
		must.Equal(t, "the blob", must.Get(folder.PutFile(path))(t), Info{hashOf("hello"), 5})
	}
	file := must.Get(folder.Open(hashOf("hello")))(t)
	defer file.Close()
	must.Equal(t, "the content", string(must.Get(io.ReadAll(file))(t)), "hello")
	for _, hash := range []string{hashOf("other"), "", "../source"} {
		_, err := folder.Open(hash)
		must.Match(t, "opening "+hash, err, ErrNotFound)
	}
}

func TestOnlyMarkedBlobsArePublic(t *testing.T) {
	folder, hash := newFolder(t), hashOf("hello")
	must.Get(folder.Put(hash, strings.NewReader("hello"), 5))(t)
	_, err := folder.OpenPublic(hash)
	must.Match(t, "opening a private blob", err, ErrNotFound)
	must.Succeed(t, folder.MakePublic(hash))
	must.Get(folder.OpenPublic(hash))(t).Close()
}

func TestRefusedPutLeavesNothing(t *testing.T) {
	for name, test := range map[string]struct {
		hash    string
		content io.Reader
		want    error
	}{
		"one byte too many": {hashOf("hello!"), strings.NewReader("hello!"), ErrTooLarge},
		"another's hash":    {hashOf("other"), strings.NewReader("hello"), ErrBadHash},
		"not a hash":        {"../hello", strings.NewReader("hello"), ErrBadHash},
		"broken stream":     {hashOf("hello"), iotest.ErrReader(io.ErrUnexpectedEOF), io.ErrUnexpectedEOF},
	} {
		t.Run(name, func(t *testing.T) {
			folder := newFolder(t)
			_, err := folder.Put(test.hash, test.content, 5)
			must.Match(t, "the error", err, test.want)
			must.Match(t, "the files left", fileNames(t, folder), nil)
		})
	}
}

func TestCollect(t *testing.T) {
	folder, cutoff := newFolder(t), time.Now().Add(-time.Hour)
	abandoned := must.Get(renameio.TempFile(folder.dir, folder.path(hashOf("abandoned"))))(t)
	must.Succeed(t, abandoned.Close())
	old := []string{
		hashOf("garbage"), hashOf("garbage") + publicSuffix, hashOf("referenced"), hashOf("touched"), hashOf("touched meanwhile"),
		deletingPrefix + hashOf("set aside"), filepath.Base(abandoned.Name()), "partial-abandoned", "README",
	}
	for _, name := range append([]string{hashOf("young"), "partial-in progress"}, old...) {
		must.Succeed(t, os.WriteFile(folder.path(name), nil, 0o600))
	}
	for _, name := range old {
		must.Succeed(t, os.Chtimes(folder.path(name), time.Time{}, cutoff.Add(-time.Second)))
	}
	must.Get(folder.Touch(hashOf("touched")))(t)

	deleted, err := folder.Collect(func(hash string) bool {
		if hash == hashOf("touched meanwhile") {
			must.Get(folder.Touch(hash))(t)
		}
		return hash == hashOf("referenced")
	}, cutoff)
	must.Succeed(t, err)
	must.Equal(t, "blobs deleted", deleted, 1)
	want := []string{
		hashOf("referenced"), hashOf("touched"), hashOf("touched meanwhile"), hashOf("set aside"),
		hashOf("young"), "partial-in progress", "README",
	}
	slices.Sort(want)
	must.Equal(t, "the files left", fileNames(t, folder), want)
}

func TestOwnersGoWithTheirBlob(t *testing.T) {
	folder, hash := newFolder(t), hashOf("data")
	put := func() { must.Get(folder.Put(hash, strings.NewReader("data"), 4))(t) }
	owns := func(user string) bool {
		_, err := folder.TouchOwned(hash, user)
		return err == nil
	}
	put()
	must.Succeed(t, folder.AddOwner(hash, "alice"))
	must.Equal(t, "who owns it", []bool{owns("alice"), owns("bob"), owns("..")}, []bool{true, false, false})
	must.Get(folder.Collect(func(string) bool { return false }, time.Now().Add(time.Hour)))(t)
	put()
	must.Equal(t, "whether the owner outlived the blob", owns("alice"), false)
}
