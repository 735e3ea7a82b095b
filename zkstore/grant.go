package zkstore

import (
	"context"
	"fmt"
	"slices"
)

// Grant is what an application is submitted with.
type Grant struct {
	// SigningKey is as ApplicationKey returns it.
	SigningKey []byte
	// Access is its AMs' ZooKeeperConfig.Access. It is nil if they need none.
	Access []byte
}

// Grant lets the AMs of a live record, which has been saved, read their request.
func (l *Leader) Grant(ctx context.Context, name string, record *Record) (grant Grant, err error) {
	z, ok := l.store.backend.(*zooKeeper)
	if !ok || z.access.TLS == nil && !l.store.Secured() {
		return Grant{}, nil
	}
	granted := access{TLS: z.access.TLS}
	if l.store.Secured() {
		l.granting.RLock()
		defer l.granting.RUnlock()
		var rules *rules
		err := retryOnConflict(ctx, func() (err error) {
			rules, err = z.storedRules(ctx, l.store)
			if err != nil {
				return err
			}
			// A request cannot be created with the ACL of its life, since its uid comes from its creation.
			return l.newSweep(z, rules).trees(ctx, []string{requestPath(name)})
		})
		if err != nil {
			return Grant{}, fmt.Errorf("let framework %s read its request: %w", name, err)
		}
		keys := rules.ring.keysOf(record)
		grant.SigningKey = keys.Signing
		granted.Framework = rules.ring.frameworkLogin(keys, record.UID)
		// The leases that an AM of an earlier release creates name only its own shared login.
		granted.Masters = rules.ring.masters()
	}
	grant.Access, err = encode(granted)
	return grant, err
}

// SigningKey returns the key that has replaced the ClusterKey, or nil if none has.
func (s *Store) SigningKey() []byte { return s.ApplicationKey("") }

// ApplicationKey is the SigningKey that an application was, or will be, submitted with.
// It answers from memory, which WatchAccess keeps fresh.
func (s *Store) ApplicationKey(id string) []byte {
	z, ok := s.secured()
	if !ok {
		return nil
	}
	ring := z.rules.Load().ring
	for _, former := range ring.FormerKeys {
		if id != "" && slices.Contains(former.Applications, id) {
			return former.Signing
		}
	}
	return ring.Keys.Signing
}
