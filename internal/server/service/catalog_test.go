package service

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/zkstore"
)

// crowdedIndex holds finished frameworks, and 100 running ones of ann's among them.
func crowdedIndex(finished int) *Index {
	x := newIndex(nil, nil)
	add := func(name, user string, state framework.State) {
		request := &framework.Request{FrameworkName: name, Descriptor: framework.NewDescriptor()}
		request.Descriptor.User.Name = user
		record := &zkstore.Record{UID: "1", Request: request, Status: framework.Status{FrameworkName: name, FrameworkState: state}}
		if state == framework.FrameworkCompleted {
			record.Status.FrameworkCompletedTimestamp = new(int64(crc32.ChecksumIEEE([]byte(name))))
		}
		x.replace(name, nil, newEntry(&zkstore.Snapshot{Name: name, UID: "1", Request: request, Record: record}, nil, time.Now()))
	}
	for i := range finished {
		name := fmt.Sprintf("job-%06d", i)
		add(name, "bob", framework.FrameworkCompleted)
		if i%(finished/100) == 0 {
			add(name+"-running", "ann", framework.ApplicationRunning)
		}
	}
	close(x.activeRead)
	close(x.allRead)
	return x
}

// BenchmarkListRecent is what heddle list asks for on a terminal.
func BenchmarkListRecent(b *testing.B) {
	index := crowdedIndex(100_000)
	for b.Loop() {
		page, _, err := index.ListRecent(b.Context(), Query{EarlierRuns: true}, 50)
		if err != nil || len(page) != 150 {
			b.Fatal(len(page), err)
		}
	}
}

// BenchmarkListPage reads pages of 50 from 1,000 and from 100,000 finished
// frameworks by turns, and reports the ratio of the median times, before and
// after the page is encoded for a client.
func BenchmarkListPage(b *testing.B) {
	sizes := []int{1000, 100_000}
	indexes := []*Index{crowdedIndex(sizes[0]), crowdedIndex(sizes[1])}
	for name, query := range map[string]Query{
		"all": {}, "user": {User: "ann"}, "unfinished": {States: []framework.State{framework.ApplicationWaiting, framework.ApplicationRunning}},
	} {
		b.Run(name, func(b *testing.B) {
			var found, encoded [2][]time.Duration
			for round := 0; b.Loop(); round++ {
				for i, index := range indexes {
					query.Limit = 50
					query.After = fmt.Sprintf("job-%06d", round*7919%(sizes[i]*4/10))
					began := time.Now()
					page, _, err := index.List(b.Context(), query)
					found[i] = append(found[i], time.Since(began))
					if err != nil || len(page) != query.Limit {
						b.Fatal(len(page), err)
					}
					must.Succeed(b, json.NewEncoder(io.Discard).Encode(page))
					encoded[i] = append(encoded[i], time.Since(began))
				}
			}
			median := func(times []time.Duration) float64 { return float64(slices.Sorted(slices.Values(times))[b.N/2]) }
			for step, times := range map[string][2][]time.Duration{"found": found, "encoded": encoded} {
				b.ReportMetric(median(times[1]), step+"-ns-of-100000")
				b.ReportMetric(median(times[1])/median(times[0]), step+"-ratio")
			}
		})
	}
}
