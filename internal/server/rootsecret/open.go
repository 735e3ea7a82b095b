package rootsecret

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/zkstore"
)

const cleanupTimeout = 5 * time.Second

// Root is a server's store in ZooKeeper, with its secret.
type Root struct {
	*zkstore.Store
	Source

	// found is the Source as it was at the start.
	found  Source
	config configs.Config
	log    logrus.FieldLogger
	// isPending says that the secret is in the pending file, and generated that this server put it there.
	isPending, generated bool
	// inUse says that the root had the secret when it was opened.
	inUse bool
}

// Open generates a secret if there is none, and closes a new root with it. It leaves an open root
// as it is, since the server may yet be refused for another reason: call Secure then.
func Open(ctx context.Context, config configs.Config, log logrus.FieldLogger) (*Root, error) {
	source, err := Find(config)
	if err != nil {
		return nil, err
	}
	r := &Root{Source: source, found: source, config: config, log: log}
	if r.Secret != "" {
		err = r.open(ctx)
	}
	if r.Secret == "" || errors.Is(err, zkstore.ErrWrongSecret) && !config.ZooKeeperOpen {
		err = r.openWithPending(ctx)
	}
	if err != nil {
		return nil, errors.Join(r.explain(err), r.Close())
	}
	return r, nil
}

func (r *Root) openWithPending(ctx context.Context) error {
	pending, err := r.pending()
	switch {
	case err != nil:
		return err
	case pending == "" && r.Secret != "":
		return zkstore.ErrWrongSecret
	case pending == "":
		pending = generate()
		if err := r.writePending(pending); err != nil {
			return fmt.Errorf("save a secret for the ZooKeeper root: %w", err)
		}
		r.generated = true
	}
	r.Secret = pending
	r.isPending = true
	err = r.open(ctx)
	if errors.Is(err, zkstore.ErrUnavailable) {
		r.generated = false // The root may have it by now, so it must be kept.
	}
	return err
}

func (r *Root) open(ctx context.Context) error {
	config := ZooKeeper(r.config, r.Secret)
	config.Log = r.log
	if r.config.ZooKeeperOpen {
		config.Security.Secret = ""
	}
	store, err := dial(ctx, config)
	if err != nil {
		return err
	}
	r.inUse, err = store.CheckSecret(ctx)
	if err == nil && r.inUse {
		err = r.keep()
	}
	if err == nil {
		err = r.keepSealedSecrets(ctx, store)
	}
	if err != nil {
		return errors.Join(err, store.Close())
	}
	r.Store = store
	return nil
}

func dial(ctx context.Context, config zkstore.ZooKeeperConfig) (*zkstore.Store, error) {
	backend, err := zkstore.DialZooKeeper(ctx, config)
	if err != nil {
		return nil, err
	}
	return zkstore.Open(ctx, backend)
}

// keepSealedSecrets is for a root that was kept open under a generated secret, and is now given a configured one.
func (r *Root) keepSealedSecrets(ctx context.Context, store *zkstore.Store) error {
	generated, _ := Read(filepath.Join(r.config.DataDir, FileName)) // Without it there is nothing to keep.
	if generated == "" || generated == r.Secret || r.config.ZooKeeperSecurity.Secret == "" {
		return nil
	}
	return store.RewrapSealingKey(ctx, generated, r.Secret)
}

// keep gives a pending secret its file.
func (r *Root) keep() error {
	if !r.isPending {
		return nil
	}
	r.generated = false
	if err := r.promotePending(); err != nil && !errors.Is(err, os.ErrNotExist) { // Change may have been first.
		return fmt.Errorf("save the secret of the ZooKeeper root: %w", err)
	}
	r.isPending = false
	r.log.Infof("The ZooKeeper root has a new secret, in %s. Back that file up, and give a copy to every other server of this root", r.File)
	return nil
}

// Secure makes the secret that of a root which has none, unless the root is to be kept open, and
// returns the sealing key. With isAuthority, the server's certificate derives from that key.
// The key is nil if the server must do without: see checkSealing.
func (r *Root) Secure(ctx context.Context, isAuthority bool) (key secrets.Key, err error) {
	maySeal, err := r.checkSealing(ctx, isAuthority)
	if !maySeal {
		return nil, err
	}
	err = r.SecureRoot(ctx)
	if errors.Is(err, zkstore.ErrUnavailable) {
		r.generated = false
	}
	if err == nil {
		err = r.keep()
	}
	if err == nil {
		key, err = r.SealingKey(ctx, r.Secret)
	}
	if err == nil { // If the secret has just been changed, that key is not the root's.
		_, err = r.CheckSecret(ctx)
	}
	return key, r.explain(err)
}

// checkSealing is for an open root, whose servers nothing else keeps from having different secrets.
// Where only jobs' secrets depend on it, a server that keeps the root open starts as it did in 9baf83d.
// It makes no second key then, with which it could later close the root against the first.
// An embedded server does, since every command needs one and no other server is left.
func (r *Root) checkSealing(ctx context.Context, isAuthority bool) (maySeal bool, err error) {
	mine, others, err := r.SealingKeys(ctx, r.Secret)
	if err != nil || r.inUse || !others {
		return err == nil, err
	}
	problem := fmt.Sprintf("another server of the ZooKeeper root %s has encrypted jobs' secrets under a secret that this one lacks. %s",
		r.config.ZooKeeperRoot, copyRemedy(r.config, r.found))
	mayStart := r.config.ZooKeeperOpen && !isAuthority
	switch {
	case mine, mayStart && len(r.config.YARN) == 0:
		r.log.Warn("Some jobs' secrets cannot be read here: " + problem)
		return true, nil
	case mayStart:
		r.log.Warn("This server takes no secrets, and jobs that have some fail if they start while it leads: " + problem)
		return false, nil
	}
	return false, fmt.Errorf("%s If it is lost, delete %s/Private/SealingKeys", problem, r.config.ZooKeeperRoot)
}

// Close closes the store, and deletes a generated secret that the root is known not to have.
func (r *Root) Close() (err error) {
	if r.Store != nil {
		err = r.Store.Close()
	}
	if !r.generated {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	report, cause := zkstore.Inspect(ctx, ZooKeeper(r.config, r.Secret))
	if errors.Is(cause, zkstore.ErrWrongSecret) || cause == nil && !report.HasSecret {
		err = errors.Join(err, os.Remove(r.pendingFile()))
	}
	return err
}

func (r *Root) explain(err error) error {
	if !errors.Is(err, zkstore.ErrWrongSecret) {
		return err
	}
	problem, remedy := Refusal(r.config, r.found)
	return fmt.Errorf("%s. %s", problem, remedy)
}

// Refusal puts zkstore.ErrWrongSecret into words.
func Refusal(config configs.Config, source Source) (problem, remedy string) {
	root := "the ZooKeeper root " + config.ZooKeeperRoot
	if config.ZooKeeperOpen {
		return root + " is closed, and --zookeeper-open opens no closed root",
			"Leave the flag out and give the root's secret, or choose a new --zookeeper-root."
	}
	problem = root + " has a secret, and this server has none"
	if source.Secret != "" {
		problem = fmt.Sprintf("%s has another secret than the one in %s", root, source)
	}
	remedy = copyRemedy(config, source)
	if config.ZooKeeperSecurity.Secret != "" {
		remedy += " To change the secret, use 'heddle zookeeper change-secret'."
	}
	if len(config.YARN) == 0 {
		remedy += " A root takes only one server without --yarn, so give a second its own --zookeeper-root."
	}
	return problem, remedy
}

func copyRemedy(config configs.Config, source Source) string {
	if config.ZooKeeperSecurity.Secret != "" {
		return fmt.Sprintf("Give it the root's present zookeeper-secret; a generated one is in %s, in the first server's data folder.", FileName)
	}
	return fmt.Sprintf("Copy %s from the data folder of a server of this root to %s, or name a copy in zookeeper-secret-file.", FileName, source.File)
}
