package api

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/zkstore"
)

const (
	measureConcurrency = 16
	// completionLag is how long a completion may take to reach the index.
	completionLag = time.Minute
)

// taskMetrics derives latencies from the timestamps in tasks' statuses. A run is
// observed by the first scrape that finds it, in the status or in the history.
type taskMetrics struct {
	states          *prometheus.GaugeVec
	launch, restart prometheus.Histogram
	// began is when this server started, and scraped when it last measured, in
	// epoch milliseconds.
	began, scraped int64

	mutex sync.Mutex
	// observed is the latest launch that has been observed, by framework.
	observed map[string]int64
}

func newTaskMetrics(factory promauto.Factory) *taskMetrics {
	seconds := func(name, help string) prometheus.Histogram {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.01, 3, 15)})
	}
	now := time.Now().UnixMilli()
	return &taskMetrics{
		states: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "heddle_tasks", Help: "Tasks of unfinished frameworks, by state.",
		}, []string{"state"}),
		launch:  seconds("heddle_task_launch_seconds", "Time from a task's creation to its first launch."),
		restart: seconds("heddle_task_restart_seconds", "Time from the end of a task's run to the launch of its next."),
		began:   now, scraped: now, observed: map[string]int64{},
	}
}

func (a *API) measureTasks(ctx context.Context) error {
	m, now := a.metrics.tasks, time.Now().UnixMilli()
	summaries, _, err := a.index.List(ctx, service.Query{})
	if err != nil {
		return err
	}
	counts, measured := map[framework.TaskState]float64{}, map[string]bool{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(measureConcurrency)
	for _, summary := range summaries {
		completed := summary.FrameworkCompletedTimestamp
		if completed != nil && *completed < m.scraped-completionLag.Milliseconds() {
			continue
		}
		measured[summary.FrameworkName] = true
		group.Go(func() error {
			tasks, err := a.measureFramework(ctx, summary.FrameworkName)
			m.mutex.Lock()
			defer m.mutex.Unlock()
			for i := 0; i < len(tasks) && completed == nil; i++ {
				counts[tasks[i].TaskState]++
			}
			if errors.Is(err, zkstore.ErrNotFound) || errors.Is(err, zkstore.ErrDamaged) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, state := range taskStates {
		m.states.WithLabelValues(string(state)).Set(counts[state])
	}
	maps.DeleteFunc(m.observed, func(name string, _ int64) bool { return !measured[name] })
	m.scraped = now
	return nil
}

// measureFramework observes a framework's new launches, and returns its tasks.
func (a *API) measureFramework(ctx context.Context, name string) ([]framework.TaskStatus, error) {
	m := a.metrics.tasks
	job, roles, err := a.store.Tasks(ctx, name)
	if err != nil {
		return nil, err
	}
	m.mutex.Lock()
	since := max(m.observed[name], m.began)
	m.mutex.Unlock()

	tasks := slices.Concat(slices.Collect(maps.Values(roles))...)
	var history []framework.TaskAttempt
	if slices.ContainsFunc(tasks, func(task framework.TaskStatus) bool {
		return task.Attempt > 0 && ptr.Value(task.LaunchedTimestamp) > since
	}) {
		history, err = a.store.TaskHistory(ctx, name)
		if err != nil {
			return nil, err
		}
	}
	latest := m.observeLaunches(runsOf(job.Attempt, tasks, history), since)
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.observed[name] = latest
	return tasks, nil
}

type runID struct {
	role           string
	index, attempt int
}

// runTimes are in epoch milliseconds, and 0 where they are not known.
type runTimes struct{ taskCreated, launched, ended int64 }

func runsOf(frameworkAttempt int, tasks []framework.TaskStatus, history []framework.TaskAttempt) map[runID]runTimes {
	runs := map[runID]runTimes{}
	for _, past := range history {
		if past.FrameworkAttempt == frameworkAttempt {
			runs[runID{past.TaskRoleName, past.TaskIndex, past.Attempt}] = runTimes{0, ptr.Value(past.LaunchedTimestamp), ptr.Value(past.CompletedTimestamp)}
		}
	}
	for _, task := range tasks {
		runs[runID{task.TaskRoleName, task.TaskIndex, task.Attempt}] = runTimes{launched: ptr.Value(task.LaunchedTimestamp)}
		first := runID{task.TaskRoleName, task.TaskIndex, 0}
		runs[first] = runTimes{task.TaskCreatedTimestamp, runs[first].launched, runs[first].ended}
	}
	return runs
}

// observeLaunches observes the launches after since, and returns the time of the latest.
func (m *taskMetrics) observeLaunches(runs map[runID]runTimes, since int64) int64 {
	latest := since
	for id, run := range runs {
		if run.launched <= since {
			continue
		}
		latest = max(latest, run.launched)
		histogram, from := m.launch, run.taskCreated
		if id.attempt > 0 {
			histogram = m.restart
			from = runs[runID{id.role, id.index, id.attempt - 1}].ended
		}
		if from != 0 {
			histogram.Observe(float64(max(run.launched-from, 0)) / 1000)
		}
	}
	return latest
}
