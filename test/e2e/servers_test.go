package e2e

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// replaceMaster kills a job's AM, and has the last task end so that only the next AM can tell.
func replaceMaster(t *testing.T, job *harness.Job, tasks []framework.TaskStatus) {
	master := job.MasterPID()
	job.AwaitReported()
	harness.Kill(t, master)
	endTask(t, job, tasks[len(tasks)-1])
}

func TestAnotherServerTakesOverFromTheLeader(t *testing.T) {
	t.Parallel()
	for name, hdfs := range map[string]bool{"with HDFS": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leader := harness.Start(t, harness.Hadoop, harness.Options{HDFS: hdfs})
			leader.AwaitLead()
			standby := leader.StartPeer()
			must.Equal(t, "the second server leads", must.Get(standby.Server(t.Context()))(t).Leader, false)
			job := submit(standby, "survivor", workers(3, exitOnRequest, toleratesFailures))
			before := job.AwaitRunning(3)

			leader.Kill()
			standby.AwaitLead()
			replaceMaster(t, job, before)
			checkAdopted(t, standby, job, before)
			submit(standby, "later", workers(1, "true")).AwaitExit(0)
		})
	}
}

func TestJobsOutliveAnUpgradeOfTheServer(t *testing.T) { upgradeFrom(t, harness.Binary(t)) }

func upgradeFrom(t *testing.T, older string) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		newer := harness.Build(t, "./cmd/heddle", "-ldflags=-s -X github.com/heddle/heddle/internal/base/version.stamp=99.0.0")
		server := harness.Start(t, setup, harness.Options{Binary: older})
		server.Stop()
		installed := server.Dir + "/heddle"
		must.Succeed(t, os.Link(older, installed))
		server.Binary = installed
		server.Start()
		job := submit(server, "survivor", workers(3, exitOnRequest, toleratesFailures))
		before := job.AwaitRunning(3)

		server.Stop()
		must.Succeed(t, os.Remove(installed))
		must.Succeed(t, os.Link(newer, installed))
		server.Start()
		must.Contain(t, must.Get(server.Server(t.Context()))(t).Version, "99.0.0")
		if setup == harness.Hadoop {
			replaceMaster(t, job, before)
		} else {
			endTask(t, job, before[2])
		}
		checkAdopted(t, server, job, before)
		must.Succeed(t, server.Scale(t.Context(), job.Name, "worker", 2))
		job.AwaitRunning(2)
	})
}

func TestALeaderThatDiesInMidSubmissionSubmitsOnce(t *testing.T) {
	t.Parallel()
	for name, delivered := range map[string]bool{"request lost": false, "reply lost": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.Shared(t)
			proxy, caught := catchFirstSubmission(t, must.Get(cluster.ActiveRMURL(t.Context()))(t), delivered)
			leader := harness.Start(t, harness.Hadoop, harness.Options{})
			leader.Stop()
			leader.Flags = replaceFlag(leader.Flags, "--yarn", proxy)
			leader.Start()
			leader.AwaitLead()
			standby := leader.StartPeer()

			job := submit(standby, "once-"+rand.Text(), workers(1, "echo $APP_ID >>$SCRATCH/runs"))
			select {
			case <-caught:
			case <-time.After(must.Patience):
				t.Fatal("the leader submitted nothing")
			}
			leader.Kill()

			final := job.AwaitExit(0)
			must.Equal(t, "the framework's counters", final.Status.RetryState, framework.RetryState{})
			must.Equal(t, "the runs", job.File("runs"), *final.Status.ApplicationID+"\n")
			rm := must.Get(yarn.NewClient(yarn.Config{URLs: cluster.RMURLs()}))(t)
			defer rm.Close()
			applications := slices.DeleteFunc(must.Get(rm.Applications(t.Context(), yarn.ApplicationFilter{}))(t),
				func(app yarn.Application) bool { return !strings.Contains(app.Name, job.Name) })
			must.Equal(t, "the applications that YARN has", len(applications), 1)
		})
	}
}

// catchFirstSubmission is a proxy of the RM that never answers the first submission.
func catchFirstSubmission(t *testing.T, rm string, deliver bool) (address string, caught <-chan struct{}) {
	proxy := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(rm))(t))
	signal := make(chan struct{})
	var seen atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		submission := r.Method == http.MethodPost && r.URL.Path == "/ws/v1/cluster/apps"
		if !submission || seen.Swap(true) {
			proxy.ServeHTTP(w, r)
			return
		}
		if deliver {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
		}
		close(signal)
		<-t.Context().Done()
	}))
	t.Cleanup(server.Close)
	return server.URL, signal
}
