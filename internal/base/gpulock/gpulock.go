// Package gpulock has locks that all of a machine's users share, and that tell who
// holds them.
//
// A lock is a name in Linux's abstract socket namespace, held by binding it. The kernel
// frees the name when the last process that has the socket ends. A lock file would need
// a folder that every user may write, and its owner, a cleaner of /tmp or a service's
// private /tmp would each let two processes lock different files of one name.
//
// The holder binds a second name, its label, which others find in /proc/net/unix:
//
//	@heddle/task/GPU-6f1e…
//	@heddle/task/GPU-6f1e…/CLUSTER/UID/PID
package gpulock

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/heddle/heddle/internal/base/lazy"
)

// ErrHeld means that another process has the lock.
var ErrHeld = errors.New("the lock is held")

// Name names a lock. All releases on a machine must agree on the names.
type Name string

// Device identifies a real GPU.
type Device string

// A socket's name has 107 bytes, which must hold a label too.
var wellFormedUUID = lazy.Regexp(`^[\w-]{1,48}$`)

// DeviceOf takes a GPU's index and UUID as nvidia-smi prints them. Where that cannot
// read a UUID it prints a text in brackets, such as [N/A], and the index has to do.
func DeviceOf(index int, uuid string) Device {
	if !wellFormedUUID().MatchString(uuid) {
		return Device("index-" + strconv.Itoa(index))
	}
	return Device(uuid)
}

const taskPrefix = "@heddle/task/"

// TaskLock is held by the container whose task has the device.
func (d Device) TaskLock() Name { return taskPrefix + Name(d) }

// LeaseLock is held by the server that has chosen the device for a task.
func (d Device) LeaseLock() Name { return Name("@heddle/lease/" + d) }

// NodeLock is held by the container that has a node's GPU, which need not be real.
func NodeLock(node string, index int) Name {
	return Name(fmt.Sprintf("@heddle/node/%s-%d", digest(node), index))
}

// Cluster tells those who share one ledger of leases from all others.
type Cluster string

// ClusterOf derives a Cluster from what identifies it, and reveals none of that.
func ClusterOf(identity ...string) Cluster { return Cluster(digest(strings.Join(identity, "\x00"))) }

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// Lock is a held lock.
type Lock struct {
	name  Name
	files []*os.File
}

// TryLock takes a lock for a cluster, or returns ErrHeld.
func (n Name) TryLock(cluster Cluster) (*Lock, error) {
	lock := &Lock{name: n}
	for _, name := range []string{string(n), fmt.Sprintf("%s/%s/%d/%d", n, cluster, os.Getuid(), os.Getpid())} {
		file, err := bind(name)
		if err != nil {
			lock.Release()
			return nil, err
		}
		lock.files = append(lock.files, file)
	}
	return lock, nil
}

func bind(name string) (*os.File, error) {
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, ErrHeld
	}
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return socket.File()
}

// IsTaskLock reports whether the lock is a real GPU's TaskLock.
func (l *Lock) IsTaskLock() bool { return strings.HasPrefix(string(l.name), taskPrefix) }

// Files are what another process needs in order to share the lock.
func (l *Lock) Files() []*os.File { return l.files }

// Release gives up this process's share in the lock.
func (l *Lock) Release() {
	for _, file := range l.files {
		file.Close()
	}
	l.files = nil
}

// Held reports whether any process has the lock. A lock that cannot be checked counts
// as held.
func (n Name) Held() bool {
	probe, err := net.Dial("unixgram", string(n))
	if err != nil {
		return !errors.Is(err, syscall.ECONNREFUSED)
	}
	probe.Close()
	return true
}

// Holder is what a lock's label says. It is zero if there is none, as for an instant
// after the lock is taken.
type Holder struct {
	Cluster Cluster
	UID     int
	PID     int
}

// User names the holder's Unix user, or is empty for the zero Holder.
func (h Holder) User() string {
	if h == (Holder{}) {
		return ""
	}
	uid := strconv.Itoa(h.UID)
	account, err := user.LookupId(uid)
	if err != nil {
		return uid
	}
	return account.Username
}

var label = lazy.Regexp(`(?m) (@heddle/\w+/[\w-]+)/(\w+)/(\d{1,10})/(\d{1,9})$`)

// Holders returns the holders of those of the locks that are held.
func Holders(names ...Name) map[Name]Holder {
	holders := map[Name]Holder{}
	for _, name := range names {
		if name.Held() {
			holders[name] = Holder{}
		}
	}
	if len(holders) == 0 {
		return holders
	}
	sockets, _ := os.ReadFile("/proc/net/unix") // Without it the holders have no names.
	for _, parts := range label().FindAllStringSubmatch(string(sockets), -1) {
		name := Name(parts[1])
		if _, held := holders[name]; held {
			uid, _ := strconv.Atoi(parts[3]) // The pattern allows only digits.
			pid, _ := strconv.Atoi(parts[4])
			holders[name] = Holder{Cluster: Cluster(parts[2]), UID: uid, PID: pid}
		}
	}
	return holders
}
