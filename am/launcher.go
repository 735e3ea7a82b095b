package am

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/mailbox"
	"github.com/heddle/heddle/internal/base/contain"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// launchesPerNode bounds the calls to one NodeManager. There is no bound over all
// nodes, so that one which stalls holds up only its own containers.
const launchesPerNode = 8

// launcher starts an executor in each container.
type launcher struct {
	cluster yarn.Master
	secret  []byte
	// boot is what an executor is told at its start.
	boot   func() protocol.Boot
	binary *binarySource
	events *mailbox.Mailbox[job.Event]
	outbox *mailbox.Mailbox[[]job.Launch]
}

func (l *launcher) run(ctx context.Context) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	l.binary.files(ctx) // It checks the public copy while the first asks wait.
	nodes := map[string]*semaphore.Weighted{}
	return l.outbox.Each(ctx, func(batches [][]job.Launch) error {
		boot, err := protocol.Encode(l.boot())
		if err != nil {
			return err
		}
		files := l.binary.files(ctx)
		for _, order := range slices.Concat(batches...) {
			if nodes[order.Container.Host] == nil {
				nodes[order.Container.Host] = semaphore.NewWeighted(launchesPerNode)
			}
			turns := nodes[order.Container.Host]
			calls.Go(contain.Func(ctx, func() {
				if turns.Acquire(ctx, 1) == nil {
					defer turns.Release(1)
					l.start(ctx, order, boot, files)
				}
			}))
		}
		return nil
	})
}

func (l *launcher) start(ctx context.Context, order job.Launch, boot string, files map[string]yarn.LocalFile) {
	env := map[string]string{protocol.BootVariable: boot}
	maps.Copy(env, order.RuntimeEnv)
	if !order.EnforceMemory {
		env[protocol.MemoryEnforcedVariable] = "false"
	}
	err := l.cluster.StartContainer(ctx, order.Container, yarn.LaunchContext{
		Command: l.binary.command,
		Env:     env,
		Files:   files,
		Secrets: map[string][]byte{protocol.SecretAlias: protocol.TaskSecret(l.secret, order.Container.ID)},
	})
	if err != nil && ctx.Err() == nil {
		l.events.Put(job.LaunchFailed{Container: order.Container.ID, Err: err})
	}
}
