package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/internal/server/rootsecret"
	"github.com/heddle/heddle/zkstore"
)

// rootWatch keeps a server up with its ZooKeeper root: with its keys, which another server may
// replace, and with its secret, which an admin may. It logs each change of the root's state.
type rootWatch struct {
	*server
	opened *rootsecret.Root
	source rootsecret.Source
	// unenforced says that the ensemble ignores ACLs.
	unenforced bool
	state      atomic.Pointer[client.ZooKeeperAccess]
}

func (s *server) openZooKeeper(ctx context.Context) error {
	root, err := rootsecret.Open(ctx, s.config, s.log)
	if err != nil {
		return fmt.Errorf("open the store: %w", err)
	}
	s.onClose(root.Close)
	s.root = &rootWatch{server: s, opened: root, source: root.Source}
	s.store = root.Store
	return nil
}

// sealingKey also secures a ZooKeeper root, so it must come after the server has claimed that.
func (s *server) sealingKey(ctx context.Context) (secrets.Key, error) {
	if s.root == nil {
		return s.store.SealingKey(ctx, s.storeSecret)
	}
	return s.root.opened.Secure(ctx, s.ownCertificate)
}

func (s *server) watchRoot(ctx context.Context) {
	switch {
	case s.root == nil:
	case s.config.ZooKeeperOpen:
		s.root.note(rootsecret.KeptOpen(s.config.ZooKeeperRoot))
	default:
		s.root.look(ctx)
		s.background(ctx, s.root.run)
	}
}

func (w *rootWatch) run(ctx context.Context) {
	w.unenforced = zkstore.IgnoresACLs(ctx, rootsecret.ZooKeeper(w.config, ""))
	changed, poll := w.store.WatchAccess(ctx), time.NewTicker(rootsecret.PollPeriod)
	defer poll.Stop()
	for {
		select {
		case <-changed:
		case <-poll.C:
			w.followSecret(ctx)
		case <-ctx.Done():
			return
		}
		w.look(ctx)
	}
}

// followSecret takes up a new secret from the file, once that is the root's.
func (w *rootWatch) followSecret(ctx context.Context) {
	if w.source.File == "" {
		return
	}
	secret, err := rootsecret.Read(w.source.File)
	if err != nil || secret == w.source.Secret { // Someone may be writing it.
		return
	}
	if taken, _ := w.store.OfferSecret(ctx, secret); taken { // If not, the root's state says so.
		w.source.Secret = secret
		w.log.Infof("Now using the new ZooKeeper secret in %s", w.source.File)
	}
}

func (w *rootWatch) look(ctx context.Context) {
	report, err := w.store.Access(ctx)
	switch {
	case errors.Is(err, zkstore.ErrWrongSecret):
		problem, remedy := rootsecret.Refusal(w.config, w.source)
		w.note(client.ZooKeeperAccess{State: string(zkstore.AccessClosed), Summary: problem, Remedy: remedy})
	case err != nil: // The service reports outages.
	case w.unenforced:
		w.note(rootsecret.Unenforced(w.config.ZooKeeperRoot))
	default:
		if report.State == zkstore.AccessOpen {
			report.Jobs = w.service.OlderMasters()
		}
		w.note(rootsecret.Describe(w.config.ZooKeeperRoot, report))
	}
}

func (w *rootWatch) note(state client.ZooKeeperAccess) {
	before := w.state.Swap(&state)
	if before != nil && before.Summary == state.Summary {
		return
	}
	if before != nil && before.State == string(zkstore.AccessOpen) && state.State != before.State {
		w.log.Warn("Anyone could write to the ZooKeeper root until now. See that 'heddle token list' and 'heddle list' show nothing strange")
	}
	if state.Remedy == "" {
		w.log.Infof("ZooKeeper: %s", state.Summary)
		return
	}
	w.log.Warnf("ZooKeeper: %s. %s", state.Summary, state.Remedy)
}
