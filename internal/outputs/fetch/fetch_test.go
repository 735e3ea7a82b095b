package fetch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/outputs/fetch"
	"github.com/heddle/heddle/test/support/must"
)

// job is a source whose files a test changes at exact moments. Content that begins with "->" is a link.
type job struct {
	sync.Mutex
	files   map[string]client.OutputFile
	content map[string]string
	clock   int64
	// beforeOpen runs with the job locked. cutAfter, unless 0, is the most that one transfer brings.
	beforeOpen func(path string) error
	cutAfter   int
	sent       int
}

func newJob(files map[string]string) *job {
	j := &job{files: map[string]client.OutputFile{}, content: map[string]string{}, clock: 1_700_000_000_000}
	for path, content := range files {
		j.write(path, content)
	}
	return j
}

func (j *job) write(path, content string) {
	j.clock++
	j.content[path] = content
	j.files[path] = client.OutputFile{Path: path, Size: int64(len(content)), ModifiedTimestamp: j.clock, Executable: strings.HasSuffix(path, ".sh")}
	if target, isLink := strings.CutPrefix(content, "->"); isLink {
		j.files[path] = client.OutputFile{Path: path, Link: target}
	}
}

func (j *job) List(context.Context) (client.Outputs, error) {
	j.Lock()
	defer j.Unlock()
	return client.Outputs{Files: slices.Collect(maps.Values(j.files))}, nil
}

func (j *job) Open(_ context.Context, path string, options client.OutputOptions) (client.OutputContent, error) {
	j.Lock()
	defer j.Unlock()
	if j.beforeOpen != nil {
		if err := j.beforeOpen(path); err != nil {
			return client.OutputContent{}, err
		}
	}
	file, found := j.files[path]
	switch {
	case !found:
		return client.OutputContent{}, client.ErrNotFound
	case options.Listed != nil && *options.Listed != file:
		return client.OutputContent{}, client.ErrChanged
	}
	rest := j.content[path][options.Offset:]
	if j.cutAfter > 0 {
		rest = rest[:min(len(rest), j.cutAfter)]
	}
	j.sent += len(rest)
	body := io.MultiReader(strings.NewReader(rest), iotest.ErrReader(io.ErrUnexpectedEOF))
	return client.OutputContent{ReadCloser: io.NopCloser(body), Size: file.Size, ModifiedTimestamp: file.ModifiedTimestamp}, nil
}

func contentOf(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	must.Succeed(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
		case entry.Type() == fs.ModeSymlink:
			found[name] = "->" + must.Get(os.Readlink(filepath.Join(dir, name)))(t)
		default:
			found[name] = string(must.Get(os.ReadFile(filepath.Join(dir, name)))(t))
		}
		return err
	}))
	return found
}

func TestADownloadKeepsModesTimesAndLinksAndIsNotRepeated(t *testing.T) {
	j, dest := newJob(map[string]string{"a/b/model.pt": "weights", "run.sh": "ls", "empty": "", "latest": "->a/b"}), t.TempDir()+"/new/dest"
	result := must.Get(fetch.Download(t.Context(), j, dest, fetch.Options{}))(t)
	must.Equal(t, "the folder", contentOf(t, dest), j.content)
	must.Equal(t, "files and bytes", []int64{int64(result.Fetched), result.Bytes}, []int64{4, 9})
	script := must.Get(os.Stat(dest + "/run.sh"))(t)
	must.Equal(t, "the script", []any{script.Mode() & 0o100, script.ModTime().UnixMilli()}, []any{fs.FileMode(0o100), j.files["run.sh"].ModifiedTimestamp})

	j.write("a/b/model.pt", "WEIGHTS")
	j.write("latest", "->a")
	j.sent = 0
	result = must.Get(fetch.Download(t.Context(), j, dest, fetch.Options{}))(t)
	must.Equal(t, "the folder", contentOf(t, dest), j.content)
	must.Equal(t, "bytes sent and files skipped", []int{j.sent, result.Skipped}, []int{7, 2})
}

func TestAnInterruptedDownloadShowsNothingAndGoesOn(t *testing.T) {
	j, dest := newJob(map[string]string{"model.pt": "0123456789", "done": "1"}), t.TempDir()
	j.cutAfter = 3
	interruption := errors.New("interrupted")
	j.beforeOpen = func(string) error {
		if j.sent > 4 {
			return interruption
		}
		return nil
	}
	_, err := fetch.Download(t.Context(), j, dest, fetch.Options{})
	must.Match(t, "the error", err, interruption)
	must.Equal(t, "what the folder shows", len(must.Get(filepath.Glob(dest+"/[a-z]*"))(t)), 0)
	j.beforeOpen = nil
	must.Get(fetch.Download(t.Context(), j, dest, fetch.Options{}))(t)
	must.Equal(t, "the folder", contentOf(t, dest), j.content)
	must.Equal(t, "the bytes sent in all", j.sent, 11)
}

func TestADownloadFollowsARotation(t *testing.T) {
	j, dest, step := newJob(map[string]string{"0/a": "a0", "0/b": "b0", "latest": "0", "config": "c"}), t.TempDir(), 0
	j.beforeOpen = func(path string) error {
		if step < 2 && path == fmt.Sprint(step, "/b") {
			for _, shard := range []string{"a", "b"} {
				delete(j.files, fmt.Sprint(step, "/", shard))
				j.write(fmt.Sprint(step+1, "/", shard), fmt.Sprint(shard, step+1))
			}
			step++
			j.write("latest", fmt.Sprint(step))
		}
		return nil
	}
	must.Get(fetch.Download(t.Context(), j, dest, fetch.Options{}))(t)
	must.Equal(t, "the folder", contentOf(t, dest), map[string]string{"2/a": "a2", "2/b": "b2", "latest": "2", "config": "c"})
}

func TestAFileThatNeverRestsIsTakenAsItComes(t *testing.T) {
	j, dest := newJob(map[string]string{"log": "line\n", "model.pt": "w"}), t.TempDir()
	j.beforeOpen = func(path string) error {
		if path == "log" {
			j.write("log", j.content["log"]+"line\n")
		}
		return nil
	}
	result := must.Get(fetch.Download(t.Context(), j, dest, fetch.Options{}))(t)
	must.Equal(t, "the restless files", result.Restless, []string{"log"})
	must.Equal(t, "the folder", contentOf(t, dest), j.content)
}

func TestADownloadLeavesWhatIsTheUsers(t *testing.T) {
	j := newJob(map[string]string{"newer": "job", "older": "job", "same": "job", "folder": "job", "linked/x": "job", "link": "job", "latest": "->same"})
	dest := t.TempDir()
	must.Succeed(t, os.MkdirAll(dest+"/folder", 0o755))
	for name, content := range map[string]string{"newer": "own", "older": "own", "same": "job", "folder/x": "own", "latest": "own"} {
		must.Succeed(t, os.WriteFile(filepath.Join(dest, name), []byte(content), 0o644))
	}
	must.Succeed(t, errors.Join(os.Chtimes(dest+"/older", time.Time{}, time.Unix(1, 0)), os.Symlink("folder", dest+"/linked"), os.Symlink("folder/x", dest+"/link")))
	want := contentOf(t, dest)
	want["older"] = "job"

	result := must.Get(fetch.Download(t.Context(), j, dest, fetch.Options{}))(t)
	must.Equal(t, "the folder", contentOf(t, dest), want)
	must.Equal(t, "the conflicts", len(result.Conflicts), 5)

	result = must.Get(fetch.Download(t.Context(), j, dest, fetch.Options{Force: true}))(t)
	want = maps.Clone(j.content)
	delete(want, "folder")
	want["folder/x"] = "own"
	must.Equal(t, "the folder, by force", contentOf(t, dest), want)
	must.Equal(t, "the conflicts", result.Conflicts, []fetch.Conflict{{Path: "folder", Reason: "yours is a folder"}})
}

func TestNoListingWritesOutsideTheFolder(t *testing.T) {
	outer := t.TempDir()
	for _, files := range []map[string]string{{"../x": "x"}, {outer + "/x": "x"}, {"up": "->..", "up/x": "x"}} {
		for range 2 {
			result, err := fetch.Download(t.Context(), newJob(files), outer+"/dest", fetch.Options{})
			must.Equal(t, fmt.Sprint("the refusal of ", files), err != nil || len(result.Conflicts) > 0, true)
			must.Equal(t, "the entries beside the folder", len(must.Get(os.ReadDir(outer))(t)), 1)
		}
	}
}
