package standby

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// maxSlots bounds the Pythons of a run that get a standby.
	maxSlots = 64
	// maxReasonBytes bounds a text for the status.
	maxReasonBytes = 300
	// firstCallTime is how long a run may go without a Python before the status says so.
	firstCallTime = 5 * time.Second
)

// Why a start is cold, or no standby waits.
const (
	noPython = "the command has started no Python that Heddle can follow: " +
		"that takes 3.6 or later, without -E, -I or -S, and a PYTHONPATH that is added to and not replaced"
	noPackages      = "the script imports no installed package"
	nothingToBorrow = "the role's tasks have imported nothing that a standby could"
	newContainer    = "the container is new"
	newProgram      = "the last run did not start this script with this Python in this folder"
	tooSoon         = "no standby had started yet"
	spawned         = "the processes that multiprocessing spawns start cold; start ranks with --procs or torchrun instead"
	unfinished      = "the standby had yet to finish its imports"
)

// Config is what a pool needs of its container.
type Config struct {
	// Dir and LogDir are the container's, and PrivateDir is for the executor's own files.
	Dir, LogDir, PrivateDir string
	// Limits is called once, and may take a while.
	Limits func(spec *protocol.Spec) Limits
	// Mask hides the job's secrets in a text.
	Mask func(string) string
	Log  logrus.FieldLogger
}

// Run is a run of the command, or one that a container waits for.
type Run struct {
	Number int
	Spec   *protocol.Spec
	Keeper *keeper.Keeper
	// Envs has the variables of each copy of the command. The pool adds its hook to them.
	Envs  []map[string]string
	Umask *int
}

// Pool keeps the standbys of a container. It costs nothing until a run wants them.
type Pool struct {
	Config
	// Changed has a value when the report may have.
	Changed chan struct{}
	name    string
	report  atomic.Pointer[runReport]
	// offered is the role's latest recipe.
	offered atomic.Pointer[protocol.Recipe]
	wake    chan struct{}
	closed  chan struct{}
	// room is used only by the goroutine that tends the slots.
	room *room

	mu       sync.Mutex
	listener *net.UnixListener
	run      Run
	progress progress
	// hasRun says that the command has been started since the container was new, or a spare.
	hasRun bool
	slots  []*slot
	// borrowed is the recipe that the slots were made from, and shared the one made from them.
	borrowed, shared protocol.Recipe
	// sharedAt is the state of the slots when that was made.
	sharedAt edition
}

// progress is how the present run has gone.
type progress struct {
	began time.Time
	// open holds while its Pythons may call.
	open bool
	// first is the command's first process, and acting has the standby for each process that was replaced.
	first  int
	acting map[int]int
	// cold is why a Python started cold, and otherwise is that for a restart in which none has called.
	cold, otherwise string
	// startedOver says that a standby has had to become a cold interpreter.
	startedOver bool
	// newSlotAt is when a Python first called that no slot was there for.
	newSlotAt time.Time
	failing   chan struct{}
}

type runReport struct {
	run int
	protocol.StandbyReport
}

// NewPool returns an idle pool.
func NewPool(config Config) *Pool {
	return &Pool{
		Config: config, name: "standby-" + rand.Text(),
		Changed: make(chan struct{}, 1), wake: make(chan struct{}, 1), closed: make(chan struct{}),
	}
}

// Report is what to tell the AM with a run's state.
func (p *Pool) Report(run int) protocol.StandbyReport {
	if report := p.report.Load(); report != nil && report.run == run {
		return report.StandbyReport
	}
	return protocol.StandbyReport{}
}

// Offer takes the role's recipe from an order. It does not block.
func (p *Pool) Offer(recipe protocol.Recipe) {
	if recipe != "" {
		p.offered.Store(&recipe)
		pace.Nudge(p.wake)
	}
}

// Expect lets a spare, or a container that has yet to run the command, warm up from the role's recipe.
func (p *Pool) Expect(run Run) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.progress = progress{}
	p.hasRun = false
	p.borrowed = ""
	for _, s := range p.slots {
		s.owner = 0
		s.borrowed = true
	}
	p.take(run)
	p.publish()
}

// Begin comes just before a run's command starts.
func (p *Pool) Begin(run Run) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.progress = progress{began: time.Now(), open: true, acting: map[int]int{}, failing: make(chan struct{}, 1)}
	switch restarts := run.Spec.Env["HEDDLE_RESTART_COUNT"]; {
	case p.hasRun && len(p.slots) == 0:
		p.progress.otherwise = noPython
	case !p.hasRun && len(p.slots) == 0 && restarts != "" && restarts != "0":
		p.progress.otherwise = newContainer
	}
	p.hasRun = true
	p.shared = ""
	for _, s := range p.slots {
		s.owner = 0
		s.isOffered = false
	}
	p.take(run)
	p.publish()
}

func (p *Pool) take(run Run) {
	p.run = run
	if !run.Spec.Standby.Enabled {
		p.dropSlots(func(*slot) bool { return true })
		return
	}
	err := p.listen()
	for _, env := range run.Envs {
		if err == nil {
			err = p.install(env)
		}
	}
	if err != nil {
		p.Log.WithError(err).Warn("The task has no standbys")
		p.progress.cold = err.Error()
	}
	pace.Nudge(p.wake)
}

func (p *Pool) listen() (err error) {
	if p.listener != nil {
		return nil
	}
	// A container's folder is often too deep for a socket, so its name is abstract.
	p.listener, err = net.ListenUnix("unixpacket", &net.UnixAddr{Name: "@" + p.name})
	if err != nil {
		return fmt.Errorf("listen for the task's Pythons: %w", err)
	}
	go p.accept(p.listener)
	go p.tend(p.run.Spec)
	return nil
}

// Started names the command's first process.
func (p *Pool) Started(pid int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.progress.first = pid
	p.publish()
}

// Failing gets a value if the command's first process is a torchrun that has no worker and no
// restart left. All that remains for it is to print its report, and exit with 1.
func (p *Pool) Failing() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.progress.failing
}

// KillGroupOf kills the process group of the standby that has replaced a process, if one has.
func (p *Pool) KillGroupOf(replaced int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if standby := p.progress.acting[replaced]; standby != 0 {
		_ = unix.Kill(-standby, unix.SIGKILL) // The group may be empty.
	}
}

// End comes once the run's command has ended, or is being stopped. A Python that starts later starts cold.
func (p *Pool) End() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.progress.open = false
}

// Close ends the standbys.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.closed)
	if p.listener != nil {
		p.listener.Close()
	}
	p.dropSlots(func(*slot) bool { return true })
}

func (p *Pool) dropSlots(unwanted func(*slot) bool) {
	p.slots = slices.DeleteFunc(p.slots, func(s *slot) bool {
		if !unwanted(s) {
			return false
		}
		s.close()
		return true
	})
}

// publish brings the report up to date.
func (p *Pool) publish() {
	report := &runReport{run: p.run.Number}
	if p.run.Spec.Standby.Enabled {
		report.Warmth = p.warmth()
		report.PID = p.progress.acting[p.progress.first]
		report.Recipe = p.share(report.Warmth)
	}
	if last := p.report.Swap(report); last == nil || *last != *report {
		pace.Nudge(p.Changed)
	}
}

func (p *Pool) warmth() framework.Warmth {
	w := framework.Warmth{StartedWarm: len(p.progress.acting) > 0 && !p.progress.startedOver, ColdStart: cmp.Or(p.progress.cold, p.progress.otherwise)}
	ready, coming := 0, 0
	for _, s := range p.slots {
		switch {
		case s.owner == 0 && p.progress.open && time.Since(p.progress.began) < firstCallTime:
			coming++ // Its standby is about to be used up.
		case s.isReady():
			ready++
		case s.obstacle == "":
			coming++
		case s.obstacle == noPackages:
		case p.progress.open && s.isOver(): // It only prepared for the one that trains.
		default:
			w.NoStandby = cmp.Or(w.NoStandby, s.obstacle)
		}
	}
	switch {
	case coming > 0 || w.NoStandby != "":
	case ready > 0:
		w.StandbyReady = true
	case len(p.slots) > 0:
		w.NoStandby = noPackages
	case !p.hasRun && p.borrowed != "":
		w.NoStandby = nothingToBorrow
	case p.hasRun && time.Since(p.progress.began) > firstCallTime:
		w.NoStandby = noPython
	}
	w.ColdStart = p.presentable(w.ColdStart)
	w.NoStandby = p.presentable(w.NoStandby)
	return w
}

// presentable prepares a text from the task's own processes for the status.
func (p *Pool) presentable(reason string) string {
	reason = p.Mask(reason)
	return string([]rune(reason[:min(len(reason), maxReasonBytes)]))
}
