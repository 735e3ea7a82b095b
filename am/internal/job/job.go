package job

import (
	"encoding/json"
	"math/rand/v2"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/runtimes"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/internal/signs"
	"github.com/heddle/heddle/statusmanager"
	"github.com/heddle/heddle/yarn"
)

// Job is the state of one application, and the rules that change it.
type Job struct {
	Config
	clock
	requested
	stored

	tasks *statusmanager.StatusManager[detail]
	// dropped are the tasks that were scaled away and are still stopping, by name.
	dropped    map[string]*task
	containers containerIndex
	spares     spares
	elasticity elasticity
	shortfall  shortfall
	loans      loans

	asks       askTracker
	plugs      plugs
	wait       gangWait
	membership membership
	hangs      hangWatch
	recipes    recipes
	hearing    hearing
	probes     probes
	goodput    goodputWatch
	timeline   timeline
	exits      exitOrder
	faults     signs.Patterns
	// unrecordedVerdicts counts the Verdicts that the allocator has yet to answer.
	unrecordedVerdicts int
	// outputTrouble is why outputs cannot be stored or restored just now.
	outputTrouble string

	// ready gathers what Ready returns next.
	ready Ready
	// finished says that a Ready has announced the end of the application.
	finished bool
}

// Config is what stays the same for one attempt of an AM.
type Config struct {
	protocol.MasterConfig
	Attempt yarn.AttemptID
	// JobKey opens the secrets of the job. Only executors use it.
	JobKey secrets.Key
	Random *rand.Rand
	Log    logrus.FieldLogger
}

// Epoch fences the attempt's writes and orders against those of earlier attempts.
func (c Config) Epoch() framework.Epoch {
	return framework.Epoch{UID: c.UID, FrameworkAttempt: c.FrameworkAttempt, MasterAttempt: c.Attempt.Number}
}

// requested is what the user asks for.
type requested struct {
	descriptor *framework.Descriptor
	plan       runtimes.Plan
	// elasticRoles are those that have more than one size.
	elasticRoles []string
	override     *framework.ProgressOverride
	// graceLimit is nil unless a user has limited the grace period of a stop or deletion.
	graceLimit *time.Duration
	// submitted is when the job was first requested, which gives it its age.
	submitted int64
	// update is the request's count of submitted updates.
	update int
	// outright is the request's Outright.
	outright map[string]int
	// fingerprints caches Job.fingerprint for the present descriptor.
	fingerprints map[serviceID]string
}

// stored is the job's own record in the store. Its tasks have theirs.
type stored struct {
	status  framework.JobStatus
	state   jobState
	lasting lastingState
	// changed must be set whenever one of those is, or that change is not saved.
	changed bool
}

// jobState is what the AM stores of a job beyond its public status.
type jobState struct {
	// Descriptor is the one that the rest was decided under, and Surroundings are those that the
	// roles' versions share, by key. They and the Roles come first because they may be large and
	// seldom change, and the store rewrites a large state only from its first change on.
	Descriptor   json.RawMessage               `json:"descriptor,omitempty"`
	Surroundings map[string]sharedSurroundings `json:"surroundings,omitempty"`
	Roles        map[string]*roleState         `json:"roles"`
	// Generation is the gang's last start.
	Generation generation `json:"generation,omitzero"`
	// StartedAt is when the first task was told to start.
	StartedAt time.Time `json:"startedAt,omitzero"`
	// Restarting is set while the gang's members are being stopped. It is the reason
	// for that, or blameAMember.
	Restarting *string `json:"restarting,omitempty"`
	// OutputsTorn says that a member of the present generation was lost with unsaved outputs.
	// OutputNotes say what is not saved, by task or other topic.
	OutputsTorn bool              `json:"outputsTorn,omitempty"`
	OutputNotes map[string]string `json:"outputNotes,omitempty"`
	// Dropped and Spares are filled from the Job's just for a save, and are otherwise nil.
	Dropped []savedTask `json:"dropped,omitempty"`
	Spares  []savedTask `json:"spares,omitempty"`
}

// savedTask is a task that no role has, as the job's record keeps it.
type savedTask struct {
	Status framework.TaskStatus `json:"status"`
	Detail detail               `json:"detail"`
}

type roleState struct {
	// Services are the versions of the role's service that tasks run or may fall
	// back to. Target is the descriptor's, and Stable the last that all tasks ran.
	Services map[int]framework.TaskService `json:"services"`
	Target   int                           `json:"target"`
	Stable   int                           `json:"stable"`
	// Surroundings go with the Services, by version.
	Surroundings map[int]surroundings `json:"surroundings,omitempty"`
	// Admitted is set for good once the role's dependencies have been met.
	Admitted    bool              `json:"admitted,omitempty"`
	SharedPorts framework.PortSet `json:"sharedPorts,omitzero"`
	// Shelved has the tasks that an elastic role has shrunk by, by index.
	Shelved map[int]shelvedTask `json:"shelved,omitempty"`
}

// New returns a job that knows nothing yet. Recover must be called first.
func New(config Config) *Job {
	j := &Job{
		Config:     config,
		stored:     stored{state: jobState{Roles: map[string]*roleState{}}},
		dropped:    map[string]*task{},
		containers: containerIndex{owners: map[string]*task{}, onHost: map[string]int{}, topologyAsked: map[string]bool{}},
		asks:       askTracker{open: map[int64]*ask{}, granted: map[string]*ask{}, reasons: map[string]string{}},
		spares:     spares{pools: map[string]*sparePool{}, shunned: map[string]time.Time{}},
		faults:     signs.Compile(config.Settings.NodeFaults, config.Settings.GPUFaults, config.Log),
	}
	j.tasks = statusmanager.New(j.classify)
	return j
}

// Step applies a batch of events, and the timers that are due.
func (j *Job) Step(now time.Time, events ...Event) {
	j.noteStall(now)
	j.now = now
	for _, e := range events {
		e.applyTo(j)
	}
	j.timers.fire(now)
	j.settle()
}

// settle draws the conclusions that concern more than one task. Each rule first
// checks a count, so a step that changes little costs little.
func (j *Job) settle() {
	rules := []func(){
		j.probeNodes,
		j.catchUp,
		j.concludeRestart,
		j.serveUpdate,
		j.advanceRollouts,
		j.checkAllCompleted,
		j.releaseExits,
		j.admitRoles,
		j.detectHangs,
		j.useSpares,
		j.resizeGang,
		j.openBarrier,
		j.watchGangWait,
		j.lapseUntried,
		j.tendPlugs,
		j.reviewNodes,
		j.trimSpares,
		j.requestPlacement,
		j.askForSpares,
		j.listLoans,
		j.recallLoans,
		j.explainWait,
	}
	for _, rule := range rules {
		if j.status.Outcome != nil {
			break
		}
		rule()
	}
	if j.status.Outcome != nil {
		j.catchUp()
		j.releaseExits()
		j.showSaving()
		j.tendPlugs()
		j.finishWhenStopped()
	}
	j.accountTime()
}

// NextWake is when Step must be called even if nothing happens, or zero.
func (j *Job) NextWake() time.Time { return j.timers.next() }

func (j *Job) progress() float32 {
	if j.override != nil {
		return j.override.ApplicationProgress
	}
	if total := j.size(j.plan.Roles...); total > 0 {
		return float32(j.tasks.Count(succeeded|failed, j.plan.Roles...)) / float32(total)
	}
	return 0
}

func (j *Job) size(roles ...string) int {
	total := 0
	for _, role := range roles {
		total += len(j.tasks.Tasks(role))
	}
	return total
}

// service is the version of its role's service that a task runs.
func (j *Job) service(t *task) framework.TaskService {
	return j.state.Roles[t.TaskRoleName].Services[t.TaskServiceStatus.ServiceVersion]
}

func (j *Job) grace(t *task) time.Duration {
	service := j.service(t)
	grace := seconds(service.GraceSec())
	return min(grace, ptr.Or(j.graceLimit, grace))
}

func (j *Job) logFor(t *task) logrus.FieldLogger {
	fields := logrus.Fields{"role": t.TaskRoleName, "index": t.TaskIndex}
	if t.Detail.Allocation != nil {
		fields["container"] = t.Detail.Allocation.Container.ID
	}
	return j.Log.WithFields(fields)
}

func (j *Job) timestamp() *int64 { return new(j.now.UnixMilli()) }

// between returns a random duration from low to high.
func (j *Job) between(low, high time.Duration) time.Duration {
	return low + time.Duration(j.Random.Int64N(int64(max(high-low, 0))+1))
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
