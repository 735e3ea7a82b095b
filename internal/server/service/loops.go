package service

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/base/pace"
)

// every runs work at once, and again a period after each run, until ctx ends.
func every(ctx context.Context, period time.Duration, work func(context.Context)) {
	for ctx.Err() == nil {
		work(ctx)
		pace.Pause(ctx, period)
	}
}

// await returns when done is closed or signalled, or with ctx's error.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// outage logs when repeated work starts to fail and when it stops, not each try.
type outage struct {
	log     logrus.FieldLogger
	what    string
	failing bool
}

func (o *outage) note(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil:
	case err != nil && !o.failing:
		o.log.WithError(err).Warnf("Cannot %s; will keep trying", o.what)
	case err == nil && o.failing:
		o.log.Infof("Can %s again", o.what)
	}
	o.failing = err != nil
}
