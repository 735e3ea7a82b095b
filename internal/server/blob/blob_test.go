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
	folder, err := OpenFolder(filepath.Join(t.TempDir(), "blobs"))
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

func fileNames(t *testing.T, f *Folder) []string {
	t.Helper()
	entries, err := os.ReadDir(f.dir)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestPutFileThenOpen(t *testing.T) {
	folder, path := newFolder(t), filepath.Join(t.TempDir(), "source")
	if err := os.WriteFile(path, []byte("hello"), 0o600); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if info, err := folder.PutFile(path); err != nil || info != (Info{hashOf("hello"), 5}) {
			t.Fatalf("PutFile = %+v, %v", info, err)
		}
	}
	file, err := folder.Open(hashOf("hello"))
	if err != nil {
		t.Fatal(err)
	}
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
	if _, err := folder.Put(hash, strings.NewReader("hello"), 5); err != nil {
		t.Fatal(err)
	}
	if _, err := folder.OpenPublic(hash); !errors.Is(err, ErrNotFound) {
		t.Errorf("OpenPublic of a private blob = %v, want ErrNotFound", err)
	}
	if err := folder.MakePublic(hash); err != nil {
		t.Fatal(err)
	}
	file, err := folder.OpenPublic(hash)
	if err != nil {
		t.Fatal(err)
	}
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
		if err := os.WriteFile(folder.path(name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range old {
		if err := os.Chtimes(folder.path(name), time.Time{}, cutoff.Add(-time.Second)); err != nil {
			t.Fatal(err)
		}
	}
	touch := func(hash string) {
		if _, err := folder.Touch(hash); err != nil {
			t.Fatal(err)
		}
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
		if _, err := folder.Put(hash, strings.NewReader("data"), 4); err != nil {
			t.Fatal(err)
		}
	}
	owns := func(user string) bool {
		_, err := folder.TouchOwned(hash, user)
		return err == nil
	}
	put()
	if err := folder.AddOwner(hash, "alice"); err != nil || !owns("alice") || owns("bob") || owns("..") {
		t.Errorf("alice is not the one owner: %v", err)
	}
	if _, err := folder.Collect(func(string) bool { return false }, time.Now().Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	put()
	if owns("alice") {
		t.Error("the owner outlived the blob")
	}
}
