package browser

import (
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
