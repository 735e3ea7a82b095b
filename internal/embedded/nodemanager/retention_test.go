package nodemanager

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle/heddle/test/support/must"
)

func TestOldLogsStayUntilTheServerHasCopiedThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var copied atomic.Bool
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		node := &Manager{config: Config{LogsCopied: copied.Load}, dirs: layout(t.TempDir()), ctx: ctx}
		dir, ended := node.dirs.logs("container_1_0001_01_000002"), time.Now().Add(-2*logBounds.age)
		must.Succeed(t, os.MkdirAll(dir, 0o700))
		must.Succeed(t, os.Chtimes(dir, ended, ended))
		go (&sweeper{node: node}).runOnLogs()

		time.Sleep(time.Hour) // The clock is the bubble's.
		must.Get(os.Stat(dir))(t)
		copied.Store(true)
		time.Sleep(time.Minute)
		_, err := os.Stat(dir)
		must.Match(t, "the folder", err, os.ErrNotExist)
	})
}

func TestLeftoversGoFromTheUserWhoHasMost(t *testing.T) {
	now := time.Now()
	// Each list has the newest first, a minute apart, as user and size.
	for name, test := range map[string]struct{ all, dropped string }{
		"all fit":                 {"a10 b10 a10", ""},
		"one user's oldest":       {"a10 a60 a30 a20", "a20"},
		"another's large log":     {"a1 a500 b10 b20", "a500"},
		"the newest is large":     {"a500 b10 a20", ""},
		"the largest user varies": {"c1 a70 b60 a50 b40", "a50 a70 b40"},
		"another's many logs":     {"a1 a2 a3 a4 a5 b1", "a5"},
		"too old":                 {"a1 a2 a3 a4 b1 a5 b2", "a5 b2"},
	} {
		var all []leftover
		for i, word := range strings.Fields(test.all) {
			l := leftover{path: word, ended: now.Add(-time.Duration(i) * time.Minute)}
			must.Get(fmt.Sscanf(word, "%c%d", &l.uid, &l.bytes))(t)
			all = append(all, l)
		}
		var dropped []string
		for _, l := range (bounds{age: 5 * time.Minute, count: 5, bytes: 100}).excess(all, now) {
			dropped = append(dropped, l.path)
		}
		slices.Sort(dropped)
		must.Equal(t, name, strings.Join(dropped, " "), test.dropped)
	}
}
