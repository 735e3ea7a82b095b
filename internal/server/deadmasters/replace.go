package deadmasters

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/yarn"
)

// ObstaclePrefix is how every Obstacle begins.
const ObstaclePrefix = "the ApplicationMaster's node does not answer"

const (
	// pingPause separates the calls to a node that fails them at once.
	pingPause = 250 * time.Millisecond
	// otherNodes is how many are tried, since some may have died together with the AM's.
	otherNodes = 5
	// replaceTimeout bounds the calls to the RM and the store.
	replaceTimeout = 30 * time.Second
)

var errLastAttempt = errors.New("YARN would end the application instead of starting another; see am.max-attempts")

// examine replaces a silent AM if its machine is dead. It returns what has prevented that, if anything.
func (w *Watch) examine(ctx context.Context, report yarn.Application, patience time.Duration) (obstacle string) {
	hadoop := w.config.As(report.User)
	if anyAnswers(ctx, hadoop, patience, report.AMNode) || !anyAnswers(ctx, hadoop, patience, w.nodesBeside(ctx, report.AMNode)...) {
		return ""
	}
	if err := w.replace(ctx, hadoop, report); err != nil && ctx.Err() == nil {
		return fmt.Sprintf("%s (%s), and the job waits for YARN: %v", ObstaclePrefix, report.AMNode, err)
	}
	return ""
}

// anyAnswers calls the nodes again and again, until one answers or the time is up.
func anyAnswers(ctx context.Context, hadoop Hadoop, limit time.Duration, nodes ...string) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answers := make(chan bool)
	for _, node := range nodes {
		go func() {
			for hadoop.PingNode(ctx, node) != nil {
				if pace.Sleep(ctx, pingPause) != nil {
					answers <- false
					return
				}
			}
			cancel()
			answers <- true
		}()
	}
	answered := false
	for range nodes {
		answered = <-answers || answered
	}
	return answered
}

// nodesBeside picks some running nodes other than the given one.
func (w *Watch) nodesBeside(ctx context.Context, node string) (others []string) {
	ctx, cancel := context.WithTimeout(ctx, replaceTimeout)
	defer cancel()
	snapshot, err := w.config.Nodes.Snapshot(ctx)
	if err != nil {
		return nil // The RM or the store is down, and neither can replace an AM without the other.
	}
	for _, other := range snapshot.Nodes {
		if other.State == yarn.NodeRunning && other.HTTPAddress != node {
			others = append(others, other.HTTPAddress)
		}
	}
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	return others[:min(len(others), otherNodes)]
}

// replace fails the attempt of a report, unless the RM has had news of it since.
func (w *Watch) replace(ctx context.Context, hadoop Hadoop, silent yarn.Application) error {
	ctx, cancel := context.WithTimeout(ctx, replaceTimeout)
	defer cancel()
	limit, err := hadoop.MaxAttempts(ctx)
	if err != nil {
		return err
	}
	attempts, err := hadoop.Attempts(ctx, silent.ID)
	if err != nil {
		return err
	}
	report, err := hadoop.Application(ctx, silent.ID)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(attempts, func(a yarn.Attempt) bool {
		return a.ContainerID != "" && strings.Contains(report.AMLogsURL, a.ContainerID)
	})
	if signOf(report) != signOf(silent) || at < 0 || attempts[at].FinishedAt != 0 {
		return nil
	}
	if w.recentFailures(attempts[:at], report.ReportedAt)+1 >= min(limit, w.config.MaxAttempts) {
		return errLastAttempt
	}
	application, err := yarn.ParseApplicationID(report.ID)
	if err != nil {
		return err
	}
	if err := w.config.Confirm(ctx); err != nil {
		return err
	}
	id := yarn.AttemptID{Application: application, Number: attempts[at].Number}
	if err := hadoop.FailAttempt(ctx, id); err != nil {
		return err
	}
	w.config.Log.WithFields(logrus.Fields{"application": report.ID, "attempt": id.Number, "node": report.AMNode}).
		Warn("Replacing an ApplicationMaster whose node does not answer")
	return nil
}

// recentFailures is the most of the ended attempts that YARN may hold against the application.
func (w *Watch) recentFailures(ended []yarn.Attempt, nowMillis int64) (count int) {
	window := w.config.FailureWindow.Milliseconds()
	for _, attempt := range ended {
		if window == 0 || attempt.FinishedAt == 0 || attempt.FinishedAt >= nowMillis-window {
			count++
		}
	}
	return count
}
