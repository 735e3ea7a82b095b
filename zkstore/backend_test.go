package zkstore_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

func TestMultiIsAllOrNothingAndNamesItsFailure(t *testing.T) {
	everywhere(t, func(s *site) {
		backend := s.connect()
		s.write(create("/a", "one"), create("/a/b", ""))
		for name, c := range map[string]struct {
			op   zkstore.Op
			want error
		}{
			"exists":    {create("/a", ""), zkstore.ErrExists},
			"no parent": {create("/x/y", ""), zkstore.ErrNotFound},
			"missing":   {set("/x", ""), zkstore.ErrNotFound},
			"stale":     {zkstore.Op{Kind: zkstore.OpCheck, Path: "/a", Version: 7}, zkstore.ErrConflict},
			"not empty": {remove("/a"), zkstore.ErrNotEmpty},
		} {
			err := backend.Multi(s.Context(), set("/a", "two"), c.op, create("/c", ""))
			fails(s, err, c.want)
			failure, _ := errors.AsType[*zkstore.OpError](err)
			must.Match(s, name+": index", failure.Index, 1)
			must.Match(s, name+": tree", dump(s, backend, "/"), map[string]string{"/": "", "/a": "one", "/a/b": ""})
		}
	})
}

// The tree in memory is the twin of the other two, and real ZooKeeper its proof.
func TestRandomWritesAgreeWithMemory(t *testing.T) {
	everywhere(t, func(s *site) {
		random := rand.New(rand.NewPCG(1, 2))
		paths := []string{"/a", "/b", "/a/a", "/a/b", "/a/a/a", "/a b", "/a-"}
		kinds := []zkstore.OpKind{zkstore.OpCreate, zkstore.OpCreate, zkstore.OpSet, zkstore.OpDelete, zkstore.OpCheck}
		backend, twin := s.connect(), storetest.NewMemory().Connect()
		describe := func(b zkstore.Backend) (lines []string) {
			must.Succeed(s, walk(s.Context(), b, "/", func(path string, data []byte, stat zkstore.Stat) {
				lines = append(lines, fmt.Sprintf("%s %q %d %t", path, data, stat.Version, stat.Created == stat.Modified))
			}))
			return lines
		}
		for round := range 200 {
			ops := make([]zkstore.Op, 1+random.IntN(2))
			for i := range ops {
				ops[i] = zkstore.Op{
					Kind: kinds[random.IntN(len(kinds))], Path: paths[random.IntN(len(paths))],
					Data: []byte{byte(round)}, Version: int32(random.IntN(3) - 1),
				}
			}
			must.Match(s, fmt.Sprint(ops), fmt.Sprint(backend.Multi(s.Context(), ops...)), fmt.Sprint(twin.Multi(s.Context(), ops...)))
			if round%20 == 19 {
				must.Match(s, "tree", describe(backend), describe(twin))
			}
		}
	})
}

func TestChildChangesCountCreationsAndDeletions(t *testing.T) {
	everywhere(t, func(s *site) {
		s.write(create("/a", ""), create("/a/1", ""), create("/a/2", ""))
		s.write(remove("/a/1"))
		names, stat, err := s.connect().Children(s.Context(), "/a", nil)
		must.Succeed(s, err)
		must.Match(s, "children", names, []string{"2"})
		must.Match(s, "changes", stat.ChildChanges, 3)
	})
}

func TestWatcherIsWokenOnce(t *testing.T) {
	everywhere(t, func(s *site) {
		backend := s.connect()
		s.write(create("/a", ""), create("/last", ""))
		watcher, woken := newWatcher()
		last, lastWoken := newWatcher()
		for range 2 {
			must.Succeed(s, errOfPair(backend.Get(s.Context(), "/a", watcher)))
		}
		must.Succeed(s, errOfPair(backend.Children(s.Context(), "/last", last)))
		s.write(set("/a", "1"))
		s.write(set("/a", "2"))
		s.write(create("/last/child", ""))
		await(s, "the last watch", lastWoken)
		must.Match(s, "wakings", len(woken), 1)
	})
}

// ZooKeeper answers an oversized write by hanging up, which looks like a fault of the network.
func TestOversizedWriteIsRefusedAsSuch(t *testing.T) {
	everywhere(t, func(s *site) {
		backend := s.connect()
		err := backend.Multi(s.Context(), create("/big", strings.Repeat("x", 1<<20)))
		fails(s, err, zkstore.ErrTooLarge)
		must.Match(s, "unavailable", errors.Is(err, zkstore.ErrUnavailable), false)
		must.Succeed(s, backend.Multi(s.Context(), create("/big", strings.Repeat("x", 899<<10))))
		must.Match(s, "size", len(dump(s, backend, "/big")["/big"]), 899<<10)
	})
}
