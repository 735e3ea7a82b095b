package service_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/server/deadmasters"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// deadNode is a Hadoop on which the node "dead" does not answer.
type deadNode struct {
	*fakeRM
	world   *world
	refuses atomic.Bool
}

func (*deadNode) MaxAttempts(context.Context) (int, error) { return 10, nil }

func (*deadNode) PingNode(_ context.Context, node string) error {
	if node == "dead" {
		return yarn.ErrUnreachable
	}
	return nil
}

func (d *deadNode) Attempts(ctx context.Context, id string) ([]yarn.Attempt, error) {
	report, err := d.Application(ctx, id)
	return []yarn.Attempt{{ContainerID: report.AMLogsURL}}, err
}

func (d *deadNode) FailAttempt(_ context.Context, id yarn.AttemptID) error {
	if d.refuses.Load() {
		return errors.New("not allowed")
	}
	d.change(id.Application.String(), func(a *application) { a.AMNode = "alive" })
	d.world.replaceMaster(id.Application.String(), yarn.FailedByUser)
	return nil
}

func TestMasterOnADeadNodeIsShownUntilItIsReplacedAndHasNotFailed(t *testing.T) {
	simulate(t, func(w *world) {
		hadoop := &deadNode{fakeRM: w.rm, world: w}
		hadoop.refuses.Store(true)
		w.config.HadoopAs = func(string) deadmasters.Hadoop { return hadoop }
		w.withCluster(0)
		w.start()
		w.put("job")
		w.until("an application", func() bool { return len(w.rm.unfinished()) == 1 })
		id := w.startMaster("job").id
		w.replaceMaster(id, hadoopsAccount)
		w.wait(2 * time.Second)
		oneFailure := w.status("job").MasterWarning
		must.Contain(w, oneFailure, "has failed, and was replaced")

		w.rm.change(id, func(a *application) {
			a.AMNode = "dead"
			a.Pulse = 1
		})
		w.wait(time.Minute)
		must.Contain(w, w.status("job").MasterWarning, oneFailure+"\n"+deadmasters.ObstaclePrefix, "not allowed")
		told := slices.DeleteFunc(w.logs.AllEntries(), func(entry *logrus.Entry) bool {
			text, _ := entry.Data["error"].(string)
			return !strings.Contains(text, "not allowed")
		})
		must.Match(w, "the lines in the log", len(told), 1)

		hadoop.refuses.Store(false)
		w.wait(time.Minute)
		must.Match(w, "the warning", w.status("job").MasterWarning, oneFailure)
		must.Match(w, "applications", w.rm.unfinished(), []string{id})
	})
}
