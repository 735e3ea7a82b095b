package am

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/stacks"
	"github.com/heddle/heddle/zkstore"
)

// stacksPeriod is the least time between two readings for users. Each has every executor call twice.
const stacksPeriod = time.Second

// stacksRoute answers the servers.
type stacksRoute struct {
	store     *zkstore.Store
	framework string
	gateway   *gateway
	limiter   *rate.Limiter
}

func (a *attempt) newStacksRoute() *stacksRoute {
	return &stacksRoute{store: a.Store, framework: a.Config.Framework, gateway: a.gateway, limiter: rate.NewLimiter(rate.Every(stacksPeriod), 1)}
}

func (s *stacksRoute) answer(ctx context.Context, caller string, _ struct{}) (framework.Stacks, error) {
	if caller != protocol.ServerCaller {
		return framework.Stacks{}, errors.New("only a server may ask for the stacks")
	}
	if err := errors.Join(s.gateway.awaitOpen(ctx), s.limiter.Wait(ctx)); err != nil {
		return framework.Stacks{}, err
	}
	_, roles, err := s.store.Tasks(ctx, s.framework)
	if err != nil {
		return framework.Stacks{}, err
	}
	var found stacks.Gathering
	var started []stacks.Task
	for _, tasks := range roles {
		for _, t := range tasks {
			task := framework.Process{TaskRoleName: t.TaskRoleName, TaskIndex: t.TaskIndex, Host: ptr.Value(t.Host)}
			switch {
			case t.TaskState == framework.ContainerLaunched, t.TaskState == framework.ContainerRunning:
				started = append(started, stacks.Task{Process: task, Container: ptr.Value(t.ContainerID)})
			case t.ExitCode != nil:
				found.AddUnread(fmt.Sprintf("%s with exit code %d", stacks.Ended, *t.ExitCode), task)
			default:
				found.AddUnread("it has not started", task)
			}
		}
	}
	s.gateway.gatherStacks(ctx, started, &found)
	return found.Stacks(), nil
}

func (a *attempt) readStacksForJob(ctx context.Context, request job.StacksRequest) {
	var found stacks.Gathering
	a.gateway.gatherStacks(ctx, request.Tasks, &found)
	a.events.Put(job.StacksRead{ID: request.ID, Stacks: found.Stacks()})
}

// gatherStacks asks the tasks' executors, and returns when all have answered or the time is up.
func (g *gateway) gatherStacks(ctx context.Context, tasks []stacks.Task, found *stacks.Gathering) {
	ctx, cancel := context.WithTimeout(ctx, protocol.StacksTimeout)
	defer cancel()
	// mu guards found and unanswered, which is nil once this has returned.
	var mu sync.Mutex
	unanswered := map[string]framework.Process{}
	for _, task := range tasks {
		unanswered[task.Container] = task.Process
	}
	for _, task := range tasks {
		forget := g.wantStacks(task.Container, func(answer []protocol.Stack) {
			mu.Lock()
			defer mu.Unlock()
			if unanswered == nil {
				return
			}
			found.AddTask(task.Process, answer)
			delete(unanswered, task.Container)
			if len(unanswered) == 0 {
				cancel()
			}
		})
		defer forget()
	}
	if len(tasks) > 0 {
		<-ctx.Done()
	}
	mu.Lock()
	defer mu.Unlock()
	for _, task := range unanswered {
		found.AddUnread(stacks.Unheard, task)
	}
	unanswered = nil
}

// stacksRequest is an executor's open request. All who want its stacks meanwhile share it.
type stacksRequest struct {
	name   string
	takers map[*func([]protocol.Stack)]bool
}

// wantStacks has take called at most once, with the answer of a container's executor.
func (g *gateway) wantStacks(container string, take func([]protocol.Stack)) (forget func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	session := g.sessions[container]
	if session == nil {
		return func() {}
	}
	if len(session.stacks.takers) == 0 {
		session.probe()
		session.stacks = stacksRequest{name: fmt.Sprint(g.epoch.MasterAttempt, ".", session.probes), takers: map[*func([]protocol.Stack)]bool{}}
	}
	session.stacks.takers[&take] = true
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(session.stacks.takers, &take)
	}
}

func (g *gateway) takeStacks(_ context.Context, container string, answer protocol.TaskStacks) (struct{}, error) {
	for take := range g.closeStacksRequest(container, answer.Request).takers {
		(*take)(answer.Stacks)
	}
	return struct{}{}, nil
}

// closeStacksRequest returns a request with no takers for an answer that comes too late.
func (g *gateway) closeStacksRequest(container, name string) (request stacksRequest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if session := g.sessions[container]; session != nil && session.stacks.name == name {
		request = session.stacks
		session.stacks = stacksRequest{}
	}
	return request
}
