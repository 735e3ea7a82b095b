package service

import (
	"context"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
)

// requeue says when a name's work should next run, unless something wakes it first.
// The zero value means never.
type requeue struct {
	// first is the delay. Each time that nothing woke the work it grows by
	// percent, up to most.
	first, most time.Duration
	percent     int
}

var (
	// soon is for what is about to happen and cannot be watched. It grows slowly,
	// so that the end of an application is seen at most a quarter later than it came.
	soon         = requeue{first: 4 * time.Millisecond, most: time.Second, percent: 25}
	afterFailure = requeue{first: 100 * time.Millisecond, most: 5 * time.Second, percent: 100}
)

func after(d time.Duration) requeue {
	d = max(d, time.Millisecond)
	return requeue{first: d, most: d}
}

// queue runs work for names on a few goroutines. No name runs twice at once, and
// one that is added while it runs, runs again. A name at rest costs nothing.
type queue struct {
	mu      sync.Mutex
	items   map[string]*item
	waiting []string
	ready   chan struct{}
}

type item struct {
	waiting, running bool
	// repeats counts the runs since the name was last added.
	repeats int
	timer   *time.Timer
}

func newQueue() *queue { return &queue{items: map[string]*item{}, ready: make(chan struct{}, 1)} }

// add never blocks.
func (q *queue) add(name string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	it := q.items[name]
	if it == nil {
		it = &item{}
		q.items[name] = it
	}
	it.repeats = 0
	q.enqueue(name, it)
}

// busy reports whether work runs or is due. Work that waits for its timer does not count.
func (q *queue) busy() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, it := range q.items {
		if it.waiting || it.running {
			return true
		}
	}
	return false
}

func (q *queue) enqueue(name string, it *item) {
	if it.timer != nil {
		it.timer.Stop()
		it.timer = nil
	}
	if !it.waiting && !it.running {
		q.waiting = append(q.waiting, name)
		pace.Nudge(q.ready)
	}
	it.waiting = true
}

// run works until ctx ends. Work is told how often it has repeated itself.
func (q *queue) run(ctx context.Context, workers int, work func(ctx context.Context, name string, repeats int) requeue) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for await(ctx, q.ready) == nil && ctx.Err() == nil {
				if name, repeats, ok := q.take(); ok {
					q.finish(name, work(ctx, name, repeats))
				}
			}
		})
	}
	running.Wait()
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, it := range q.items {
		if it.timer != nil {
			it.timer.Stop()
		}
	}
}

func (q *queue) take() (name string, repeats int, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return "", 0, false
	}
	name = q.waiting[0]
	q.waiting = q.waiting[1:]
	if len(q.waiting) > 0 {
		pace.Nudge(q.ready)
	}
	it := q.items[name]
	it.waiting = false
	it.running = true
	return name, it.repeats, true
}

func (q *queue) finish(name string, next requeue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	it := q.items[name]
	it.running = false
	switch {
	case it.waiting:
		it.waiting = false
		q.enqueue(name, it)
	case next == requeue{}:
		delete(q.items, name)
	default:
		delay := next.first
		for i := 0; i < it.repeats && delay < next.most; i++ {
			delay += delay * time.Duration(next.percent) / 100
		}
		it.repeats++
		it.timer = time.AfterFunc(min(delay, next.most), func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			if q.items[name] == it {
				q.enqueue(name, it)
			}
		})
	}
}
