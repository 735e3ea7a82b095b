package executor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/executor/runstate"
)

const probeOutputBytes = 1 << 10

// probe returns nil if the task is healthy.
type probe func(context.Context) error

func (r *run) watchHealth(check framework.HealthCheck, probe probe, began time.Time) {
	interval, timeout := seconds(max(check.IntervalSeconds, 1)), seconds(max(check.TimeoutSeconds, 1))
	graceEnd := began.Add(seconds(check.GracePeriodSeconds))
	failures := 0
	for wait := seconds(check.DelaySeconds); pause(r.ctx, wait, nil); wait = interval {
		counts := !time.Now().Before(graceEnd)
		err := probe.within(r.ctx, timeout)
		if r.ctx.Err() != nil {
			return
		}
		if err == nil {
			failures = 0
			r.emit(func(m *runstate.Machine) runstate.Action { return m.Probed(framework.Healthy) })
			continue
		}
		r.log.WithError(err).Warn("The health check failed")
		r.emit(func(m *runstate.Machine) runstate.Action { return m.Probed(framework.Unhealthy) })
		if !counts {
			continue
		}
		failures++
		if failures >= check.ConsecutiveFailures {
			message := fmt.Sprintf("The health check failed %d times in a row, last with: %s", failures, r.mask.Load().Text(err.Error()))
			r.emit(func(m *runstate.Machine) runstate.Action { return m.FailedHealthCheck(message, time.Now()) })
			return
		}
	}
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func (p probe) within(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %v", timeout))
	defer cancel()
	return p(ctx)
}

func (r *run) newProbe(check framework.HealthCheck, env environment, dir string) probe {
	switch {
	case check.HealthCheckType == framework.WebCheck && check.WebURL != nil:
		return webProbe(env.expand(*check.WebURL))
	case check.HealthCheckType != framework.WebCheck && check.EntryPoint != nil:
		return r.commandProbe(env.command(shell(*check.EntryPoint), dir))
	default:
		return func(context.Context) error {
			return errors.New("a COMMAND check needs an entryPoint, and a WEB check a webUrl")
		}
	}
}

func (r *run) commandProbe(command keeper.Command) probe {
	return func(ctx context.Context) error {
		output, err := r.runHelper(ctx, command, probeOutputBytes)
		if err != nil && output != "" {
			return fmt.Errorf("%w: %s", err, output)
		}
		return err
	}
}

func webProbe(url string) probe {
	// A new connection each time shows that the server still accepts them. A task's
	// certificate rarely names the address probed, and a probe sends no secret.
	client := &http.Client{CheckRedirect: noRedirect, Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return withoutURL(err)
		}
		response, err := client.Do(request)
		if err != nil {
			return withoutURL(err)
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusBadRequest {
			return fmt.Errorf("%s answered %s", request.URL.Path, response.Status)
		}
		return nil
	}
}
