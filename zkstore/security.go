package zkstore

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

const (
	// minSecretBytes is what a digest needs to withstand guessing, since every
	// ApplicationMaster knows the secret's hash.
	minSecretBytes = 16
	serverUser     = "heddle"
)

var (
	errRefused = errors.New("its ACLs refuse this client")
	errSASL    = errors.New("it demands SASL (Kerberos), which Heddle's ZooKeeper client does not speak; " +
		"add digest to its enforce.auth.schemes and set zookeeper-secret, or give Heddle an ensemble of its own")
)

// Security says how ZooKeeper is reached and who may touch the records. The zero
// value is plain TCP and records that are open to all.
type Security struct {
	// Secret turns ACLs on. It is the password of the digest user "heddle", which
	// may do everything, and has at least 16 bytes. A root keeps its secret for good.
	Secret string
	// TLS, unless nil, encrypts every connection.
	TLS *TLS
}

// TLS holds PEM text. ApplicationMasters are given all of it.
type TLS struct {
	// CA verifies the servers. If it is empty, the system's roots do.
	CA []byte `json:"ca,omitempty"`
	// Certificate and Key are for an ensemble that asks its clients for them.
	Certificate []byte `json:"certificate,omitempty"`
	Key         []byte `json:"key,omitempty"`
}

// Validate says what is wrong with the settings, without showing a secret.
func (s Security) Validate() error {
	if s.Secret != "" && len(s.Secret) < minSecretBytes {
		return fmt.Errorf("the ZooKeeper secret has %d bytes; it needs at least %d", len(s.Secret), minSecretBytes)
	}
	_, err := s.TLS.Config()
	return err
}

// Config is nil for a nil TLS, which stands for plain connections.
func (t *TLS) Config() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(t.CA) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(t.CA) {
			return nil, errors.New("the ZooKeeper CA holds no certificate in PEM form")
		}
	}
	if len(t.Certificate) > 0 || len(t.Key) > 0 {
		pair, err := tls.X509KeyPair(t.Certificate, t.Key)
		if err != nil {
			return nil, fmt.Errorf("the ZooKeeper client certificate and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// login is a digest identity.
type login struct {
	User     string `json:"user"`
	Password string `json:"password"`
}

func (l login) allow(permissions int32) zk.ACL {
	return zk.DigestACL(permissions, l.User, l.Password)[0]
}

// access is who a client is. An AM is given its own, encoded, and so can name
// the servers in an ACL without being able to pass for one.
type access struct {
	TLS *TLS `json:"tls,omitempty"`
	// ServerID is the servers' identity as ACLs name it. It is empty without ACLs.
	ServerID string `json:"serverId,omitempty"`
	// Masters is shared by all AMs, and Framework by those of one life of a name.
	Masters   login `json:"masters,omitzero"`
	Framework login `json:"framework,omitzero"`

	// secret is known only to servers.
	secret string
}

func accessOf(config ZooKeeperConfig) (a access, err error) {
	if config.Access != nil {
		if decode("", config.Access, &a) != nil {
			return access{}, errors.New("the ApplicationMaster's access to ZooKeeper cannot be read")
		}
		return a, nil
	}
	a = access{TLS: config.Security.TLS, secret: config.Security.Secret}
	if a.secret != "" {
		a.ServerID = login{serverUser, a.secret}.allow(0).ID
		a.Masters = a.derive("masters")
	}
	return a, config.Security.Validate()
}

func (a *access) derive(who string) login {
	mac := hmac.New(sha256.New, []byte(a.secret))
	mac.Write([]byte(who))
	return login{serverUser + "-" + who, hex.EncodeToString(mac.Sum(nil))}
}

func (a *access) logins() []login {
	switch {
	case a.secret != "":
		return []login{{serverUser, a.secret}}
	case a.ServerID != "":
		return []login{a.Masters, a.Framework}
	}
	return nil
}

// acl returns the ACL of a new node that belongs to the life uid, if to any.
func (a *access) acl(path, uid string) []zk.ACL {
	if a.ServerID == "" {
		return zk.WorldACL(zk.PermAll)
	}
	acl := []zk.ACL{{Perms: zk.PermAll, Scheme: "digest", ID: a.ServerID}}
	shared, own := masterRights(path)
	switch {
	case shared != 0:
		return append(acl, a.Masters.allow(shared))
	case own != 0 && a.secret == "":
		return append(acl, a.Framework.allow(own))
	case own != 0 && uid != "":
		return append(acl, a.derive("framework-"+uid).allow(own))
	}
	return acl
}

// masterRights says what every AM may do to a node, and what only the AMs of its
// framework may. None may write its request or its record, which name the user
// that the next application runs as.
func masterRights(path string) (shared, own int32) {
	const read, write, children = zk.PermRead, zk.PermWrite, zk.PermCreate | zk.PermDelete
	parts := strings.Split(path[1:], "/")
	switch top := "/" + parts[0]; {
	case top == ledgerPath:
		return read | write | children, 0
	case path == "/", path == requestsPath, top == serversPath, top == leaderPath:
		return read, 0
	case len(parts) == 1:
		return 0, 0
	case top == requestsPath && len(parts) == 3 && parts[2] == migrationsNode:
		return 0, read | zk.PermDelete
	case top == requestsPath, top == statusesPath && len(parts) == 2:
		return 0, read
	case top == statusesPath && len(parts) == 3 && (parts[2] == tasksNode || parts[2] == historyNode):
		return 0, read | children
	case top == statusesPath:
		return 0, read | write
	}
	return 0, 0
}

// GrantAccess lets the AMs of one life of a name read its request, and returns the
// secret that they need as ZooKeeperConfig.Access. It returns nil if they need none.
func (l *Leader) GrantAccess(ctx context.Context, name, uid string) ([]byte, error) {
	z, ok := l.store.backend.(*zooKeeper)
	if !ok || z.access.TLS == nil && z.access.secret == "" {
		return nil, nil
	}
	granted := z.access
	if granted.secret != "" {
		granted.Framework = granted.derive("framework-" + uid)
		if err := l.shareRequest(ctx, z, name, uid); ignoreNotFound(err) != nil {
			return nil, fmt.Errorf("let framework %s read its request: %w", name, err)
		}
	}
	return encode(granted)
}

// shareRequest gives a request, and the nodes below it, the ACLs of its life. It could
// not be created with them, since its uid comes from its creation. If the name turns out
// to have a newer life, the ACLs are set again for that one, so a late call neither
// locks it out nor lets the old life in.
func (l *Leader) shareRequest(ctx context.Context, z *zooKeeper, name, uid string) error {
	path := requestPath(name)
	below, err := l.store.descendants(ctx, path)
	if err != nil {
		return err
	}
	for _, node := range below {
		if _, err := z.setACL(ctx, node.Path, uid); ignoreNotFound(err) != nil {
			return err
		}
	}
	stat, err := z.setACL(ctx, path, uid)
	if err == nil && uidOf(stat) != uid {
		return l.shareRequest(ctx, z, name, uidOf(stat))
	}
	return err
}

func (z *zooKeeper) setACL(ctx context.Context, path, uid string) (Stat, error) {
	stat, err := call(ctx, z, func(s *session) (*zk.Stat, error) {
		return s.conn.SetACL(z.absolute(path), z.access.acl(path, uid), AnyVersion)
	})
	if err != nil {
		return Stat{}, err
	}
	return statOf(stat), nil
}

// protectRoot closes an empty root that someone made for Heddle. One that has
// been used in the open cannot be closed, since its cluster key may be known.
func (z *zooKeeper) protectRoot(ctx context.Context) error {
	var root *zk.Stat
	acl, err := call(ctx, z, func(s *session) (acl []zk.ACL, err error) {
		acl, root, err = s.conn.GetACL(z.absolute("/"))
		return acl, err
	})
	switch {
	case err != nil || slices.ContainsFunc(acl, func(entry zk.ACL) bool { return entry.ID == z.access.ServerID }):
		return err
	case root.NumChildren > 0 || root.DataLength > 0:
		return fmt.Errorf("%s was not made with this zookeeper-secret, so others may have read or changed it; choose an empty root", z)
	}
	_, err = z.setACL(ctx, "/", "")
	return err
}

// demandsSASL goes by the text, because the library has no name for the code.
func demandsSASL(err error) bool { return strings.HasSuffix(err.Error(), "error: -124") }
