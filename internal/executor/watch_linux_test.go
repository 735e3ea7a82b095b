package executor

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func health(want framework.Health) func(protocol.Report) bool {
	return func(r protocol.Report) bool { return r.Health == want }
}

func TestWebCheck(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	var failures atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if broken.Load() || r.URL.Path != "/health" {
			failures.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	c := start(t)
	c.Run(0, protocol.Spec{
		EntryPoint: forever, Grace: longGrace,
		Env: map[string]string{"IP": "127.0.0.1", "HEDDLE_PORT_HTTP": server.URL[strings.LastIndex(server.URL, ":")+1:]},
		HealthCheck: &framework.HealthCheck{
			HealthCheckType: framework.WebCheck, WebURL: new("http://${IP}:$HEDDLE_PORT_HTTP/health"),
			IntervalSeconds: 1, TimeoutSeconds: 30, ConsecutiveFailures: 2,
		},
	})
	c.Await("health", health(framework.Healthy))
	broken.Store(true)
	c.Await("one failed probe", health(framework.Unhealthy))
	exit := c.AwaitExit(0)
	must.Equal(t, "cause", exit.Cause, protocol.Unhealthy)
	must.Equal(t, "failed probes", failures.Load(), 2)
	must.Contain(t, exit.Message, "2 times", "503")
}

func TestCommandCheckIsForgivenDuringItsGrace(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.Run(0, protocol.Spec{EntryPoint: forever, HealthCheck: &framework.HealthCheck{
		EntryPoint: new("test -e ready"), IntervalSeconds: 1, TimeoutSeconds: 30, ConsecutiveFailures: 1, GracePeriodSeconds: 600,
	}})
	c.Await("a failed probe", health(framework.Unhealthy))
	write(t, filepath.Join(c.Dir, "ready"), "")
	must.Equal(t, "phase", c.Await("health", health(framework.Healthy)).Phase, protocol.Running)
}

func TestHungCommandCheckIsKilled(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.Run(0, protocol.Spec{EntryPoint: forever, HealthCheck: &framework.HealthCheck{
		EntryPoint: new("echo asking; echo $$ >probe.pid; sleep 600"), TimeoutSeconds: 2, ConsecutiveFailures: 1,
	}})
	must.Contain(t, c.AwaitExit(0).Message, "no answer within 2s", "asking")
	must.Equal(t, "probe alive", harness.Alive(pidIn(t, c, "probe.pid")), false)
	must.Equal(t, "the task's stdout", c.Log("stdout"), "")
}

func TestSilentAt(t *testing.T) {
	at := func(second int) time.Time {
		if second == 0 {
			return time.Time{}
		}
		return time.Unix(int64(second), 0)
	}
	for name, test := range map[string]struct{ progress, startup, written, touched, want int }{
		"no progress at all":               {progress: 10, want: 110},
		"output":                           {progress: 10, written: 105, want: 115},
		"the later of output and touch":    {progress: 10, written: 105, touched: 107, want: 117},
		"output does not end the startup":  {progress: 10, startup: 60, written: 105, want: 160},
		"output after the startup":         {progress: 10, startup: 60, written: 170, want: 180},
		"a touch ends the startup":         {progress: 10, startup: 60, touched: 105, want: 115},
		"only a startup timeout":           {startup: 60, want: 160},
		"only a startup timeout, met":      {startup: 60, written: 105},
		"only a startup timeout, by touch": {startup: 60, touched: 105},
	} {
		p := progress{seconds(test.progress), seconds(test.startup), at(100), at(test.written), at(test.touched)}
		must.Equal(t, name, p.silentAt().Unix(), at(test.want).Unix())
	}
}

func TestTouchInTheFutureCountsOnce(t *testing.T) {
	watch := touchWatch{path: filepath.Join(t.TempDir(), "progress"), seen: untouched}
	must.Succeed(t, resetProgressFile(watch.path))
	must.Equal(t, "untouched", watch.lastTouched().IsZero(), true)
	must.Succeed(t, os.Chtimes(watch.path, untouched, time.Now().Add(time.Hour)))
	first := watch.lastTouched()
	must.Equal(t, "counted as now", !first.IsZero() && !first.After(time.Now()), true)
	must.Equal(t, "a second look", watch.lastTouched(), first)
}

func TestSilenceComesAndGoes(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.Run(0, protocol.Spec{ProgressTimeout: 200 * time.Millisecond, EntryPoint: `while :; do
		[ -e print ] && echo step; [ -e touch ] && touch $HEDDLE_PROGRESS_FILE; sleep 0.02; done`})
	silent := func(r protocol.Report) bool { return r.SilentSince != 0 }
	report := c.Await("silence", silent)
	for _, way := range []string{"print", "touch"} {
		must.Equal(t, "suspended", report.Suspended, false)
		path := write(t, filepath.Join(c.Dir, way), "")
		c.Await("progress by "+way, func(r protocol.Report) bool { return !silent(r) })
		must.Succeed(t, os.Remove(path))
		since := report.SilentSince
		report = c.Await("a later silence", func(r protocol.Report) bool { return r.SilentSince > since })
	}
	must.Succeed(t, syscall.Kill(-report.PID, syscall.SIGSTOP))
	c.Await("a suspended process", func(r protocol.Report) bool { return r.Suspended })
}
