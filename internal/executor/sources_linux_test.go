package executor

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/executortest"
	"github.com/heddle/heddle/test/support/must"
)

func packed(t *testing.T, name, content string) string {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, name), content)
	var buffer bytes.Buffer
	must.Succeed(t, archive.Pack(&buffer, dir, archive.PackOptions{}))
	return buffer.String()
}

func upload(t *testing.T, c *executortest.Container, kind framework.SourceKind, name, content string) string {
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	write(t, filepath.Join(c.Service.Uploads, hash), content)
	return framework.UploadLocation(kind, hash, name)
}

func TestEveryKindOfSource(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.Header().Set("Content-Length", "100") // The connection breaks early.
		}
		fmt.Fprint(w, "web ")
	}))
	defer web.Close()
	node := t.TempDir()
	write(t, filepath.Join(node, "tmp/deep/f"), "folder ")
	must.Succeed(t, os.Symlink("deep/f", filepath.Join(node, "tmp/link")))
	c := start(t)
	must.Succeed(t, os.Mkdir(filepath.Join(c.Dir, "tmp"), 0o755))

	got := succeed(t, c, 0, protocol.Spec{
		Sources: []string{
			upload(t, c, framework.UploadSource, "run me.sh", "#!/bin/sh\nprintf 'script '"),
			upload(t, c, framework.UploadDirSource, "code", packed(t, "f", "code ")),
			upload(t, c, framework.UploadSource, "env.TGZ", packed(t, "bin/f", "env ")),
			web.URL + "/a/w%C3%A9b?signature=1",
			" file://" + node + "/tmp/ ",
			write(t, filepath.Join(node, "bare"), "bare"),
		},
		WorkingDir: "code",
		EntryPoint: `../run\ me.sh && cat f ../env/bin/f ../env.TGZ/bin/f ../wéb ../tmp/link ../bare`,
	})
	must.Equal(t, "content", got, "script code env env web folder bare")
}

func TestSourcesAreFetchedAgainOnlyForANewVersion(t *testing.T) {
	t.Parallel()
	c, node := start(t), t.TempDir()
	model, old := write(t, filepath.Join(node, "model"), "1"), write(t, filepath.Join(node, "old.tar.gz"), packed(t, "f", ""))
	spec := protocol.Spec{Sources: []string{model, old}, EntryPoint: "cat model; echo; ls"}
	succeed(t, c, 0, spec)
	write(t, model, "2")
	must.Equal(t, "a retry", succeed(t, c, 1, spec), "1\ncontainer_tokens\nmodel\nold\nold.tar.gz\n")
	spec.ServiceVersion++
	must.Equal(t, "a new version", succeed(t, c, 2, spec), "2\ncontainer_tokens\nmodel\nold\nold.tar.gz\n")
	spec.Sources = spec.Sources[:1]
	must.Equal(t, "fewer sources", succeed(t, c, 3, spec), "2\ncontainer_tokens\nmodel\n")
}

func TestCompatUnpacksOnlyUploadedFolders(t *testing.T) {
	t.Parallel()
	c, content := start(t), packed(t, "f", "x")
	succeed(t, c, 0, protocol.Spec{Compat: true, EntryPoint: "test -f a.tar.gz -a ! -e a -a -f b/f", Sources: []string{
		upload(t, c, framework.UploadSource, "a.tar.gz", content), upload(t, c, framework.UploadDirSource, "b", content),
	}})
}

func TestSourceThatHoldsTheContainer(t *testing.T) {
	t.Parallel()
	c := start(t)
	succeed(t, c, 0, protocol.Spec{Sources: []string{c.Dir}, EntryPoint: "test -f */container_tokens"})
}

func TestBadSources(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	c, node := start(t), t.TempDir()
	file := func(name, content string) string { return write(t, filepath.Join(node, name), content) }
	unknown, damaged := strings.Repeat("0", 64), strings.Repeat("1", 64)
	write(t, filepath.Join(c.Service.Uploads, damaged), "rot")
	for run, test := range []struct {
		sources []string
		message string
	}{
		{[]string{node + "/missing"}, "no such file"},
		{[]string{"relative/path"}, "must be absolute"},
		{[]string{"/dev/null"}, "neither a file nor a folder"},
		{[]string{"hdfs:///data"}, "no default HDFS"},
		{[]string{"s3://bucket/key"}, "scheme"},
		{[]string{web.URL + "/gone?signature=hidden"}, "404"},
		{[]string{framework.UploadLocation(framework.UploadSource, unknown, "x")}, "404"},
		{[]string{framework.UploadLocation(framework.UploadSource, damaged, "x")}, "damaged"},
		{[]string{file("a/same", ""), file("b/same", "")}, `both named "same"`},
		{[]string{file("env", ""), file("env.tgz", packed(t, "f", ""))}, `"env" is taken`},
		{[]string{file("container_tokens", "")}, `"container_tokens" is taken`},
		{[]string{file("page.zip", "<html>sign in</html>")}, "invalid archive"},
	} {
		c.Run(run, protocol.Spec{Sources: test.sources, EntryPoint: "true"})
		exit := c.AwaitExit(run)
		must.Equal(t, "cause for "+test.sources[0], exit.Cause, protocol.BadSpec)
		must.Contain(t, exit.Message, test.message)
		must.Equal(t, "signature in the message", strings.Contains(exit.Message, "hidden"), false)
	}
}

func TestStopInterruptsADownload(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{}, 1)
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		pace.Nudge(asked)
		<-r.Context().Done()
	}))
	t.Cleanup(web.Close)
	c := start(t)
	c.Run(0, protocol.Spec{Sources: []string{web.URL + "/slow"}})
	must.Eventually(t, "the request", func() bool { return len(asked) > 0 })
	c.Order(protocol.Order{Want: protocol.Stop, Grace: longGrace})
	must.Equal(t, "cause", c.AwaitExit(0).Cause, protocol.Stopped)
}
