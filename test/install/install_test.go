//go:build dist

// Package install tests the two ways of installing Heddle. `make test-dist` runs it.
package install

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
	"github.com/heddle/heddle/test/support/shell"
)

const nobody = 65534

// clone returns a folder that all may enter, with the repository's last commit in src.
func clone(t *testing.T) string {
	repository := must.Get(shareddata.RepositoryRoot())(t)
	dir := must.Get(os.MkdirTemp("", "heddle-install-"))(t)
	t.Cleanup(func() { must.Succeed(t, os.RemoveAll(dir)) })
	must.Succeed(t, os.Chmod(dir, 0o755))
	bash(t, dir, `git clone --quiet "$1" src`, repository)
	return dir
}

func bash(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	command := exec.Command("bash", append([]string{"-ec", script, "bash"}, args...)...)
	command.Dir = dir
	return shell.Output(t, command)
}

// runAsUser deletes the checkout, and runs a job from a new home as a user who is not root.
func runAsUser(t *testing.T, dir, binary string, args ...string) string {
	home := filepath.Join(dir, "home")
	must.Succeed(t, os.RemoveAll(filepath.Join(dir, "src")))
	must.Succeed(t, os.Mkdir(home, 0o700))
	command := exec.Command(binary, append([]string{"run"}, args...)...)
	command.Dir = home
	command.Env = []string{"HOME=" + home, "PATH=/usr/bin:/bin"}
	if os.Getuid() == 0 {
		must.Succeed(t, os.Chown(home, nobody, nobody))
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	defer func() {
		lock, _ := os.ReadFile(filepath.Join(home, ".local/state/heddle/lock"))
		if server, err := strconv.Atoi(strings.TrimSpace(string(lock))); err == nil {
			harness.AwaitGone(t, server)
		}
	}()
	return shell.Output(t, command)
}

func TestFromTheArchive(t *testing.T) {
	dir := clone(t)
	bash(t, dir, `make -C src dist VERSION=9.8.7 PLATFORMS=linux/$1; cp src/dist/* .; sha256sum --check SHA256SUMS; tar xf *.tar.gz`, runtime.GOARCH)
	unpacked := filepath.Join(dir, "heddle-9.8.7-linux-"+runtime.GOARCH)
	bash(t, unpacked, "ls README.md CHANGELOG.md heddle.service configs/hadoop.yaml")
	must.Contain(t, bash(t, unpacked, "./heddle version"), "heddle 9.8.7 ")
	binary := must.Get(elf.Open(filepath.Join(unpacked, "heddle")))(t)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}
	must.Contain(t, runAsUser(t, dir, filepath.Join(unpacked, "heddle"), filepath.Join(unpacked, "examples/hello.yaml")), "hello from worker 1")
}

func TestFromAClone(t *testing.T) {
	dir := clone(t)
	bash(t, dir, `umask 022; cd src; GOBIN=$1/bin go install ./cmd/heddle`, dir)
	got := runAsUser(t, dir, filepath.Join(dir, "bin/heddle"), "--node-gpus=1", "--gpus=1", "--", `[ $(id -u) != 0 ] && echo "$PWD has GPU $CUDA_VISIBLE_DEVICES"`)
	must.Contain(t, got, filepath.Join(dir, "home")+" has GPU 0")
}

func TestABuildNamesItsCommit(t *testing.T) {
	src := filepath.Join(clone(t), "src")
	commit := strings.TrimSpace(bash(t, src, `git tag | xargs -r git tag --delete >/dev/null; git rev-parse --short=7 HEAD`))
	// The flag is Go's default, which this machine's GOFLAGS may have changed.
	for _, build := range []string{"make build", "go build -buildvcs=auto -o bin/heddle ./cmd/heddle"} {
		version := func(edit string) string { return bash(t, src, edit+"; "+build+" >/dev/null; bin/heddle version") }
		if clean := version("git checkout --quiet ."); !strings.Contains(clean, commit) || strings.Contains(clean, "dirty") {
			t.Errorf("%s of %s gives %q", build, commit, clean)
		}
		must.Contain(t, version("echo >>README.md"), commit, "dirty")
	}
}

func TestTheCommandBuildsForMacOS(t *testing.T) {
	bash(t, "../..", `CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -trimpath -o "$1/heddle" ./cmd/heddle`, t.TempDir())
}
