// Package hdfs is the little that Heddle does on HDFS: fetch a task's sources,
// publish a file, make and remove a framework's folder, and keep its outputs.
//
// It wraps colinmarc/hdfs, adding contexts, timeouts and the rule that Heddle
// deletes only what it made. Each call has connections of its own, so an [FS]
// needs no closing and is none the worse for a NameNode's restart. Only an
// [FS.Tree] keeps connections between calls.
//
//	settings.go  what Hadoop's settings make of an address
//	discover.go  how a server comes by them
//	mounts.go    which NameNode has a path
//	files.go     plain calls; owned.go has those that may delete
//	download.go  copies to the local disk
//	public.go    what YARN's public cache accepts
//	tree.go      outputs, with escape.go and pool.go
//	session.go   a client and its connections
//	striped.go   erasure-coded files
//	secure.go    Kerberos and tokens
package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"strings"
	"time"

	native "github.com/colinmarc/hdfs/v2"

	"github.com/heddle/heddle/internal/hadoop/kerberos"
	"github.com/heddle/heddle/internal/hadoop/rpc"
)

const (
	dialTimeout = 5 * time.Second
	// silenceTimeout is how long a server may leave a read or write waiting.
	silenceTimeout = time.Minute
)

// ErrUnsupported marks a path or file that no further try will read.
var ErrUnsupported = errors.New("cannot be used")

// Config names a file system and its user.
type Config struct {
	// Address is viewfs://TABLE, or host:port or a name service, with or without "hdfs://".
	// Several NameNodes are separated by commas. The default is the settings' fs.defaultFS.
	Address string
	// ConfDir holds this machine's settings. The default is HADOOP_CONF_DIR, if that holds any.
	ConfDir string
	// Settings are the server's, which this machine's may lack.
	Settings Settings
	// User defaults to HADOOP_USER_NAME, or else the user of this process.
	User string
	// Login, if set, is used in place of User. Without it, a delegation token in
	// the container's token file is.
	Login *kerberos.Login
}

// FS is one HDFS, or all that a mount table joins. It is safe for concurrent use. Its
// errors match fs.ErrNotExist, fs.ErrPermission and ErrUnsupported where that is the cause.
type FS struct {
	*namespace
	user  string
	login *kerberos.Login
}

// New checks the Config. It does not contact a NameNode. The address may also be that of
// a file system of another kind, whose paths can be resolved but not used.
func New(config Config) (*FS, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	mounts, url, err := settings.mountTable(config.Address)
	if err != nil {
		return nil, err
	}
	if config.Login != nil {
		config.User = config.Login.User()
	}
	name := cmp.Or(config.User, os.Getenv("HADOOP_USER_NAME"))
	if name == "" {
		current, err := user.Current()
		if err != nil {
			return nil, fmt.Errorf("no HDFS user is named: %w", err)
		}
		name = current.Username
	}
	return &FS{namespace: &namespace{url: url, settings: settings, mounts: mounts}, user: name, login: config.Login}, nil
}

// do runs work, which must be safe to repeat, on a new session with the volume that has a
// path. It passes on the path that the volume knows.
func (f *FS) do(ctx context.Context, name string, work func(s *session, name string) error) error {
	at, err := f.locate(name)
	if err != nil {
		return err
	}
	return f.doOn(ctx, at.volume, func(s *session) error { return work(s, at.path) })
}

// doOn is do for a known volume.
//
// A DataNode is known by an address and by a host name, and on many networks
// only one of them leads to it. Without Hadoop's settings there is no telling
// which, so the other is tried when the first cannot be dialled.
func (f *FS) doOn(ctx context.Context, v *volume, work func(*session) error) error {
	byHostname := v.byHostname.Load()
	undialled, err := f.try(ctx, v, byHostname, work)
	if err != nil && undialled {
		if _, again := f.try(ctx, v, !byHostname, work); again == nil {
			v.byHostname.Store(!byHostname)
			return nil
		}
	}
	return v.failure(ctx, err)
}

// fetch is do for work that has a result.
func fetch[T any](ctx context.Context, f *FS, name string, work func(s *session, name string) (T, error)) (result T, err error) {
	err = f.do(ctx, name, func(s *session, name string) (err error) {
		result, err = work(s, name)
		return err
	})
	return result, err
}

// explained gives the NameNode's reason, which the library leaves out of its
// errors. It also tells the two causes that callers look for, which the library
// does for opening a file but not for reading it.
func explained(err error) error {
	var class, message string
	var remote native.Error
	if errors.As(err, &remote) {
		class = remote.Exception()
		message = remote.Message()
	} else if remote, ok := errors.AsType[*rpc.RemoteError](err); ok {
		class = remote.Class
		message = remote.Message
	}
	reason, _, _ := strings.Cut(message, "\n")
	switch class {
	case "org.apache.hadoop.security.AccessControlException":
		return fmt.Errorf("%w: %s", fs.ErrPermission, strings.TrimPrefix(reason, "Permission denied: "))
	case "java.io.FileNotFoundException":
		return fmt.Errorf("%w: %s", fs.ErrNotExist, reason)
	}
	if reason == "" || strings.Contains(err.Error(), reason) {
		return err
	}
	return fmt.Errorf("%w: %s", err, reason)
}

func (f *FS) try(ctx context.Context, v *volume, byHostname bool, work func(*session) error) (undialled bool, err error) {
	s, err := f.connect(ctx, v, byHostname)
	if err != nil {
		return false, err
	}
	defer s.close()
	defer context.AfterFunc(ctx, s.cut)()
	err = work(s)
	return s.undialled.Load(), err
}

// failure names the volume in an error.
func (v *volume) failure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("HDFS at %s: %w", v, cmp.Or(ctx.Err(), explained(err)))
}

// dial returns a connection that ends with the context or after a long silence.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return timeoutConn{Conn: conn, release: context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

type timeoutConn struct {
	net.Conn
	release func() bool
}

func (c timeoutConn) Read(buffer []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(silenceTimeout)) // A closed connection fails below.
	return c.Conn.Read(buffer)
}

func (c timeoutConn) Write(data []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(silenceTimeout)) // A closed connection fails below.
	return c.Conn.Write(data)
}

func (c timeoutConn) Close() error {
	c.release()
	return c.Conn.Close()
}
