package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

const queueName = "root.default"

// resourceManager is the state of the simulated RM.
type resourceManager struct {
	// life counts its restarts without recovery.
	life      int64
	downUntil time.Time
	// recoveringUntil is the end of a downtime in which it answers REST calls wrongly.
	recoveringUntil time.Time
	retries         map[string]retryRow
	sequence        int
	apps            map[string]*application
	// live are the unfinished applications, oldest first.
	live  []*application
	hosts map[string]*node
	// anywhere are the asks that name no host.
	anywhere []*ask
	usedGPUs int64
	requests int
	// refusal answers every submission, and launchRefusal every container's start.
	refusal, launchRefusal error
}

type application struct {
	id      yarn.ApplicationID
	report  yarn.Application
	config  protocol.MasterConfig
	secret  []byte
	endedAt time.Time

	// master is the present attempt.
	master     *master
	granted    int64
	containers map[string]*container
	// restarted says that a torn save has shown a restart of its gang.
	restarted bool
	// news is what the next heartbeat returns.
	news yarn.AllocateResponse
}

// RMRequests counts the calls that the RM has had.
func (w *World) RMRequests() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.rm.requests
}

// callRM runs a call at the RM, under the lock.
func (p *process) callRM(ctx context.Context, name string, do func() error) error {
	fate, err := p.send(ctx, name)
	if err != nil {
		return err
	}
	arrive := func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		// A process that wakes up needs a moment to reconnect, and so does not learn
		// at once that it has been replaced.
		reconnecting := time.Now().Before(p.pausedUntil.Add(nodeHeartbeat))
		p.rm.requests++
		if reconnecting || time.Now().Before(p.rm.downUntil) || p.ctx.Err() != nil {
			return yarn.ErrUnreachable
		}
		return do()
	}
	if (fate == late || fate == repeated) && (name == "submit" || name == "kill") {
		p.later(name, func() { _ = arrive() }) // Its sender no longer listens.
	}
	if fate == lostCall || fate == late {
		return yarn.ErrUnreachable
	}
	err = arrive()
	if fate == lostReply {
		err = yarn.ErrUnreachable
	}
	if ended := p.hop(ctx, name); ended != nil {
		return ended
	}
	return err
}

// rmClient is a process's REST client.
type rmClient struct{ *process }

func (c rmClient) NewApplication(ctx context.Context) (created yarn.NewApplication, err error) {
	err = c.callRM(ctx, "new", func() error {
		created = yarn.NewApplication{ID: c.nextApplicationID(), Maximum: c.config.NodeSize}
		return nil
	})
	return created, err
}

func (w *World) nextApplicationID() string {
	w.rm.sequence++
	return yarn.ApplicationID{ClusterMillis: 1 + w.rm.life, Sequence: w.rm.sequence}.String()
}

func (c rmClient) Submit(ctx context.Context, submission yarn.Submission) error {
	app := &application{secret: submission.Launch.Secrets[protocol.SecretAlias], containers: map[string]*container{}}
	var err error
	app.id, err = yarn.ParseApplicationID(submission.ID)
	if err != nil {
		return err
	}
	if err := protocol.Decode(submission.Launch.Env[protocol.BootVariable], &app.config); err != nil {
		return err
	}
	return c.callRM(ctx, "submit", func() error {
		if c.rm.apps[submission.ID] != nil {
			return nil
		}
		if c.rm.refusal != nil {
			return c.rm.refusal
		}
		app.report = yarn.Application{
			ID: submission.ID, Name: submission.Name, State: yarn.ApplicationAccepted, FinalStatus: yarn.Undefined,
		}
		c.note("%s is submitted for %s", submission.ID, app.config.Framework)
		c.checkRetryRate(app)
		c.rm.apps[submission.ID] = app
		c.rm.live = append(c.rm.live, app)
		c.nextAttempt(app)
		return nil
	})
}

func (c rmClient) withApplication(ctx context.Context, call, id string, do func(*application)) error {
	return c.callRM(ctx, call, func() error {
		if c.rm.apps[id] == nil {
			return fmt.Errorf("%s: %w", id, yarn.ErrNotFound)
		}
		do(c.rm.apps[id])
		return nil
	})
}

func (c rmClient) Application(ctx context.Context, id string) (report yarn.Application, err error) {
	err = c.withApplication(ctx, "report "+id, id, func(app *application) { report = app.report })
	return report, err
}

func (c rmClient) Applications(ctx context.Context, filter yarn.ApplicationFilter) (reports []yarn.Application, err error) {
	err = c.callRM(ctx, "list", func() error {
		for _, app := range c.rm.live {
			if len(filter.States) == 0 || slices.Contains(filter.States, app.report.State) {
				reports = append(reports, app.report)
			}
		}
		return nil
	})
	return reports, err
}

func (c rmClient) Attempts(ctx context.Context, id string) (attempts []yarn.Attempt, err error) {
	err = c.withApplication(ctx, "attempts "+id, id, func(app *application) {
		attempts = []yarn.Attempt{{Number: app.master.id.Number}}
	})
	return attempts, err
}

func (c rmClient) AttemptDiagnostics(_ context.Context, id yarn.AttemptID) (string, error) {
	return id.String() + " has failed", nil
}

func (c rmClient) Kill(ctx context.Context, id, diagnostics string) error {
	return c.withApplication(ctx, "kill", id, func(app *application) {
		c.endApplication(app, yarn.ApplicationKilled, yarn.Killed, diagnostics)
	})
}

func (c rmClient) Nodes(ctx context.Context, _ ...yarn.NodeState) (reports []yarn.Node, err error) {
	err = c.callRM(ctx, "nodes", func() error {
		for _, n := range c.nodes {
			reports = append(reports, yarn.Node{ID: n.host, Host: n.host, Rack: n.rack, State: n.state(), Total: c.config.NodeSize, Used: n.used})
		}
		return nil
	})
	return reports, err
}

func (c rmClient) Scheduler(ctx context.Context) (scheduler yarn.Scheduler, err error) {
	err = c.callRM(ctx, "scheduler", func() error {
		if c.config.CapacityScheduler {
			scheduler = c.capacityQueues()
			return nil
		}
		queue := yarn.Queue{Name: queueName, Used: yarn.Resource{GPUs: c.rm.usedGPUs}, Max: yarn.Resource{GPUs: c.config.QueueMax}}
		scheduler.Root = yarn.Queue{Name: "root", Children: []yarn.Queue{queue}}
		return nil
	})
	return scheduler, err
}

func (w *World) endApplication(app *application, state yarn.ApplicationState, status yarn.FinalStatus, diagnostics string) {
	if app.report.State.Ended() {
		return
	}
	w.note("%s ends: %s", app.report.ID, status)
	app.endedAt = time.Now()
	app.report.State = state
	app.report.FinalStatus = status
	app.report.Diagnostics = diagnostics
	w.rm.live = slices.DeleteFunc(w.rm.live, func(other *application) bool { return other == app })
	w.endAttempt(app.master)
	w.after(w.between(0, nodeHeartbeat, app.report.ID), app.master.kill)
	for _, c := range sorted(app.containers) {
		w.complete(c, -100, "Container of a completed application")
	}
}
