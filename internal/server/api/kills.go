package api

import (
	"context"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/zkstore"
)

// killPatience is how long a deletion waits to hear whether YARN has ended the application.
const killPatience = 2 * time.Second

// awaitKill warns the caller of a deletion if YARN refuses to end the application. It waits only
// for one that has no AM, since an AM ends its application itself, and takes its time.
func (a *API) awaitKill(c *call) {
	ctx, cancel := context.WithTimeout(c.ctx, killPatience)
	defer cancel()
	name, _ := framework.SplitRun(c.name())
	for pause := 5 * time.Millisecond; ; pause *= 2 {
		snapshot, err := a.store.Snapshot(ctx, name, nil)
		if err != nil || !service.Withdrawn(&snapshot) {
			return
		}
		if refusal := snapshot.Record.Status.KillError; refusal != "" {
			c.warn("%s", refusal)
			return
		}
		if hasMaster(snapshot) || pace.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func hasMaster(snapshot zkstore.Snapshot) bool {
	return snapshot.Record.Status.FrameworkState == framework.ApplicationRunning || ptr.Value(snapshot.Job).Status != nil
}
