package standby

import (
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/executor/keeper"
)

const (
	// A tenth of each limit stays free, and at least leastReserve, so that the standbys are gone
	// before the run reaches it.
	reserveShare = 10
	leastReserve = 96 << 20
	// largestGuess bounds the guess at a first standby's size. The guess is its rank's size, which may be mostly data.
	largestGuess = 1 << 30
	// fastestGrowth is how many bytes a run may take in a second. The closer it is to a limit, the more
	// often it is looked at, down to shortestTick.
	fastestGrowth = 4 << 30
	shortestTick  = 20 * time.Millisecond
	// A listing of the container's processes reads all of /proc. So the next comes after treePeriod,
	// or up to three of them where it would take more than one part in treeShare of the time.
	treePeriod = time.Second
	treeShare  = 200
	// crowdedPause is the wait after a standby has given way. It grows with each time.
	crowdedPause = 10 * time.Second
)

// Limits are those past which the node kills the container, in bytes. 0 is none.
type Limits struct{ Resident, Virtual int64 }

// usage is an amount of memory, in bytes.
type usage struct{ Resident, Virtual int64 }

func (u usage) plus(other usage) usage {
	return usage{u.Resident + other.Resident, u.Virtual + other.Virtual}
}

// beyond is how much u has more than other.
func (u usage) beyond(other usage) usage {
	return usage{max(u.Resident-other.Resident, 0), max(u.Virtual-other.Virtual, 0)}
}

// usageOf counts a shared page in each process that has it, as a NodeManager does.
func usageOf(pid int) (u usage) {
	text, _ := os.ReadFile(procPath(pid, "statm")) // One that has ended uses nothing.
	_, _ = fmt.Sscan(string(text), &u.Virtual, &u.Resident)
	page := int64(os.Getpagesize())
	return usage{u.Resident * page, u.Virtual * page}
}

// bound is one limit on memory.
type bound struct {
	// name completes "there is no room for a standby in".
	name        string
	limit, used int64
	virtual     bool
}

// left is what stays free beside the reserve, once more is taken.
func (b bound) left(more usage) int64 {
	taken := more.Resident
	if b.virtual {
		taken = more.Virtual
	}
	return b.limit - max(b.limit/reserveShare, leastReserve) - b.used - taken
}

// room measures the container and its machine.
type room struct {
	Limits
	machine machine
	pids    []int
	listAt  time.Time
}

func (r *room) bounds(standbys []int) []bound {
	bounds := r.machine.bounds()
	if r.Limits == (Limits{}) {
		return bounds
	}
	if time.Now().After(r.listAt) || slices.ContainsFunc(standbys, func(pid int) bool { return !slices.Contains(r.pids, pid) }) {
		began := time.Now()
		r.pids = keeper.ContainerPIDs()
		r.listAt = began.Add(min(max(treePeriod, treeShare*time.Since(began)), 3*treePeriod))
	}
	var used usage
	for _, pid := range r.pids {
		used = used.plus(usageOf(pid))
	}
	if r.Resident > 0 {
		bounds = append(bounds, bound{name: fmt.Sprintf("the task's %d MB; --memory raises that", r.Resident>>20), limit: r.Resident, used: used.Resident})
	}
	if r.Virtual > 0 {
		name := fmt.Sprintf("the task's %d MB of virtual memory; raise --memory, or turn off yarn.nodemanager.vmem-check-enabled", r.Virtual>>20)
		bounds = append(bounds, bound{name: name, limit: r.Virtual, used: used.Virtual, virtual: true})
	}
	return bounds
}

// tightest returns the bound that has least left once more is taken.
func (p *Pool) tightest(more usage) (name string, left int64) {
	var standbys []int
	for _, s := range p.slots {
		if s.standby != nil {
			standbys = append(standbys, s.standby.PID)
		}
	}
	left = math.MaxInt64
	for _, b := range p.room.bounds(standbys) {
		if b.left(more) < left {
			name = b.name
			left = b.left(more)
		}
	}
	return name, left
}

// lackOfRoom says why a slot's standby would not fit beside the run and what the others will grow to.
func (p *Pool) lackOfRoom(s *slot) string {
	if s.footprint == (usage{}) {
		s.footprint = usageOf(s.owner)
		s.footprint.Resident = min(s.footprint.Resident, largestGuess)
	}
	more := s.footprint
	for _, other := range p.slots {
		if other.standby != nil && !other.isReady() {
			more = more.plus(other.footprint.beyond(usageOf(other.standby.PID)))
		}
	}
	if name, left := p.tightest(more); left < 0 {
		return "there is no room for a standby in " + name
	}
	return ""
}

// giveWay dismisses as many standbys as memory needs, and returns the time until it should be asked again.
func (p *Pool) giveWay() time.Duration {
	if !slices.ContainsFunc(p.slots, func(s *slot) bool { return s.standby != nil }) {
		return longestTick
	}
	name, left := p.tightest(usage{})
	for _, s := range slices.Backward(p.slots) {
		if left >= 0 || s.standby == nil {
			continue
		}
		size := usageOf(s.standby.PID)
		left += size.Resident
		s.footprint = s.footprint.plus(size.beyond(s.footprint))
		s.lose("a standby gave way, for lack of room in "+name, crowdedPause)
		p.Log.Info("A standby gave way, for lack of room in " + name)
	}
	return min(max(time.Duration(float64(min(left, fastestGrowth))/fastestGrowth*float64(time.Second)), shortestTick), longestTick)
}
