package browser

import (
	"fmt"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
)

func TestThePageShowsWhereTheTimeWent(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	server.Submit("train", `{runtime: pytorch, taskRoles: {worker: {taskNumber: 2, taskRetryPolicy: {maxRetryCount: 1}, taskService: {
		entryPoint: 'sleep 0.3; echo step; sleep 0.5; [ $RANK$HEDDLE_RESTART_COUNT = 10 ] && exit 3; exec sleep 600', resource: {cpuNumber: 1, memoryMB: 128}}}}}`)
	b := signedIn(t, server)
	b.open("jobs/train/timeline")
	b.see(".goodput .legend", "to 1 restart")
	b.see(".goodput h2", "Goodput: running for ")
	b.see(`table[aria-label="Latest restarts"]`, "ended first, with exit code 3")
	b.seeCount(".phase.failed", 1)
	b.seeCount(".phase.failed + .phase.running", 1)
	b.see(".overview", "Goodput")
	b.inspect("goodput")
}

func TestThePageShowsElasticSizesAndSpares(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{Flags: []string{"--nodes", "3", "--node-gpus", "2"}})
	submit := func(name, sizes string) *harness.Job {
		return server.Submit(name, fmt.Sprintf(`{runtime: pytorch, taskRoles: {worker: {%s,
			taskService: {entryPoint: exec sleep 600, resource: {cpuNumber: 1, memoryMB: 128, gpuNumber: 1}}}}}`, sizes))
	}
	submit("spared", "taskNumber: 2, spareTaskNumber: 1")
	b := signedIn(t, server)
	b.visit([]view{{"job-with-a-spare", "jobs/spared", `table[aria-label="Spares"]`, "Ready"}})
	b.see(".role", "1 spare")
	submit("elastic", "taskNumber: 8, minTaskNumber: 2")
	b.visit([]view{{"job-elastic", "jobs/elastic", ".role", "3 running"}})
	b.see(".role", "3 of 2 to 8 × 1 GPU")
	b.seeCount(".role .legend .waiting", 0)
	b.visit([]view{{"jobs-elastic", "jobs", "tbody", "3 of 2 to 8"}})
	b.see("tbody", "2 + 1 spare")
	b.open("nodes")
	b.seeCount(`.node .gpu[title$="spared worker spare"]`, 1)
}

// A job is silent for at least a minute before it is flagged, and standbys need a Python with
// packages. So here the server's replies get those fields on their way to the page.
const addTroubles = `(() => {
	const plain = window.fetch, silence = { sinceTimestamp: Date.now() - 5400e3, habitSec: 4 };
	window.fetch = async (...call) => {
		const reply = await plain(...call), body = await reply.clone().json().catch(() => null);
		if (!body) return reply;
		for (const summary of body.summarizedFrameworkInfos ?? [body.summarizedFrameworkInfo ?? {}]) summary.silence = silence;
		if (body.taskRoles) {
			body.frameworkStatus.hangReport = "rank 1 is in <b>step</b>";
			body.taskRoles[0].warmth = { startedWarmTaskNumber: 1, notPreloaded: "tqdm is not preloaded", noStandbyTaskNumber: 1, noStandby: "there is no room" };
		}
		return new Response(JSON.stringify(body), reply);
	};
	return true;
})()`

func TestThePageFlagsASilentJob(t *testing.T) {
	server := harness.Start(t, harness.Embedded, harness.Options{})
	server.Submit("train", `{taskRoles: {worker: {taskNumber: 1, taskService: {entryPoint: exec sleep 600}}}}`).AwaitRunning(1)
	b := signedIn(t, server)
	evaluate[bool](b, addTroubles)
	b.visit([]view{
		{"job-silent", "jobs/train", ".callout.warning", "no progress for 1h 30m, though it had never paused for more than 4s. To see where each rank is, run heddle stacks train."},
	})
	b.see(".diagnostics", "rank 1 is in <b>step</b>")
	b.see(".overview", "warm in 1 task, but tqdm is not preloaded")
	b.see(".overview", "none in 1 task: there is no room")
	b.visit([]view{{"jobs-silent", "jobs", "tbody", "No progress for 1h 30m; see heddle stacks train"}})
	b.see("tbody .badge.warning", "Silent")
}
