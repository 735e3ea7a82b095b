package keptlogs

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// waiting reports when it is first waited for.
type waiting struct {
	context.Context
	report func()
}

func (w waiting) Done() <-chan struct{} {
	w.report()
	return w.Context.Done()
}

func TestReadersShareAListingThatIsNoOlderThanTheirCall(t *testing.T) {
	const readers = 100
	var listings atomic.Int64
	var joined, done sync.WaitGroup
	joined.Add(readers)
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		size := listings.Add(1) // The log grows from each listing to the next.
		joined.Wait()
		fmt.Fprintf(w, `[{"containerLogInfo": [{"fileName": "stdout", "fileSize": "%d"}]}]`, size)
	}))
	defer node.Close()
	client := must.Get(yarn.NewClient(yarn.Config{URLs: []string{node.URL}}))(t)
	defer client.Close()
	folder := New(Config{YARN: client}).originalsOf("").onNode(Container{ID: ended(2).ID, Node: node.Listener.Addr().String()})

	impatient, giveUp := context.WithCancel(t.Context())
	giveUp()
	_, err := folder.List(impatient)
	must.Match(t, "the first caller's error", err, context.Canceled)
	must.Eventually(t, "the first listing", func() bool { return listings.Load() == 1 })
	var fresh atomic.Int64
	for range readers {
		done.Go(func() {
			if files, err := folder.List(waiting{t.Context(), sync.OnceFunc(joined.Done)}); err == nil && files[0].Size > 1 {
				fresh.Add(1)
			}
		})
	}
	done.Wait()
	must.Equal(t, "the readers with a later listing", fresh.Load(), readers)
	must.Equal(t, "listings were shared", listings.Load() <= readers, true)
}
