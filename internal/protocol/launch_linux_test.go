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
)

func TestAnAMFetchesItsBinaryFromTheFirstServerThatHasIt(t *testing.T) {
	const binary = "#!/bin/sh\necho \"the $1 runs\"\n"
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(binary)))
	serve := func(path, content string) *httptest.Server {
		mux := http.NewServeMux()
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) })
		server := httptest.NewServer(mux)
		t.Cleanup(server.Close)
		return server
	}
	good := serve("/heddle"+BinaryPath(sum), binary).URL + "/heddle/"
	wrong, lacking, dead := serve("/", strings.Replace(binary, "runs", "lies", 1)).URL, serve("/other", "").URL, serve("/", "")
	dead.Close()
	var calls atomic.Int64
	late := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) > 1 {
			_, _ = io.WriteString(w, binary)
		}
	}))
	defer late.Close()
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
		dir := t.TempDir()
		command := strings.ReplaceAll(FetchingMasterCommand(sum, int64(len(binary)), test.servers), "<LOG_DIR>", dir)
		// This is how YARN's launch script runs it.
		launch := exec.Command("bash", "-c", `exec bash -c "`+command+`"`)
		launch.Dir = dir
		launch.Env = append(os.Environ(), "CONTAINER_ID="+test.container)
		output, err := launch.CombinedOutput()
		if got, _ := os.ReadFile(filepath.Join(dir, "stdout")); string(got) != test.want || (err == nil) != (test.want != "") {
			t.Errorf("%s: the AM wrote %q, want %q; error %v\n%s", name, got, test.want, err, output)
		}
	}
	if command := FetchingMasterCommand(sum, 1, []string{"https://secure", "http://odd/$(id)"}); command != "" {
		t.Errorf("with no usable server the command is %s", command)
	}
}

func TestANodeFetchesAndChecksTheBinaryOnceWithTheToolsThatItHas(t *testing.T) {
	const binary, containers = "#!/bin/sh\necho \"the $1 runs\"\n", 4
	changed := strings.Replace(binary, "runs", "lies", 1)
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
			var downloads atomic.Int32
			master := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				downloads.Add(1)
				_, _ = io.WriteString(w, test.served)
			}))
			defer master.Close()
			command := FetchingExecutorCommand(fmt.Sprintf("%x", sha256.Sum256([]byte(binary))), int64(len(binary)), master.URL)
			tools := t.TempDir()
			if err := os.Symlink("/bin/false", filepath.Join(tools, test.missing)); err != nil {
				t.Fatal(err)
			}
			var launches sync.WaitGroup
			for range containers {
				dir := t.TempDir() // A test's folders have one parent, as an application's containers do.
				launches.Go(func() {
					launch := exec.Command("bash", "-c", `exec bash -c "`+strings.ReplaceAll(command, "<LOG_DIR>", dir)+`"`)
					launch.Dir = dir
					launch.Env = []string{"PATH=" + tools + ":" + os.Getenv("PATH")}
					output, err := launch.CombinedOutput()
					if got, _ := os.ReadFile(filepath.Join(dir, "executor.log")); string(got) != test.want || (err == nil) != (test.want != "") {
						t.Errorf("the executor wrote %q, want %q; error %v\n%s", got, test.want, err, output)
					}
				})
			}
			launches.Wait()
			if got := downloads.Load(); got > test.mostDownloads {
				t.Errorf("the binary was fetched %d times, want at most %d", got, test.mostDownloads)
			}
		})
	}
}

func TestANodeWithManyDisksFetchesTheBinaryOnce(t *testing.T) {
	const binary, disks = "#!/bin/sh\necho \"the $1 runs\"\n", 4
	var downloads atomic.Int32
	master := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		downloads.Add(1)
		_, _ = io.WriteString(w, binary)
	}))
	defer master.Close()
	command := FetchingExecutorCommand(fmt.Sprintf("%x", sha256.Sum256([]byte(binary))), int64(len(binary)), master.URL)
	var folders []string
	for range disks {
		folders = append(folders, filepath.Join(t.TempDir(), "a disk"))
	}
	var dirs []string
	for i := range 2 * disks {
		dirs = append(dirs, filepath.Join(folders[i%disks], fmt.Sprint(i)))
		if err := os.MkdirAll(dirs[i], 0o700); err != nil {
			t.Fatal(err)
		}
	}
	run := func(dir string, folders ...string) {
		launch := exec.Command("bash", "-c", `exec bash -c "`+strings.ReplaceAll(command, "<LOG_DIR>", ".")+`"`)
		launch.Dir = dir
		launch.Env = append(os.Environ(), "LOCAL_DIRS="+strings.Join(folders, ","))
		output, err := launch.CombinedOutput()
		if got, _ := os.ReadFile(filepath.Join(dir, "executor.log")); string(got) != "the executor runs\n" || err != nil {
			t.Errorf("the executor wrote %q; error %v\n%s", got, err, output)
		}
	}
	var launches sync.WaitGroup
	for _, dir := range dirs {
		launches.Go(func() { run(dir, folders...) })
	}
	launches.Wait()
	// A disk that has failed holds nobody up.
	run(t.TempDir(), filepath.Join(folders[0], "gone"), folders[1])
	if got := downloads.Load(); got != 1 {
		t.Errorf("the binary was fetched %d times, want once", got)
	}
}
