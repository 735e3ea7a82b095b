package framework

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestParseSource(t *testing.T) {
	hash := strings.Repeat("ab", 32)
	for location, want := range map[string]Source{
		" /data/code/ ":                          {Kind: DefaultSource, Path: "/data/code", Name: "code"}, //nolint:gocritic // The spaces are the test.
		"run:1.sh":                               {Kind: DefaultSource, Path: "run:1.sh", Name: "run:1.sh"},
		"HDFS://nn:8020/a%20b#c":                 {Kind: HDFSSource, Host: "nn:8020", Path: "/a%20b#c", Name: "a%20b#c"},
		"hdfs:///a/b":                            {Kind: HDFSSource, Path: "/a/b", Name: "b"},
		"viewfs://all/a/b":                       {Kind: ViewFSSource, Host: "all", Path: "/a/b", Name: "b"},
		"file:/opt/x":                            {Kind: FileSource, Path: "/opt/x", Name: "x"},
		"https://h/d/a%20b.zip?sig=1/2":          {Kind: HTTPSource, Host: "h", Path: "/d/a b.zip", Name: "a b.zip"},
		UploadLocation(UploadSource, hash, "?"):  {Kind: UploadSource, SHA256: hash, Name: "?"},
		"upload-dir:///" + hash + "/my project/": {Kind: UploadDirSource, SHA256: hash, Name: "my project"},
		"http://h/a%23b.tgz?x=1#py":              {Kind: HTTPSource, Host: "h", Path: "/a#b.tgz", Name: "py", RealName: "a#b.tgz"},
		"http://h/a.zip#sha256=00":               {Kind: HTTPSource, Host: "h", Path: "/a.zip", Name: "a.zip"},
		"upload:///" + hash + "/a.zip#1":         {Kind: UploadSource, SHA256: hash, Name: "a.zip#1"},
		"upload:///" + hash + "/a.zip/#py":       {Kind: UploadSource, SHA256: hash, Name: "py", RealName: "a.zip"},
	} {
		want.Location = strings.Trim(strings.TrimRight(location, " /"), " ")
		must.Equal(t, location, must.Get(ParseSource(location))(t), want)
	}
	for _, location := range []string{"", "/", "a/..", "hdfs://nn", "file://x/y", "s3://b/k", "http://h/a/%2e%2e", "upload:///abc/x", "upload:///" + hash + "/a/b", "a\x00", "http://h/a#..", "http://h/a#b/c"} {
		if got, err := ParseSource(location); err == nil {
			t.Errorf("%q was read as %+v", location, got)
		}
	}
}

func TestAliased(t *testing.T) {
	for location, want := range map[string]string{
		"hdfs:///a#1/env.tgz#py": "/a#1/env.tgz env.tgz py", "file:///code/#src": "/code code src", "/a#b#c": "/a#b a#b c",
		"/a#1/b": "", "/a#": "", "/a#..": "", "/#a": "", "/a": "", "http://h/a%23b": "",
	} {
		source := must.Get(ParseSource(location))(t)
		var got string
		if aliased, ok := source.Aliased(); ok {
			got = aliased.Path + " " + aliased.RealName + " " + aliased.Name
		}
		must.Equal(t, location, got, want)
	}
}

func FuzzParseSource(f *testing.F) {
	f.Add("hdfs://nn/a/b/")
	f.Add("file:///a.zip#b")
	f.Add("http://h/%2Fa?b")
	f.Fuzz(func(t *testing.T, location string) {
		source, err := ParseSource(location)
		aliased, _ := source.Aliased()
		for _, name := range []string{source.Name, aliased.Name} {
			if err == nil && (!filepath.IsLocal(name) || strings.Contains(name, "/")) {
				t.Errorf("the name %q leaves its folder", name)
			}
		}
	})
}
