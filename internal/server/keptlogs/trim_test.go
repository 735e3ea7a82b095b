package keptlogs

import (
	"testing"
	"time"

	"github.com/heddle/heddle/internal/base/disk"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/test/support/must"
)

func TestTheOldestRunsOfTheUserWhoHasMostMakeRoom(t *testing.T) {
	w := newWorld(t)
	w.space.Total.Bytes = endedRunsShare * 7 << 19
	var runs []Run
	for i, uid := range []string{"bob1", "ann1", "ann2", "ann3", "ann4"} {
		run := completed(uid, ended(i))
		run.User = uid[:3]
		run.Completed += int64(i)
		w.write(ended(i), "stdout", noise(1<<20))
		w.copy(run, 0)
		runs = append(runs, run)
	}
	w.space.Free.Bytes = 1 << 30
	must.Equal(t, "the runs that go while there is room", len(must.Get(w.Trim(t.Context(), func() []Run { return runs }))(t)), 0)
	w.space.Free.Bytes = 0
	must.Equal(t, "the runs that go", must.Get(w.Trim(t.Context(), func() []Run { return runs }))(t), []string{"ann1"})
	must.Equal(t, "what is kept of it", len(w.kept("ann1", ended(1), 0)), 0)
	must.Equal(t, "it is done", w.Done("ann1", runs[1].Completed), true)
	must.Equal(t, "the node must keep its log", w.Owes(ended(1).ID), false)
	must.Equal(t, "what is kept of the other user's", len(w.kept("bob1", ended(0), 0)[0]), 1<<20)
}

func TestARunHasLessRoomOnASmallDisk(t *testing.T) {
	w := newWorld(t)
	w.space.Total.Bytes = runShare << 20
	w.write(ended(1), "stdout", noise(1<<20))
	w.write(ended(2), "stdout", noise(1<<20))
	w.copy(completed("a", ended(1), ended(2)), 0)
	must.Equal(t, "the first log", len(w.kept("a", ended(1), 0)[0]), 1<<20)
	must.Equal(t, "the start of the second", len(w.kept("a", ended(2), 0)[0]), tasklog.LeastKept/4)
}

func TestALogIsOwedUntilItsCopyIsFinal(t *testing.T) {
	w, c := newWorld(t), ended(2)
	w.write(c, "stdout", noise(2*limit))
	w.full = disk.ErrFull
	_, err := w.Copy(t.Context(), completed("a", c), start.Add(time.Hour))
	must.Match(t, "the copy", err, disk.ErrFull)
	must.Equal(t, "it is owed", w.Owes(c.ID), true)
	w.full = nil
	w.copy(completed("a", c), 2*time.Hour)
	must.Equal(t, "it is owed", w.Owes(c.ID), false)
}
