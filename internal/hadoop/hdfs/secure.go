package hdfs

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	native "github.com/colinmarc/hdfs/v2"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/rpc"
)

const (
	clientProtocol = "org.apache.hadoop.hdfs.protocol.ClientProtocol"
	principalKey   = "dfs.namenode.kerberos.principal"
)

// As returns the file system as another user sees it. Under Kerberos, Hadoop's
// settings must let the login be that user's proxy.
func (f *FS) As(user string) *FS {
	other := &FS{options: f.options, login: f.login, principal: f.principal, service: f.service}
	other.options.User = user
	other.byHostname.Store(f.byHostname.Load())
	return other
}

// IssueToken gets a delegation token for the FS's user. It needs a Kerberos login.
func (f *FS) IssueToken(ctx context.Context, renewer string) (credentials.Token, error) {
	return fetch(ctx, f, func(client *native.Client) (credentials.Token, error) {
		issued, err := client.GetDelegationToken(renewer)
		if err != nil {
			return credentials.Token{}, err
		}
		return credentials.Token{Identifier: issued.Identifier, Password: issued.Password, Kind: issued.Kind, Service: f.tokenService(ctx)}, nil
	})
}

// RenewToken returns the token's new expiry. The FS's user must be its renewer.
func (f *FS) RenewToken(ctx context.Context, token credentials.Token) (time.Time, error) {
	return fetch(ctx, f, func(client *native.Client) (time.Time, error) {
		return client.RenewDelegationToken(&native.Token{Identifier: token.Identifier, Password: token.Password, Kind: token.Kind, Service: token.Service})
	})
}

// tokenService is the name under which Java clients look for the token.
func (f *FS) tokenService(ctx context.Context) string {
	if f.service != "" {
		return f.service
	}
	host, port, _ := net.SplitHostPort(f.options.Addresses[0])
	if addresses, err := net.DefaultResolver.LookupIP(ctx, "ip4", host); err == nil {
		host = addresses[0].String()
	}
	return net.JoinHostPort(host, port)
}

// fixedTokenService is empty where the service is the NameNode's IP address.
func fixedTokenService(address string, nameNodes []string, site map[string]string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(address, "hdfs://"), "/")
	switch {
	case site["dfs.ha.namenodes."+name] != "":
		return "ha-hdfs:" + name
	case strings.EqualFold(site["hadoop.security.token.service.use_ip"], "false"):
		return strings.ToLower(nameNodes[0])
	}
	return ""
}

// dialNameNode does the authenticating itself. colinmarc/hdfs cannot act by proxy,
// takes a token only on an unprotected connection, and never protects requests.
func (f *FS) dialNameNode(ctx context.Context, network, address string) (net.Conn, error) {
	identity, secured, err := f.identity(ctx, address)
	if err != nil {
		return nil, err
	}
	socket, err := dial(ctx, network, address)
	if err != nil || !secured {
		return socket, err
	}
	conn, err := rpc.Open(ctx, socket, clientProtocol, identity)
	if err != nil {
		return nil, err
	}
	if f.byProxy() {
		// The NameNode refuses a proxy only at the first call, with an error that the
		// library cannot read. So make a call here.
		if _, err := conn.Call(ctx, "getServerDefaults", nil); err != nil {
			_ = conn.Close() // The refusal may have closed it already.
			return nil, err
		}
	}
	return conn.Tunnel(), nil
}

func (f *FS) byProxy() bool { return f.login != nil && f.options.User != f.login.User() }

func (f *FS) identity(ctx context.Context, address string) (identity rpc.Identity, secured bool, err error) {
	if f.login == nil {
		token, ok := credentials.ContainerToken(credentials.KindHDFS)
		return rpc.WithToken(token.Identifier, token.Password), ok, nil
	}
	if f.principal == "" {
		return identity, false, errors.New(principalKey + " is not set: give the folder of Hadoop's settings")
	}
	host, _, _ := net.SplitHostPort(address)
	session, err := f.login.Open(f.login.ServiceName(ctx, f.principal, host))
	if f.byProxy() {
		return rpc.WithKerberos(session, f.options.User), true, err
	}
	return rpc.WithKerberos(session, ""), true, err
}
