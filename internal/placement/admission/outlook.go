package admission

import (
	"cmp"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

const (
	neverStarts = "it can never start: "
	// recallAfter gives YARN's refusal of an ask the time to end a job.
	recallAfter = 5 * time.Second
)

// outlook is how a job would fare if nothing else ran.
type outlook struct {
	// refused says that YARN would fail the job at once. It is left to do so, in its own words.
	refused bool
	// starts are those of the job's that would fit. If there are none, the Verdict says why.
	starts []tasks
	Verdict
}

func (o *outlook) never() bool { return o.Never || o.refused }

func (o *outlook) allows(start tasks) bool {
	return slices.ContainsFunc(o.starts, func(other tasks) bool { return len(other) == 0 || other[0].role == start[0].role })
}

func (p *pass) outlookOf(d *demand) *outlook {
	if d.outlook != nil {
		return d.outlook
	}
	d.outlook = &outlook{refused: p.isRefused(d)}
	for _, start := range d.starts {
		verdict := p.judgeAlone(d, start)
		if verdict.Admit {
			d.outlook.starts = append(d.outlook.starts, start)
		} else if d.outlook.Reason == "" || d.outlook.Never && !verdict.Never {
			d.outlook.Verdict = verdict
		}
	}
	if len(d.outlook.starts) > 0 {
		d.outlook.Verdict = Verdict{}
	}
	return d.outlook
}

// recallImpossible finds the jobs that were admitted on a wrong guess, or before an edit or the
// loss of nodes. An AM ends a gang that TimesOut by itself.
func (p *pass) recallImpossible() {
	for _, c := range p.admitted {
		if c.Stage != Asking || !c.Backlog {
			continue
		}
		if outlook := p.outlookOf(c.demand); outlook.Never && !outlook.refused && !outlook.TimesOut && p.reached(c.Since.Add(recallAfter)) {
			p.Recalled = append(p.Recalled, c.Name)
		}
	}
}

// emptyRoom is the nodes with no task on them. Quarantines stay.
func (p *pass) emptyRoom() *room {
	if p.empty == nil {
		p.empty = p.room.changed(selection.Node.Emptied)
	}
	return p.empty
}

// judgeAlone judges tasks as if nothing else ran.
func (p *pass) judgeAlone(d *demand, start tasks) Verdict {
	empty := p.emptyRoom().within(d.allowed)
	if len(empty.hosts) == 0 {
		return Verdict{Reason: p.lackOfRoom(empty, d, start, nil)}
	}
	for _, whole := range start {
		tried := empty.placeInOrder(tasks{whole.only(1)}, nil)
		tried.release()
		if tried.refusal != nil {
			return Verdict{Reason: d.describe(tasks{whole}, tried.refusal.Error()), Never: isNever(tried.refusal)}
		}
	}
	never := func(why string) Verdict {
		timesOut := d.bare.Platform.GangAllocation && start.count() > 1
		return Verdict{Reason: d.describe(start, neverStarts+why), Never: true, TimesOut: timesOut}
	}
	if ceiling := p.snapshot.Ceiling(d.tenant, d.master, start.containers()...); ceiling.Blocks() && ceiling.Limit != capacity.ClusterFull {
		return never(ceiling.Reason)
	}
	if p.lackOfRoom(empty, d, start, nil) == "" {
		return Verdict{Admit: true}
	}
	why := start.gang().TooFewNodes(empty.SelectionManager)
	if quarantines := p.snapshot.Within(d.allowed).QuarantinesInTheWay(start.gang(), empty.options); why != "" && quarantines != "" {
		return Verdict{Reason: d.describe(start, quarantines), TimesOut: never("").TimesOut}
	}
	return never(cmp.Or(why, p.snapshot.Within(d.allowed).CrowdedOut(start.gang(), d.master, empty.options),
		"even empty, the nodes that are open to it cannot hold all its tasks at once"))
}

// isRefused reports whether YARN would reject the job's application, or its AM's first asks.
func (p *pass) isRefused(d *demand) bool {
	if len(p.emptyRoom().hosts) == 0 {
		return false // YARN knows no largest container yet.
	}
	if master := p.masterRequest(d); master.MemoryMB > 0 && isNever(p.refusalAlone(master)) {
		return true
	}
	refusedTask := slices.ContainsFunc(d.first, func(whole part) bool { return whole.role.First && p.isRefusedTask(d, whole) })
	return refusedTask || len(d.first) == 0 && p.isBarred(d)
}

// isRefusedTask follows the AM. It asks for a task that no node could hold only if YARN's
// maximum is the cause, since nodes with more GPUs or another label may join. FrameworkLauncher's
// clients expect the refusal then too.
func (p *pass) isRefusedTask(d *demand, whole part) bool {
	one := tasks{whole.only(1)}.containers()[0]
	refusal := p.refusalAlone(whole.Request)
	if !isNever(refusal) {
		return p.isBarred(d, one)
	}
	var largest yarn.Resource
	labelled := false
	for i := range p.snapshot.Nodes {
		if node := &p.snapshot.Nodes[i]; node.State == yarn.NodeRunning {
			total := node.Total
			largest = yarn.Resource{MemoryMB: max(largest.MemoryMB, total.MemoryMB), VCores: max(largest.VCores, total.VCores), GPUs: max(largest.GPUs, total.GPUs)}
			labelled = labelled || slices.Contains(node.Labels, one.Label)
		}
	}
	if one.Each.MemoryMB > largest.MemoryMB || one.Each.VCores > largest.VCores {
		return true
	}
	return p.settings.Compat && (largest.GPUs > 0 && one.Each.GPUs > largest.GPUs || one.Label != "" && !labelled)
}

// isBarred reports whether the job's queue takes no such AM or containers at all.
func (p *pass) isBarred(d *demand, want ...capacity.Containers) bool {
	limit := p.snapshot.Ceiling(d.tenant, d.master, want...).Limit
	return limit == capacity.QueueClosed || limit == capacity.ContainerSize
}

// refusalAlone is the selector's refusal of one task on the empty nodes, or nil.
func (p *pass) refusalAlone(request selection.Request) error {
	placement, err := p.emptyRoom().SelectSingleNode(request)
	p.emptyRoom().Release(placement)
	return err
}
