package service_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

const waitingFrameworks = 100

// crowdedStore holds finished frameworks, with a few waiting ones among them. All
// but the first are copies of its nodes, which is many times quicker than saving them.
func crowdedStore(b *testing.B, finished int) *zkstore.Store {
	const first, uid, seen = "job-first", "UID", "1234567890"
	ctx, backend := b.Context(), storetest.NewMemory().Connect()
	store := must.Get(zkstore.Open(ctx, backend))(b)
	leader, request := must.Get(store.Campaign(ctx, ""))(b), newRequest()
	defer leader.Resign(ctx)
	putRequest(b, store, first, request)
	must.Succeed(b, leader.SaveRecord(ctx, first, zkstore.Record{
		UID: uid, Request: &request, Private: []byte(`{"seen":` + seen + `}`),
		Status: framework.Status{FrameworkName: first, FrameworkState: framework.FrameworkCompleted, FrameworkCompletedTimestamp: new(time.Now().UnixMilli())},
	}))
	copyNode := func(folder, name string, changes ...string) zkstore.Stat {
		data, _, err := backend.Get(ctx, folder+first, nil)
		must.Succeed(b, err)
		data = []byte(strings.NewReplacer(append(changes, first, name)...).Replace(string(data)))
		must.Succeed(b, backend.Multi(ctx, zkstore.Op{Kind: zkstore.OpCreate, Path: folder + name, Data: data}))
		_, stat, err := backend.Get(ctx, folder+name, nil)
		must.Succeed(b, err)
		return stat
	}
	for i := range finished {
		name := fmt.Sprintf("job-%06d", i)
		if i%(finished/waitingFrameworks) == 0 {
			putRequest(b, store, name+"-waiting", newRequest(func(d *framework.Descriptor) { d.User.Name = "ann" }))
		}
		stat := copyNode("/Requests/", name)
		copyNode("/Statuses/", name, uid, fmt.Sprintf("%x", stat.Created), seen, fmt.Sprint(stat.Modified))
	}
	must.Succeed(b, store.DeleteRequest(ctx, first))
	return store
}

// BenchmarkTakeover starts a server on a crowded store, and reports how long it
// takes to submit every waiting framework and to read every finished one.
func BenchmarkTakeover(b *testing.B) {
	for _, finished := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(finished), func(b *testing.B) {
			for b.Loop() {
				rm, store := &fakeRM{}, crowdedStore(b, finished)
				s := must.Get(service.New(b.Context(), service.Config{Store: store, RM: rm, Settings: configs.Default().Service}))(b)
				began := time.Now()
				stop := background(b, s.Run)
				for len(rm.submissions()) < waitingFrameworks {
					time.Sleep(time.Millisecond)
				}
				b.ReportMetric(time.Since(began).Seconds(), "s-to-serve-live")
				// A list waits until every framework has been read. A few may well be read first.
				brief, cancel := context.WithTimeout(b.Context(), time.Millisecond)
				if _, _, err := s.Index().List(brief, service.Query{Limit: 1}); err == nil && finished > 100*waitingFrameworks {
					b.Error("the finished frameworks were read before the live ones were served")
				}
				cancel()
				_, _, err := s.Index().List(b.Context(), service.Query{Limit: 1})
				must.Succeed(b, err)
				b.ReportMetric(time.Since(began).Seconds(), "s-to-read-all")
				stop()
				must.Match(b, "submissions", len(rm.submissions()), waitingFrameworks)
			}
		})
	}
}
