package zkstore

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

// login is a digest identity.
type login struct {
	User     string `json:"user"`
	Password string `json:"password"`
}

// id is the login as ACLs name it. It does not give the password away.
func (l login) id() string { return zk.DigestACL(0, l.User, l.Password)[0].ID }

func serverLogin(secret string) login { return login{serverUser, secret} }

func deriveLogin(key []byte, who string) login {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(who))
	return login{serverUser + "-" + who, hex.EncodeToString(mac.Sum(nil))}
}

// access is what a client connects with. An AM is given its own, encoded.
type access struct {
	TLS *TLS `json:"tls,omitempty"`
	// Masters are shared by all AMs, and Framework by those of one life of a name.
	Masters   []login `json:"masters,omitempty"`
	Framework login   `json:"framework,omitzero"`
}

func accessOf(config ZooKeeperConfig) (a access, err error) {
	if config.Access == nil {
		return access{TLS: config.Security.TLS}, config.Security.Validate()
	}
	if decode("", config.Access, &a) != nil {
		return access{}, errors.New("the ApplicationMaster's access to ZooKeeper cannot be read")
	}
	return a, nil
}

// policy says whom the ACL of a new node names. Every AM may read it, so it holds no password.
type policy struct {
	// Open gives everyone every right.
	Open bool `json:"open,omitempty"`
	// Servers and Masters are the ids of logins.
	Servers []string `json:"servers,omitempty"`
	Masters []string `json:"masters,omitempty"`
	// AnonymousMasters gives everyone what all AMs may do, since some AM has no login.
	AnonymousMasters bool `json:"anonymousMasters,omitempty"`
}

// rules are who a client is, and what it knows of the root's ACLs. They are replaced, never changed.
type rules struct {
	policy
	// version is the stored policy's, and the keyring's too. It is AnyVersion if none has been read.
	version int32

	// A server has a secret and a keyring, an AM its access, and a client of an open root neither.
	secret string
	ring   *keyring
	master access
	// offered is a secret that the server is about to change to.
	offered string
}

// firstRules are a client's until it has seen the root. A server's are those of a new root.
func firstRules(secret string, master access) *rules {
	if secret == "" {
		return &rules{policy: policy{Open: true}, version: AnyVersion, master: master}
	}
	return serverRules(secret, newKeyring(secret), AnyVersion)
}

func serverRules(secret string, ring *keyring, version int32) *rules {
	return &rules{policy: ring.policy(), version: version, secret: secret, ring: ring}
}

func (r *rules) stored() bool { return r.version != AnyVersion }

func (r *rules) logins() []login {
	if r.ring == nil {
		if len(r.master.Masters) == 0 {
			return nil
		}
		return append(slices.Clip(r.master.Masters), r.master.Framework)
	}
	var logins []login
	for _, secret := range r.ring.secrets {
		logins = append(logins, serverLogin(secret))
	}
	if r.offered != "" {
		logins = append(logins, serverLogin(r.offered))
	}
	return logins
}

// acl returns the ACL of a node that belongs to the life uid, if to any.
func (r *rules) acl(path, uid string) []zk.ACL {
	if r.Open && path != keyringPath && path != policyPath {
		return zk.WorldACL(zk.PermAll)
	}
	masters, anonymous := r.Masters, r.AnonymousMasters
	if path == policyPath {
		anonymous = r.Open // AMs with no login do not read it, and it holds the secret's hash.
	}
	servers := r.Servers
	if r.ring != nil {
		servers = r.ring.serverIDs() // An open policy names nobody.
	}
	acl := allow(nil, zk.PermAll, servers, false)
	shared, own := masterRights(path)
	switch {
	case shared != 0:
		return allow(acl, shared, masters, anonymous)
	case own != 0 && r.ring == nil:
		return allow(acl, own, []string{r.master.Framework.id()}, false)
	case own != 0 && uid != "":
		masters, anonymous = r.ring.frameworkIDs(uid)
		return allow(acl, own, masters, anonymous)
	}
	return acl
}

func allow(acl []zk.ACL, permissions int32, ids []string, anyone bool) []zk.ACL {
	for _, id := range ids {
		acl = append(acl, zk.ACL{Perms: permissions, Scheme: "digest", ID: id})
	}
	if anyone {
		acl = append(acl, zk.WorldACL(permissions)...)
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
	case path == "/", path == requestsPath, path == policyPath, top == serversPath, top == leaderPath:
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
