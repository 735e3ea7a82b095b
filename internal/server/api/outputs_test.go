package api_test

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

// withOutputs starts a job that has no task, and fills its folder as a task would.
func (f fixture) withOutputs(t *testing.T, caller servertest.Caller, name, outputDir string, files map[string]string) (dir string) {
	t.Helper()
	caller.Do(t, put, frameworks+name, fmt.Sprintf(`{"outputDir": %q, %s`, outputDir, noTasks[1:])).Require(t, 202)
	dir = caller.Get(t, frameworks+name+"/FrameworkStatus").At("outputDir").String()
	f.application(t, name)
	for file, content := range files {
		must.Succeed(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, file)), 0o755))
		must.Succeed(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o644))
	}
	return dir
}

func (f fixture) deleteWithOutputs(t *testing.T, caller servertest.Caller, name string) (reply servertest.Reply) {
	t.Helper()
	caller.Do(t, remove, frameworks+name, "").Require(t, 202)
	must.Eventually(t, name+" to end", func() bool {
		reply = caller.Do(t, remove, frameworks+name+"/Outputs", "")
		return reply.Status != 409
	})
	return reply.Require(t, 200)
}

func TestOutputsAreSentAsAttachments(t *testing.T) {
	f := start(t, nil)
	dir := f.withOutputs(t, f.admin, "job", "", map[string]string{"a/page.html": "<script>"})
	must.Succeed(t, os.Symlink(f.DataDir, dir+"/link"))
	const outputs = frameworks + "job/Outputs"
	f.admin.Get(t, outputs).Expect(t, `{"outputDir": "`+dir+`", "run": 1, "files": [{"path": "a/page.html", "size": 8}, {"path": "link", "link": "*"}]}`)

	file := f.admin.Get(t, outputs+"/a/page.html")
	must.Contain(t, fmt.Sprint(file.Header), "attachment; filename=page.html", "application/octet-stream", "nosniff", "sandbox")
	must.Equal(t, "a range", f.admin.With("Range", "bytes=1-6").Do(t, get, outputs+"/a/page.html", "").Require(t, 206).Text, "script")
	f.admin.With("If-Match", file.Header.Get("ETag")).Get(t, outputs+"/a/page.html")
	f.admin.With("If-Match", `"8-1"`).Do(t, get, outputs+"/a/page.html", "").Require(t, 412)
	for path, status := range map[string]int{"a": 404, "none": 404, "link": 404, "link/token": 404, "%2E%2E/%2E%2E/token": 400, "a%00": 400} {
		f.admin.Do(t, get, outputs+"/"+path, "").Require(t, status)
	}

	packed := f.admin.Get(t, outputs+".zip").Text
	archive := must.Get(zip.NewReader(strings.NewReader(packed), int64(len(packed))))(t)
	must.Equal(t, "the file in the archive", string(must.Get(fs.ReadFile(archive, "a/page.html"))(t)), "<script>")
	must.Equal(t, "the link in the archive", archive.File[2].Mode().Type(), fs.ModeSymlink)

	must.Succeed(t, errors.Join(os.RemoveAll(dir), os.Symlink(f.DataDir, dir)))
	f.admin.Do(t, get, outputs+"/token", "").Require(t, 403)
}

func TestAFileThatIsOverwrittenDuringItsDownloadIsCutShort(t *testing.T) {
	f := start(t, nil)
	dir := f.withOutputs(t, f.admin, "job", "", map[string]string{"model.pt": ""})
	const size = 256 << 20 // No socket holds so much, so the server is still reading when the file changes.
	must.Succeed(t, os.Truncate(dir+"/model.pt", size))
	content := must.Get(f.OpenOutput(t.Context(), "job", "model.pt", client.OutputOptions{}))(t)
	defer content.Close()
	must.Succeed(t, os.Chtimes(dir+"/model.pt", time.Time{}, time.Unix(1, 0)))
	_, err := io.Copy(io.Discard, content)
	must.Match(t, "the download's end", err, io.ErrUnexpectedEOF)
}

func TestALinkIsGoodForOneDownloadOfOneRun(t *testing.T) {
	f := start(t, nil)
	alice := f.person(t, "alice")
	f.withOutputs(t, alice, "job", "", map[string]string{"a": "first", "b": "second"})
	link := func(body string) string {
		return alice.Do(t, post, frameworks+"job/OutputLinks", body).Require(t, 200).At("url").String()
	}
	a, b := link(`{"path": "a"}`), link(`{"path": "b"}`)
	must.Equal(t, "the file", f.stranger.Get(t, a).Text, "first")
	must.Contain(t, f.stranger.Get(t, link("{}")).Text, "first", "second")
	ticket, _, _ := strings.Cut(b, ".")
	_, seal, _ := strings.Cut(a, ".")
	f.stranger.Do(t, get, ticket+"."+seal, "").Require(t, 404)
	alice.Do(t, post, frameworks+"job/OutputLinks", `{"path": "c"}`).Require(t, 404)

	f.deleteWithOutputs(t, alice, "job")
	f.withOutputs(t, f.person(t, "bob"), "job", "", map[string]string{"a": "his"})
	f.stranger.Do(t, get, a, "").Require(t, 404)
}

func TestADeletedJobsOutputsStayItsOwners(t *testing.T) {
	f := start(t, nil)
	alice, bob := f.person(t, "alice"), f.person(t, "bob")
	dir := f.withOutputs(t, alice, "job", "", map[string]string{"model.pt": "hers"})
	alice.Do(t, remove, frameworks+"job/Outputs", "").Require(t, 409)
	alice.Do(t, remove, frameworks+"job", "").Require(t, 202)
	bob.Do(t, get, frameworks+"job/Outputs", "").Require(t, 403)
	f.withOutputs(t, bob, "job", "", nil)
	bob.Get(t, frameworks+"job/Outputs").Expect(t, `{"run": 2, "files": []}`)
	bob.Do(t, remove, frameworks+"job@1/Outputs", "").Require(t, 403)
	must.Equal(t, "her file", alice.Get(t, frameworks+"job@1/Outputs/model.pt").Text, "hers")
	alice.Do(t, remove, frameworks+"job@1/Outputs", "").Require(t, 200).Expect(t, `{"deleted": true}`)
	_, err := os.Stat(dir)
	must.Match(t, "her folder", err, fs.ErrNotExist)
}

func TestAChosenFolderOpensNothingOfOthers(t *testing.T) {
	f := start(t, nil)
	alice, bob := f.person(t, "alice"), f.person(t, "bob")
	chosen, turned := t.TempDir(), t.TempDir()+"/turned"
	hers := f.withOutputs(t, alice, "hers", "", map[string]string{"model.pt": "hers"})
	f.withOutputs(t, alice, "chosen", chosen, map[string]string{"model.pt": "hers"})
	for name, dir := range map[string]string{"data": f.DataDir, "above": filepath.Dir(f.DataDir), "default": hers, "taken": chosen, "turned": turned} {
		f.withOutputs(t, bob, name, dir, nil)
		if dir == turned {
			must.Succeed(t, os.Symlink(hers, turned))
		}
		bob.Do(t, get, frameworks+name+"/Outputs", "").Require(t, 403)
		f.deleteWithOutputs(t, bob, name).Expect(t, `{"deleted": false, "left": "*"}`)
	}
	for _, name := range []string{"hers", "chosen"} {
		must.Equal(t, "her file", alice.Get(t, frameworks+name+"/Outputs/model.pt").Text, "hers")
	}

	f.withOutputs(t, alice, "inside", chosen+"/sub", nil)
	must.Contain(t, f.deleteWithOutputs(t, alice, "chosen").Text, "job inside is using it")
	f.deleteWithOutputs(t, alice, "inside")
	f.deleteWithOutputs(t, alice, "chosen").Expect(t, `{"deleted": true}`)
	must.Equal(t, "what the folder, which is older than the job, holds", len(must.Get(os.ReadDir(chosen))(t)), 0)
}
