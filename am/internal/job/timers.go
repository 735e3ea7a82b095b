package job

import (
	"container/heap"
	"time"
)

// clock is the job's sense of time. It moves only when Step is called.
type clock struct {
	now    time.Time
	timers timers
	stalls stalls
}

// timers are the job's alarms. None is ever cancelled: each checks when it fires
// that the ask, run or allocation that it was set for is still the current one.
type timers struct {
	queue timerQueue
	set   int
	// wake is a time at which the job wants to settle again.
	wake time.Time
}

type timer struct {
	at time.Time
	// order makes timers of one instant fire as they were set.
	order int
	fire  func()
}

// after calls fire in the first step that comes once delay has passed.
func (c *clock) after(delay time.Duration, fire func()) {
	c.timers.set++
	heap.Push(&c.timers.queue, timer{c.now.Add(delay), c.timers.set, fire})
}

// due reports whether the time has come, and otherwise has the job settle again
// when it does. It suits rules that run at every step.
func (c *clock) due(at time.Time) bool {
	if !c.now.Before(at) {
		return true
	}
	c.wakeBy(at)
	return false
}

// wakeBy has the job take a step at the given time, or sooner.
func (c *clock) wakeBy(at time.Time) {
	if c.timers.wake.IsZero() || at.Before(c.timers.wake) {
		c.timers.wake = at
	}
}

func (t *timers) fire(now time.Time) {
	t.wake = time.Time{}
	for len(t.queue) > 0 && !t.queue[0].at.After(now) {
		heap.Pop(&t.queue).(timer).fire()
	}
}

// next is when the job must step again, or zero.
func (t *timers) next() time.Time {
	if len(t.queue) > 0 && (t.wake.IsZero() || t.queue[0].at.Before(t.wake)) {
		return t.queue[0].at
	}
	return t.wake
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

type timerQueue []timer

func (q timerQueue) Len() int      { return len(q) }
func (q timerQueue) Swap(a, b int) { q[a], q[b] = q[b], q[a] }
func (q timerQueue) Less(a, b int) bool {
	if q[a].at.Equal(q[b].at) {
		return q[a].order < q[b].order
	}
	return q[a].at.Before(q[b].at)
}

func (q *timerQueue) Push(t any) { *q = append(*q, t.(timer)) }

func (q *timerQueue) Pop() any {
	last := len(*q) - 1
	popped := (*q)[last]
	(*q)[last] = timer{}
	*q = (*q)[:last]
	return popped
}
