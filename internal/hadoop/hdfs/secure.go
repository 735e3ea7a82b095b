package hdfs

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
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
func (f *FS) As(user string) *FS { return &FS{namespace: f.namespace, user: user, login: f.login} }

// Volumes names each HDFS that the file system leads to, since each has tokens of its own.
// The first is the one with the given path, if that is on any.
func (f *FS) Volumes(first string) []string {
	var names []string
	for _, point := range append([]string{first}, slices.Sorted(maps.Keys(f.mounts.Mounts()))...) {
		if at, err := f.locate(point); err == nil && !slices.Contains(names, at.authority) {
			names = append(names, at.authority)
		}
	}
	return names
}

// CanRenew reports whether a ResourceManager with these settings can find the issuer of a
// volume's tokens. Nil settings are unknown, and taken to be the same as the FS's.
func (f *FS) CanRenew(cluster Settings, volume string) bool {
	name, _, _ := strings.Cut(volume, ":")
	return cluster == nil || f.settings[nameNodesKey+name] == "" || cluster.HasNameService(name)
}

// IssueToken gets a delegation token of one of the Volumes for the FS's user. It needs a Kerberos login.
func (f *FS) IssueToken(ctx context.Context, volume, renewer string) (token credentials.Token, err error) {
	v, err := f.volumeAt(volume)
	if err != nil {
		return token, err
	}
	err = f.doOn(ctx, v, func(s *session) error {
		issued, err := s.client.GetDelegationToken(renewer)
		if err == nil {
			token = credentials.Token{Identifier: issued.Identifier, Password: issued.Password, Kind: issued.Kind, Service: v.tokenService(ctx)}
		}
		return err
	})
	return token, err
}

// RenewToken returns the token's new expiry. The FS's user must be its renewer.
func (f *FS) RenewToken(ctx context.Context, volume string, token credentials.Token) (expiry time.Time, err error) {
	v, err := f.volumeAt(volume)
	if err != nil {
		return expiry, err
	}
	err = f.doOn(ctx, v, func(s *session) (err error) {
		expiry, err = s.client.RenewDelegationToken(&native.Token{Identifier: token.Identifier, Password: token.Password, Kind: token.Kind, Service: token.Service})
		return err
	})
	return expiry, err
}

// tokenService is the name under which Java clients look for the token.
func (v *volume) tokenService(ctx context.Context) string {
	if v.service != "" {
		return v.service
	}
	host, port, _ := net.SplitHostPort(v.options.Addresses[0])
	if addresses, err := net.DefaultResolver.LookupIP(ctx, "ip4", host); err == nil {
		host = addresses[0].String()
	}
	return net.JoinHostPort(host, port)
}

// fixedTokenService is empty where the service is the NameNode's IP address.
func (s Settings) fixedTokenService(authority string, nameNodes []string) string {
	name, _, _ := strings.Cut(authority, ":")
	switch {
	case s[nameNodesKey+name] != "":
		return "ha-hdfs:" + name
	case strings.EqualFold(s[useIPKey], "false"):
		return strings.ToLower(nameNodes[0])
	}
	return ""
}

// containerToken returns the container's token for a volume. One under another name is
// still worth a try, since a NameNode may have several.
func (v *volume) containerToken(ctx context.Context) (credentials.Token, bool) {
	tokens := credentials.ContainerTokens(credentials.KindHDFS)
	if len(tokens) == 0 {
		return credentials.Token{}, false
	}
	service := v.tokenService(ctx)
	return tokens[max(slices.IndexFunc(tokens, func(token credentials.Token) bool { return token.Service == service }), 0)], true
}

// dialNameNode does the authenticating itself. colinmarc/hdfs cannot act by proxy,
// takes a token only on an unprotected connection, and never protects requests.
func (f *FS) dialNameNode(ctx context.Context, v *volume, network, address string) (net.Conn, error) {
	identity, secured, err := f.identity(ctx, v, address)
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

func (f *FS) byProxy() bool { return f.login != nil && f.user != f.login.User() }

func (f *FS) identity(ctx context.Context, v *volume, address string) (identity rpc.Identity, secured bool, err error) {
	if f.login == nil {
		token, ok := v.containerToken(ctx)
		return rpc.WithToken(token.Identifier, token.Password), ok, nil
	}
	if f.settings[principalKey] == "" {
		return identity, false, errors.New(principalKey + " is not set: give the folder of Hadoop's settings")
	}
	host, _, _ := net.SplitHostPort(address)
	session, err := f.login.Open(f.login.ServiceName(ctx, f.settings[principalKey], host))
	if f.byProxy() {
		return rpc.WithKerberos(session, f.user), true, err
	}
	return rpc.WithKerberos(session, ""), true, err
}
