package accounts

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Do runs work with the account's rights to files, and none of root's. So the kernel decides
// what a link, a path or a mode lets the account reach, and no check of ours can be raced.
// The rights are one thread's: goroutines that work starts do not have them.
func (a Account) Do(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		own, err := threadRights()
		if err != nil {
			done <- err
			return
		}
		theirs := rights{uid: a.UID, gid: a.GID, groups: a.Groups, capabilities: own.capabilities}
		for i := range theirs.capabilities {
			theirs.capabilities[i].Effective = 0
		}
		err = errors.Join(theirs.takeIDs(), theirs.takeCapabilities())
		if err != nil {
			done <- fmt.Errorf("act as user %s: %w", a.Name, err)
			return // A thread that is still locked ends with its goroutine.
		}
		err = work()
		if own.takeCapabilities() == nil && own.takeIDs() == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

// rights are what Linux checks when a thread uses a file.
type rights struct {
	uid, gid     int
	groups       []int
	capabilities [2]unix.CapUserData
}

func capabilityHeader() *unix.CapUserHeader {
	return &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
}

func threadRights() (rights, error) {
	groups, err := unix.Getgroups()
	own := rights{uid: os.Geteuid(), gid: os.Getegid(), groups: groups}
	return own, errors.Join(err, unix.Capget(capabilityHeader(), &own.capabilities[0]))
}

// takeIDs uses package unix, since syscall.Setgroups would change every thread.
func (r rights) takeIDs() error {
	if err := errors.Join(unix.Setgroups(r.groups), unix.Setfsgid(r.gid), unix.Setfsuid(r.uid)); err != nil {
		return err
	}
	// Those two calls report no failure. Given an invalid id, they only return the present one.
	uid, _ := unix.SetfsuidRetUid(-1)
	gid, _ := unix.SetfsgidRetGid(-1)
	if uid != r.uid || gid != r.gid {
		return unix.EPERM
	}
	return nil
}

func (r rights) takeCapabilities() error { return unix.Capset(capabilityHeader(), &r.capabilities[0]) }

// missingRight names a capability that root needs to run other users' tasks and has not, or is "".
func missingRight() string {
	own, _ := threadRights() // Rights that cannot be read count as missing.
	for _, needed := range []struct {
		name string
		bit  int
	}{
		{"CAP_SETUID", unix.CAP_SETUID}, {"CAP_SETGID", unix.CAP_SETGID}, {"CAP_CHOWN", unix.CAP_CHOWN},
		{"CAP_DAC_OVERRIDE", unix.CAP_DAC_OVERRIDE}, {"CAP_FOWNER", unix.CAP_FOWNER}, {"CAP_KILL", unix.CAP_KILL},
	} {
		if own.capabilities[0].Effective&(1<<needed.bit) == 0 {
			return needed.name
		}
	}
	return ""
}
