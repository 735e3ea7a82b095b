package simulation

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// A plot is a storm with a set course, and random details. It can judge how soon tasks
// start, because it knows when all other faults are over.
type plot struct {
	cluster
	random *rand.Rand
}

const (
	// One seed in plotEvery plays a plot in place of the usual storm.
	plotEvery = 11

	plotJob = "the-job"
	forever = 24 * time.Hour
	// faultsOver outlasts whatever shake sets off.
	faultsOver = 2*expiry + 5*time.Second
	// These stand in for settings that would make a plot long.
	plotGangTimeout   = 40 * time.Second
	plotRetryMaxDelay = 5 * time.Second
)

var plots = []func(plot) error{
	plot.nodeReturns, plot.nodeReturns, plot.nameFails, plot.gangWaits, plot.setUpFailsSlowly, plot.portsAreFew, plot.portsAreFew,
	plot.machineDies, plot.machineDies, plot.roomIsLent, plot.roomIsLent,
}

func isPlot(seed uint64) bool { return seed%plotEvery == plotEvery-1 }

// plotCluster has no faults of its own, since a plot must know of all.
func plotCluster(seed uint64) Config {
	config := smallCluster(seed)
	config.CapacityScheduler = seed%2 == 0
	config.Settings.GangTimeout = plotGangTimeout
	config.Settings.RetryMaxDelay = plotRetryMaxDelay
	return config
}

func playPlot(c cluster) error {
	p := plot{c, rand.New(rand.NewPCG(c.config.Seed, 0))}
	err := plots[p.random.IntN(len(plots))](p)
	if violations := c.Violations(); violations != nil {
		return violations
	}
	return err
}

func (p plot) change(do func()) {
	p.Inject(func(*World, func(int) int, time.Duration) { do() }, nil, 0)
}

func (p plot) anyNode() *node { return p.nodes[p.random.IntN(len(p.nodes))] }

func (p plot) upTo(limit time.Duration) time.Duration {
	return time.Duration(p.random.Int64N(int64(limit)))
}

func (p plot) submit(header string, tasks, gpus int, entryPoint string) {
	p.put(plotJob, fmt.Sprintf(`%s
taskRoles:
  worker: {taskNumber: %d, taskService: {entryPoint: %s, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: %d}}}`, header, tasks, entryPoint, gpus))
}

// shake injects one of Heddle's own faults, or none, and waits until it is over.
func (p plot) shake() {
	time.Sleep(p.upTo(5 * time.Second))
	if p.random.IntN(2) == 0 {
		p.Inject(ownFaults[p.random.IntN(len(ownFaults))], p.random.IntN, p.upTo(10*time.Second))
		time.Sleep(faultsOver)
	}
}

func (p plot) within(limit time.Duration, done func() bool) bool {
	for end := time.Now().Add(limit); !done() && p.Violations() == nil; time.Sleep(limit / 20) {
		if !time.Now().Before(end) {
			return false
		}
	}
	return true
}

func (p plot) runWithin(limit time.Duration, tasks int, otherwise string) error {
	if p.within(limit, func() bool { return p.Running(plotJob)["worker@0"] >= tasks }) {
		return nil
	}
	return fmt.Errorf("%s: after %s it runs %v, not %d (%s)", otherwise, limit, p.Running(plotJob), tasks, p.job(plotJob).WaitingReason)
}

func (p plot) endWith(code int) error {
	p.within(5*time.Minute, func() bool { return p.status(plotJob).FrameworkState == framework.FrameworkCompleted })
	if status := p.status(plotJob); status.ExitCode == nil || *status.ExitCode != code {
		return fmt.Errorf("it should have ended with %d, but is %s: %s %s", code, status.FrameworkState, status.Diagnostics(1024), p.job(plotJob).WaitingReason)
	}
	return nil
}

// nodeReturns: tasks that wait use a node within seconds of its return.
func (p plot) nodeReturns() error {
	n, gpus, limit := p.anyNode(), 2<<p.random.IntN(2), 5*time.Second
	returnsAt := time.Now().Add(faultsOver + 15*time.Second + p.upTo(15*time.Second))
	switch kind := p.random.IntN(4); kind {
	case 0:
		quarantine := ledger.Quarantine{Node: n.host, Until: returnsAt}
		must.Get(ledger.New(p.Store.Ledger()).AddQuarantine(p.ctx, time.Now(), quarantine, nil))(p.t)
	case 1:
		p.change(func() { p.breakName(n, p.random.IntN(2) == 0, time.Until(returnsAt)) })
		limit = 20 * time.Second // A lookup may have just begun to hang, and the node is closed for a while after it.
	default:
		p.change(func() {
			p.takeAway(n, []yarn.NodeState{yarn.NodeDecommissioning, yarn.NodeUnhealthy}[kind-2])
			p.after(time.Until(returnsAt), func() { p.bringBack(n) })
		})
	}
	tasks, header := len(p.nodes)*int(p.config.NodeSize.GPUs)/gpus, ""
	if p.random.IntN(2) == 0 {
		header = "runtime: pytorch"
		limit += 2 * p.config.Settings.GangYieldAfter // A gang may just have given its containers back.
	}
	p.submit(header, tasks, gpus, "serve")
	p.shake()
	time.Sleep(time.Until(returnsAt))
	return p.runWithin(limit, tasks, "a node that has returned stays unused")
}

// nameFails: a node whose name does not resolve holds up no task on another, and its own go
// elsewhere. Another application uses half of it, so that it is the best fit.
func (p plot) nameFails() error {
	n := p.anyNode()
	p.change(func() {
		p.breakName(n, p.random.IntN(2) == 0, forever)
		n.used.GPUs = 2
	})
	p.submit("", 5, 2, "serve")
	if err := p.runWithin(lookupTimeout, 4, "one node's name holds up the others"); err != nil {
		return err
	}
	if err := p.runWithin(2*lookupTimeout, 5, "an idle node stays unused beside one with no address"); err != nil {
		return err
	}
	p.submit("", 7, 2, "serve")
	time.Sleep(2*lookupTimeout + p.upTo(20*time.Second))
	if why := p.job(plotJob).WaitingReason; !strings.Contains(why, n.host) || !strings.Contains(why, errNoSuchHost.Error()) {
		return fmt.Errorf("the job does not say that %s has no address, but %q", n.host, why)
	}
	return nil
}

// gangWaits: a gang that cannot be completed times out, but an outage does not count towards that.
// It waits for admission, or else under an AM that it got while it had no tasks.
func (p plot) gangWaits() error {
	n, outages := p.anyNode(), []Fault{StopRM, CutStore}
	submit := func(tasks int) {
		p.submit("platformSpecificParameters: {gangAllocation: true}", tasks, int(p.config.NodeSize.GPUs), "work=1")
	}
	p.change(func() { p.takeAway(n, yarn.NodeDecommissioning) })
	if p.random.IntN(2) == 0 {
		submit(0)
		p.await("its AM", func() bool { return p.status(plotJob).FrameworkState == framework.ApplicationRunning })
		outages = append(outages, Stall)
	}
	began := time.Now()
	submit(len(p.nodes))
	time.Sleep(5*time.Second + p.upTo(5*time.Second))
	if p.random.IntN(3) == 0 {
		time.Sleep(time.Until(began.Add(plotGangTimeout)))
		if status := p.status(plotJob); status.ExitCode != nil {
			return fmt.Errorf("the gang ended before its timeout: %s", status.Diagnostics(1024))
		}
		return p.endWith(framework.ExitAMGangAllocationTimeout)
	}
	outage := outages[p.random.IntN(len(outages))]
	p.Inject(outage, func(n int) int { return n - 1 }, plotGangTimeout+p.upTo(20*time.Second))
	time.Sleep(p.upTo(plotGangTimeout))
	p.change(func() { p.bringBack(n) })
	if err := p.endWith(framework.ExitSucceeded); err != nil {
		return fmt.Errorf("an outage counts towards the gang timeout, or a node that has returned stays unused: %w", err)
	}
	return nil
}

// setUpFailsSlowly: a set-up is excused only a few times, though each outlasts the longest back-off.
func (p plot) setUpFailsSlowly() error {
	p.submit([]string{"", "runtime: pytorch"}[p.random.IntN(2)], 1, 1, fmt.Sprint("setup=", plotRetryMaxDelay.Seconds()+1))
	p.shake()
	return p.endWith(framework.ExitContainerNMLaunchFailed)
}

// portsAreFew: a gang's shared ports and its runtime's come from a narrow range, and every
// placement obeys the ClusterConfiguration though many reads of it are lost.
func (p plot) portsAreFew() error {
	configured := map[string]*framework.NodeConfiguration{}
	p.change(func() {
		for _, n := range p.nodes {
			n.configuration = &framework.NodeConfiguration{GPUNumber: new(2), PortRanges: []framework.PortRange{{Begin: 3000, End: 3019}}}
			configured[n.host] = n.configuration
		}
	})
	must.Succeed(p.t, p.Store.UpdateLauncherRequest(p.ctx, func(r *framework.LauncherRequest) { r.ClusterConfiguration.Nodes = configured }))
	p.SetRates(0.05, 0)
	p.put(plotJob, `
runtime: pytorch
taskRoles:
  worker:
    taskNumber: 3
    platformSpecificParameters: {samePortAllocation: true}
    taskService: {entryPoint: work=10, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 2, portDefinitions: {web: {count: 8}}}}`)
	for range 3 { // A rank that moves must get the ports that the others have.
		time.Sleep(3*time.Second + p.upTo(5*time.Second))
		p.Inject(Preempt, p.random.IntN, 0)
	}
	return p.endWith(framework.ExitSucceeded)
}
