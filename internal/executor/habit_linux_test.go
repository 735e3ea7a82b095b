package executor

import (
	"slices"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

func TestHabit(t *testing.T) {
	every := func(seconds float64, times int) []float64 { return slices.Repeat([]float64{seconds}, times) }
	for name, test := range map[string]struct {
		// pauses come before each sign of progress, in seconds.
		pauses []float64
		want   float64
	}{
		"no progress":                          {nil, 0},
		"a greeting of many lines":             {every(0.01, 100), 0},
		"a few lines":                          {every(2, 5), 0},
		"a line each second":                   {every(1, 10), 1},
		"a progress bar":                       {every(0.1, 100), 0.1},
		"a line for each epoch":                {slices.Concat(every(1, 7), every(600, 1)), 600},
		"the wait for the first line is none":  {slices.Concat(every(300, 1), every(1, 10)), 1},
		"an evaluation is remembered":          {slices.Concat(every(1, 20), every(90, 1), every(1, 10000)), 90},
		"loading is remembered for a while":    {slices.Concat(every(1, 2), every(90, 1), every(1, 200)), 90},
		"and then forgotten":                   {slices.Concat(every(1, 2), every(90, 1), every(1, 300)), 1},
		"a touch that is noted late is no gap": {slices.Concat(every(1, 10), []float64{-5, 6}), 1},
	} {
		var h habit
		now := time.Unix(1000, 0)
		for _, pause := range test.pauses {
			now = now.Add(time.Duration(pause * float64(time.Second)))
			h.note(now)
		}
		_, usual := h.read()
		must.Equal(t, name, usual.Seconds(), test.want)
	}
}

func TestAHabitOutlastsARestart(t *testing.T) {
	steps := slices.Repeat([]int{2}, 15)
	for name, test := range map[string]struct {
		// runs have the pauses before each sign of progress, in seconds.
		runs [][]int
		want float64
	}{
		"it hangs after a greeting":       {[][]int{steps, {1}}, 2},
		"it hangs before a word":          {[][]int{steps, {}, {}}, 2},
		"the first line took long before": {[][]int{slices.Concat([]int{300}, steps), {1}}, 300},
		"loading took long before":        {[][]int{slices.Concat([]int{1, 90}, steps), {1}}, 90},
		"this start is over":              {[][]int{slices.Concat([]int{300}, steps), steps}, 2},
		"an evaluation is remembered":     {[][]int{slices.Concat(steps, []int{40}), steps}, 40},
		"no run had a habit":              {[][]int{{5, 5}, {1}}, 0},
	} {
		h, now := &habit{}, time.Unix(1000, 0)
		for _, pauses := range test.runs {
			earlier := h.end()
			h = &habit{}
			h.begin(now, earlier)
			for _, pause := range pauses {
				now = now.Add(time.Duration(pause) * time.Second)
				h.note(now)
			}
		}
		_, usual := h.read()
		must.Equal(t, name, usual.Seconds(), test.want)
	}
}

func TestAnExitTellsTheHabit(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.Run(0, protocol.Spec{EntryPoint: "for step in {1..12}; do echo step; sleep 0.6; done"})
	must.Equal(t, "the run has a habit", c.AwaitExit(0).Habit > 0, true)
	c.Run(1, protocol.Spec{EntryPoint: "echo resuming; sleep 0.5"})
	must.Equal(t, "the next run has it too", c.AwaitExit(1).Habit > 0, true)
}

func TestFirstProgressIsReported(t *testing.T) {
	t.Parallel()
	c := start(t)
	for run, way := range []string{"echo step", "touch $HEDDLE_PROGRESS_FILE"} {
		c.Run(run, protocol.Spec{EntryPoint: "until rm go 2>/dev/null; do sleep 0.02; done; " + way + "; sleep 600"})
		must.Equal(t, "progressed at the start", c.AwaitPhase(run, protocol.Running).Progressed, false)
		write(t, c.Dir+"/go", "")
		c.Await("progress by "+way, func(r protocol.Report) bool { return r.Progressed })
	}
}
