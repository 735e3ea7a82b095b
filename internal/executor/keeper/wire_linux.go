package keeper

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// socketFD is the keeper's end of its connection to the executor.
const socketFD = 3

// maxFiles is how many files a request may carry.
const maxFiles = 8

// request is what the executor asks. With no Args, it asks the keeper to hold
// the attached files until it exits; otherwise they are stdout and stderr.
//
// The texts are bytes because JSON would replace what is not UTF-8 in a string.
type request struct {
	Path  []byte   `json:"path,omitempty"`
	Dir   []byte   `json:"dir,omitempty"`
	Args  [][]byte `json:"args,omitempty"`
	Env   [][]byte `json:"env,omitempty"`
	Umask *int     `json:"umask,omitempty"`
	// Mark is for the command's processes, if a guard watches them.
	Mark mark `json:"mark,omitempty"`
	// Standby starts a process that counts for nothing until a request to Promote its pid.
	Standby bool `json:"standby,omitempty"`
	Promote int  `json:"promote,omitempty"`
	// Remove is a folder to remove at the end.
	Remove []byte `json:"remove,omitempty"`
	// Lock says that the files are a GPU's lock, which is held only until a request to Unlock.
	Lock   bool `json:"lock,omitempty"`
	Unlock bool `json:"unlock,omitempty"`
	// Inherit says that commands get the lock too.
	Inherit bool `json:"inherit,omitempty"`
}

type eventKind int

const (
	// started answers a request with a PID or an Errno.
	started eventKind = iota
	// exited gives the Code of a process that the keeper started.
	exited
	// emptied says that the keeper has no descendant left but standbys.
	emptied
	// promoted answers a request to Promote.
	promoted
)

// event is what the keeper tells the executor.
type event struct {
	Kind  eventKind     `json:"kind"`
	PID   int           `json:"pid,omitempty"`
	Code  int           `json:"code,omitempty"`
	Errno syscall.Errno `json:"errno,omitempty"`
	// Signaled says that Code is of a signal, and not a status that looks like one.
	Signaled bool `json:"signaled,omitempty"`
	Standby  bool `json:"standby,omitempty"`
	// Guarded says that the started process has a mark, and outlives the keeper.
	Guarded bool `json:"guarded,omitempty"`
}

// send writes a length, which carries the files, and then the message.
func send(conn *net.UnixConn, message any, files ...*os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, file := range files {
			fds[i] = int(file.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	if _, _, err := conn.WriteMsgUnix(binary.BigEndian.AppendUint32(nil, uint32(len(body))), rights, nil); err != nil {
		return err
	}
	_, err = conn.Write(body)
	return err
}

// receive reverses send. The descriptors that it returns are close-on-exec.
func receive(conn *net.UnixConn, message any) ([]int, error) {
	var length [4]byte
	rights := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, rightsLength, _, _, err := conn.ReadMsgUnix(length[:], rights)
	if err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(conn, length[n:]); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(length[:]))
	if _, err := io.ReadFull(conn, body); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(body, message); err != nil {
		return nil, err
	}
	attached, err := unix.ParseSocketControlMessage(rights[:rightsLength])
	if len(attached) == 0 {
		return nil, err
	}
	return unix.ParseUnixRights(&attached[0])
}

// socketPair returns the executor's end of a new connection, and the keeper's.
func socketPair() (*net.UnixConn, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	far := os.NewFile(uintptr(pair[1]), "the executor's socket")
	near, err := connect(os.NewFile(uintptr(pair[0]), "the keeper's socket"))
	if err != nil {
		far.Close()
		return nil, nil, err
	}
	return near, far, nil
}

// connect takes over one end of a socket pair.
func connect(socket *os.File) (*net.UnixConn, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	local, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, fmt.Errorf("%s is not a Unix socket", socket.Name())
	}
	return local, nil
}

func convert[To, From string | []byte](texts []From) []To {
	converted := make([]To, len(texts))
	for i, text := range texts {
		converted[i] = To(text)
	}
	return converted
}
