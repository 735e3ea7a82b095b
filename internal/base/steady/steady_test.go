package steady

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/bubble"
	"github.com/heddle/heddle/test/support/must"
)

func TestAWriteLastsAsLongAsItsPeerTakesSomething(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		const taken = 10
		go func() {
			for range taken {
				time.Sleep(Patience - time.Second) // The clock is the bubble's.
				_, _ = far.Read(make([]byte, 1))
			}
		}()
		written, err := (&conn{Conn: near}).Write(make([]byte, 2*taken))
		must.Equal(t, "what was written", written, taken)
		must.Match(t, "the write", err, os.ErrDeadlineExceeded)
		_, err = far.Read(make([]byte, 1))
		must.Match(t, "the peer's next read", err, io.EOF)
	})
}

func TestTheUsersOwnDeadlineHolds(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		c, deadline := &conn{Conn: near}, time.Now().Add(time.Second)
		must.Succeed(t, c.SetDeadline(deadline))
		_, err := c.Write([]byte("x"))
		must.Match(t, "the write", err, os.ErrDeadlineExceeded)
		must.Equal(t, "its end on the bubble's clock", time.Now(), deadline)
	})
}
