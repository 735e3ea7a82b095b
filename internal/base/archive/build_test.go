package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/must"
)

// member is an entry of an archive that a test builds. Its text is a file's
// content or a link's target.
type member struct {
	kind       byte
	name, text string
	mode       int64
}

func file(name, content string) member    { return member{tar.TypeReg, name, content, 0o644} }
func folder(name string) member           { return member{tar.TypeDir, name + "/", "", 0o755} }
func symlink(name, target string) member  { return member{tar.TypeSymlink, name, target, 0o777} }
func hardLink(name, target string) member { return member{tar.TypeLink, name, target, 0o644} }

var modified = time.Date(2020, 1, 2, 3, 4, 6, 0, time.UTC)

func (m member) header() *tar.Header {
	header := &tar.Header{Typeflag: m.kind, Name: m.name, Mode: m.mode, ModTime: modified}
	if m.kind == tar.TypeReg {
		header.Size = int64(len(m.text))
	} else {
		header.Linkname = m.text
	}
	return header
}

var formats = map[string]func(testing.TB, ...member) []byte{"tar": tarOf, "tgz": tgzOf, "zip": zipOf}

func tarOf(t testing.TB, members ...member) []byte {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	for _, m := range members {
		header := m.header()
		must.Succeed(t, writer.WriteHeader(header))
		must.Get(writer.Write([]byte(m.text[:header.Size])))(t)
	}
	must.Succeed(t, writer.Close())
	return buffer.Bytes()
}

func tgzOf(t testing.TB, members ...member) []byte {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	must.Get(writer.Write(tarOf(t, members...)))(t)
	must.Succeed(t, writer.Close())
	return buffer.Bytes()
}

func zipOf(t testing.TB, members ...member) []byte {
	var buffer bytes.Buffer
	writer := zip.NewWriter(&buffer)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.name, Modified: modified, Method: zip.Deflate}
		if m.mode != 0 { // Otherwise it is as Windows writes it.
			header.SetMode(m.header().FileInfo().Mode())
		}
		content, err := writer.CreateHeader(header)
		must.Succeed(t, err)
		must.Get(content.Write([]byte(m.text)))(t)
	}
	must.Succeed(t, writer.Close())
	return buffer.Bytes()
}

// unpack extracts into the folder "in", and returns that folder's parent, in which
// a file named "victim" waits for whatever escapes.
func unpack(t testing.TB, content []byte, limits Limits) (string, error) {
	parent, source := t.TempDir(), filepath.Join(t.TempDir(), "archive")
	must.Succeed(t, os.WriteFile(source, content, 0o644))
	must.Succeed(t, os.WriteFile(filepath.Join(parent, "victim"), []byte("untouched"), 0o644))
	return parent, Unpack(t.Context(), source, filepath.Join(parent, "in"), limits)
}

func checkConfined(t testing.TB, parent string) {
	t.Helper()
	victim := must.Get(os.Stat(filepath.Join(parent, "victim")))(t)
	must.Succeed(t, filepath.Walk(filepath.Join(parent, "in"), func(path string, info fs.FileInfo, err error) error {
		if err == nil && os.SameFile(info, victim) {
			t.Errorf("%s is a hard link to a file outside", path)
		}
		return nil // A path may be too long to visit.
	}))
	must.Succeed(t, os.RemoveAll(filepath.Join(parent, "in")))
	checkTree(t, parent, tree{"victim": "untouched"})
}

// tree maps each name to a file's content, "-> target" or "/".
type tree map[string]string

func checkTree(t testing.TB, dir string, want tree) {
	t.Helper()
	got := tree{}
	must.Succeed(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		name := path[len(dir)+1:]
		switch entry.Type() {
		case fs.ModeDir:
			got[name] = "/"
		case fs.ModeSymlink:
			target, err := os.Readlink(path)
			got[name] = "-> " + target
			return err
		default:
			content, err := os.ReadFile(path)
			got[name] = string(content)
			return err
		}
		return nil
	}))
	must.Equal(t, "the folder", got, want)
}
