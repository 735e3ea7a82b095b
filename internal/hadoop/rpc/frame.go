package rpc

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// maxFrameBytes is Hadoop's own limit.
	maxFrameBytes = 128 << 20

	saslCallID    = -33
	contextCallID = -3

	protobufKind  = 2
	statusSuccess = 0
	statusFatal   = 2
)

// RemoteError is an exception that the server threw.
type RemoteError struct {
	// Class is the exception's full Java name.
	Class   string
	Message string
	// Fatal means that the server closed the connection.
	Fatal bool
}

// Exception returns the class without its package or enclosing class.
func (e *RemoteError) Exception() string { return e.Class[strings.LastIndexAny(e.Class, ".$")+1:] }

func (e *RemoteError) Error() string { return e.Exception() + ": " + e.Message }

// requestFrame puts a header before the parts.
func requestFrame(callID int32, clientID []byte, parts ...[]byte) []byte {
	header := Message{}.Int(1, protobufKind).Int(2, 0).signed(3, callID).Bytes(4, clientID)
	return joinFrame(append([][]byte{header}, parts...)...)
}

// joinFrame is a length, then the parts, each with its own length.
func joinFrame(parts ...[]byte) []byte {
	frame := make([]byte, 4)
	for _, part := range parts {
		frame = protowire.AppendBytes(frame, part)
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func readFrame(r io.Reader) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxFrameBytes {
		return nil, fmt.Errorf("not Hadoop IPC: the reply starts with %q", prefix[:])
	}
	// The buffer grows with what arrives, not with what the peer announces.
	var frame bytes.Buffer
	_, err := io.CopyN(&frame, r, int64(size))
	return frame.Bytes(), err
}

// readReply returns the body of the next frame, which must answer callID.
func readReply(r io.Reader, callID int32) ([]byte, error) {
	frame, err := readFrame(r)
	if err != nil {
		return nil, err
	}
	encodedHeader, headerSize := protowire.ConsumeBytes(frame)
	header := Decode(encodedHeader)
	if headerSize < 0 || header.Err() != nil {
		return nil, errMalformed
	}
	// The status comes first, because an early failure carries no call's id.
	if status := header.Int(2); status != statusSuccess {
		return nil, &RemoteError{Class: header.Text(4), Message: header.Text(5), Fatal: status == statusFatal}
	}
	if got := int32(header.Int(1)); got != callID {
		return nil, fmt.Errorf("the server answered call %d instead of call %d", got, callID)
	}
	body, bodySize := protowire.ConsumeBytes(frame[headerSize:])
	if bodySize < 0 {
		return nil, errMalformed
	}
	return body, nil
}
