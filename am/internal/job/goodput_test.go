package job_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

const (
	goodputGang  = `{runtime: pytorch, taskRoles: {worker: {taskNumber: 2, taskRetryPolicy: {maxRetryCount: 1}, taskService: {entryPoint: train}}}}`
	goodputLone  = `{taskRoles: {worker: {taskNumber: 1, taskRetryPolicy: {maxRetryCount: -1}, taskService: {entryPoint: train}}}}`
	goodputSweep = `{taskRoles: {worker: {taskNumber: 2, taskRetryPolicy: {maxRetryCount: 1}, taskService: {entryPoint: train}}}}`

	// The gang's commands start at 6 s, and it first prints at 10 s.
	gangStarts = `wait 1s | grant worker/0 node1 | wait 2s | grant worker/1 node2 | wait 3s | prepared c1; prepared c2 | running c1; running c2`
	gangWorks  = gangStarts + ` | wait 4s | progress c1 | wait 10s`
	gangLeadIn = "waiting 3, fetching 3, starting 4, "
)

// account plays steps, which "|" separates, and describes the saved spans with their seconds.
// Beside the scenarios' commands there is "progress CONTAINER".
func account(t *testing.T, descriptor, steps string) (*driver, string) {
	d := newDriver(t)
	d.play("request", descriptor)
	for step := range strings.SplitSeq(steps, "|") {
		if container, found := strings.CutPrefix(strings.TrimSpace(step), "progress "); found {
			d.step(d.report(container, protocol.Report{Phase: protocol.Running, PID: 1, Progressed: true}))
		} else {
			d.play(step, "")
		}
	}
	var spans []string
	for _, span := range d.stored.Status.Goodput.Until(d.now.UnixMilli()).Spans {
		if span.DurationMs > 0 || span.Phase == framework.PhaseLost {
			spans = append(spans, strings.TrimSuffix(fmt.Sprintf("%s %g: %s", span.Phase, float64(span.DurationMs)/1000, span.Reason), ": "))
		}
	}
	return d, strings.Join(spans, ", ")
}

func TestWhereTheTimeGoes(t *testing.T) {
	const firstFailure = "task worker/1 on node2 ended first, with exit code 1"
	for name, c := range map[string]struct{ descriptor, steps, want string }{
		"a gang runs from its first output": {
			goodputGang, gangWorks + `| exit c2 0 | wait 5s | exit c1 0 | wait 1s`, gangLeadIn + "running 15, ending 1",
		},
		"one that never prints runs too": {
			goodputGang, gangStarts + `| wait 20s`, "waiting 3, fetching 3, running 20",
		},
		"so does one that prints late": {
			goodputLone, `grant worker/0 node1 | running c1 | works c1 3m | progress c1 | wait 1s`, "running 181",
		},
		"and one that only prints its result": {
			goodputLone, `grant worker/0 node1 | running c1 | wait 20s | progress c1 | wait 1s | exit c1 0`, "running 21",
		},
		"a restart lasts from the failure to the next output": {
			goodputGang, gangWorks + `| exit c2 1 | wait 2s | stopped c1 | wait 1s | prepared c1; prepared c2 | running c1; running c2 | wait 4s | progress c2 | wait 5s`,
			gangLeadIn + "running 10, lost 7: " + firstFailure + ", running 5",
		},
		"a failure with no retry left is the end": {
			goodputGang, gangWorks + `| exit c2 1 | stopped c1 | prepared c1; prepared c2 | progress c1 | progress c2 | wait 5s | exit c2 1 | wait 2s | stopped c1`,
			gangLeadIn + "running 10, lost 0: " + firstFailure + ", running 5, ending 2",
		},
		"a migration is lost from the order to stop": {
			goodputGang, gangWorks + `| migrate c2 | wait 8s | stopped c2 | wait 1s`, gangLeadIn + "running 10, lost 9",
		},
		"a new AM goes on where the last one was": {
			goodputGang, gangWorks + `| down 20s | restart c1 c2 | progress c1 | progress c2 | wait 5s`, gangLeadIn + "running 35",
		},
		"and in a restart too": {
			goodputGang, gangWorks + `| exit c2 1 | down 20s | restart c1 c2 | exit c2 1 | stopped c1 | wait 1s`,
			gangLeadIn + "running 10, lost 21: " + firstFailure,
		},
		"a failure while no AM ran counts from when it happened": {
			goodputGang, gangWorks + `| down 20s | restart c1 c2 | exited c2 1 15s; running c1 | wait 1s | stopped c1`,
			gangLeadIn + "running 15, lost 16: " + firstFailure,
		},
		"a lone task loses its back-off too": {
			goodputLone, `wait 1s | grant worker/0 node1 | wait 2s | progress c1 | wait 3s | exit c1 1 | wait 1s | progress c1 | wait 1s | exit c1 2 | wait 20s | progress c1 | wait 4s`,
			"waiting 1, fetching 2, running 3, lost 1: task worker/0 on node1 ended with exit code 1, running 1, lost 20: task worker/0 on node1 ended with exit code 2, running 4",
		},
		"without a gang one running task is enough": {
			goodputSweep, `grant worker/0 node1 | progress c1 | wait 5s | grant worker/1 node2 | progress c2 | exit c2 1 | wait 5s`, "running 10",
		},
		"and a sweep with none waits": {
			goodputSweep, `grant worker/0 node1 | progress c1 | wait 5s | exit c1 0 | wait 3s | grant worker/1 node2 | wait 1s | progress c2 | wait 2s`,
			"running 5, waiting 3, fetching 1, running 2",
		},
		"a stop ends the work at once": {
			goodputGang, gangWorks + `| stop | wait 3s | stopped c1; stopped c2`, gangLeadIn + "running 10, ending 3",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, got := account(t, c.descriptor, c.steps)
			must.Equal(t, "the spans", got, c.want)
		})
	}
}

func TestANewAMWithAnotherClockKeepsTheAccountTrue(t *testing.T) {
	d, _ := account(t, goodputLone, `grant worker/0 node1 | progress c1 | wait 10s | down 5m | restart c1`)
	timing := &protocol.Timing{JobAge: 12 * time.Second, RunAge: 12 * time.Second} // So the five minutes were two seconds.
	d.step(d.report("c1", protocol.Report{Phase: protocol.Running, PID: 1, Progressed: true, Timing: timing}))
	d.play("wait 3s", "")
	d.play("exit c1 1", "")
	must.Equal(t, "the time spent running", d.stored.Status.Goodput.RunningMs, 15_000)
}

func TestTheAccountCostsAWorkingJobNoWrite(t *testing.T) {
	d, _ := account(t, goodputLone, `grant worker/0 node1 | progress c1`)
	saved := d.stored.Status
	d.play("works c1 1h", "")
	if d.stored.Status != saved {
		t.Errorf("the job was saved again, as %+v", d.stored.Status)
	}
}

func TestEveryRestartIsCountedAndFewAreKept(t *testing.T) {
	d, _ := account(t, goodputLone, `grant worker/0 node1`+strings.Repeat(`| progress c1 | works c1 10m | exit c1 1 | wait 1s`, 100))
	kept := d.stored.Status.Goodput.Until(d.now.UnixMilli())
	must.Equal(t, "restarts, lost and running time, and spans",
		[]int64{int64(kept.RestartCount), kept.LostMs, kept.RunningMs, int64(len(kept.Spans))}, []int64{100, 100_000, 100 * 600_000, framework.MaxSpans})
}
