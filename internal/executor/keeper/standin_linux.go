package keeper

import (
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/base/pace"
)

// standIn makes the executor do the work of a keeper that was killed, so that the commands,
// which are now its own children, go on. It returns the connection to that stand-in.
//
// That is nil unless the executor knows where every command stands, and a guard is there to
// kill them should the executor die too.
func (k *Keeper) standIn(running map[int]*Process) *net.UnixConn {
	if !k.calling.TryLock() {
		return nil // The keeper may or may not have started what was last asked for.
	}
	defer k.calling.Unlock()
	if pace.Closed(k.Empty()) || !k.guard.Load().watches() {
		return nil
	}
	commands, standbys := map[int]bool{}, k.waitingStandbys()
	for pid, p := range running {
		if standbys[pid] && !isChild(pid) {
			delete(standbys, pid)
			delete(running, pid)
			k.forgetStandby(pid)
			p.end(killedCode)
			continue
		}
		if !p.guarded && !standbys[pid] || !isChild(pid) {
			return nil // It has died with the keeper, or the keeper took its status along.
		}
		commands[pid] = true
	}
	near, far, err := socketPair()
	if err != nil {
		return nil
	}
	served, err := connect(far)
	if err != nil {
		near.Close()
		return nil
	}
	k.switchTo(near)
	k.helpers.Go(func() {
		defer served.Close()
		runtime.LockOSThread() // A child's death signal is tied to the thread that forked it.
		defer runtime.UnlockOSThread()
		closeInheritedOnExec()
		s := server{conn: served, commands: commands, standbys: standbys}
		s.serve()
		closeAll(s.gpuLocks)
	})
	return near
}

func isChild(pid int) bool {
	return unix.Waitid(unix.P_PID, pid, &unix.Siginfo{}, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil
}

// switchTo sends later requests to a stand-in.
func (k *Keeper) switchTo(conn *net.UnixConn) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.conn = conn
	k.pid = os.Getpid()
	if k.closing {
		conn.Close()
	}
}
