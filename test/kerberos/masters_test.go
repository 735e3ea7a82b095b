//go:build kerberos

package kerberos_test

import (
	"testing"

	"github.com/heddle/heddle/internal/hadoop/delegation"
	"github.com/heddle/heddle/internal/hadoop/kerberos"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// operatorReplacesAMaster makes the calls that a server does when an AM's machine has died.
func operatorReplacesAMaster(t *testing.T, c cluster) {
	ctx := t.Context()
	logIn := func(user string) *yarn.Client {
		proxy, _, err := delegation.LogIn(delegation.Access{
			ResourceManagers: c.RMURLs(), CAFile: c.CertificateFile(),
			Kerberos: kerberos.Config{Keytab: c.Keytab(user), ConfigFile: c.KerberosConfig()},
		})
		must.Succeed(t, err)
		return proxy.Client
	}
	operator, job := logIn(rig.ProxyUser), submit(c.serve(t), "alice", 0, "sleep 900")
	task := job.AwaitRunning(1)[0]
	job.AwaitReported()
	id, first := must.Get(yarn.ParseContainerID(*task.ContainerID))(t).Attempt, job.MasterPID()
	must.Succeed(t, operator.PingNode(ctx, must.Get(operator.Application(ctx, id.Application.String()))(t).AMNode))
	must.Equal(t, "the cap on attempts", must.Get(operator.MaxAttempts(ctx))(t), 10)

	mentions(t, logIn("bob").FailAttempt(ctx, id), "bob cannot perform operation MODIFY_APP")
	must.Succeed(t, operator.FailAttempt(ctx, id))
	harness.AwaitGone(t, first)
	must.Eventually(t, "the next AM's heartbeat", func() bool {
		return len(must.Get(operator.Attempts(ctx, id.Application.String()))(t)) == 2 &&
			must.Get(operator.Application(ctx, id.Application.String()))(t).Pulse != 0
	})
	must.Equal(t, "the task is alive", harness.Alive(task.PID), true)
}
