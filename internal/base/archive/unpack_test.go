package archive

import (
	"archive/tar"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestPythonEnvironmentSurvives(t *testing.T) {
	for name, build := range formats {
		t.Run(name, func(t *testing.T) {
			parent, err := unpack(t, build(t,
				folder("."), member{tar.TypeDir, "./lib/", "", 0o555}, file("./lib/é 名.py", "code"),
				member{tar.TypeReg, "bin/tool", "#!", 0o4755},
				symlink("bin/python", "/usr/bin/python3"), symlink("lib64", "lib"),
			), Limits{})
			must.Succeed(t, err)
			checkTree(t, parent+"/in", tree{
				"lib": "/", "lib/é 名.py": "code", "lib64": "-> lib",
				"bin": "/", "bin/tool": "#!", "bin/python": "-> /usr/bin/python3",
			})
			tool := must.Get(os.Stat(parent + "/in/bin/tool"))(t)
			if tool.Mode() != 0o755 || !tool.ModTime().Equal(modified) {
				t.Errorf("the tool has mode %v and time %v", tool.Mode(), tool.ModTime())
			}
		})
	}
}

func TestWhatRealToolsWrite(t *testing.T) {
	for name, test := range map[string]struct {
		content []byte
		want    tree
	}{
		"a tar that was appended to": {tarOf(t, file("f", "old"), file("f", "new")), tree{"f": "new"}},
		"hard links":                 {tarOf(t, file("a", "x"), hardLink("b/c", "./a"), hardLink("a", "a")), tree{"a": "x", "b": "/", "b/c": "x"}},
		"a file by way of a link":    {tarOf(t, folder("d"), symlink("l", "d"), file("l/f", "x")), tree{"d": "/", "d/f": "x", "l": "-> d"}},
		"devices and pipes":          {tarOf(t, member{tar.TypeChar, "null", "", 0o666}, member{tar.TypeFifo, "p", "", 0o666}), tree{}},
		"a gzip padded with zeros":   {append(tgzOf(t, file("f", "x")), make([]byte, 512)...), tree{"f": "x"}},
		"a zip from Windows":         {zipOf(t, member{name: `d\`}, member{name: `d\f`, text: "x"}), tree{"d": "/", "d/f": "x"}},
		"absolute names":             {tarOf(t, file("/a", "x"), hardLink("//b", "/a")), tree{"a": "x", "b": "x"}},
		"an empty zip":               {zipOf(t), tree{}},
		"an empty tar":               {tarOf(t), tree{}},
	} {
		t.Run(name, func(t *testing.T) {
			parent := must.Get(unpack(t, test.content, Limits{}))(t)
			checkTree(t, parent+"/in", test.want)
		})
	}
}

func escapes(outside string) map[string][]member {
	return map[string][]member{
		"a parent's name":           {file("../victim", "hit")},
		"a parent's name, deeper":   {file("a/../../victim", "hit")},
		"a folder outside":          {folder("../made")},
		"a parent of the root":      {file("/../victim", "hit")},
		"a link to the parent":      {symlink("up", ".."), file("up/victim", "hit")},
		"an absolute link":          {symlink("out", outside), file("out/made", "hit")},
		"a chain of links":          {symlink("a", "."), symlink("b", "a/.."), file("b/made", "hit")},
		"a folder by way of a link": {symlink("up", ".."), folder("up/made")},
		"a link placed outside":     {symlink("up", ".."), symlink("up/made", "x")},
	}
}

func TestNothingIsWrittenOutside(t *testing.T) {
	outside := t.TempDir()
	attempts := map[string][]byte{
		"a hard link":                   tarOf(t, hardLink("h", "../victim")),
		"a hard link by way of a link":  tarOf(t, symlink("up", ".."), hardLink("h", "up/victim")),
		"backslashes in a Windows name": zipOf(t, member{name: `..\victim`, text: "hit"}),
	}
	for name, members := range escapes(outside) {
		for format, build := range formats {
			attempts[name+" in "+format] = build(t, members...)
		}
	}
	for name, content := range attempts {
		t.Run(name, func(t *testing.T) {
			parent, err := unpack(t, content, Limits{})
			if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "entry") {
				t.Errorf("got %v, want an invalid entry", err)
			}
			checkConfined(t, parent)
			checkTree(t, outside, tree{})
		})
	}
}

func TestFileReplacesALinkInsteadOfFollowingIt(t *testing.T) {
	parent := must.Get(unpack(t, tarOf(t, symlink("f", "../victim"), file("f", "hit")), Limits{}))(t)
	checkTree(t, parent, tree{"in": "/", "in/f": "hit", "victim": "untouched"})
}

func TestLimits(t *testing.T) {
	members := []member{file("a", "1234"), file("b", strings.Repeat("0", 1021))}
	for name, build := range formats {
		t.Run(name, func(t *testing.T) {
			must.Get(unpack(t, build(t, members...), Limits{Bytes: 1025, Entries: 2}))(t)
			for message, limits := range map[string]Limits{"more than 1 KiB": {Bytes: 1024}, "more than 1 files": {Entries: 1}} {
				parent, err := unpack(t, build(t, members...), limits)
				if !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), message) {
					t.Errorf("got %v, want %q", err, message)
				}
				checkTree(t, parent+"/in", tree{"a": "1234"})
			}
		})
	}
}

func TestImpliedFoldersCountAsEntries(t *testing.T) {
	must.Get(unpack(t, tarOf(t, file("a/b/c", ""), file("a/b/d", "")), Limits{Entries: 4}))(t)
	for _, deep := range []member{file("a/b/c/d/e", ""), folder("a/b/c/d/e")} {
		_, err := unpack(t, tarOf(t, deep), Limits{Entries: 4})
		must.Match(t, deep.name, err, ErrTooLarge)
	}
}

func TestDamageIsFound(t *testing.T) {
	content := file("f", strings.Repeat("data", 1000))
	flip := func(data []byte, at int) []byte {
		data[(at+len(data))%len(data)] ^= 1
		return data
	}
	zipped := zipOf(t, content)
	index := strings.Index(string(zipped), "PK\x01\x02")
	for name, data := range map[string][]byte{
		"empty":                   nil,
		"a web page":              []byte(strings.Repeat("<p>Sign in</p>", 100)),
		"a cut tar":               tarOf(t, content)[:2000],
		"a cut gzip":              tgzOf(t, content)[:60],
		"a cut zip":               zipped[:len(zipped)-30],
		"a wrong gzip checksum":   flip(tgzOf(t, content), -6),
		"a wrong zip checksum":    flip(slices.Clone(zipped), index+16),
		"a zip that understates":  flip(slices.Clone(zipped), index+25),
		"a zip with a password":   flip(slices.Clone(zipped), index+8),
		"a file used as a folder": tarOf(t, file("f", ""), file("f/g", "")),
		"a name too long":         tarOf(t, file(strings.Repeat("n", 300), "")),
		"a path too long":         tarOf(t, file(strings.Repeat("d/", 3000)+"f", "")),
	} {
		_, err := unpack(t, data, Limits{})
		must.Match(t, name, err, ErrInvalid)
	}
}

func TestOtherErrorsAreNotTheArchives(t *testing.T) {
	source := filepath.Join(t.TempDir(), "a.tar")
	if err := Unpack(t.Context(), source, t.TempDir(), Limits{}); !errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrInvalid) {
		t.Errorf("a missing file gives %v", err)
	}
	must.Succeed(t, os.WriteFile(source, tarOf(t, file("f", "")), 0o644))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Unpack(ctx, source, t.TempDir(), Limits{}); !errors.Is(err, context.Canceled) || errors.Is(err, ErrInvalid) {
		t.Errorf("cancelling gives %v", err)
	}
}

func FuzzUnpack(f *testing.F) {
	for _, build := range formats {
		f.Add(build(f, folder("d"), file("d/f", "content"), symlink("l", "d"), file("l/g", "")))
		f.Add(build(f, symlink("up", ".."), file("up/victim", "hit")))
	}
	f.Add(tarOf(f, file("f", "x"), hardLink("h", "f")))
	f.Fuzz(checkUnpack)
}

// FuzzEntries reaches the unpacker more often than FuzzUnpack, whose changes to a
// name mostly break a checksum.
func FuzzEntries(f *testing.F) {
	f.Add("a", "..", "b", "a/victim", "a/f")
	f.Add("a/b", "../c", "h", "a/b", "h")
	f.Fuzz(func(t *testing.T, link, target, hard, hardTarget, name string) {
		all := []string{link, target, hard, hardTarget, name}
		if slices.ContainsFunc(all, func(s string) bool {
			return s == "" || s[0] == '/' || s[len(s)-1] == '/' || strings.Contains(s, "\x00")
		}) {
			t.Skip("tar cannot write it, or it would lie outside the test's folder")
		}
		checkUnpack(t, tarOf(t, symlink(link, target), hardLink(hard, hardTarget), file(name, "hit")))
		checkUnpack(t, tarOf(t, symlink(link, target), folder(hard), file(name, "hit")))
	})
}

func checkUnpack(t *testing.T, content []byte) {
	parent, err := unpack(t, content, Limits{Bytes: 1 << 20, Entries: 100})
	if err != nil && !errors.Is(err, ErrInvalid) && !errors.Is(err, ErrTooLarge) {
		t.Errorf("the machine is blamed for %v", err)
	}
	checkConfined(t, parent)
}
