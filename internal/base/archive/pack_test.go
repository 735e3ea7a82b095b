package archive

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/must"
)

func project(t *testing.T) string {
	parent, err := unpack(t, tarOf(t,
		file("train.py", "code"), member{'0', "bin/run", "#!", 0o700}, folder("empty"),
		symlink("data", "bin/run"), file(".git/HEAD", "ref"),
	), Limits{})
	must.Succeed(t, err)
	return parent + "/in"
}

func pack(t *testing.T, dir string, options PackOptions) []byte {
	var buffer bytes.Buffer
	must.Succeed(t, Pack(&buffer, dir, options))
	return buffer.Bytes()
}

func TestPackAndUnpack(t *testing.T) {
	skipGit := func(item Item) (bool, error) { return item.Name == ".git", nil }
	parent := must.Get(unpack(t, pack(t, project(t), PackOptions{Skip: skipGit}), Limits{}))(t)
	checkTree(t, parent+"/in", tree{"train.py": "code", "bin": "/", "bin/run": "#!", "empty": "/", "data": "-> bin/run"})
	for name, want := range map[string]fs.FileMode{"bin/run": 0o755, "train.py": 0o644} {
		must.Equal(t, "the mode of "+name, must.Get(os.Stat(parent+"/in/"+name))(t).Mode(), want)
	}
}

func TestOnlyContentChangesThePackedBytes(t *testing.T) {
	first, dir := pack(t, project(t), PackOptions{}), project(t)
	must.Succeed(t, os.Chtimes(dir+"/train.py", time.Now(), time.Now()))
	must.Equal(t, "a copy with other times", pack(t, dir, PackOptions{}), first)
	must.Succeed(t, os.WriteFile(dir+"/train.py", []byte("edit"), 0o644))
	if bytes.Equal(first, pack(t, dir, PackOptions{})) {
		t.Error("an edit is not packed")
	}
}

func TestLargeFolderIsRefusedBeforeAnyWrite(t *testing.T) {
	var buffer bytes.Buffer
	err := Pack(&buffer, project(t), PackOptions{Limits: Limits{Bytes: 8}})
	if !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), "train.py") || buffer.Len() > 0 {
		t.Errorf("got %v after %d bytes", err, buffer.Len())
	}
}

func TestStem(t *testing.T) {
	for name, want := range map[string]string{
		"env.tar.gz": "env", "a.b.TGZ": "a.b", "x.tar": "x", "x.Zip": "x",
		"data.gz": "data.gz", ".zip": ".zip", "..zip": "..zip", "...tar": "...tar",
	} {
		if got, isArchive := Stem(name); got != want || isArchive != (want != name) {
			t.Errorf("Stem(%q) = %q, %v", name, got, isArchive)
		}
	}
}
