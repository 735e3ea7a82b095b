package standby

import (
	"net"
	"strings"

	"golang.org/x/sys/unix"
)

// The bounds of a message, as in heddle_process.py.
const (
	longestMessage  = 1 << 20
	mostDescriptors = 64
)

// line is a connection to a Python. A message is a word and a text, and may carry descriptors.
type line struct{ *net.UnixConn }

type message struct {
	// word is empty once the other side has hung up.
	word, text string
	fds        []int
}

func (m message) closeFiles() {
	for _, fd := range m.fds {
		unix.Close(fd)
	}
}

// send ignores errors: the other side has gone then, which receive tells.
func (l line) send(word, text string, fds ...int) {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, _ = l.WriteMsgUnix([]byte(word+" "+text), rights, nil)
}

func (l line) receive() message {
	size := l.nextSize()
	if size <= 0 || size > longestMessage {
		return message{}
	}
	body, rights := make([]byte, size), make([]byte, unix.CmsgSpace(4*mostDescriptors))
	n, rightsSize, _, _, err := l.ReadMsgUnix(body, rights)
	if err != nil {
		return message{}
	}
	var m message
	m.word, m.text, _ = strings.Cut(string(body[:n]), " ")
	if attached, _ := unix.ParseSocketControlMessage(rights[:rightsSize]); len(attached) > 0 {
		m.fds, _ = unix.ParseUnixRights(&attached[0]) // A standby refuses a place whose files are missing.
	}
	return m
}

// nextSize waits for a message, so that no buffer is held meanwhile.
func (l line) nextSize() (size int) {
	raw, err := l.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Read(func(fd uintptr) bool { // On an error the size stays below 1.
		size, _, err = unix.Recvfrom(int(fd), nil, unix.MSG_PEEK|unix.MSG_TRUNC)
		return err != unix.EAGAIN //nolint:errorlint // It is a bare errno.
	})
	return size
}

// peer is the kernel's word of who has connected.
func (l line) peer() (credentials *unix.Ucred) {
	if raw, err := l.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { credentials, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	}
	return credentials
}
