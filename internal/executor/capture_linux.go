package executor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/secrets"
)

const (
	chunkBytes = 64 << 10
	// A pipe grows only when it proves busy, since Linux rations large ones per user.
	busyPipeBytes = 1 << 20
	// gatherTime lets output collect between reads. A reader that waited on the
	// pipe would have to be woken by each write, at the writer's expense.
	gatherTime = 2 * time.Millisecond
)

// capture is a pipe whose content is masked and goes to a sink, and whose last bytes are kept.
//
// It never waits for end of file, since any stray process may hold the pipe open. It reads
// outside Go's poller, which would wake for every write.
type capture struct {
	// input is the end to give to processes.
	input *os.File
	pipe  int
	// closing is an event descriptor that ends the pump, and pumping its goroutine.
	closing int
	pumping sync.WaitGroup
	// onData, unless nil, is called after each read.
	onData func()
	log    logrus.FieldLogger

	mu       sync.Mutex
	masked   *secrets.Stream
	sink     io.Writer
	failing  bool
	chunk    []byte
	last     []byte
	keepLast int
}

func newCapture(sink io.Writer, mask *secrets.Mask, keepLast int, onData func(), log logrus.FieldLogger) (*capture, error) {
	closing, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create an event descriptor: %w", err)
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		unix.Close(closing)
		return nil, fmt.Errorf("create a pipe: %w", err)
	}
	c := &capture{
		input: os.NewFile(uintptr(ends[1]), "pipe"), pipe: ends[0], closing: closing,
		masked: mask.Stream(), sink: sink, keepLast: keepLast, onData: onData, log: log,
	}
	if err := unix.SetNonblock(c.pipe, true); err != nil {
		c.close()
		return nil, err
	}
	c.pumping.Go(c.pump)
	return c, nil
}

func (c *capture) pump() {
	capacity, _ := unix.FcntlInt(uintptr(c.pipe), unix.F_GETPIPE_SZ, 0)
	grown := false
	fds := []unix.PollFd{{Fd: int32(c.pipe), Events: unix.POLLIN}, {Fd: int32(c.closing), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(fds, -1); err == nil && fds[1].Revents != 0 {
			return
		}
		switch moved := c.drain(); {
		case moved < capacity/2:
			gather := unix.NsecToTimespec(int64(gatherTime))
			_, _ = unix.Ppoll(fds[1:], &gather, nil) // A sleep that closing cuts short.
		case !grown:
			grown = true
			if size, err := unix.FcntlInt(uintptr(c.pipe), unix.F_SETPIPE_SZ, busyPipeBytes); err == nil {
				capacity = size
			}
		}
	}
}

// drain moves at least what the pipe held when it was called, and returns how much it moved.
func (c *capture) drain() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.chunk == nil {
		c.chunk = make([]byte, chunkBytes)
	}
	moved := 0
	for moved < busyPipeBytes {
		n, err := unix.Read(c.pipe, c.chunk)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			break
		}
		c.record(c.masked.Next(c.chunk[:n]))
		moved += n
		if n < len(c.chunk) {
			break
		}
	}
	if moved > 0 && c.onData != nil {
		c.onData()
	}
	return moved
}

// record drops what the sink refuses: a full log disk must not stop a training run.
func (c *capture) record(data []byte) {
	if c.sink != nil && len(data) > 0 {
		_, err := c.sink.Write(data)
		if err != nil && !c.failing {
			c.log.WithError(err).Error("Output is being lost")
		}
		c.failing = err != nil
	}
	data = data[max(len(data)-c.keepLast, 0):]
	if len(c.last)+len(data) > 2*c.keepLast {
		c.last = append(c.last[:0], c.last[len(c.last)-c.keepLast:]...)
	}
	c.last = append(c.last, data...)
}

// insert adds text after all that has been written so far.
func (c *capture) insert(text string) {
	c.drain()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.record([]byte(text))
}

// annotate is insert for text that is not to push the command's own out of the tail.
func (c *capture) annotate(text string) {
	c.drain()
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = io.WriteString(c.sink, text) // The next output meets the same fault, and reports it.
}

// flush moves all that has been written so far, with any end that looked like the start of a secret.
func (c *capture) flush() {
	c.drain()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.record(c.masked.Flush())
}

// tail returns the last bytes that have been written so far, as text.
func (c *capture) tail() string {
	c.flush()
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.ToValidUTF8(string(c.last[max(len(c.last)-c.keepLast, 0):]), "?")
}

func (c *capture) close() {
	_, _ = unix.Write(c.closing, []byte{7: 1}) // Adding to a counter of zero cannot fail.
	c.pumping.Wait()
	c.flush()
	c.input.Close()
	unix.Close(c.pipe)
	unix.Close(c.closing)
}
