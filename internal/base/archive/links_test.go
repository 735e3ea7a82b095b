package archive

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

// layOut makes a tree in a new folder, for which $TOP stands in a link's target.
func layOut(t *testing.T, content tree) string {
	top := must.Get(filepath.EvalSymlinks(t.TempDir()))(t)
	for name, text := range content {
		name = filepath.Join(top, name)
		must.Succeed(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must.Succeed(t, os.Symlink(strings.ReplaceAll(target, "$TOP", top), name))
		} else {
			must.Succeed(t, os.WriteFile(name, []byte(text), 0o644))
		}
	}
	return top
}

func TestPackedLinksWork(t *testing.T) {
	for name, test := range map[string]struct{ here, there tree }{
		"to a file outside": {
			tree{"f": "x", "p/relative": "-> ../f", "p/absolute": "-> $TOP/f", "p/chain": "-> relative"},
			tree{"relative": "x", "absolute": "x", "chain": "x"},
		},
		"to a folder outside, which has links too": {
			tree{"p/own": "1", "p/d": "-> ../d", "d/f": "2", "d/near": "-> $TOP/d/f", "d/back": "-> ../p/own", "d/far": "-> ../g", "g": "3"},
			tree{"own": "1", "d": "/", "d/f": "2", "d/near": "-> f", "d/back": "-> ../own", "d/far": "3"},
		},
		"inside, by any way": {
			tree{"p/f": "x", "p/d/absolute": "-> $TOP/p/f", "p/round": "-> ../p/f", "alias": "-> p", "p/aliased": "-> $TOP/alias/f", "p/self": "-> ."},
			tree{"f": "x", "d": "/", "d/absolute": "-> ../f", "round": "-> f", "aliased": "-> f", "self": "-> ."},
		},
		"to what is not there yet": {
			tree{"p/latest": "-> out/1", "p/absolute": "-> $TOP/p/out/2", "p/loop": "-> loop"},
			tree{"latest": "-> out/1", "absolute": "-> out/2", "loop": "-> loop"},
		},
		"to a virtual environment's interpreter": {
			tree{"p/pyvenv.cfg": "", "p/bin/python": "-> /bin/sh", "p/bin/python3": "-> python"},
			tree{"pyvenv.cfg": "", "bin": "/", "bin/python": "-> /bin/sh", "bin/python3": "-> python"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			parent := must.Get(unpack(t, pack(t, layOut(t, test.here)+"/p", PackOptions{}), Limits{}))(t)
			checkTree(t, parent+"/in", test.there)
		})
	}
}

func TestLinksThatCannotBePackedAreNamed(t *testing.T) {
	for reason, content := range map[string]tree{
		"does not exist":     {"p/bad": "-> ../gone"},
		"too many links":     {"p/bad": "-> ../a", "a": "-> b", "b": "-> a"},
		"holds the link":     {"p/bad": "-> .."},
		"bad/up points":      {"p/bad": "-> ../a/b", "a/b/up": "-> .."},
		"neither a file nor": {"p/bad": "-> /dev/null"},
	} {
		err := Pack(io.Discard, layOut(t, content)+"/p", PackOptions{})
		if !errors.Is(err, ErrLink) || !strings.Contains(err.Error(), ": bad") || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want the link's name and %q", err, reason)
		}
	}
}

func TestLinksThatChangeAreNoted(t *testing.T) {
	top := layOut(t, tree{"f": "x", "p/out": "-> ../f", "p/skipped": "-> /gone", "p/secret": "x", "p/to-secret": "-> secret"})
	var notes []string
	pack(t, top+"/p", PackOptions{
		Skip: func(item Item) (bool, error) { return item.Name[0] == 's', nil },
		Note: func(message string) { notes = append(notes, message) },
	})
	want := []string{
		"out is a link out of the folder, so it is shipped as the content of " + top + "/f",
		"to-secret is a link to secret, which stays behind",
	}
	must.Equal(t, "the notes", notes, want)
}
