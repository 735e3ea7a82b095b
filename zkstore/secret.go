package zkstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

var errNoSecret = errors.New("the store has no secret to change")

// secured returns the backend of a server that has a secret.
func (s *Store) secured() (*zooKeeper, bool) {
	z, ok := s.backend.(*zooKeeper)
	return z, ok && z.rules.Load().ring != nil
}

// Secured reports whether the store is a ZooKeeper root that this server closes with a secret.
func (s *Store) Secured() bool {
	_, ok := s.secured()
	return ok
}

func (s *Store) secretNumber() int {
	z, ok := s.secured()
	if !ok {
		return 0
	}
	rules := z.rules.Load()
	return rules.ring.numberOf(rules.secret)
}

// blameSecret explains a refusal to read a node that every server may.
func (z *zooKeeper) blameSecret(err error) error {
	if errors.Is(err, errRefused) && len(z.access.Masters) == 0 {
		return fmt.Errorf("%s: %w", z, ErrWrongSecret)
	}
	return err
}

// enter learns the root's rules, and creates the root if it is missing.
func (z *zooKeeper) enter(ctx context.Context) error {
	// The keyring comes first, since during a change the root's own node may name only a former secret.
	rules, err := z.loadRules(ctx)
	if err != nil || rules.stored() {
		return err
	}
	if err := z.createRoot(ctx); err != nil || rules.ring == nil {
		return err
	}
	return z.blameSecret(z.judgeRoot(ctx, rules))
}

// judgeRoot chooses the keyring for a root that has none, and closes the root if it is empty.
func (z *zooKeeper) judgeRoot(ctx context.Context, fresh *rules) error {
	root, err := z.getACL(ctx, "/")
	if err != nil {
		return err
	}
	ring := fresh.ring.clone()
	isServer := func(entry zk.ACL) bool {
		return entry.Scheme == "digest" && strings.HasPrefix(entry.ID, serverUser+":")
	}
	mine := root.names(ring.SecretID)
	switch {
	case !mine && slices.ContainsFunc(root.acl, isServer): // The ensemble does not enforce ACLs.
		return errRefused
	case root.stat.NumChildren == 0 && root.stat.DataLength == 0:
		_, err := z.setACL(ctx, "/", fresh.acl("/", ""), root.stat.Aversion)
		if errors.Is(err, ErrConflict) { // Another server was first.
			return z.judgeRoot(ctx, fresh)
		}
		return err
	case mine:
		// An earlier release closed it. Its servers and AMs go on until the secret is changed.
		ring.Keys = keys{LoginsSecret: ring.SecretNumber}
	default:
		ring.Open = true
		ring.Closing = true
	}
	ring.Sweep = nil
	z.rules.Store(serverRules(fresh.secret, ring, AnyVersion))
	return nil
}

// loadRules reads the keyring, or for an AM the policy. If there is none yet, the rules stay.
func (z *zooKeeper) loadRules(ctx context.Context) (*rules, error) {
	known := z.rules.Load()
	path := keyringPath
	if known.ring == nil {
		path = policyPath
	}
	if len(known.logins()) == 0 {
		return known, nil
	}
	data, stat, err := z.Get(ctx, path, nil)
	switch {
	case errors.Is(err, ErrNotFound) && !known.stored() && known.ring != nil:
		return known, nil
	case errors.Is(err, ErrNotFound):
		return nil, damaged(path, errors.New("it is missing"))
	case err != nil:
		return nil, z.blameSecret(err)
	}
	z.rulesMu.Lock()
	defer z.rulesMu.Unlock()
	known = z.rules.Load()
	if stat.Version <= known.version && known.offered == "" {
		return known, nil
	}
	next, err := known.updated(data, stat.Version)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", z, err)
	}
	z.rules.Store(next)
	return next, nil
}

func (r *rules) updated(data []byte, version int32) (*rules, error) {
	if r.ring == nil {
		next := &rules{version: version, master: r.master}
		return next, decode(policyPath, data, &next.policy)
	}
	ring := new(keyring)
	if version < r.version { // A later read has overtaken this one.
		ring = r.ring
		version = r.version
	} else if err := decode(keyringPath, data, ring); err != nil {
		return nil, err
	}
	secret := r.secret
	if r.offered != "" && ring.numberOf(r.offered) == ring.SecretNumber {
		secret = r.offered
	}
	ring, err := ring.openedWith(secret)
	if err != nil {
		return nil, err
	}
	next := serverRules(secret, ring, version)
	if secret != r.offered {
		next.offered = r.offered
	}
	return next, nil
}

// CheckSecret returns ErrWrongSecret unless a server may start: the root has its secret or none
// yet or, if the server has none, is still open. It reports whether the root has the secret.
func (s *Store) CheckSecret(ctx context.Context) (bool, error) {
	z, ok := s.backend.(*zooKeeper)
	if !ok {
		return false, nil
	}
	if !s.Secured() {
		var current policy
		_, err := s.read(ctx, policyPath, &current)
		if err == nil && !current.Open {
			err = errRefused
		}
		return false, z.blameSecret(ignoreNotFound(err))
	}
	rules, err := z.loadRules(ctx)
	if err != nil {
		return false, err
	}
	if rules.ring.numberOf(rules.secret) != rules.ring.SecretNumber {
		return false, fmt.Errorf("%s: %w, which has replaced this one", z, ErrWrongSecret)
	}
	return rules.stored() || !rules.Open, nil
}

// SecureRoot makes the server's secret, if it has one, that of a root which has none. The leader
// then closes the root as soon as it can. It fails as CheckSecret does.
func (s *Store) SecureRoot(ctx context.Context) error {
	if z, ok := s.secured(); ok {
		if _, err := z.storedRules(ctx, s); err != nil {
			return err
		}
	}
	_, err := s.CheckSecret(ctx)
	return err
}

// storedRules is loadRules that first stores the keyring if there is none.
func (z *zooKeeper) storedRules(ctx context.Context, s *Store) (*rules, error) {
	rules, err := z.loadRules(ctx)
	if err != nil || rules.stored() {
		return rules, err
	}
	if err := s.commit(ctx, fence{}, rules.ring.createOps(), nil); err != nil && !errors.Is(err, ErrExists) {
		return nil, fmt.Errorf("store the keyring: %w", err)
	}
	return z.loadRules(ctx)
}

// OfferSecret has a running server change to a secret, if that is the root's now or becomes so.
// It reports whether the server has changed, and may be repeated.
func (s *Store) OfferSecret(ctx context.Context, secret string) (taken bool, err error) {
	z, ok := s.secured()
	if !ok {
		return false, nil
	}
	z.offer(secret)
	rules, err := z.loadRules(ctx)
	if err != nil || rules.secret != secret {
		return false, err
	}
	var me serverRecord
	path := serversPath + "/" + s.id
	if _, err := s.read(ctx, path, &me); err != nil {
		return false, err
	}
	me.Secret = s.secretNumber()
	err = s.backend.Multi(ctx, setOp(path, encodePlain(me), AnyVersion))
	return err == nil, err
}

func (z *zooKeeper) offer(secret string) {
	z.rulesMu.Lock()
	defer z.rulesMu.Unlock()
	rules := *z.rules.Load()
	if secret != rules.secret && secret != rules.offered {
		rules.offered = secret
		z.rules.Store(&rules)
	}
}

// ChangeSecret makes next the root's secret, and the one that wraps its sealing key. The leader
// withdraws the present one once no live server uses it. After any error it may be repeated.
func (s *Store) ChangeSecret(ctx context.Context, next string) error {
	z, ok := s.secured()
	if !ok {
		return errNoSecret
	}
	z.offer(next) // The leader may withdraw the present one before this returns.
	return retryOnConflict(ctx, func() error {
		rules, err := z.storedRules(ctx, s)
		if err != nil {
			return err
		}
		ring, nextID := rules.ring.clone(), serverLogin(next).id()
		if ring.SecretID == nextID {
			return z.admitToKeyring(ctx, nextID)
		}
		if err := s.CheckChange(ctx, next); err != nil {
			return err
		}
		ring.changeSecret(next)
		// In two writes, a server that started between them would find no sealing key, and make another.
		rewrapped, err := s.rewrapped(ctx, rules.secret, next)
		if err != nil {
			return err
		}
		ops := ring.setOps(rules.version)
		for _, entry := range rewrapped {
			more, _ := entry.ops(s.Private().entryPath(entry.Folder, entry.Key))
			ops = append(ops, more...)
		}
		if err := z.admitToKeyring(ctx, nextID); err != nil {
			return err
		}
		if err := s.commit(ctx, fence{}, ops, nil); err != nil {
			return err
		}
		return z.admitToKeyring(ctx, nextID) // A sweep may have undone it meanwhile.
	})
}

// CheckChange says why ChangeSecret would refuse, if it would.
func (s *Store) CheckChange(ctx context.Context, next string) error {
	z, ok := s.secured()
	if !ok {
		return errNoSecret
	}
	if err := (Security{Secret: next}).Validate(); err != nil {
		return err
	}
	rules, nextID := z.rules.Load(), serverLogin(next).id()
	if nextID == rules.ring.SecretID {
		return nil
	}
	if rules.ring.numberOf(rules.secret) != rules.ring.SecretNumber {
		return fmt.Errorf("%w, which has replaced this one", ErrWrongSecret)
	}
	if slices.ContainsFunc(rules.ring.FormerSecrets, func(former formerSecret) bool { return former.ID == nextID }) {
		return errors.New("the new secret is an earlier one of this root; choose another")
	}
	older, err := s.serversWhere(ctx, func(number int) bool { return number == 0 })
	if err == nil && len(older) > 0 {
		return fmt.Errorf("these servers are of an earlier release, or have --zookeeper-open: %s; upgrade or restart them first", strings.Join(older, ", "))
	}
	return err
}

// admitToKeyring lets a new secret read the keyring. There a server finds the former ones,
// with which it reaches every other node.
func (z *zooKeeper) admitToKeyring(ctx context.Context, id string) error {
	for {
		node, err := z.getACL(ctx, keyringPath)
		if err != nil || node.names(id) {
			return err
		}
		_, err = z.setACL(ctx, keyringPath, allow(node.acl, zk.PermAll, []string{id}, false), node.stat.Aversion)
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

// serversWhere returns the URLs of the live servers whose secret's number matches.
func (s *Store) serversWhere(ctx context.Context, matches func(number int) bool) (urls []string, err error) {
	servers, err := s.servers(ctx)
	for _, server := range servers {
		if matches(server.Secret) {
			urls = append(urls, server.URL)
		}
	}
	slices.Sort(urls)
	return slices.Compact(urls), err
}
