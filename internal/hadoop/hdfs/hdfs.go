// Package hdfs is the little that Heddle does on HDFS: fetch a task's sources,
// publish a file, make and remove a framework's folder, and keep its outputs.
//
// It wraps colinmarc/hdfs, adding contexts, timeouts and the rule that Heddle
// deletes only what it made. Each call has connections of its own, so an [FS]
// needs no closing and is none the worse for a NameNode's restart. Only an
// [FS.Tree] keeps connections between calls.
package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/user"
	"strings"
	"sync/atomic"
	"time"

	native "github.com/colinmarc/hdfs/v2"
	nativeconf "github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/hadoop/kerberos"
)

const (
	defaultPort = "8020"
	dialTimeout = 5 * time.Second
	// silenceTimeout is how long a server may leave a read or write waiting.
	silenceTimeout = time.Minute
)

// Config names a file system and its user.
type Config struct {
	// Address is host:port or a name service, with or without "hdfs://". Several
	// NameNodes are separated by commas. The default is the settings' fs.defaultFS.
	Address string
	// ConfDir holds Hadoop's settings. The default is HADOOP_CONF_DIR, if that
	// holds any. Only a name service or an empty Address needs them.
	ConfDir string
	// User defaults to HADOOP_USER_NAME, or else the user of this process.
	User string
	// Login, if set, is used in place of User. Without it, a delegation token in
	// the container's token file is.
	Login *kerberos.Login
}

// FS is one HDFS. It is safe for concurrent use. Its errors match fs.ErrNotExist
// and fs.ErrPermission where that is the cause.
type FS struct {
	options native.ClientOptions
	login   *kerberos.Login
	// principal is the NameNodes' own. service is empty unless the settings fix
	// the name that tokens are filed under.
	principal, service string
	// byHostname is how DataNodes were last reached.
	byHostname atomic.Bool
}

// New checks the Config. It does not contact the NameNode.
func New(config Config) (*FS, error) {
	site, err := loadConf(config.ConfDir)
	if err != nil {
		return nil, err
	}
	options := native.ClientOptionsFromConf(site)
	options.KerberosClient = nil // See dialNameNode.
	address := cmp.Or(config.Address, site["fs.defaultFS"], site["fs.default.name"])
	options.Addresses, err = nameNodes(address, site)
	if err != nil {
		return nil, err
	}
	if config.Login != nil {
		config.User = config.Login.User()
	}
	options.User = cmp.Or(config.User, os.Getenv("HADOOP_USER_NAME"))
	if options.User == "" {
		current, err := user.Current()
		if err != nil {
			return nil, fmt.Errorf("no HDFS user is named: %w", err)
		}
		options.User = current.Username
	}
	f := &FS{options: options, login: config.Login, principal: site[principalKey], service: fixedTokenService(address, options.Addresses, site)}
	f.byHostname.Store(options.UseDatanodeHostname)
	return f, nil
}

func loadConf(dir string) (nativeconf.HadoopConf, error) {
	source := cmp.Or(dir, os.Getenv(conf.DirVariable))
	if source == "" {
		return nil, nil
	}
	site, err := conf.Load(source)
	// YARN sets the variable in every container, whether or not the folder exists.
	if dir == "" && errors.Is(err, conf.ErrNoFiles) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return site.All(), nil
}

func nameNodes(address string, site nativeconf.HadoopConf) ([]string, error) {
	var all []string
	for part := range strings.SplitSeq(address, ",") {
		part = strings.TrimSpace(part)
		if !strings.Contains(part, "://") {
			part = "hdfs://" + part
		}
		u, err := url.Parse(part)
		if err != nil || u.Scheme != "hdfs" || u.Hostname() == "" {
			return nil, fmt.Errorf("HDFS address %q is not like hdfs://namenode:8020 or hdfs://nameservice", address)
		}
		service := site.NamenodesForNameservice(u.Host)
		if len(service) == 0 {
			service = []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort))}
		}
		all = append(all, service...)
	}
	return all, nil
}

// do runs work, which must be safe to repeat, on a new client.
//
// A DataNode is known by an address and by a host name, and on many networks
// only one of them leads to it. Without Hadoop's settings there is no telling
// which, so the other is tried when the first cannot be dialled.
func (f *FS) do(ctx context.Context, work func(*native.Client) error) error {
	byHostname := f.byHostname.Load()
	undialled, err := f.try(ctx, byHostname, work)
	if err != nil && undialled {
		if _, again := f.try(ctx, !byHostname, work); again == nil {
			f.byHostname.Store(!byHostname)
			return nil
		}
	}
	return f.failure(ctx, err)
}

// fetch is do for work that has a result.
func fetch[T any](ctx context.Context, f *FS, work func(*native.Client) (T, error)) (result T, err error) {
	err = f.do(ctx, func(client *native.Client) (err error) {
		result, err = work(client)
		return err
	})
	return result, err
}

// explained gives the NameNode's reason, which the library leaves out of its
// errors. It also tells the two causes that callers look for, which the library
// does for opening a file but not for reading it.
func explained(err error) error {
	var remote native.Error
	if !errors.As(err, &remote) {
		return err
	}
	reason, _, _ := strings.Cut(remote.Message(), "\n")
	switch remote.Exception() {
	case "org.apache.hadoop.security.AccessControlException":
		return fmt.Errorf("%w: %s", fs.ErrPermission, strings.TrimPrefix(reason, "Permission denied: "))
	case "java.io.FileNotFoundException":
		return fmt.Errorf("%w: %s", fs.ErrNotExist, reason)
	}
	return fmt.Errorf("%w: %s", err, reason)
}

func (f *FS) try(ctx context.Context, byHostname bool, work func(*native.Client) error) (undialled bool, err error) {
	s, err := f.connect(ctx, byHostname)
	if err != nil {
		return false, err
	}
	defer s.close()
	defer context.AfterFunc(ctx, s.cut)()
	err = work(s.client)
	return s.undialled.Load(), err
}

// failure names the file system in an error.
func (f *FS) failure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("HDFS at %s: %w", strings.Join(f.options.Addresses, ","), cmp.Or(ctx.Err(), explained(err)))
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
