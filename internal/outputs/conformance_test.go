package outputs_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"golang.org/x/sync/errgroup"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/outputs/remote"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// trees make each kind of Tree, on a folder that does not exist yet.
var trees = map[string]func(*testing.T) outputs.Tree{
	"folder": func(t *testing.T) outputs.Tree { return outputs.NewFolder(t.TempDir() + "/new/tree") },
	"HDFS": func(t *testing.T) outputs.Tree {
		return must.Get(hdfs.New(hdfs.Config{Address: rig.Shared(t).NameNodeAddress()}))(t).Tree("/test-" + rand.Text())
	},
	"server": func(t *testing.T) outputs.Tree {
		held := outputs.NewFolder(t.TempDir() + "/tree")
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			remote.Serve(w, r, path.Base(r.URL.Path), held)
		}))
		t.Cleanup(server.Close)
		stopped := httptest.NewServer(nil)
		stopped.Close()
		return remote.NewTree(server.Client(), func() []string { return []string{stopped.URL, server.URL} }, "Bearer x")
	},
}

// subject is a Tree under test.
type subject struct {
	*testing.T
	outputs.Tree
}

func onEveryTree(t *testing.T, test func(subject)) {
	for kind, open := range trees {
		t.Run(kind, func(t *testing.T) {
			tree := open(t)
			defer func() { must.Succeed(t, errors.Join(tree.RemoveAll(t.Context(), "."), tree.Close())) }()
			test(subject{t, tree})
		})
	}
}

func (s subject) write(name, content string) outputs.Entry {
	s.Helper()
	entry := outputs.Entry{Name: name, Mode: outputs.Regular, Size: int64(len(content)), Modified: 1_700_000_000_123}
	must.Succeed(s, s.Create(s.Context(), entry, strings.NewReader(content)))
	return entry
}

func (s subject) read(name string, offset int64) string {
	s.Helper()
	file := must.Get(s.Open(s.Context(), name, offset))(s)
	defer file.Close()
	return string(must.Get(io.ReadAll(file))(s))
}

func (s subject) holds(want ...string) {
	s.Helper()
	var names []string
	for _, entry := range must.Get(outputs.Walk(s.Context(), s.Tree, "."))(s) {
		names = append(names, entry.Name)
	}
	must.Match(s, "the names", names, want)
}

func (s subject) fails(what string, got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Errorf("%s gave %v, want %v", what, got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestATreeGivesBackWhatWasCreated(t *testing.T) {
	onEveryTree(t, func(s subject) {
		large := strings.Repeat(rand.Text(), 50_000)
		want := []outputs.Entry{
			{Name: "a", Mode: fs.ModeDir}, {Name: "a/b", Mode: fs.ModeDir}, s.write("a/b/large", large), s.write("empty", ""),
		}
		for _, entry := range []outputs.Entry{
			{Name: "hollow", Mode: fs.ModeDir},
			{Name: "latest", Mode: fs.ModeSymlink, Target: "../no/such:\xff"},
			{Name: "run.sh", Mode: outputs.Executable, Size: 2, Modified: 1},
		} {
			must.Succeed(s, s.Create(s.Context(), entry, strings.NewReader("ls and more")))
			want = append(want, entry)
		}
		must.Equal(s, "the listing", must.Get(outputs.Walk(s.Context(), s.Tree, "."))(s), want)
		for _, entry := range want {
			must.Equal(s, "Stat", must.Get(s.Stat(s.Context(), entry.Name))(s), entry)
		}
		for _, offset := range []int{0, 1, 700_001, len(large)} {
			must.Equal(s, fmt.Sprint("the content is right from ", offset), s.read("a/b/large", int64(offset)) == large[offset:], true)
		}
		must.Equal(s, "the small files", s.read("empty", 0)+s.read("run.sh", 0)+s.read("run.sh", 9), "ls")
		s.fails("opening a link", errorOf(s.Open(s.Context(), "latest", 0)), fs.ErrInvalid)
		s.fails("opening a folder", errorOf(s.Open(s.Context(), "a", 0)), fs.ErrInvalid)
	})
}

func TestATreeTakesAnyName(t *testing.T) {
	names := []string{" ", "%2Esnapshot", ".snapshot", "100%", "12%3A30", "12:30", "a\nb\\c", "a+b&c=d?#", "naïve*[x]{y}", "\xff\xfe"}
	onEveryTree(t, func(s subject) {
		var want []string
		for _, name := range names {
			s.write(name+"/"+name, name)
			want = append(want, name, name+"/"+name)
		}
		slices.Sort(want)
		s.holds(want...)
		for _, name := range names {
			must.Equal(s, "the content", s.read(name+"/"+name, 0), name)
		}
	})
}

func TestNoNameLeadsOutOfATree(t *testing.T) {
	outside := t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(outside, "kept"), nil, 0o644))
	onEveryTree(t, func(s subject) {
		ctx := s.Context()
		s.write("file", "")
		must.Succeed(s, s.Create(ctx, outputs.Entry{Name: "link", Mode: fs.ModeSymlink, Target: outside}, nil))
		for _, name := range []string{"", "..", "../x", "/x", "a/../../x", "a\x00", "link/kept"} {
			_ = s.RemoveAll(ctx, name) // Under a link it may find nothing to remove.
			for what, err := range map[string]error{
				"Stat": errorOf(s.Stat(ctx, name)), "ReadDir": errorOf(s.ReadDir(ctx, name)), "Open": errorOf(s.Open(ctx, name, 0)),
				"Create":      s.Create(ctx, outputs.Entry{Name: name, Mode: outputs.Regular}, nil),
				"Rename from": s.Rename(ctx, name, "taken"), "Rename to": s.Rename(ctx, "file", name),
			} {
				if err == nil {
					s.Errorf("%s took %q", what, name)
				}
			}
		}
		s.holds("file", "link")
	})
	must.Get(os.Stat(filepath.Join(outside, "kept")))(t)
}

func TestATreeSaysWhatIsMissing(t *testing.T) {
	onEveryTree(t, func(s subject) {
		missing := func(name string) {
			s.fails("Stat of "+name, errorOf(s.Stat(s.Context(), name)), fs.ErrNotExist)
			s.fails("ReadDir of "+name, errorOf(s.ReadDir(s.Context(), name)), fs.ErrNotExist)
			s.fails("Open of "+name, errorOf(s.Open(s.Context(), name, 0)), fs.ErrNotExist)
			s.fails("Rename of "+name, s.Rename(s.Context(), name, "to/there"), fs.ErrNotExist)
			must.Succeed(s, s.RemoveAll(s.Context(), name))
		}
		missing(".")
		s.write("file", "x")
		missing("no/such")
		missing("file/under/it")
		s.fails("ReadDir of a file", errorOf(s.ReadDir(s.Context(), "file")), fs.ErrNotExist)
		s.holds("file")
	})
}

func TestATreeReplacesAllButFolders(t *testing.T) {
	onEveryTree(t, func(s subject) {
		ctx := s.Context()
		s.write("x", "first")
		must.Succeed(s, s.Create(ctx, outputs.Entry{Name: "x", Mode: fs.ModeSymlink, Target: "y"}, nil))
		s.write("x", "2nd")
		staged := s.write("staged/file", "third")
		must.Succeed(s, s.Rename(ctx, "staged/file", "x"))
		staged.Name = "x"
		must.Equal(s, "the renamed file", must.Get(s.Stat(ctx, "x"))(s), staged)
		s.fails("renaming onto a folder", s.Rename(ctx, "x", "staged"), fs.ErrExist)
		s.fails("creating onto a folder", s.Create(ctx, outputs.Entry{Name: "staged", Mode: outputs.Regular}, nil), fs.ErrExist)
		must.Succeed(s, s.Rename(ctx, "x", "new/parents/x"))
		s.write("y", "")
		must.Succeed(s, s.Rename(ctx, "new", "y"))
		must.Equal(s, "the content", s.read("y/parents/x", 0), "third")
		s.write("z", "")
		for _, name := range []string{"y", "z"} {
			must.Succeed(s, s.Create(ctx, outputs.Entry{Name: name, Mode: fs.ModeDir}, nil))
		}
		s.write("z/file", "")
		s.holds("staged", "y", "y/parents", "y/parents/x", "z", "z/file")
		must.Succeed(s, s.RemoveAll(ctx, "y"))
		s.holds("staged", "z", "z/file")
	})
}

func TestACutCreateFails(t *testing.T) {
	onEveryTree(t, func(s subject) {
		entry, half := outputs.Entry{Name: "cut", Mode: outputs.Regular, Size: 1 << 20}, make([]byte, 1<<19)
		if s.Create(s.Context(), entry, bytes.NewReader(half)) == nil {
			s.Error("content that was too short was taken")
		}
		entry.Name = "broken"
		s.fails("a source that fails", s.Create(s.Context(), entry, io.MultiReader(bytes.NewReader(half), iotest.ErrReader(syscall.EIO))), syscall.EIO)
		cancelled, cancel := context.WithCancel(s.Context())
		cancel()
		s.fails("a call that was cancelled", s.Create(cancelled, entry, rand.Reader), context.Canceled)
		s.write("next", "whole")
		must.Equal(s, "the next file", s.read("next", 0), "whole")
	})
}

func TestATreeIsSafeForConcurrentUse(t *testing.T) {
	onEveryTree(t, func(s subject) {
		var writers errgroup.Group
		for i := range 8 {
			writers.Go(func() error {
				name := fmt.Sprint("staged/deep/", i)
				err := s.Create(s.Context(), outputs.Entry{Name: name, Mode: outputs.Regular, Size: 200_000}, rand.Reader)
				return errors.Join(err, s.Rename(s.Context(), name, fmt.Sprint("final/deep/", i)))
			})
		}
		must.Succeed(s, writers.Wait())
		must.Equal(s, "the files", len(must.Get(s.ReadDir(s.Context(), "final/deep"))(s)), 8)
	})
}

func TestAFolderLeavesOutPipes(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, syscall.Mkfifo(dir+"/pipe", 0o644))
	s := subject{t, outputs.NewFolder(dir)}
	s.holds()
	s.fails("Open", errorOf(s.Open(t.Context(), "pipe", 0)), fs.ErrNotExist)
	s.fails("ReadDir", errorOf(s.ReadDir(t.Context(), "pipe")), fs.ErrNotExist)
}
