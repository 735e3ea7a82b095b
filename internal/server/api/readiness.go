package api

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// dependency is something that the server cannot work without.
type dependency struct {
	name string
	// outage is the error by which a request finds it out of reach.
	outage error
	probe  func(context.Context) error

	up       prometheus.Gauge
	failures prometheus.Counter
}

func (a *API) newDependencies() []dependency {
	factory := promauto.With(a.config.Metrics)
	describe := func(metric, name string, outage error, probe func(context.Context) error) dependency {
		return dependency{
			name: name, outage: outage, probe: probe,
			up: factory.NewGauge(prometheus.GaugeOpts{Name: "heddle_" + metric + "_up", Help: "1 if " + name + " answered the last probe."}),
			failures: factory.NewCounter(prometheus.CounterOpts{
				Name: "heddle_" + metric + "_errors_total", Help: "Probes and API requests that " + name + " did not answer.",
			}),
		}
	}
	return []dependency{
		describe("store", "the store", zkstore.ErrUnavailable, func(ctx context.Context) error {
			_, err := a.store.Servers(ctx)
			return err
		}),
		describe("resourcemanager", "the ResourceManager", yarn.ErrUnreachable, func(ctx context.Context) error {
			_, err := a.config.YARN.Info(ctx)
			return err
		}),
	}
}

func (a *API) countOutage(err error) {
	for _, d := range a.dependencies {
		if errors.Is(err, d.outage) {
			d.failures.Inc()
		}
	}
}

// probe asks all at once, so that a silent one does not use up another's time.
func (a *API) probe(ctx context.Context) (struct{}, error) {
	problems := make([]error, len(a.dependencies))
	var probing sync.WaitGroup
	for i, d := range a.dependencies {
		probing.Go(func() {
			if err := d.probe(ctx); err != nil {
				// If the cause were wrapped, countOutage would count it again for each request that reports it.
				problems[i] = silence{d.name, err.Error()}
				d.failures.Inc()
				d.up.Set(0)
				return
			}
			d.up.Set(1)
		})
	}
	probing.Wait()
	return struct{}{}, errors.Join(problems...)
}

func (a *API) getHealth(c *call) error {
	c.sendBytes(textType, []byte("ok\n"))
	return nil
}

func (a *API) getReadiness(c *call) error {
	_, err := a.readiness.get(c.ctx)
	switch {
	case err == nil:
		return a.getHealth(c)
	case a.trustsAnyone(), a.mayKnowAddresses(c):
		return err
	}
	problem := "the server is not ready"
	if silent, ok := errors.AsType[silence](err); ok {
		problem = silent.name + " does not answer"
	}
	return unavailable.errorf("%s; the cause is shown only with a token", problem)
}

// mayKnowAddresses takes a personal token on its signature alone if the store, which knows
// whether it is revoked, is what is down.
func (a *API) mayKnowAddresses(c *call) bool {
	given := bearerOf(c.request)
	if given == "" || a.config.RequireTLS && c.request.TLS == nil {
		return false
	}
	if !a.tokens.signed(given) {
		return sameSecret(given, a.config.Token)
	}
	ctx, cancel := context.WithTimeout(c.ctx, time.Second)
	defer cancel()
	_, err := a.tokens.user(ctx, given)
	return !errors.Is(err, errNoToken)
}

// silence is a failed probe. Its cause names the cluster's addresses.
type silence struct{ name, cause string }

func (s silence) Error() string { return s.name + " does not answer: " + s.cause }
