package rootsecret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/zkstore"
)

const (
	// PollPeriod is how often a running server reads its secret's file.
	PollPeriod = time.Second
	// followPatience is how long Change waits for servers to find the new secret in their files.
	followPatience = 4 * PollPeriod
	settlePoll     = 100 * time.Millisecond
)

// Change gives the root the next secret or, if that is empty, a generated one, and puts it in
// the file that the present one came from. It returns once nothing is left to do but for servers
// to be given the secret, or for jobs to end. If it is cut short, the next call completes it.
func Change(ctx context.Context, config configs.Config, next string) (Source, zkstore.AccessReport, error) {
	source, err := Find(config)
	switch {
	case err != nil:
		return source, zkstore.AccessReport{}, err
	case source.Secret == "":
		return source, zkstore.AccessReport{}, fmt.Errorf("there is no secret in %s; give the --data-dir or --config of a server of this root", source)
	case source.File == "" && next == "":
		return source, zkstore.AccessReport{}, errors.New("zookeeper-secret is not in a file that could take a generated one; give the new secret with --to FILE")
	}
	store, err := replace(ctx, config, source, next)
	if errors.Is(err, zkstore.ErrWrongSecret) {
		err = fmt.Errorf("the ZooKeeper root %s has another secret than the one in %s; run this where the present one is", config.ZooKeeperRoot, source)
	}
	if err != nil {
		return source, zkstore.AccessReport{}, err
	}
	defer store.Close()
	report, err := settle(ctx, store)
	return source, report, err
}

func replace(ctx context.Context, config configs.Config, source Source, next string) (*zkstore.Store, error) {
	unlock, err := source.lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	pending, err := source.pending()
	if err != nil {
		return nil, err
	}
	if pending != "" && next != "" && pending != next {
		return nil, fmt.Errorf("an unfinished change has left %s; first complete it, by running this without --to", source.pendingFile())
	}
	next = cmp.Or(next, pending, generate())
	store, err := openClosed(ctx, config, source.Secret)
	if errors.Is(err, zkstore.ErrWrongSecret) { // An earlier call may have made the change.
		store, err = openClosed(ctx, config, next)
	}
	if err != nil {
		return nil, err
	}
	if err := commit(ctx, store, source, next); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

func commit(ctx context.Context, store *zkstore.Store, source Source, next string) error {
	if err := store.CheckChange(ctx, next); err != nil {
		return err
	}
	if source.File == "" {
		return store.ChangeSecret(ctx, next)
	}
	if err := source.writePending(next); err != nil {
		return fmt.Errorf("save the new secret beside %s: %w", source.File, err)
	}
	err := store.ChangeSecret(ctx, next)
	if err == nil {
		err = source.promotePending()
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) { // A server that starts may be first to promote it.
		return fmt.Errorf("%w; keep %s, and run this again to complete the change", err, source.pendingFile())
	}
	return nil
}

// lock keeps two changes from sharing one pending file.
func (s Source) lock() (unlock func(), err error) {
	if s.File == "" {
		return func() {}, nil
	}
	folder, err := os.Open(filepath.Dir(s.target()))
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another command is changing %s", s.File), folder.Close())
	}
	return func() { _ = folder.Close() }, nil
}

// openClosed neither creates a root nor closes one.
func openClosed(ctx context.Context, config configs.Config, secret string) (*zkstore.Store, error) {
	report, err := zkstore.Inspect(ctx, ZooKeeper(config, secret))
	switch {
	case err != nil:
		return nil, err
	case report.State == zkstore.AccessAbsent:
		return nil, fmt.Errorf("the ZooKeeper root %s does not exist; check --zookeeper-root", config.ZooKeeperRoot)
	case report.State == zkstore.AccessOpen:
		return nil, fmt.Errorf("the ZooKeeper root %s is open; it closes once all its servers are upgraded, and none has --zookeeper-open", config.ZooKeeperRoot)
	}
	return dial(ctx, ZooKeeper(config, secret))
}

// settle waits for the leader to do what it can. If no server is up, it does that itself.
func settle(ctx context.Context, store *zkstore.Store) (zkstore.AccessReport, error) {
	for patience := time.Now().Add(followPatience); ; {
		report, err := store.Access(ctx)
		if err != nil {
			return report, err
		}
		if !report.Sweeping && (!report.Withdrawing || len(report.Servers) > 0 && time.Now().After(patience)) {
			return report, nil
		}
		servers, err := store.Servers(ctx)
		if err == nil && len(servers) == 0 {
			err = standIn(ctx, store)
		}
		if err := cmp.Or(err, pace.Sleep(ctx, settlePoll)); err != nil {
			return report, err
		}
	}
}

func standIn(ctx context.Context, store *zkstore.Store) error {
	leading, stop := context.WithCancel(ctx)
	defer stop()
	tooLate := time.AfterFunc(followPatience, stop) // A server may have started, and taken the lead.
	leader, err := store.Campaign(leading, "")
	if !tooLate.Stop() && err != nil {
		return nil
	}
	if err != nil {
		return err
	}
	defer leader.Resign(ctx)
	return leader.TendAccess(ctx, zkstore.Applications{Master: service.MasterOf, SeemsLive: func(string) bool { return false }})
}
