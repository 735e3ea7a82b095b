package blob

import (
	"crypto/sha256"
	"errors"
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
	entries := must.Get(os.ReadDir(f.dir))(t)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestPutFileThenOpen(t *testing.T) {
	folder, path := newFolder(t), filepath.Join(t.TempDir(), "source")
	must.Succeed(t, os.WriteFile(path, []byte("hello"), 0o600))
	for range 2 {
		if info, err := folder.PutFile(path); err != nil || info != (Info{hashOf("hello"), 5}) {
			t.Fatalf("PutFile = %+v, %v", info, err)
		}
	}
	file := must.Get(folder.Open(hashOf("hello")))(t)
	defer file.Close()
	if content, _ := io.ReadAll(file); string(content) != "hello" {
		t.Errorf("read back %q", content)
	}
	for _, hash := range []string{hashOf("other"), "", "../source"} {
		if _, err := folder.Open(hash); !errors.Is(err, ErrNotFound) {
			t.Errorf("Open(%q) = %v, want ErrNotFound", hash, err)
		}
	}
}

func TestOnlyMarkedBlobsArePublic(t *testing.T) {
	folder, hash := newFolder(t), hashOf("hello")
	must.Get(folder.Put(hash, strings.NewReader("hello"), 5))(t)
	if _, err := folder.OpenPublic(hash); !errors.Is(err, ErrNotFound) {
		t.Errorf("OpenPublic of a private blob = %v, want ErrNotFound", err)
	}
	must.Succeed(t, folder.MakePublic(hash))
	file := must.Get(folder.OpenPublic(hash))(t)
	file.Close()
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
			if _, err := folder.Put(test.hash, test.content, 5); !errors.Is(err, test.want) {
				t.Errorf("Put = %v, want %v", err, test.want)
			}
			if left := fileNames(t, folder); len(left) > 0 {
				t.Errorf("left %v", left)
			}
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
	touch := func(hash string) {
		must.Get(folder.Touch(hash))(t)
	}
	touch(hashOf("touched"))

	deleted, err := folder.Collect(func(hash string) bool {
		if hash == hashOf("touched meanwhile") {
			touch(hash)
		}
		return hash == hashOf("referenced")
	}, cutoff)
	if deleted != 1 || err != nil {
		t.Errorf("Collect = %d, %v; want 1", deleted, err)
	}
	want := []string{
		hashOf("referenced"), hashOf("touched"), hashOf("touched meanwhile"), hashOf("set aside"),
		hashOf("young"), "partial-in progress", "README",
	}
	slices.Sort(want)
	if got := fileNames(t, folder); !slices.Equal(got, want) {
		t.Errorf("left %v, want %v", got, want)
	}
}

func TestOwnersGoWithTheirBlob(t *testing.T) {
	folder := &Folder{dir: t.TempDir()}
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte("data")))
	put := func() {
		must.Get(folder.Put(hash, strings.NewReader("data"), 4))(t)
	}
	owns := func(user string) bool {
		_, err := folder.TouchOwned(hash, user)
		return err == nil
	}
	put()
	if err := folder.AddOwner(hash, "alice"); err != nil || !owns("alice") || owns("bob") || owns("..") {
		t.Errorf("alice is not the one owner: %v", err)
	}
	must.Get(folder.Collect(func(string) bool { return false }, time.Now().Add(time.Hour)))(t)
	put()
	if owns("alice") {
		t.Error("the owner outlived the blob")
	}
}
