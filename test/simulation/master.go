package simulation

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/heddle/heddle/am"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// master is one attempt of an application: the AM's process, and its yarn.Master.
type master struct {
	*process
	id  yarn.AttemptID
	app *application
	// over says that the RM no longer accepts the attempt.
	over bool
	asks map[int64]*ask
	// unsent and undelivered are what a failed call leaves to the next.
	unsent      yarn.AllocateRequest
	undelivered yarn.AllocateResponse
}

func (w *World) nextAttempt(app *application) {
	id := yarn.AttemptID{Application: app.id, Number: 1}
	if app.master != nil {
		id.Number = app.master.id.Number + 1
	}
	m := &master{process: w.newProcess(id.String()), id: id, app: app, asks: map[int64]*ask{}}
	app.master = m
	app.report.State = yarn.ApplicationAccepted
	m.crash = m.kill
	delay, seed := w.between(100*time.Millisecond, nodeHeartbeat, m.name), uint64(w.chance(m.name)*math.MaxInt64)
	w.running.Go(func() {
		err := pace.Sleep(m.life, delay)
		if err == nil {
			w.reportLaunch(m)
			err = m.run(seed)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.checkMasterExit(m, err)
		m.kill()
		w.after(w.between(0, nodeHeartbeat, m.name), func() { w.failAttempt(m) })
	})
}

// reportLaunch shows the AM's container in the application's report, as Hadoop's RM does.
func (w *World) reportLaunch(m *master) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m.app.report.AMLogsURL = "http://node/node/containerlogs/" + yarn.ContainerID{Attempt: m.id}.String()
}

func (m *master) run(seed uint64) error {
	store, err := (&session{process: m.process, sabotage: m.config.Sabotage, wrote: m.wrote}).open()
	if err != nil {
		return err
	}
	defer store.Close()
	if m.config.TornSaves {
		store.SaveBytes = 1
	}
	m.buggy = true
	return am.Run(m.life, am.Parts{
		Config: m.app.config, Attempt: m.id, Secret: m.app.secret, Store: store, Cluster: m, Binary: "/heddle", Now: m.hostClock(), Seed: seed, Log: m.log,
		Capacity: func(func() []string) capacity.Source {
			return snapshots{m.process, &capacity.Builder{Cluster: rmClient{m.process}, Store: store, Log: m.log}}
		},
		Serve:   m.listen,
		Resolve: m.resolve,
	})
}

// failAttempt starts the next attempt, whether or not this one's process is gone.
func (w *World) failAttempt(m *master) {
	if m.over {
		return
	}
	w.note("%s has failed", m.name)
	w.endAttempt(m)
	m.app.news.Granted = nil
	m.app.news.Refused = nil
	unlaunched := w.unlaunched(m.app)
	for _, c := range sorted(m.app.containers) {
		if !c.reported {
			w.takeBack(c)
		}
	}
	w.nextAttempt(m.app)
	w.checkIdle(m.app.master, unlaunched)
}

func (w *World) endAttempt(m *master) {
	m.over = true
	for _, a := range m.asks {
		a.closed = true
	}
}

func (m *master) call(ctx context.Context, name string, do func()) error {
	return m.callRM(ctx, name, func() error {
		if m.over {
			return yarn.ErrAttemptOver
		}
		do()
		return nil
	})
}

func (m *master) Register(ctx context.Context, _ yarn.RegisterRequest) (registration yarn.Registration, err error) {
	err = m.call(ctx, "register", func() {
		m.app.report.State = yarn.ApplicationRunning
		registration = yarn.Registration{Queue: queueName, Maximum: m.config.NodeSize, CountsGPUs: true, ListsAll: m.config.EmbeddedRM}
		for _, c := range sorted(m.app.containers) {
			registration.Containers = append(registration.Containers, c.Container)
		}
	})
	return registration, err
}

func (m *master) Allocate(ctx context.Context, request yarn.AllocateRequest) (yarn.AllocateResponse, error) {
	u := &m.unsent
	u.Asks = append(u.Asks, request.Asks...)
	u.Cancel = append(u.Cancel, request.Cancel...)
	u.Release = append(u.Release, request.Release...)
	err := m.call(ctx, "allocate", func() {
		for _, a := range u.Asks {
			m.addAsk(m, a)
		}
		for _, id := range u.Cancel {
			if a := m.asks[id]; a != nil {
				a.closed = true
				delete(m.asks, id)
			}
		}
		for _, id := range u.Release {
			if c := m.app.containers[id]; c != nil {
				m.complete(c, -100, "Container released by application")
			}
		}
		news, kept := m.app.news, &m.undelivered
		kept.Granted = append(kept.Granted, news.Granted...)
		kept.Completed = append(kept.Completed, news.Completed...)
		kept.Refused = append(kept.Refused, news.Refused...)
		kept.Nodes = append(kept.Nodes, news.Nodes...)
		kept.Preempting = append(kept.Preempting, news.Preempting...)
		if m.config.CapacityScheduler {
			kept.Headroom = m.headroom()
		}
		m.unsent = yarn.AllocateRequest{}
		m.app.news = yarn.AllocateResponse{}
		if m.chance(m.name, "repeat") < 10*m.lossRate {
			m.app.news.Completed = news.Completed
		}
	})
	if err != nil {
		return yarn.AllocateResponse{}, err
	}
	news := m.undelivered
	m.undelivered = yarn.AllocateResponse{}
	return news, nil
}

// insist repeats a call until it is answered, as the real Master does.
func insist(ctx context.Context, call func() error) error {
	for {
		if err := call(); !errors.Is(err, yarn.ErrUnreachable) {
			return err
		}
		if err := pace.Sleep(ctx, nodeHeartbeat/5); err != nil {
			return err
		}
	}
}

func (m *master) Finish(ctx context.Context, status yarn.FinalStatus, diagnostics string) error {
	return insist(ctx, func() error {
		return m.call(ctx, "finish", func() { m.endApplication(m.app, yarn.ApplicationFinished, status, diagnostics) })
	})
}

// StartContainer goes to the node, which knows nothing of which attempt is current.
func (m *master) StartContainer(ctx context.Context, granted yarn.Container, launch yarn.LaunchContext) error {
	var boot protocol.Boot
	if err := protocol.Decode(launch.Env[protocol.BootVariable], &boot); err != nil {
		return err
	}
	m.perhapsPanic(granted.ID)
	if err := m.hop(ctx, granted.ID); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch c := m.app.containers[granted.ID]; {
	case m.rm.hosts[granted.Host].isCut():
		return yarn.ErrUnreachable
	case m.rm.launchRefusal != nil:
		return m.rm.launchRefusal
	case c == nil:
		return errors.New("the container's token has expired")
	case c.executor == nil:
		m.checkLaunch(c)
		m.startExecutor(c, boot, launch.Secrets[protocol.SecretAlias])
		c.reported = m.config.Unchecked
		if !c.reported {
			m.whenReachable(c.node, c.ID, func() { c.reported = true })
		}
	}
	return nil
}

func (m *master) Close() error { return nil }

// host is the attempt's name as a URL may have it.
func (m *master) host() string { return strings.ReplaceAll(m.name, "_", "-") }
