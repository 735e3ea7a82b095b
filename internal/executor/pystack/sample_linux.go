package pystack

import (
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
)

// A thread is watched for long enough that it gets the CPU, even on a crowded machine.
const (
	samples      = 25
	samplePeriod = 8 * time.Millisecond
	// tries is how often a stack is read before it counts as changing too fast.
	tries = 20
)

// Thread is the stack of one thread.
type Thread struct {
	// Frames begin with the outermost. There are none if the thread runs no Python just now.
	Frames []framework.Frame
	// Moving says that Watch found the thread elsewhere too, for much of the time. Steady then
	// counts the outer frames that never changed.
	Moving bool
	Steady int

	address uint64
}

// Threads reads each thread once. The main thread is first, and the rest in the order of their starts.
func (p *Process) Threads() ([]Thread, error) {
	addresses, err := p.threads()
	threads := make([]Thread, len(addresses))
	for i, address := range addresses {
		threads[i].address = address
		threads[i].Frames, _ = p.read(address)
	}
	return threads, err
}

func (p *Process) read(thread uint64) (frames []framework.Frame, whole bool) {
	for range tries {
		if frames, whole := p.walk(thread); whole {
			return frames, true
		}
	}
	return nil, false
}

// Watch reads a thread again and again, for a fifth of a second, and returns it where it was most
// often. Ranks that poll in one loop then have like stacks, wherever a single look would find each.
func (p *Process) Watch(thread Thread) Thread {
	var seen [][]framework.Frame
	for range samples {
		if frames, whole := p.read(thread.address); whole && len(frames) > 0 {
			seen = append(seen, frames)
		}
		time.Sleep(samplePeriod)
	}
	if len(seen) == 0 {
		return thread
	}
	return summarize(seen)
}

func summarize(seen [][]framework.Frame) Thread {
	var usual Thread
	most := 0
	for _, frames := range seen {
		count := 0
		for _, other := range seen {
			if slices.Equal(frames, other) {
				count++
			}
		}
		if count > most {
			most = count
			usual.Frames = frames
		}
	}
	usual.Moving = most*5 < len(seen)*4
	usual.Steady = len(usual.Frames)
	for _, frames := range seen {
		shared := 0
		for shared < min(usual.Steady, len(frames)) && frames[shared] == usual.Frames[shared] {
			shared++
		}
		usual.Steady = shared
	}
	return usual
}
