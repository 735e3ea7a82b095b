package protocol

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

const binary = "#!/bin/sh\necho \"the $1 runs\"\n"

var (
	sum     = fmt.Sprintf("%x", sha256.Sum256([]byte(binary)))
	changed = strings.Replace(binary, "runs", "lies", 1)
)

// serve starts a server that has one file, and counts its downloads.
func serve(t *testing.T, path, content string) (url string, downloads *atomic.Int32) {
	downloads = new(atomic.Int32)
	mux := http.NewServeMux()
	mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
		downloads.Add(1)
		_, _ = io.WriteString(w, content)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL, downloads
}

// checkLaunch runs a command as YARN's launch script does. It must write what is
// wanted to the log, or fail if that is nothing.
func checkLaunch(t *testing.T, command, dir, log, want string, env ...string) {
	t.Helper()
	launch := exec.Command("bash", "-c", `exec bash -c "`+strings.ReplaceAll(command, "<LOG_DIR>", ".")+`"`)
	launch.Dir = dir
	launch.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	output, err := launch.CombinedOutput()
	if got, _ := os.ReadFile(filepath.Join(dir, log)); string(got) != want || (err == nil) != (want != "") {
		t.Errorf("%s holds %q, want %q; error %v\n%s", log, got, want, err, output)
	}
}

func TestAnAMFetchesItsBinaryFromTheFirstServerThatHasIt(t *testing.T) {
	good, _ := serve(t, "/heddle"+BinaryPath(sum), binary)
	good += "/heddle/"
	wrong, _ := serve(t, "/", changed)
	lacking, _ := serve(t, "/other", "")
	dead := httptest.NewServer(nil)
	var calls atomic.Int64
	late := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) > 1 {
			_, _ = io.WriteString(w, binary)
		}
	}))
	defer late.Close()
	dead.Close()
	const first, second = "container_e01_17_0001_01_000001", "container_e01_17_0001_02_000001"

	for name, test := range map[string]struct {
		container string
		servers   []string
		want      string
	}{
		"the first":                          {first, []string{good, wrong}, "the am runs\n"},
		"the last":                           {first, []string{dead.URL, wrong, lacking, good}, "the am runs\n"},
		"none":                               {first, []string{dead.URL, lacking, wrong}, ""},
		"one that a later attempt waits for": {second, []string{dead.URL, late.URL}, "the am runs\n"},
	} {
		t.Run(name, func(t *testing.T) {
			checkLaunch(t, FetchingMasterCommand(sum, int64(len(binary)), test.servers), t.TempDir(), "stdout", test.want, "CONTAINER_ID="+test.container)
		})
	}
	must.Equal(t, "the command with no usable server", FetchingMasterCommand(sum, 1, []string{"https://secure", "http://odd/$(id)"}), "")
}

func TestANodeFetchesAndChecksTheBinaryOnceWithTheToolsThatItHas(t *testing.T) {
	const containers = 4
	for name, test := range map[string]struct {
		served, missing, want string
		mostDownloads         int32
	}{
		"every tool":                   {binary, "none", "the executor runs\n", 1},
		"no openssl":                   {binary, "openssl", "the executor runs\n", 1},
		"no flock":                     {binary, "flock", "the executor runs\n", containers},
		"no hard links":                {binary, "ln", "the executor runs\n", containers},
		"a changed binary":             {changed, "none", "", containers},
		"a changed binary, no openssl": {changed, "openssl", "", containers},
	} {
		t.Run(name, func(t *testing.T) {
			master, downloads := serve(t, "/", test.served)
			command := FetchingExecutorCommand(sum, int64(len(binary)), master)
			tools := t.TempDir()
			must.Succeed(t, os.Symlink("/bin/false", filepath.Join(tools, test.missing)))
			var launches sync.WaitGroup
			for range containers {
				dir := t.TempDir() // A test's folders have one parent, as an application's containers do.
				launches.Go(func() { checkLaunch(t, command, dir, "executor.log", test.want, "PATH="+tools+":"+os.Getenv("PATH")) })
			}
			launches.Wait()
			if got := downloads.Load(); got > test.mostDownloads {
				t.Errorf("the binary was fetched %d times, want at most %d", got, test.mostDownloads)
			}
		})
	}
}

// node has a public cache with the given binary, and returns an application's folder.
func node(t *testing.T, cached string) (application, inCache string) {
	disk := filepath.Join(t.TempDir(), "a disk")
	application, inCache = filepath.Join(disk, "usercache/ann/appcache/application"), filepath.Join(disk, "filecache/10", sum)
	must.Succeed(t, os.MkdirAll(application, 0o700))
	must.Succeed(t, os.MkdirAll(filepath.Dir(inCache), 0o755))
	must.Succeed(t, os.WriteFile(inCache, []byte(cached), 0o555))
	return application, inCache
}

func TestThePublicCacheIsUsedOnlyIfItsCopyIsSound(t *testing.T) {
	for cached, wantDownloads := range map[string]int32{binary: 0, changed: 1} {
		server, downloads := serve(t, "/", binary)
		master, executor := FetchingMasterCommand(sum, int64(len(binary)), []string{server}), FetchingExecutorCommand(sum, int64(len(binary)), server)
		for _, c := range []struct {
			command, log, want string
			localized          bool
			containers         int
		}{
			{master, "stdout", "the am runs\n", true, 1},
			{master, "stdout", "the am runs\n", false, 1},
			{executor, "executor.log", "the executor runs\n", true, 3},
		} {
			application, inCache := node(t, cached)
			// An earlier container's entry has left the cache.
			must.Succeed(t, os.Symlink(inCache+"-evicted", filepath.Join(application, BinaryName)))
			for range c.containers {
				dir := must.Get(os.MkdirTemp(application, ""))(t)
				if c.localized {
					must.Succeed(t, os.Symlink(inCache, filepath.Join(dir, BinaryName)))
				}
				checkLaunch(t, c.command, dir, c.log, c.want, "LOCAL_DIRS=/no/disk,"+application)
			}
			must.Equal(t, "downloads for "+c.log, downloads.Swap(0), wantDownloads)
			must.Equal(t, "the cached file", string(must.Get(os.ReadFile(inCache))(t)), cached)
		}
	}
}

func TestANodeWithManyDisksFetchesTheBinaryOnce(t *testing.T) {
	const disks = 4
	master, downloads := serve(t, "/", binary)
	command := FetchingExecutorCommand(sum, int64(len(binary)), master)
	var folders []string
	for range disks {
		folders = append(folders, filepath.Join(t.TempDir(), "a disk"))
	}
	var dirs []string
	for i := range 2 * disks {
		dirs = append(dirs, filepath.Join(folders[i%disks], fmt.Sprint(i)))
		must.Succeed(t, os.MkdirAll(dirs[i], 0o700))
	}
	run := func(dir string, folders ...string) {
		checkLaunch(t, command, dir, "executor.log", "the executor runs\n", "LOCAL_DIRS="+strings.Join(folders, ","))
	}
	var launches sync.WaitGroup
	for _, dir := range dirs {
		launches.Go(func() { run(dir, folders...) })
	}
	launches.Wait()
	// A disk that has failed holds nobody up.
	run(t.TempDir(), filepath.Join(folders[0], "gone"), folders[1])
	must.Equal(t, "downloads", downloads.Load(), 1)
}
