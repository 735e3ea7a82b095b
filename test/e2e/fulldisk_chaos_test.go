//go:build chaos

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// fillInodes is fill for a disk's inodes.
func fillInodes(t *testing.T, disk string) (free func()) {
	dir, made := must.Get(os.MkdirTemp(disk, "ballast"))(t), 0
	grow := func() (err error) {
		for ; err == nil; made++ {
			err = os.WriteFile(filepath.Join(dir, fmt.Sprint(made)), nil, 0o600)
		}
		return err
	}
	must.Match(t, "the last file", grow(), error(syscall.ENOSPC))
	stop := repeat(t, time.Millisecond, func() { _ = grow() })
	return func() {
		stop()
		must.Succeed(t, os.RemoveAll(dir))
	}
}

var fillers = map[string]func(*testing.T, string) func(){"blocks": fill, "inodes": fillInodes}

// upload gives a job a source of its own, of so many MiB.
func upload(t *testing.T, server *harness.Server, mib int) (edit func(*framework.Descriptor), hash string) {
	content := strings.Repeat("x", mib<<20)
	hash = must.Get(server.Upload(t.Context(), strings.NewReader(content), int64(len(content))))(t)
	return func(d *framework.Descriptor) {
		worker(d).TaskService.SourceLocations = []string{framework.UploadLocation(framework.UploadSource, hash, "data.bin")}
	}, hash
}

// awaitNoTrace waits until no path on a disk has any of the words.
func awaitNoTrace(t *testing.T, disk string, words ...string) {
	t.Helper()
	var left []string
	must.Await(func() bool {
		left = nil
		_ = filepath.WalkDir(disk, func(path string, _ fs.DirEntry, _ error) error {
			for _, word := range words {
				if strings.Contains(path, word) {
					left = append(left, path)
				}
			}
			return nil
		})
		return left == nil
	})
	must.Equal(t, "what is left", left, nil)
}

func TestJobsEndAndAreDeletedOnAFullDisk(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		for name, fill := range fillers {
			t.Run(name, func(t *testing.T) {
				disk := smallDisk(t)
				server := harness.Start(t, setup, harness.Options{
					DataDir: filepath.Join(disk, "heddle"), Env: []string{"HEDDLE_ZOOKEEPER_SECRET=" + harness.ZooKeeperSecret},
				})
				source, hash := upload(t, server, 5)
				healthy := submit(server, "healthy", workers(1, untilDone))
				ending := submit(server, "ending", workers(1, untilDone))
				stopped := submit(server, "stopped", workers(1, untilDone))
				noisy := submit(server, "noisy", workers(1, "while echo chatter; do sleep 0.1; done", source))
				before, doomed := healthy.AwaitRunning(1), append(noisy.AwaitRunning(1), stopped.AwaitRunning(1)...)
				ending.AwaitRunning(1)

				free := fill(t, disk)
				for _, end := range []func(){server.Kill, server.Stop, server.Kill, server.Stop} {
					end()
					server.Start()
				}
				must.Contain(t, server.Output("logs", noisy.Name), "chatter")
				ending.Touch("done")
				ending.AwaitExit(0)
				server.Output("stop", stopped.Name)
				server.Output("delete", noisy.Name)
				harness.AwaitGone(t, pids(doomed)...)
				awaitNoTrace(t, disk, hash, *doomed[0].ContainerID)
				server.Kill()
				server.Start()
				ending.AwaitExit(0)

				free()
				submit(server, "afterwards", workers(1, "true")).AwaitExit(0)
				untouched(t, healthy.AwaitRunning(1), before)
			})
		}
	})
}

func TestAFullDiskIsNamedToThoseWhoWaitOrSubmit(t *testing.T) {
	for name, fill := range fillers {
		t.Run(name, func(t *testing.T) {
			disk := smallDisk(t)
			server := startEmbedded(t, harness.Options{DataDir: filepath.Join(disk, "heddle")})
			server.Output("submit", "--no-folder", "--name", "waiting", "--gpus", "1", "-n", "64", "--", "sleep", "3600")

			defer fill(t, disk)()
			must.Eventually(t, "why to name the disk", func() bool { return strings.Contains(server.Output("why", "waiting"), "the disk is too full") })
			_, err := server.Upload(t.Context(), strings.NewReader("a folder"), 8)
			must.Contain(t, fmt.Sprint(err), "no room to write")
		})
	}
}

func TestAnotherUsersJobIsDeletedOnAFullDisk(t *testing.T) {
	for name, fill := range fillers {
		t.Run(name, func(t *testing.T) {
			disk := smallDisk(t)
			m := startSharedMachine(t, harness.Options{DataDir: filepath.Join(disk, "heddle"), Flags: []string{"--users-dir", filepath.Join(disk, "users")}})
			alice := m.addUser()
			job := alice.put("hoard", workers(1, "head -c 9000000 /dev/zero | tee hoard; exec sleep 3600"))
			job.AwaitLog("worker", 0, "\x00")
			before := job.AwaitRunning(1)

			free := fill(t, disk)
			m.Stop()
			m.Start()
			untouched(t, job.AwaitRunning(1), before)
			must.Succeed(t, alice.Delete(t.Context(), job.Name))
			awaitNoTrace(t, disk, *before[0].ContainerID)
			free()
			must.Contain(t, alice.output("afterwards", "id -un"), alice.name)
		})
	}
}

func TestTheBackgroundServerStartsOnAFullDisk(t *testing.T) {
	for name, fill := range fillers {
		t.Run(name, func(t *testing.T) {
			disk := smallDisk(t)
			shell, dataDir := harness.NewSandbox(t), "--data-dir="+filepath.Join(disk, "heddle")
			shell.Output("submit", dataDir, "--no-folder", "--name", "job", "--", "sleep", "3600")
			killServer := func() {
				lock := must.Get(os.ReadFile(filepath.Join(disk, "heddle", "lock")))(t)
				harness.Kill(t, must.Get(strconv.Atoi(strings.TrimSpace(string(lock))))(t))
			}
			must.Eventually(t, "the task", func() bool { return len(shell.ContainerPIDs()) > 0 })
			killServer()

			defer fill(t, disk)()
			must.Contain(t, shell.Output("list", dataDir), "job")
			shell.Output("delete", dataDir, "job")
			must.Eventually(t, "the task's end", func() bool { return len(shell.ContainerPIDs()) == 0 })
			killServer()
		})
	}
}

// Together the tasks leave twice what the disk holds.
func TestEndedContainersLeaveRoomForTheNext(t *testing.T) {
	server := startEmbedded(t, harness.Options{DataDir: filepath.Join(smallDisk(t), "heddle"), Flags: []string{"--nodes", "1", "--node-memory-mb", "768"}})
	healthy := submit(server, "healthy", workers(1, untilDone))
	before := healthy.AwaitRunning(1)
	source, _ := upload(t, server, 15)
	final := submit(server, "array", workers(34, "sleep 0.5", source)).AwaitExit(0)
	for _, task := range final.Tasks {
		must.Equal(t, "a task's attempt", task.Attempt, 0)
	}
	must.Equal(t, "the node was unhealthy", strings.Contains(server.Log(), "unhealthy"), false)
	untouched(t, healthy.AwaitRunning(1), before)
}

// chatter prints so many MB that do not compress, between a first and a last line.
func chatter(mb int) string {
	return fmt.Sprintf("echo first line; base64 /dev/urandom | head -c %d000000; echo last line", mb)
}

// Together the tasks print twice what the disk holds, sooner than the server can copy it.
func TestEndedContainersLogsLeaveRoomForTheNext(t *testing.T) {
	server := startEmbedded(t, harness.Options{DataDir: filepath.Join(smallDisk(t), "heddle"), Flags: []string{"--nodes", "1", "--node-memory-mb", "768"}})
	healthy := submit(server, "healthy", workers(1, "while head -c 1000000 /dev/zero > checkpoint; do sleep 0.1; done; exit 9"))
	before := healthy.AwaitRunning(1)
	array := submit(server, "array", workers(34, chatter(15)+"; sleep 0.5"))
	array.AwaitExit(0)
	for index := range 34 {
		array.AwaitLog("worker", index, "first line")
		must.Contain(t, server.Output("logs", "--tail", "1", array.Name, fmt.Sprint("worker/", index)), "last line")
	}
	untouched(t, healthy.AwaitRunning(1), before)
}

func TestALogThatHasFilledTheDiskMakesRoom(t *testing.T) {
	for name, command := range map[string]string{
		"stdout":       chatter(300),
		"its own file": "echo first line; head -c 300000000 /dev/zero > $LAUNCHER_LOG_DIR/train.log; true",
	} {
		t.Run(name, func(t *testing.T) {
			disk := smallDisk(t)
			m := startSharedMachine(t, harness.Options{DataDir: filepath.Join(disk, "heddle"), Flags: []string{"--users-dir", filepath.Join(disk, "users")}})
			alice, bob := m.addUser(), m.addUser()
			noisy := alice.put("noisy", workers(1, command))
			noisy.AwaitExit(0)
			must.Eventually(t, "room", func() bool {
				var stat syscall.Statfs_t
				return syscall.Statfs(disk, &stat) == nil && stat.Bavail > stat.Blocks/2
			})
			must.Contain(t, bob.output("afterwards", "id -un"), bob.name)
			noisy.AwaitLog("worker", 0, "first line")
		})
	}
}
