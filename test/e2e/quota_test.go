package e2e

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestAJobPastItsUsersQuotaSaysSoAndSavesOnceThereIsRoom(t *testing.T) {
	server := startMirrored(t, harness.Options{Config: "limits: {user-outputs-mb: 5}"})
	submit(server, "old", workers(1, `head -c 3M /dev/zero >$HEDDLE_OUTPUT_DIR/model`)).AwaitExit(0)
	job := submit(server, "new", workers(1, `cd $HEDDLE_OUTPUT_DIR; printf first >small
		until [ -e $SCRATCH/saved ]; do sleep 0.1; done; head -c 3M /dev/zero >model; `+untilDone))
	awaitListed(t, server, job, "small")
	job.Touch("saved")
	must.Eventually(t, "the job to say why", func() bool { return strings.Contains(server.Output("status", job.Name), "of a quota of 5MiB") })
	must.Equal(t, "the outputs", downloaded(t, server, job.Name), map[string]string{"small": "first"})

	server.Output("delete", "--outputs", "old")
	job.Touch("done")
	job.AwaitExit(0)
	must.Equal(t, "the size of the model", len(downloaded(t, server, job.Name)["model"]), 3<<20)
}
