package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

// troubledJob is an elastic gang of three with a spare, which has restarted and now seems to hang.
func troubledJob() client.Snapshot {
	request := framework.Request{FrameworkName: "train", Descriptor: framework.NewDescriptor()}
	role := framework.NewTaskRole(4, "train")
	role.MinTaskNumber = 2
	request.Descriptor.TaskRoles["worker"] = role
	status := framework.Status{
		FrameworkState: framework.ApplicationRunning, ElasticSizes: map[string]int{"worker": 3},
		Silence: &framework.Silence{SinceTimestamp: time.Now().Add(-90 * time.Minute).UnixMilli(), HabitSec: 4},
		Spares:  []framework.Spare{{TaskRoleName: "worker", Host: "node9", GPUs: 4, Ready: true, Warmth: framework.Warmth{NoStandby: "no \x1b[2Jroom"}}},
		Goodput: framework.Goodput{}.Enter(framework.PhaseWaiting, 0, "").Enter(framework.PhaseRunning, 2000, "").
			Enter(framework.PhaseLost, 50_000, "it fell").Enter(framework.PhaseRunning, 50_150, "").Enter(framework.PhaseLost, 97_000, "").Until(100_000),
	}
	return client.Snapshot{
		Summary: framework.Summarize(&request, &status), Status: status, Tasks: make([]framework.TaskStatus, 3),
		Roles: []client.RoleCounts{{
			Name: "worker", TaskNumber: 4, MinTaskNumber: 2, States: map[framework.TaskState]int{framework.ContainerRunning: 3},
			Warmth: client.WarmthCounts{StartedWarm: 2, NotPreloaded: "tqdm is not preloaded", StartedCold: 1, ColdStart: "numpy has changed", StandbyReady: 3},
		}},
	}
}

func TestATroubledJobIsShownAsSuch(t *testing.T) {
	screen := must.Get(os.Create(filepath.Join(t.TempDir(), "screen")))(t)
	defer screen.Close()
	now, out := troubledJob(), newConsole(screen, screen).out
	text := describeJob(now, "", out) + describeRoles(now).render(out) + describeSpares(now.Status.Spares, "").render(out) +
		describeRestarts(now.Status, shownRestarts).render(out) + describeJobs([]framework.Summary{now.Summary}).render(out)
	must.Contain(t, regexp.MustCompile(` +`).ReplaceAllString(text, " "),
		"May hang: no progress for 1h30m, though it had never paused for more than 4.0s; see 'heddle stacks train'\n",
		"Last restart: warm in 2 tasks, but tqdm is not preloaded; cold in 1 task: numpy has changed\n",
		"Standbys: ready in 3 tasks\n",
		"Goodput: 94.8% of 1m40s (waiting 2.0s, running 1m34s, lost 3.1s to 2 restarts)\n",
		"worker 3 of 2 to 4 0 3 0 0\n",
		"worker ready node9 2 none: no ",
		" 150ms it fell\n2 ",
		" 3.0s so far its tasks are stopping\n",
		"train running (silent) 3 of 2 to 4 + 1 spare ",
		"no progress for 1h30m; see 'heddle stacks train'\n")
	if regexp.MustCompile("\x1b").MatchString(text) {
		t.Errorf("a task's text has reached the terminal as it is: %q", text)
	}
}

func TestAnElasticGangRunsAtAnySize(t *testing.T) {
	now := troubledJob()
	must.Equal(t, "the progress", describeProgress(now), "running 3 tasks")
	now.Roles[0].States = nil
	must.Equal(t, "the progress with no tasks", describeProgress(now), "starting, 0 of 2 tasks running")
}
