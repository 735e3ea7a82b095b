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
	b.see(`table[aria-label="Latest restarts"]`, "task worker/1 on 127.0.0.1 ended first, with exit code 3")
	b.seeCount(".phase.failed", 1)
	b.seeCount(".phase.running", 2)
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
