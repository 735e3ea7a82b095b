package benchkit

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// isolatedVariable tells the benchmark that it has its namespaces.
const isolatedVariable = "HEDDLE_BENCH_ISOLATED"

// IsIsolated reports whether RerunIsolated has started this process, which must then call SetUpNamespace.
func IsIsolated() bool { return os.Getenv(isolatedVariable) != "" }

// RerunIsolated runs this program again where loopback is the only interface.
func RerunIsolated(ctx context.Context) error {
	child := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	child.Env = append(os.Environ(), isolatedVariable+"=1")
	child.Stdout = os.Stdout
	child.Stderr = os.Stderr
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS, Pdeathsig: syscall.SIGTERM}
	if os.Geteuid() != 0 {
		child.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := child.Start(); err != nil {
		return fmt.Errorf("make a network namespace: %w; run as root, or pass -unisolated on a network that you trust", err)
	}
	return child.Wait()
}

// SetUpNamespace brings loopback up, and gives the machine a name that leads there.
func SetUpNamespace() error {
	if !HasOnlyLoopback() {
		return fmt.Errorf("%s is set outside the benchmark's own namespace", isolatedVariable)
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback); err != nil {
		return fmt.Errorf("bring loopback up: %w", err)
	}
	return unix.Sethostname([]byte("localhost"))
}

// HasOnlyLoopback reports whether no other interface is up.
func HasOnlyLoopback() bool {
	interfaces, err := net.Interfaces()
	return err == nil && !slices.ContainsFunc(interfaces, func(i net.Interface) bool {
		return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0
	})
}
