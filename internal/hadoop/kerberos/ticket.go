package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// ticket is a ticket-granting ticket.
type ticket struct {
	client types.PrincipalName
	realm  string
	ticket messages.Ticket
	key    types.EncryptionKey

	start, end, renewUntil time.Time
}

func granted(name types.PrincipalName, realm string, reply messages.KDCRepFields) *ticket {
	part := reply.DecryptedEncPart
	return &ticket{client: name, realm: realm, ticket: reply.Ticket, key: part.Key, start: time.Now(), end: part.EndTime, renewUntil: part.RenewTill}
}

func (t *ticket) expired() bool { return !time.Now().Before(t.end) }
func (t *ticket) due() bool     { return time.Until(t.end) < t.end.Sub(t.start)/2 }

func grantingService(realm string) types.PrincipalName {
	return types.NewPrincipalName(nametype.KRB_NT_SRV_INST, "krbtgt/"+realm)
}

// newClient goes through a cache in memory, the one way to hand gokrb5 a ticket.
func (t *ticket) newClient(conf *config.Config) (*client.Client, error) {
	encoded, err := t.ticket.Marshal()
	if err != nil {
		return nil, err
	}
	entry := &credentials.Credential{Key: t.key, AuthTime: time.Now(), StartTime: t.start, EndTime: t.end, RenewTill: t.renewUntil, Ticket: encoded}
	entry.Server.PrincipalName = grantingService(t.realm)
	entry.Server.Realm = t.realm
	cache := &credentials.CCache{Credentials: []*credentials.Credential{entry}}
	cache.DefaultPrincipal.PrincipalName = t.client
	cache.DefaultPrincipal.Realm = t.realm
	return client.NewFromCCache(cache, conf)
}

// keytabSource reads the keytab for each login, so that its keys can be rotated.
type keytabSource struct {
	conf            *config.Config
	path, principal string
}

func (s keytabSource) obtain(*ticket) (*ticket, error) {
	data, err := os.ReadFile(s.path)
	if err != nil {
		return nil, fmt.Errorf("read the keytab: %w", err)
	}
	keys := keytab.New()
	// gokrb5's own message would quote the file, keys and all.
	if keys.Unmarshal(data) != nil || len(keys.Entries) == 0 {
		return nil, fmt.Errorf("%s is not a keytab, or holds no key", s.path)
	}
	principal, err := s.choose(keys)
	if err != nil {
		return nil, err
	}
	name, realm := types.ParseSPNString(principal)
	request, err := messages.NewASReqForTGT(realm, s.conf, name)
	if err != nil {
		return nil, err
	}
	// Active Directory refuses FAST's negotiation.
	kdc := client.NewWithKeytab(name.PrincipalNameString(), realm, keys, s.conf, client.DisablePAFXFAST(true))
	reply, err := kdc.ASExchange(realm, request, 0)
	if err != nil {
		return nil, fmt.Errorf("%s with the keytab %s: %w", principal, s.path, err)
	}
	return granted(name, realm, reply.KDCRepFields), nil
}

func (s keytabSource) choose(keys *keytab.Keytab) (string, error) {
	wanted := s.principal
	if strings.Contains(wanted, "_HOST") {
		host, err := os.Hostname()
		if err != nil {
			return "", err
		}
		wanted = strings.ReplaceAll(wanted, "_HOST", strings.ToLower(host))
	}
	var held []string
	for _, entry := range keys.Entries {
		name := strings.Join(entry.Principal.Components, "/")
		full := name + "@" + entry.Principal.Realm
		if wanted == "" || wanted == name || wanted == full {
			return full, nil
		}
		held = append(held, full)
	}
	return "", fmt.Errorf("the keytab %s has no key for %s; it has %s", s.path, wanted, strings.Join(slices.Compact(held), ", "))
}

// cacheSource takes what kinit last wrote, and renews in memory when that is old too.
type cacheSource struct {
	conf *config.Config
	name string
}

func (s cacheSource) obtain(held *ticket) (*ticket, error) {
	newest, err := s.read()
	if held != nil && (err != nil || newest.end.Before(held.end)) {
		newest = held
		err = nil
	}
	switch {
	case err != nil:
		return nil, err
	case newest.expired():
		return nil, fmt.Errorf("the ticket expired at %s: run kinit, or give a keytab", newest.end.Format(time.RFC3339))
	case !newest.due():
		return newest, nil
	}
	renewed, err := s.renew(newest)
	if err != nil && (held == nil || newest.end.After(held.end)) {
		return newest, nil
	}
	return renewed, err
}

func (s cacheSource) renew(old *ticket) (*ticket, error) {
	if !old.renewUntil.After(old.end) {
		return nil, errors.New("the ticket cannot be renewed any further: run kinit, or give a keytab")
	}
	kdc, err := old.newClient(s.conf)
	if err != nil {
		return nil, err
	}
	_, reply, err := kdc.TGSREQGenerateAndExchange(grantingService(old.realm), old.realm, old.ticket, old.key, true)
	if err != nil {
		return nil, fmt.Errorf("renew the ticket: %w", err)
	}
	return granted(old.client, old.realm, reply.KDCRepFields), nil
}

func (s cacheSource) read() (*ticket, error) {
	name := cmp.Or(s.name, os.Getenv("KRB5CCNAME"), "/tmp/krb5cc_"+strconv.Itoa(os.Getuid()))
	path := strings.TrimPrefix(name, "FILE:")
	if kind, _, found := strings.Cut(path, ":"); found && !strings.Contains(kind, "/") {
		return nil, fmt.Errorf("the ticket cache %s is of the kind %s, and only FILE can be read: run kinit -c FILE:PATH, or give a keytab", name, kind)
	}
	cache, err := guarded(func() (*credentials.CCache, error) { return credentials.LoadCCache(path) })
	if err != nil {
		return nil, fmt.Errorf("read the ticket cache %s (run kinit, or give a keytab): %w", path, err)
	}
	entry, ok := cache.GetEntry(grantingService(cache.GetClientRealm()))
	if !ok {
		return nil, fmt.Errorf("the ticket cache %s holds no ticket-granting ticket: run kinit", path)
	}
	found := &ticket{
		client: cache.GetClientPrincipalName(), realm: cache.GetClientRealm(), key: entry.Key,
		start: entry.StartTime, end: entry.EndTime, renewUntil: entry.RenewTill,
	}
	if found.start.Before(entry.AuthTime) {
		found.start = entry.AuthTime
	}
	if err := found.ticket.Unmarshal(entry.Ticket); err != nil {
		return nil, fmt.Errorf("the ticket cache %s is damaged: %w", path, err)
	}
	return found, nil
}
