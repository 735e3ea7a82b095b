package executor

import (
	"context"
	"os"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/executor/runstate"
	"github.com/heddle/heddle/internal/executor/standby"
	"github.com/heddle/heddle/internal/hadoop/localnode"
	"github.com/heddle/heddle/internal/protocol"
)

func (c *container) newStandbys() *standby.Pool {
	isEmbedded := c.link.service.DataDir != ""
	return standby.NewPool(standby.Config{
		Dir: c.dir, LogDir: c.logDir, PrivateDir: c.private(""), Log: c.log,
		Mask: func(text string) string { return c.mask.Load().Text(text) },
		Limits: func(spec *protocol.Spec) standby.Limits {
			limit := spec.Standby.MemoryMB << 20
			switch {
			case isEmbedded && os.Getenv(protocol.MemoryEnforcedVariable) == "false":
				return standby.Limits{}
			case isEmbedded:
				return standby.Limits{Resident: limit}
			}
			ratio := localnode.VirtualMemoryRatio(context.Background(), spec.Standby.NodeWeb, spec.User)
			return standby.Limits{Resident: limit, Virtual: int64(ratio * float64(limit))}
		},
	})
}

// standbyRun gives each copy of the command its variables.
func (r *run) standbyRun(spec *protocol.Spec, env environment) standby.Run {
	run := standby.Run{Number: r.number, Spec: spec, Keeper: r.keeper, Umask: env.command(nil, "").Umask}
	ranks := spec.Processes
	if len(ranks) == 0 { // A lone process has only the task's variables.
		ranks = []protocol.Process{{}}
	}
	for _, rank := range ranks {
		own := env.of(rank)
		delete(own, protocol.UmaskVariable)
		run.Envs = append(run.Envs, own)
	}
	return run
}

// warmUp has a spare, or a new container at the barrier, keep standbys for a command that it has yet to run.
func (r *run) warmUp(spec *protocol.Spec) {
	if !spec.Standby.Enabled || !spec.Spare && spec.Standby.Recipe == "" {
		return
	}
	env, err := r.openSecrets(spec)
	if err == nil {
		env, err = r.environment(r.ctx, spec, env)
	}
	if err != nil {
		r.log.WithError(err).Warn("No standbys are started before the command") // Its start will fail likewise.
		return
	}
	r.standbys.Expect(r.standbyRun(spec, env))
}

// recipeDelivery keeps a recipe, which is large, out of the reports to an AM that has it.
type recipeDelivery struct {
	sent, delivered protocol.Recipe
	epoch           framework.Epoch
}

func (d *recipeDelivery) due(report protocol.Report) protocol.Recipe {
	d.sent = ""
	if report.Standby.Recipe != d.delivered {
		d.sent = report.Standby.Recipe
	}
	return d.sent
}

// answered notes an AM's reply to the last report.
func (d *recipeDelivery) answered(epoch framework.Epoch) {
	if d.sent != "" || epoch != d.epoch {
		d.delivered = d.sent
	}
	d.epoch = epoch
}

// followStandbys has the AM told of each change in the standbys.
func (e *executor) followStandbys(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.standbys.Changed:
			e.apply(func(m *runstate.Machine) runstate.Action { return m.Standing(e.standbys.Report(m.Report().Run)) })
		}
	}
}
