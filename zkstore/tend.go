package zkstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/base/ptr"
)

// straySweepPeriod bounds how long a node keeps the ACL of a client that knows nothing of the policy.
const straySweepPeriod = 10 * time.Second

// Applications is what TendAccess asks of the service.
type Applications struct {
	// Master judges a live record.
	Master func(*Record) Master
	// SeemsLive spares reading the store. It may wrongly say no, and wrongly say yes for a while.
	SeemsLive func(applicationID string) bool
}

// TendAccess takes the steps that are due towards a closed root with one secret: see keyring.
// The leader calls it often, one call at a time. Any step may be cut short, and done again by any leader.
func (l *Leader) TendAccess(ctx context.Context, applications Applications) error {
	z, ok := l.store.secured()
	if !ok {
		return nil
	}
	return retryOnConflict(ctx, func() error {
		rules, err := z.storedRules(ctx, l.store)
		if err == nil && rules.ring.withdrawing() {
			rules, err = l.withdrawIfUnused(ctx, z, rules, applications)
		}
		if err == nil && len(rules.ring.FormerKeys) > 0 {
			rules, err = l.releaseEnded(ctx, z, rules, applications)
		}
		if err != nil {
			return err
		}
		return l.sweepIfDue(ctx, z, rules)
	})
}

func (l *Leader) withdrawIfUnused(ctx context.Context, z *zooKeeper, current *rules, applications Applications) (*rules, error) {
	number := current.ring.SecretNumber
	lagging, err := l.store.serversWhere(ctx, func(theirs int) bool { return theirs != number })
	if err != nil || len(lagging) > 0 || current.ring.numberOf(current.secret) != number {
		return current, err
	}
	// A record is saved before its grant. So an application either is found here, or gets the new keys.
	l.granting.Lock()
	defer l.granting.Unlock()
	live, err := l.store.liveAttempts(ctx, applications.Master)
	if err != nil {
		return nil, err
	}
	ring := current.ring.clone()
	ring.withdraw(live)
	// Whoever is being shut out must not see the new keys.
	narrow := l.newSweep(z, serverRules(current.secret, ring, current.version))
	if _, err := narrow.nodes(ctx, []string{keyringPath, policyPath}); err != nil {
		return nil, err
	}
	return l.saveKeyring(ctx, z, ring, current.version)
}

func (l *Leader) saveKeyring(ctx context.Context, z *zooKeeper, ring *keyring, version int32) (*rules, error) {
	if err := l.store.commit(ctx, l.fence, ring.setOps(version), nil); err != nil {
		return nil, err
	}
	return z.loadRules(ctx)
}

func (s *Store) liveAttempts(ctx context.Context, master func(*Record) Master) ([]holder, error) {
	names, _, err := s.ActiveNames(ctx, nil)
	if err != nil {
		return nil, err
	}
	live := make([]holder, len(names))
	err = pipeline(ctx, len(names), func(ctx context.Context, i int) error {
		record, err := s.liveRecord(ctx, names[i])
		if record != nil {
			live[i] = holder{names[i], record.UID, record.Attempt, ptr.Value(record.Status.ApplicationID), master(record)}
		}
		return err
	})
	return slices.DeleteFunc(live, func(h holder) bool { return h.Job == "" }), err
}

// liveRecord returns nil for a record that is not live. One that cannot be read counts as such,
// or anyone could hold a root open by damaging one.
func (s *Store) liveRecord(ctx context.Context, name string) (*Record, error) {
	record, err := s.Record(ctx, name)
	if err != nil || !record.Live() {
		return nil, ignoreUnreadable(err)
	}
	return &record, nil
}

func ignoreUnreadable(err error) error {
	if _, isNewer := errors.AsType[*FormatError](err); isNewer || errors.Is(err, ErrDamaged) || errors.Is(err, errRefused) {
		return nil
	}
	return ignoreNotFound(err)
}

func (l *Leader) releaseEnded(ctx context.Context, z *zooKeeper, current *rules, applications Applications) (*rules, error) {
	var ended []holder
	for _, h := range current.ring.holders() {
		if applications.SeemsLive(h.Application) {
			continue
		}
		record, err := l.store.liveRecord(ctx, h.Job)
		if err != nil {
			return nil, err
		}
		if record == nil || !h.is(record) {
			ended = append(ended, h)
		}
	}
	ring := current.ring.clone()
	if !ring.release(ended, time.Now()) {
		return current, nil
	}
	return l.saveKeyring(ctx, z, ring, current.version)
}

func (l *Leader) sweepIfDue(ctx context.Context, z *zooKeeper, current *rules) error {
	ring, sweep := current.ring, l.newSweep(z, current)
	if ring.Sweep == nil {
		return l.sweepStrays(ctx, sweep)
	}
	if err := sweep.run(ctx, *ring.Sweep); err != nil {
		return err
	}
	ring = ring.clone()
	ring.swept(sweep.foreign, sweep.others)
	_, err := l.saveKeyring(ctx, z, ring, current.version)
	return err
}

// sweepStrays corrects what other clients create. A request of theirs may be open to all, and a
// migration closed to its AM. A MasterOlder may name a secret that has been withdrawn.
func (l *Leader) sweepStrays(ctx context.Context, sweep *sweep) error {
	if sweep.rules.Open || time.Now().Before(l.nextSweep) {
		return nil
	}
	l.nextSweep = time.Now().Add(straySweepPeriod)
	if older := sweep.rules.ring.jobsWith(MasterOlder); len(older) > 0 {
		if err := sweep.run(ctx, sweepScope{Jobs: older}); err != nil {
			return err
		}
	}
	names, _, err := l.store.ActiveNames(ctx, nil)
	if err != nil {
		return err
	}
	for i, name := range names {
		names[i] = requestPath(name)
	}
	return sweep.trees(ctx, names)
}
