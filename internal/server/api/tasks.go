package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/base/ptr"
)

const (
	defaultWaitSec = 30
	maxWaitSec     = 300
	// recheckEvery bounds the cost of a lost watch, and finds the changes that
	// no watch tells of, such as a queue's.
	recheckEvery = 3 * time.Second
	// restFactor keeps a held request on a large, busy framework from taking a
	// core: after each reading it rests this many times as long as that took.
	restFactor = 4
)

func (a *API) getTasks(c *call) (client.Snapshot, error) {
	snapshot, err := a.snapshot(c)
	if err != nil || snapshot.Revision != c.query["Revision"] {
		return snapshot, err
	}
	held, release := context.WithTimeout(c.request.Context(), time.Duration(min(c.query.number("WaitSec", defaultWaitSec), maxWaitSec))*time.Second)
	defer release()
	// The watch signals once it is in place, so nothing since the first reading is missed.
	name, _ := framework.SplitRun(c.name())
	changed := a.config.Service.Watch(held, name)
	// No snapshot is kept during a wait, since it may be large.
	for rest := time.Duration(0); ; {
		c.endTurn()
		time.Sleep(rest)
		select {
		case <-held.Done():
		case <-a.closing:
		case <-changed:
		case <-time.After(recheckEvery):
		}
		began := time.Now()
		snapshot, err := a.snapshot(c)
		if err != nil || snapshot.Revision != c.query["Revision"] || held.Err() != nil || pace.Closed(a.closing) {
			return snapshot, err
		}
		rest = min(restFactor*time.Since(began), time.Second)
	}
}

// snapshot reads the status with a page of tasks. Its revision is a hash of the content,
// so every server gives the same one.
func (a *API) snapshot(c *call) (client.Snapshot, error) {
	c.beginWork()
	view, roles, err := a.viewWithTasks(c)
	if err == nil { // The name may pass to another user while the request is held.
		err = c.mayTouch(&view.Request)
	}
	if err != nil {
		return client.Snapshot{}, err
	}
	c.setETag(view.etag)
	snapshot := client.Snapshot{
		FrameworkAttempt: view.attempt(),
		Summary:          framework.Summarize(&view.Request, &view.Status),
		Status:           view.Status,
		TasksLost:        view.detailsLost,
		Roles:            countTasks(view.Request.Descriptor.TaskRoles, roles),
	}
	snapshot.Tasks, snapshot.Matched = selectTasks(roles, c.query)
	hash := sha256.New()
	err = json.NewEncoder(hash).Encode(snapshot)
	snapshot.Revision = hex.EncodeToString(hash.Sum(nil)[:12])
	snapshot.Status = upToNow(snapshot.Status) // The mere passing of time makes no new revision.
	return snapshot, err
}

// countTasks covers the roles that are asked for, and those that are still being removed.
func countTasks(asked map[string]*framework.TaskRole, roles map[string]framework.AggregatedRoleStatus) []client.RoleCounts {
	names := slices.AppendSeq(slices.Collect(maps.Keys(asked)), maps.Keys(roles))
	slices.Sort(names)
	var all []client.RoleCounts
	for _, name := range slices.Compact(names) {
		counts := client.RoleCounts{Name: name, TaskNumber: ptr.Value(asked[name]).TaskNumber, States: map[framework.TaskState]int{}}
		counts.MinTaskNumber = ptr.Value(asked[name]).MinTaskNumber
		if rollout := roles[name].Status.Rollout; rollout.OverallServiceVersion != nil {
			counts.Rollout = &rollout
		}
		if role := asked[name]; role != nil && awaitsRollout(roles[name], role.TaskService.Version) {
			counts.Rollout = &framework.RolloutStatus{
				OverallServiceVersion: &role.TaskService.Version, OverallStatus: framework.RolloutInProgress, CurrentStatus: framework.RolloutUnknown,
			}
		}
		for i := range roles[name].Tasks.Array {
			task := &roles[name].Tasks.Array[i]
			counts.States[task.TaskState]++
			if task.Outdated {
				counts.Outdated++
			}
			countWarmth(&counts.Warmth, task)
			switch {
			case task.TaskState != framework.TaskCompleted || task.ExitCode == nil:
			case *task.ExitCode == 0:
				counts.Succeeded++
			case failed(task):
				counts.Failed++
			}
		}
		all = append(all, counts)
	}
	return all
}

// countWarmth keeps the first reason of each kind, since a role's tasks mostly have the same.
func countWarmth(counts *client.WarmthCounts, task *framework.TaskStatus) {
	warmth := task.Warmth
	if warmth.StartedWarm {
		counts.StartedWarm++
		counts.NotPreloaded = cmp.Or(counts.NotPreloaded, warmth.ColdStart)
	} else if warmth.ColdStart != "" {
		counts.StartedCold++
		counts.ColdStart = cmp.Or(counts.ColdStart, warmth.ColdStart)
	}
	if task.ExitCode != nil {
		return // Its standbys have gone, or are about to be used.
	}
	if warmth.StandbyReady {
		counts.StandbyReady++
	} else if warmth.NoStandby != "" {
		counts.WithoutStandby++
		counts.NoStandby = cmp.Or(counts.NoStandby, warmth.NoStandby)
	}
}

// awaitsRollout reports whether a role runs another version than the one that is asked for,
// and its AM has not heard of that yet.
func awaitsRollout(role framework.AggregatedRoleStatus, version int) bool {
	if heard := role.Status.Rollout.OverallServiceVersion; heard != nil && *heard == version {
		return false
	}
	return slices.ContainsFunc(role.Tasks.Array, func(task framework.TaskStatus) bool {
		return task.TaskState == framework.ContainerRunning && task.TaskServiceStatus.ServiceVersion != version
	})
}

func failed(task *framework.TaskStatus) bool {
	return task.ExitCode != nil && *task.ExitCode != 0 && *task.ExitCode != framework.ExitTaskStoppedOnAppCompletion
}

func selectTasks(roles map[string]framework.AggregatedRoleStatus, q query) (page []framework.TaskStatus, matched int) {
	page = []framework.TaskStatus{}
	offset, limit, states := q.number("Offset", 0), q.number("Limit", math.MaxInt), q.list("State")
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		for i := range roles[name].Tasks.Array {
			task := &roles[name].Tasks.Array[i]
			inState := len(states) == 0 || slices.Contains(states, string(task.TaskState))
			if !q.selects("Role", name) || !inState || !q.selects("Failed", strconv.FormatBool(failed(task))) {
				continue
			}
			matched++
			if matched > offset && len(page) < limit {
				page = append(page, *task)
			}
		}
	}
	return page, matched
}
