// Package rpc is a client for version 9 of Hadoop's IPC. It authenticates
// with a token or with Kerberos, at all three levels of hadoop.rpc.protection. It
// knows no particular protocol: callers build requests with [Message] and read
// replies with [Fields], or bring a client of their own through [Conn.Tunnel].
//
// A [Conn] makes one call at a time and does not redial. Whether a lost call may
// be repeated depends on the call, so that is left to the caller.
package rpc

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
)

// preamble is the magic, the IPC version, the service class and "SASL follows".
const preamble = "hrpc\x09\x00\xdf"

// simplePreamble asks for no authentication.
const simplePreamble = "hrpc\x09\x00\x00"

// protocolVersion is the same for all of YARN's protocols.
const protocolVersion = 1

// Conn is an authenticated connection. Only Close may be called concurrently.
type Conn struct {
	socket net.Conn
	// stream is the socket, or the SASL layer on top of it.
	stream   io.ReadWriter
	protocol string
	clientID [16]byte
	nextCall int32
}

// Dial connects to a server and proves the identity. The protocol is
// the name of a Java interface. A server that refuses gives a [*RemoteError].
func Dial(ctx context.Context, address, protocol string, identity Identity) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return Open(ctx, socket, protocol, identity)
}

// Open is Dial for a socket that is connected already. It closes that if it fails.
func Open(ctx context.Context, socket net.Conn, protocol string, identity Identity) (*Conn, error) {
	return begin(ctx, socket, protocol, func(c *Conn) error { return c.open(identity) })
}

// OpenSimple is Open for a server without security, which takes the user's name on trust.
func OpenSimple(ctx context.Context, socket net.Conn, protocol, user string) (*Conn, error) {
	return begin(ctx, socket, protocol, func(c *Conn) error {
		if _, err := io.WriteString(c.stream, simplePreamble); err != nil {
			return err
		}
		return c.introduce(user)
	})
}

func begin(ctx context.Context, socket net.Conn, protocol string, greet func(*Conn) error) (*Conn, error) {
	c := &Conn{socket: socket, protocol: protocol, stream: struct {
		io.Reader
		io.Writer
	}{bufio.NewReader(socket), socket}}
	rand.Read(c.clientID[:])
	if err := c.within(ctx, func() error { return greet(c) }); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) open(identity Identity) error {
	if _, err := io.WriteString(c.stream, preamble); err != nil {
		return err
	}
	stream, err := authenticate(c.stream, identity)
	if err != nil {
		return fmt.Errorf("authenticate: %w", err)
	}
	c.stream = stream
	return c.introduce(identity.actAs)
}

func (c *Conn) introduce(name string) error {
	// The proof names the user. Another name means a proxy, which is fatal with a token.
	var user Message
	if name != "" {
		user = user.Text(1, name)
	}
	_, err := c.stream.Write(requestFrame(contextCallID, c.clientID[:], Message{}.Bytes(2, user).Text(3, c.protocol)))
	return err
}

// Call sends a request and waits for its reply. After any error but a
// [*RemoteError] that is not fatal, the connection is closed.
func (c *Conn) Call(ctx context.Context, method string, request Message) (Fields, error) {
	id := c.nextCall
	c.nextCall = (id + 1) & math.MaxInt32
	header := Message{}.Text(1, method).Text(2, c.protocol).Int(3, protocolVersion)
	var body []byte
	err := c.within(ctx, func() (err error) {
		_, err = c.stream.Write(requestFrame(id, c.clientID[:], header, request))
		if err == nil {
			body, err = readReply(c.stream, id)
		}
		return err
	})
	if remote, ok := errors.AsType[*RemoteError](err); err != nil && (!ok || remote.Fatal) {
		_ = c.Close()
	}
	return Decode(body), err
}

// within ends the connection if the context ends while work is under way.
func (c *Conn) within(ctx context.Context, work func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	err := work()
	if !stop() && err != nil {
		return ctx.Err()
	}
	return err
}

// Close drops the connection.
func (c *Conn) Close() error { return c.socket.Close() }
