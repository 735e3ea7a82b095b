// Package deadmasters has YARN replace an ApplicationMaster whose machine has died, which YARN
// itself would notice only after ten minutes. The leading server runs it, on Hadoop.
//
// An AM is replaced only on the word of two witnesses:
//
//  1. The RM has stopped hearing the AM. That shows in the reports that the service reads anyway,
//     so a healthy AM costs no call, and is safe from a server that cannot reach it.
//  2. The AM's NodeManager does not answer this server, while another does. So an AM that is
//     slow or paused on a live node is left alone.
//
// A machine that is only cut off passes for dead. Its AM is then fenced by the next one's epoch,
// and the tasks are kept either way. watch.go follows the reports, and replace.go judges and acts.
package deadmasters

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/yarn"
)

// maxExaminations is how many AMs are examined at once. A rack's worth must not wait for each other.
const maxExaminations = 256

// Hadoop is what a Watch needs of a *yarn.Client.
type Hadoop interface {
	Application(ctx context.Context, id string) (yarn.Application, error)
	Attempts(ctx context.Context, id string) ([]yarn.Attempt, error)
	MaxAttempts(ctx context.Context) (int, error)
	FailAttempt(ctx context.Context, id yarn.AttemptID) error
	PingNode(ctx context.Context, node string) error
}

// Config is what a Watch works with.
type Config struct {
	// As gives the client for calls about a user's application.
	As    func(owner string) Hadoop
	Nodes capacity.Source

	// NodeTimeout is am.node-timeout. With 0, no AM is replaced.
	NodeTimeout       time.Duration
	HeartbeatInterval time.Duration
	// MaxAttempts and FailureWindow are what applications are submitted with.
	MaxAttempts   int
	FailureWindow time.Duration

	// Confirm fails unless this server still leads.
	Confirm func(ctx context.Context) error
	// Changed says that an application's Obstacle has changed. It must not block.
	Changed func(applicationID string)
	Log     logrus.FieldLogger
}

// Watch follows the AMs for one term as leader.
type Watch struct {
	config       Config
	examinations errgroup.Group

	mu sync.Mutex
	// masters are by application.
	masters map[string]*master
}

// master is an AM since its last sign of life.
type master struct {
	sign sign
	// due is when to examine it next, unless that is under way.
	due       time.Time
	examining bool
	obstacle  string
}

// sign is the part of a report that changes while the AM lives, or when YARN replaces it.
type sign struct {
	// logsURL names the AM's container.
	logsURL string
	state   yarn.ApplicationState
	pulse   int
}

func signOf(report yarn.Application) sign { return sign{report.AMLogsURL, report.State, report.Pulse} }

// New returns a Watch that knows of no AM yet.
func New(config Config) *Watch {
	w := &Watch{config: config}
	w.examinations.SetLimit(maxExaminations)
	return w
}

// Observe takes the RM's latest reports on all unfinished applications, and begins to examine the
// AMs that have been silent. It does not block.
func (w *Watch) Observe(ctx context.Context, reports []yarn.Application) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, before := time.Now(), w.masters
	w.masters = make(map[string]*master, len(reports))
	for _, report := range reports {
		patience := w.patienceWith(report)
		if patience == 0 {
			continue
		}
		m := before[report.ID]
		if m == nil || m.sign != signOf(report) {
			m = &master{sign: signOf(report), due: now.Add(patience)}
		}
		w.masters[report.ID] = m
		if !m.examining && !now.Before(m.due) {
			m.examining = w.examinations.TryGo(func() error {
				w.conclude(report.ID, m, patience, w.examine(ctx, report, patience))
				return nil
			})
		}
	}
	for id, m := range before {
		if m.obstacle != "" && w.masters[id] != m {
			w.config.Changed(id)
		}
	}
}

// patienceWith is how long an AM may be silent, and then how long its node may be. It is 0 for an AM that is not watched.
func (w *Watch) patienceWith(report yarn.Application) time.Duration {
	switch {
	case w.config.NodeTimeout == 0 || report.AMNode == "" || report.FinalStatus != yarn.Undefined:
		return 0
	case report.State == yarn.ApplicationAccepted:
		// It is starting, or has yet to find an RM that has restarted. Neither gives a pulse, and both keep a node busy.
		return max(w.config.NodeTimeout, 2*w.config.HeartbeatInterval)
	case report.Pulse == 0:
		return 0 // It is of a release without one, so the RM is no witness.
	}
	// A needless replacement restarts no task, and a gang still has to wait for the next AM's own timeout.
	return max(w.config.NodeTimeout/4, 2*w.config.HeartbeatInterval)
}

// conclude keeps an obstacle's first wording, so that it is told once.
func (w *Watch) conclude(id string, m *master, patience time.Duration, obstacle string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m.examining = false
	m.due = time.Now().Add(patience)
	if (m.obstacle == "") != (obstacle == "") {
		m.obstacle = obstacle
		w.config.Changed(id)
	}
}

// Obstacle says why an application's AM is not replaced although its machine seems dead. It is usually empty.
func (w *Watch) Obstacle(applicationID string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := w.masters[applicationID]
	if m == nil {
		return ""
	}
	return m.obstacle
}

// Wait returns when no AM is being examined. That is soon after the end of Observe's context.
func (w *Watch) Wait() { _ = w.examinations.Wait() }
