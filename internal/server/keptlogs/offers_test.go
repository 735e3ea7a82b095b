package keptlogs

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/livelogs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// liveWorld has containers that serve their own logs, and a NodeManager that has none of them.
type liveWorld struct {
	*world
	nodeManager string
	nodeCalls   atomic.Int64
	bytesRead   int64
}

type meteredFolder struct {
	tasklog.Dir
	bytes *int64
}

func (f meteredFolder) OpenRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	*f.bytes += length
	return f.Dir.OpenRange(ctx, name, offset, length)
}

func newLiveWorld(t *testing.T) *liveWorld {
	w := &liveWorld{world: newWorld(t)}
	node := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		w.nodeCalls.Add(1)
		http.NotFound(reply, request)
	}))
	t.Cleanup(node.Close)
	w.nodeManager = node.Listener.Addr().String()
	w.config.LocalDir = nil
	w.config.YARN = must.Get(yarn.NewClient(yarn.Config{URLs: []string{node.URL}}))(t)
	w.config.Live = func(_ string, id yarn.ContainerID) tasklog.Folder {
		return meteredFolder{tasklog.Dir(filepath.Join(w.node, id.String())), &w.bytesRead}
	}
	return w
}

func (w *liveWorld) container(n int) Container {
	return Container{ID: ended(n).ID, Node: w.nodeManager, Address: "executor:1", Running: true}
}

func (w *liveWorld) offer(c Container, whole bool) (pause time.Duration) {
	w.Helper()
	return must.Get(w.Take(w.Context(), Owner{UID: "a"}, c.ID, protocol.LogsOffer{Address: c.Address, Node: c.Node, Whole: whole}, start))(w)
}

func (w *liveWorld) read(c Container, over bool) (text, warning string) {
	w.Helper()
	warning = must.Get(w.Read(w.Context(), Owner{UID: "a"}, c, over, func(folder tasklog.Folder) error {
		span, err := tasklog.Open(w.Context(), folder, 0, tasklog.Stdout, 0, 1<<30)
		if err == nil {
			text = string(must.Get(io.ReadAll(span))(w))
		}
		return err
	}))(w)
	return text, warning
}

func TestAContainerThatOffersItsLogsNeedsNoNodeManager(t *testing.T) {
	w := newLiveWorld(t)
	c := w.container(2)
	w.write(c, "stdout", "one\n")
	w.offer(c, false)
	w.write(c, "stdout", "one\ntwo\n")
	text, _ := w.read(c, false)
	must.Equal(t, "what is read while it runs", text, "one\ntwo\n")

	w.offer(c, true)
	must.Succeed(t, os.RemoveAll(w.node))
	c.Running = false
	c.Ended = start.UnixMilli()
	w.Reset()
	for _, when := range []string{"before the run's turn", "after it"} {
		text, warning := w.read(c, true)
		must.Equal(t, when, text+warning, "one\ntwo\n")
		must.Equal(t, "the next turn", w.copy(completed("a", c), 0), 0)
	}
	must.Equal(t, "the NodeManager's calls", w.nodeCalls.Load(), 0)
}

func TestTheCopyOfALostContainerIsReadWithAWarning(t *testing.T) {
	w := newLiveWorld(t)
	c := w.container(2)
	w.write(c, "stdout", "one\n")
	w.offer(c, false)
	must.Succeed(t, os.RemoveAll(w.node))
	for _, over := range []bool{false, true} {
		text, warning := w.read(c, over)
		must.Equal(t, "the text", text, "one\n")
		must.Contain(t, warning, "after 2023-11-14T22:13:20Z is missing")
	}
}

func TestAnOfferedCopyStaysThoughItIsNotListedYet(t *testing.T) {
	w := newLiveWorld(t)
	master := w.container(1)
	w.write(master, "stdout", "quiet since")
	w.offer(master, false)
	application, _ := applicationOf(master.ID)
	w.copy(Run{Owner: Owner{UID: "a"}, Present: application}, 2*failurePatience)
	must.Equal(t, "while its application lasts", w.kept("a", master, 0), map[int64]string{0: "quiet since"})
	w.copy(Run{Owner: Owner{UID: "a"}, Present: "application_1_0002"}, 2*failurePatience)
	must.Equal(t, "once the history has dropped that", w.kept("a", master, 0), map[int64]string{})
}

func TestAnEndedMastersCopyOutlastsAnOutageOfTheService(t *testing.T) {
	w := newLiveWorld(t)
	master, task := w.container(1), w.container(2)
	for _, c := range []Container{master, task} {
		w.write(c, "stdout", "the end")
		w.offer(c, true)
	}
	application, _ := applicationOf(master.ID)
	w.Reset()
	w.copy(Run{Owner: Owner{UID: "a"}, Present: application}, 2*missingPatience)
	must.Equal(t, "the AM's log", w.kept("a", master, 0), map[int64]string{0: "the end"})
	must.Equal(t, "that of a task that the history has dropped", w.kept("a", task, 0), map[int64]string{})
}

func TestALineCostsLittleHoweverLongItsLog(t *testing.T) {
	for _, size := range []int{pieceBytes - 100, 3*limit + pieceBytes/3} {
		w := newLiveWorld(t)
		c := w.container(2)
		w.write(c, "stdout", noise(size))
		w.offer(c, false)
		w.bytesRead = 0
		w.write(c, "stdout", noise(size+50))
		w.offer(c, false)
		must.Equal(t, fmt.Sprintf("%d bytes for a line of a log of %d are few", w.bytesRead, size), w.bytesRead <= 2*smallPieceBytes, true)
	}
}

func TestOffersArePacedByWhatAllContainersWrite(t *testing.T) {
	k := newWorld(t).Keeper
	must.Equal(t, "the pause of one", k.charge(0, start), livelogs.Period)
	var pause time.Duration
	for range 1999 {
		pause = k.charge(0, start)
	}
	must.Equal(t, "the pause of the 2,000th", pause, 20*time.Second)
	must.Equal(t, "the pause after a flood", k.charge(2*bytesPerSecond, start.Add(time.Hour)), 20100*time.Millisecond)
	must.Equal(t, "that of its neighbour", k.charge(0, start.Add(time.Hour+time.Second)), livelogs.Period)
}
