package workfiles_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/executor/workfiles"
	"github.com/heddle/heddle/test/support/must"
)

type container struct {
	*testing.T
	*workfiles.Folder
	dir string
}

// newContainer has YARN's files, and a source named code.
func newContainer(t *testing.T) container {
	c := container{T: t, dir: t.TempDir()}
	c.write("container_tokens", 1)
	c.Folder = must.Get(workfiles.Open(c.dir))(t)
	c.write("code/train.py", 1)
	c.write("code/config", 1)
	must.Succeed(t, c.Provided([]string{"code"}))
	return c
}

func (c container) write(name string, size int) {
	path := filepath.Join(c.dir, name)
	must.Succeed(c, os.MkdirAll(filepath.Dir(path), 0o755))
	must.Succeed(c, os.WriteFile(path, make([]byte, size), 0o644))
}

func (c container) changed(limit int64) (names []string, leftOut string) {
	files, leftOut := c.Changed(c.dir+"/code", limit)
	for _, file := range files {
		names = append(names, file.Name)
	}
	slices.Sort(names)
	return names, leftOut
}

func TestOnlyTheTasksOwnFilesAreKept(t *testing.T) {
	c := newContainer(t)
	c.write("container_tokens", 2)
	c.write("code/config", 1)
	c.write("code/old/unpacked", 1)
	must.Succeed(t, os.Chtimes(c.dir+"/code/old/unpacked", time.Time{}, time.Unix(1, 0)))
	c.write("result", 1)
	c.write("code/result", 1)
	must.Succeed(t, os.Symlink("/etc", c.dir+"/link"))
	names, leftOut := c.changed(100)
	must.Equal(t, "the files", names, []string{"code/result", "config", "old/unpacked", "result"})
	must.Equal(t, "what is left out", leftOut, "")
}

func TestPastTheLimitTheTopComesFirst(t *testing.T) {
	c := newContainer(t)
	c.write("code/model", 60)
	c.write("code/too large", 2048)
	for _, name := range strings.Fields("a b c d e f") {
		c.write("code/data/"+name, 50)
	}
	c.write("code/data/deep/small", 40)
	names, leftOut := c.changed(100)
	must.Equal(t, "the files", names, []string{"data/deep/small", "model"})
	must.Contain(t, leftOut, `"too large" (2KiB), "data/`, "and 2 more, 2.3KiB in all", "only 100B in 10000 files")
}
