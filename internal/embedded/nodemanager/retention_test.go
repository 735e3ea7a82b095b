package nodemanager

import (
	"context"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/bubble"
	"github.com/heddle/heddle/test/support/must"
)

func TestOldLogsStayUntilTheServerHasCopiedThem(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var copied atomic.Bool
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		node := &Manager{config: Config{LogsKept: func(string) bool { return copied.Load() }}, dirs: layout(t.TempDir()), ctx: ctx}
		dir, ended := node.dirs.logs("container_1_0001_01_000002"), time.Now().Add(-2*logBounds.Age)
		must.Succeed(t, os.MkdirAll(dir, 0o700))
		must.Succeed(t, os.Chtimes(dir, ended, ended))
		node.startSweepers()

		time.Sleep(time.Minute) // The clock is the bubble's.
		must.Get(os.Stat(dir))(t)
		copied.Store(true)
		time.Sleep(time.Minute)
		_, err := os.Stat(dir)
		must.Match(t, "the folder", err, os.ErrNotExist)
	})
}
