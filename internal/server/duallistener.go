package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"time"
)

// dualListener takes TLS and plain connections on one port, and tells them apart
// by their first byte. What a plain one may ask for is the API's decision.
type dualListener struct {
	net.Listener
	config *tls.Config

	accepted chan acceptResult
	open     context.Context
	close    context.CancelFunc
}

type acceptResult struct {
	conn net.Conn
	err  error
}

func newDualListener(ctx context.Context, inner net.Listener, config *tls.Config) *dualListener {
	l := &dualListener{Listener: inner, config: config, accepted: make(chan acceptResult)}
	l.open, l.close = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		for l.open.Err() == nil {
			if conn, err := inner.Accept(); err != nil {
				l.offer(acceptResult{err: err})
			} else {
				go l.classify(conn) // A silent caller must not hold up the next.
			}
		}
	}()
	return l
}

func (l *dualListener) classify(conn net.Conn) {
	const handshakeRecord = 0x16
	patience, cancel := context.WithTimeout(l.open, headerTimeout)
	defer cancel()
	interrupt := conn.SetReadDeadline
	keep := context.AfterFunc(patience, func() { _ = interrupt(time.Now()) })
	reader := bufio.NewReaderSize(conn, 16)
	first, err := reader.Peek(1)
	if keep() && err == nil {
		conn = &peekedConn{conn, reader}
		if first[0] == handshakeRecord {
			conn = tls.Server(conn, l.config)
		}
		if l.offer(acceptResult{conn: conn}) {
			return
		}
	}
	_ = conn.Close() // Nothing has been written to it.
}

func (l *dualListener) offer(next acceptResult) bool {
	select {
	case l.accepted <- next:
		return true
	case <-l.open.Done():
		return false
	}
}

func (l *dualListener) Accept() (net.Conn, error) {
	select {
	case next := <-l.accepted:
		return next.conn, next.err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *dualListener) Close() error {
	l.close()
	return l.Listener.Close()
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *peekedConn) Read(into []byte) (int, error) { return c.reader.Read(into) }
