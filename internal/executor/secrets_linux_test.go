package executor

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/test/support/must"
)

var jobKey = secrets.Key("the job's key")

const token = `hunter"2`

func withToken(t *testing.T, spec protocol.Spec) protocol.Spec {
	job := framework.Descriptor{Secrets: framework.Secrets{"TOKEN": {Value: token}}}
	must.Succeed(t, jobKey.SealJob(&job, nil))
	spec.Secrets = job.Secrets
	spec.JobKey = jobKey
	return spec
}

func TestSecretsReachTheCommandAndAreMasked(t *testing.T) {
	t.Parallel()
	c := start(t)
	must.Equal(t, "stdout", succeed(t, c, 0, withToken(t, protocol.Spec{EntryPoint: `echo "$TOKEN" "${TOKEN^^}"; printf hunt`})), "*** HUNTER\"2\nhunt")

	// The second half comes only once the first has been read.
	c.Run(1, withToken(t, protocol.Spec{
		EntryPoint: `printf 'start %s' "${TOKEN:0:4}" >&2; until [ -e go ]; do sleep 0.01; done; echo "${TOKEN:4}" >&2; exit 1`,
	}))
	c.AwaitLog(tasklog.Name(1, tasklog.Stderr), "start ")
	write(t, c.Dir+"/go", "")
	must.Equal(t, "the tail of stderr", c.AwaitExit(1).StderrTail, "start ***\n")

	ranks := withToken(t, protocol.Spec{EntryPoint: `echo "$TOKEN"`, Processes: []protocol.Process{{Rank: 0}, {Rank: 1}}})
	must.Contain(t, succeed(t, c, 2, ranks), "[rank 0] ***\n", "[rank 1] ***\n")
	must.Equal(t, "a later run without it", succeed(t, c, 3, protocol.Spec{EntryPoint: `echo "<$TOKEN>"`}), "<>\n")
}

func TestAHealthCheckShowsNoSecret(t *testing.T) {
	t.Parallel()
	c := start(t)
	for run, check := range []framework.HealthCheck{
		{HealthCheckType: framework.CommandCheck, EntryPoint: new(`echo "refused $TOKEN"; exit 1`)},
		{HealthCheckType: framework.WebCheck, WebURL: new(c.URL() + "/refused $TOKEN")},
	} {
		c.Run(run, withToken(t, protocol.Spec{EntryPoint: "sleep 600", HealthCheck: &check}))
		must.Contain(t, c.AwaitExit(run).Message, "refused ***")
	}
	log := c.Log(tasklog.ExecutorLog)
	must.Contain(t, log, "refused ***")
	must.Equal(t, "the executor's log shows it", strings.Contains(log, "hunter"), false)
}

func TestASecretOfAnotherKeyFailsTheRunForGood(t *testing.T) {
	t.Parallel()
	c, spec := start(t), withToken(t, protocol.Spec{EntryPoint: "true"})
	spec.JobKey = secrets.Key("another key")
	c.Run(0, spec)
	exit := c.AwaitExit(0)
	must.Equal(t, "the cause", exit.Cause, protocol.BadSpec)
	must.Contain(t, exit.Message, "cannot open the secret TOKEN", "the same store secret")
}
