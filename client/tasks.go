package client

import (
	"cmp"
	"context"
	"net/http"

	"github.com/heddle/heddle/framework"
)

// TaskOptions selects tasks, which are ordered by role name and then by index.
type TaskOptions struct {
	Role   string
	States []framework.TaskState
	// Failed selects only the tasks that exited with a code other than 0, less
	// those that were stopped when the application ended.
	Failed bool
	Offset int
	// Limit is the most tasks to return. Zero means all, and a negative one none.
	Limit int
}

// Snapshot is a framework's status with a page of its tasks.
type Snapshot struct {
	// Revision is opaque, and changes whenever anything else in the Snapshot does, but for the
	// time that Status.Goodput adds to its last span.
	Revision string `json:"revision"`
	// ETag stands for the request as it is now. See [Client.IfMatch].
	ETag string `json:"-"`
	// FrameworkAttempt numbers the framework's applications, across versions too.
	FrameworkAttempt int               `json:"frameworkAttempt"`
	Summary          framework.Summary `json:"summarizedFrameworkInfo"`
	Status           framework.Status  `json:"frameworkStatus"`
	// Roles count all tasks, whatever the options select.
	Roles []RoleCounts `json:"taskRoles"`
	// Matched is the number of selected tasks on all pages.
	Matched int                    `json:"matchedTaskNumber"`
	Tasks   []framework.TaskStatus `json:"taskStatuses"`
	// TasksLost says that the tasks of an ended job are not in the server's blob folder.
	TasksLost bool `json:"tasksLost,omitempty"`
}

// RoleCounts counts a role's tasks.
type RoleCounts struct {
	Name string `json:"taskRoleName"`
	// TaskNumber is the number asked for. States may lag behind it.
	TaskNumber int                         `json:"taskNumber"`
	States     map[framework.TaskState]int `json:"taskStateCounts"`
	// MinTaskNumber is set for an elastic role, whose size may be anything from that to TaskNumber.
	MinTaskNumber int          `json:"minTaskNumber,omitempty"`
	Warmth        WarmthCounts `json:"warmth,omitzero"`
	// Succeeded and Failed divide the tasks in TASK_COMPLETED. Those that were
	// stopped when the application ended are in neither.
	Succeeded int `json:"succeededTaskNumber"`
	Failed    int `json:"failedTaskNumber"`
	// Outdated counts the tasks that run, or ran, something else than the descriptor now says.
	Outdated int `json:"outdatedTaskNumber,omitempty"`
	// Rollout is nil for a role that never had a rolling update.
	Rollout *framework.RolloutStatus `json:"taskRoleRolloutStatus,omitempty"`
}

// Size is how many tasks the role is to run just now. For an elastic role that is as many as it
// has, or the least that it can start with.
func (r RoleCounts) Size() int {
	if r.MinTaskNumber == 0 {
		return r.TaskNumber
	}
	present := 0
	for _, count := range r.States {
		present += count
	}
	return cmp.Or(present, r.MinTaskNumber)
}

// WarmthCounts sums up the [framework.Warmth] of a role's tasks. A reason is that of the first
// task that has one.
type WarmthCounts struct {
	// StartedWarm and StartedCold count the tasks whose present run is a restart of that kind.
	StartedWarm int    `json:"startedWarmTaskNumber,omitempty"`
	StartedCold int    `json:"startedColdTaskNumber,omitempty"`
	ColdStart   string `json:"coldStart,omitempty"`
	// NotPreloaded says what a warm start has had to load after all, and why.
	NotPreloaded string `json:"notPreloaded,omitempty"`
	// StandbyReady counts the tasks whose standbys wait, and WithoutStandby those that get none.
	StandbyReady   int    `json:"standbyReadyTaskNumber,omitempty"`
	WithoutStandby int    `json:"noStandbyTaskNumber,omitempty"`
	NoStandby      string `json:"noStandby,omitempty"`
}

// Tasks returns a framework's status and some of its tasks.
func (c *Client) Tasks(ctx context.Context, name string, options TaskOptions) (Snapshot, error) {
	return c.Watch(ctx, name, "", options)
}

// Watch is Tasks, but the server holds its answer until that differs from the
// given revision, or for at most 30 seconds. Deletion ends it with [ErrNotFound].
func (c *Client) Watch(ctx context.Context, name, revision string, options TaskOptions) (Snapshot, error) {
	parameters := query{}.text("Revision", revision).text("Role", options.Role).
		text("State", commaList(options.States)).number("Offset", int64(options.Offset))
	if options.Limit != 0 {
		parameters.optional("Limit", new(max(options.Limit, 0)))
	}
	if options.Failed {
		parameters.text("Failed", "true")
	}
	var snapshot Snapshot
	header, err := c.roundTrip(ctx, call{method: http.MethodGet, path: frameworkPath(name) + "/Tasks", query: parameters}, &snapshot)
	snapshot.ETag = header.Get("ETag")
	return snapshot, err
}

// Wait returns, without tasks, once the framework has completed. It stays with the run that it
// first finds, even if a later one takes the name.
func (c *Client) Wait(ctx context.Context, name string) (Snapshot, error) {
	for revision := ""; ; {
		snapshot, err := c.Watch(ctx, name, revision, TaskOptions{Limit: -1})
		if err != nil || snapshot.Status.FrameworkState == framework.FrameworkCompleted {
			return snapshot, err
		}
		revision = snapshot.Revision
		if base, run := framework.SplitRun(name); run == 0 && snapshot.Status.Run != 0 {
			name = framework.RunName(base, snapshot.Status.Run)
		}
	}
}

// HistoryOptions selects task attempts.
type HistoryOptions struct {
	Role  string
	Index *int
	// Limit keeps only the latest attempts. Zero means all that the store has kept.
	Limit int
}

// History holds finished attempts, oldest first.
type History struct {
	Frameworks []FrameworkAttempt      `json:"frameworkAttempts"`
	Tasks      []framework.TaskAttempt `json:"taskAttempts"`
}

// FrameworkAttempt is the record of one finished application.
type FrameworkAttempt struct {
	Attempt            int     `json:"frameworkAttempt"`
	FrameworkVersion   int     `json:"frameworkVersion"`
	ApplicationID      *string `json:"applicationId"`
	TrackingURL        *string `json:"applicationTrackingUrl"`
	LaunchedTimestamp  *int64  `json:"applicationLaunchedTimestamp"`
	CompletedTimestamp *int64  `json:"applicationCompletedTimestamp"`
	// MasterLogURL leads to YARN's page for the log of its last ApplicationMaster.
	MasterLogURL string `json:"masterLogUrl,omitempty"`
	framework.ApplicationExit
}

// History returns the finished attempts of a framework and of its tasks.
func (c *Client) History(ctx context.Context, name string, options HistoryOptions) (History, error) {
	return get[History](ctx, c, frameworkPath(name)+"/History",
		query{}.text("Role", options.Role).optional("Index", options.Index).number("Limit", int64(options.Limit)))
}
