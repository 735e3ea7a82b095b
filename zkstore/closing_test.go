package zkstore_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

const (
	nextSecret = "the next secret, as long"
	lastSecret = "the last secret, as long"
)

// applications takes the job "older" for one that an earlier release started.
var applications = zkstore.Applications{
	SeemsLive: func(string) bool { return false },
	Master: func(record *zkstore.Record) zkstore.Master {
		if record.Status.FrameworkName == "older" {
			return zkstore.MasterOlder
		}
		return zkstore.MasterWithLogins
	},
}

// server is a store that has announced itself.
type server struct {
	*zkstore.Store
	backend zkstore.Backend
	stop    func()
}

func startServer(t *testing.T, config zkstore.ZooKeeperConfig, secret, url string) server {
	t.Helper()
	config.Security.Secret = secret
	backend := dial(t, config)
	store := must.Get(zkstore.Open(t.Context(), backend))(t)
	must.Succeed(t, store.SecureRoot(t.Context()))
	go store.Announce(t.Context(), url)
	must.Eventually(t, "the announcement", func() bool { return slices.Contains(must.Get(store.Servers(t.Context()))(t), url) })
	return server{store, backend, func() { must.Succeed(t, store.Close()) }}
}

func tend(t *testing.T, leader *zkstore.Leader, store server, want zkstore.AccessReport) {
	t.Helper()
	must.Succeed(t, leader.TendAccess(t.Context(), applications))
	got := must.Get(store.Access(t.Context()))(t)
	want.HasSecret = true
	want.Withdrawing = len(want.Servers) > 0
	must.Equal(t, "the root's state", got, want)
}

// openTo lists the nodes that a client with the logins can read, of all that a server can.
func openTo(t *testing.T, config zkstore.ZooKeeperConfig, store server, logins ...string) (paths []string) {
	t.Helper()
	conn := must.Get(storetest.DialPlain(config.Servers))(t)
	defer conn.Close()
	for _, login := range logins {
		must.Succeed(t, conn.AddAuth("digest", []byte(login)))
	}
	for _, path := range slices.Sorted(maps.Keys(dump(t, store.backend, "/"))) {
		absolute := config.Root + path
		if path == "/" {
			absolute = config.Root
		}
		if _, _, err := conn.Get(absolute); !errors.Is(err, zk.ErrNoAuth) && !errors.Is(err, zk.ErrNoNode) {
			paths = append(paths, path)
		}
	}
	return paths
}

// work does what an AM does that creates nodes: it grows its role to n tasks, and takes a lease.
func work(ctx context.Context, writer *zkstore.Writer, name string, n int) error {
	_, err := writer.Ledger().Commit(ctx, zkstore.Entry{Folder: "leases", Key: fmt.Sprint(name, n), Data: []byte("x")})
	if err == nil {
		_, err = writer.Ledger().ReadAll(ctx, "leases")
	}
	return errors.Join(err, writer.Save(ctx, workers(n, framework.ContainerRunning)))
}

func (j *job) writerOn(t *testing.T, backend zkstore.Backend) *zkstore.Writer {
	return must.Get(j.claim(must.Get(zkstore.Open(t.Context(), backend))(t), 0, 1))(t)
}

func TestAnOpenRootClosesAsFarAsItsUsersAllow(t *testing.T) {
	t.Parallel()
	ctx, config := t.Context(), newRoot(t)
	old := startServer(t, config, "", "http://old")
	older := launch(t, old.Store, lead(t, old.Store), "older")
	olderMaster := older.writerOn(t, dial(t, config))
	must.Succeed(t, work(ctx, olderMaster, "older", 1))
	older.leader.Resign(ctx)
	records := dump(t, old.backend, "/Requests")

	store := startServer(t, config, secret, "http://new")
	leader := lead(t, store.Store)
	older.leader = leader
	tend(t, leader, store, zkstore.AccessReport{State: zkstore.AccessOpen, Servers: []string{"http://old"}})
	must.Equal(t, "the requests", dump(t, old.backend, "/Requests"), records)
	newer := launch(t, store.Store, leader, "newer")
	newerMaster := newer.writerOn(t, newer.asMaster(t, config))
	must.Succeed(t, work(ctx, newerMaster, "newer", 1))
	must.Get(old.Record(ctx, "newer"))(t)
	must.Equal(t, "the keyring is open", slices.Contains(openTo(t, config, store), "/Keyring"), false)
	config.Security.Secret = nextSecret
	fails(t, errOf(zkstore.DialZooKeeper(ctx, config)), zkstore.ErrWrongSecret)
	config.Security.Secret = ""

	old.stop()
	tend(t, leader, store, zkstore.AccessReport{State: zkstore.AccessClosing, Jobs: []string{"older"}})
	must.Succeed(t, errors.Join(work(ctx, newerMaster, "newer", 20), work(ctx, olderMaster, "older", 20), work(ctx, newerMaster, "newer", 21)))
	open := openTo(t, config, store)
	for _, path := range []string{"/ClusterKey", "/Private", "/Policy", "/Keyring", "/Requests/newer", "/Statuses/newer/Tasks/worker@1"} {
		must.Equal(t, path+" is open", slices.Contains(open, path), false)
	}
	stranger := dial(t, config)
	fails(t, stranger.Multi(ctx, create("/Requests/intruder", "{}")), nil, refused)
	fails(t, stranger.Multi(ctx, set("/Requests/older", "{}")), nil, refused)
	fails(t, must.Get(zkstore.Open(ctx, stranger))(t).SecureRoot(ctx), zkstore.ErrWrongSecret)
	must.Equal(t, "the cluster key is replaced", len(store.SigningKey()), 32)
	must.Equal(t, "the key of a running application", must.Get(leader.Grant(ctx, "newer", &zkstore.Record{UID: newer.UID}))(t).SigningKey, nil)

	must.Succeed(t, older.enter(0, framework.FrameworkCompleted))
	tend(t, leader, store, zkstore.AccessReport{State: zkstore.AccessClosed})
	must.Succeed(t, work(ctx, newerMaster, "newer", 40))
	must.Equal(t, "what is open", openTo(t, config, store), nil)
}

func TestClosingSurvivesCrashesAndConcurrentWriters(t *testing.T) {
	t.Parallel()
	ctx, config := t.Context(), newRoot(t)
	old := startServer(t, config, "", "http://old")
	for i := range 50 {
		put(t, old.Store, fmt.Sprint("waiting-", i))
	}
	// Someone has locked a node for themselves.
	stranger := must.Get(storetest.DialPlain(config.Servers))(t)
	defer stranger.Close()
	must.Get(stranger.Create(config.Root+"/Private/theirs", nil, zk.FlagEphemeral, zk.DigestACL(zk.PermAll, "them", "password")))(t)
	store, standby := startServer(t, config, secret, "http://new"), startServer(t, config, secret, "http://standby")
	leader := lead(t, store.Store)
	j := launch(t, store.Store, leader, "job")
	master := j.writerOn(t, j.asMaster(t, config))
	old.stop()

	var writers sync.WaitGroup
	writing, stop := context.WithCancel(ctx)
	for _, write := range []func(int) error{
		func(i int) error { return work(ctx, master, "job", i+1) },
		func(i int) error {
			return standby.PutRequest(ctx, fmt.Sprint("late-", i), func(*framework.Request) (framework.Request, error) { return newRequest(1), nil })
		},
	} {
		writers.Go(func() {
			for i := 0; writing.Err() == nil; i++ {
				if err := write(i); err != nil {
					t.Errorf("write %d: %v", i, err)
					return
				}
			}
		})
	}
	// Each leader gets a little further before it is stopped.
	for life := time.Millisecond; ; life += life / 2 {
		mortal, kill := context.WithTimeout(ctx, life)
		err := leader.TendAccess(mortal, applications)
		kill()
		if err == nil {
			break
		}
		fails(t, err, context.DeadlineExceeded)
		leader.Resign(ctx)
		leader = lead(t, store.Store)
	}
	stop()
	writers.Wait()
	tend(t, leader, store, zkstore.AccessReport{State: zkstore.AccessClosed, Foreign: []string{"/Private/theirs"}})
	stranger.Close()
	must.Equal(t, "what is open", openTo(t, config, store), nil)
}

func TestClosingLeavesARootBelowItAlone(t *testing.T) {
	t.Parallel()
	outer := newRoot(t)
	inner := outer
	inner.Root += "/staging"
	startServer(t, outer, "", "http://old").stop()
	staging := startServer(t, inner, "", "http://staging")

	store := startServer(t, outer, secret, "http://new")
	tend(t, lead(t, store.Store), store, zkstore.AccessReport{State: zkstore.AccessClosed, Others: []string{"/staging"}})
	put(t, staging.Store, "job")
	put(t, startServer(t, inner, "", "http://restarted").Store, "another")
	for _, path := range openTo(t, outer, store) {
		must.Equal(t, path+" is open, and the inner root's", strings.HasPrefix(path, "/staging"), true)
	}
}

func TestWhatAnotherClientCreatesGetsItsJobsACL(t *testing.T) {
	t.Parallel()
	ctx, config := t.Context(), securedRoot(t)
	store := startServer(t, config, secret, "http://first")
	leader := lead(t, store.Store)
	tend(t, leader, store, zkstore.AccessReport{State: zkstore.AccessClosed})
	master := must.Get(zkstore.Open(ctx, launch(t, store.Store, leader, "job").asMaster(t, config)))(t)
	kazoo, folder := must.Get(storetest.DialPlain(config.Servers))(t), config.Root+"/Requests/job/MigrateTaskRequests"
	defer kazoo.Close()
	must.Succeed(t, kazoo.AddAuth("digest", []byte("heddle:"+secret)))
	must.Get(kazoo.Create(folder, nil, 0, zk.WorldACL(zk.PermAll)))(t)
	must.Get(kazoo.Create(folder+"/container", nil, 0, zk.DigestACL(zk.PermAll, "heddle", secret)))(t)

	tend(t, leader, store, zkstore.AccessReport{State: zkstore.AccessClosed})
	must.Equal(t, "the migrations", len(must.Get(master.Migrations(ctx, "job"))(t)), 1)
	must.Equal(t, "what is open", openTo(t, config, store), nil)
}

func TestOfTwoFirstServersOneWins(t *testing.T) {
	t.Parallel()
	for _, root := range []string{"new", "empty", "open"} {
		ctx, config := t.Context(), newRoot(t)
		if root != "new" {
			backend := dial(t, config)
			if root == "open" {
				must.Get(zkstore.Open(ctx, backend))(t)
			}
		}
		results := make(chan error)
		for _, config.Security.Secret = range []string{secret, nextSecret} {
			go func(config zkstore.ZooKeeperConfig) {
				backend, err := zkstore.DialZooKeeper(ctx, config)
				var store *zkstore.Store
				if err == nil {
					store, err = zkstore.Open(ctx, backend)
				}
				if err == nil {
					err = errors.Join(store.SecureRoot(ctx), store.Close())
				}
				results <- err
			}(config)
		}
		first, second := await(t, "a start", results), await(t, "a start", results)
		must.Equal(t, fmt.Sprintf("one starts on a root that is %s: %v, %v", root, first, second), (first == nil) != (second == nil), true)
		fails(t, errors.Join(first, second), zkstore.ErrWrongSecret)
	}
}

// derivedFrom returns the logins that 9baf83d derived from a secret.
func derivedFrom(secret string, jobs ...*job) []string {
	derive := func(who string) string {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(who))
		return "heddle-" + who + ":" + hex.EncodeToString(mac.Sum(nil))
	}
	logins := []string{"heddle:" + secret, derive("masters")}
	for _, j := range jobs {
		logins = append(logins, derive("framework-"+j.UID))
	}
	return logins
}

func TestTheSecretChangesOnceEveryServerHasIt(t *testing.T) {
	t.Parallel()
	ctx, config := t.Context(), securedRoot(t)
	store, standby := startServer(t, config, secret, "http://first"), startServer(t, config, secret, "http://second")
	sealingKey := must.Get(store.SealingKey(ctx, secret))(t)
	leader := lead(t, store.Store)
	j := launch(t, store.Store, leader, "job")
	master := j.writerOn(t, j.asMaster(t, config))
	must.Succeed(t, work(ctx, master, "job", 1))

	command := must.Get(zkstore.Open(ctx, dial(t, config)))(t)
	fails(t, command.ChangeSecret(ctx, "short"), nil, "at least 16")
	for range 2 {
		must.Succeed(t, command.ChangeSecret(ctx, nextSecret))
	}
	fails(t, command.ChangeSecret(ctx, secret), nil, "an earlier one")
	fails(t, must.Get(zkstore.Open(ctx, dial(t, config)))(t).SecureRoot(ctx), zkstore.ErrWrongSecret, "replaced")
	third := startServer(t, config, nextSecret, "http://third") // Before any sweep.
	must.Equal(t, "the sealing key", must.Get(third.SealingKey(ctx, nextSecret))(t), sealingKey)

	must.Equal(t, "a wrong secret is taken", must.Get(store.OfferSecret(ctx, "a slip of sixteen bytes"))(t), false)
	must.Equal(t, "the new one is taken", must.Get(store.OfferSecret(ctx, nextSecret))(t), true)
	tend(t, leader, store, zkstore.AccessReport{State: zkstore.AccessChanging, Servers: []string{"http://second"}})
	put(t, third.Store, "late")
	must.Get(standby.Request(ctx, "late"))(t)

	must.Get(standby.OfferSecret(ctx, nextSecret))(t)
	tend(t, leader, store, zkstore.AccessReport{State: zkstore.AccessClosed})
	must.Succeed(t, work(ctx, master, "job", 40))
	next := launch(t, standby.Store, leader, "next")
	must.Succeed(t, errors.Join(work(ctx, next.writerOn(t, next.asMaster(t, config)), "next", 1), work(ctx, master, "job", 41)))
	must.Equal(t, "what the old secret leads to", openTo(t, config, store, derivedFrom(secret, j, next)...), nil)
	must.Equal(t, "what the new one opens", len(openTo(t, config, store, "heddle:"+nextSecret)), len(dump(t, store.backend, "/")))
}

func TestNoSecretIsEverStored(t *testing.T) {
	t.Parallel()
	ctx, config := t.Context(), newRoot(t)
	old := startServer(t, config, "", "http://old")
	older := launch(t, old.Store, lead(t, old.Store), "older")
	old.stop()
	// An earlier release closed a root in this way, and made no keyring.
	admin := must.Get(storetest.DialPlain(config.Servers))(t)
	defer admin.Close()
	must.Get(admin.SetACL(config.Root, zk.DigestACL(zk.PermAll, "heddle", secret), -1))(t)

	store, lagging := startServer(t, config, secret, "http://first"), startServer(t, config, secret, "http://second")
	leader := lead(t, lagging.Store)
	check := func(when string) {
		for path, data := range dump(t, store.backend, "/") {
			for _, text := range []string{secret, nextSecret, lastSecret} {
				found := strings.Contains(data, text) || strings.Contains(data, base64.StdEncoding.EncodeToString([]byte(text)))
				must.Equal(t, fmt.Sprintf("%s holds %q %s", path, text, when), found, false)
			}
		}
	}
	check("after the upgrade")
	for _, next := range []string{nextSecret, lastSecret} {
		must.Succeed(t, store.ChangeSecret(ctx, next))
		must.Get(store.OfferSecret(ctx, next))(t)
		// This leader rewrites the keyring, and cannot open all of it.
		tend(t, leader, store, zkstore.AccessReport{State: zkstore.AccessChanging, Servers: []string{"http://second"}})
		check("during a change")
	}
	must.Get(lagging.OfferSecret(ctx, lastSecret))(t)
	tend(t, leader, store, zkstore.AccessReport{State: zkstore.AccessChanging, Jobs: []string{"older"}})
	check("after the changes")
	must.Equal(t, "the older AM reads its request", slices.Contains(openTo(t, config, store, derivedFrom(secret, older)...), "/Requests/older"), true)
}

func TestAnEnsembleThatSkipsACLsIsNoticed(t *testing.T) {
	t.Parallel()
	ctx, enforcing := t.Context(), securedRoot(t)
	cluster := rig.Start(t, rig.Options{ZooKeeperOnly: true, ZooKeeperSettings: []string{"skipACL=yes"}})
	skipping := zkstore.ZooKeeperConfig{Servers: cluster.ZooKeeperHosts()[0]}
	startServer(t, enforcing, secret, "http://first")
	startServer(t, skipping, secret, "http://first")
	must.Equal(t, "ACLs are ignored", []bool{zkstore.IgnoresACLs(ctx, enforcing), zkstore.IgnoresACLs(ctx, skipping)}, []bool{false, true})
	skipping.Security.Secret = nextSecret
	fails(t, errOf(zkstore.DialZooKeeper(ctx, skipping)), zkstore.ErrWrongSecret)
}
