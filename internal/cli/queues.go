package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/yarn"
)

func (a *app) queuesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "queues",
		Aliases: []string{"queue"},
		Short:   "Show each queue's use, demand and shares",
		Long: `Show the queue tree. SHARE is a queue's due among the busy queues, and STEADY SHARE
among all. Under CapacityScheduler a queue has a row for each partition that it may use,
with its GUARANTEE, and the USER LIMIT beyond which one user gets no further container.
APPS counts running+pending applications.`,
		Example: "  heddle queues",
		Args:    arguments(),
	}
	command.AddCommand(a.online(&cobra.Command{
		Use:     "reload",
		Short:   "Make the embedded cluster read its fair-scheduler.xml again",
		Long:    "Make the embedded cluster read its fair-scheduler.xml again. A bad file is refused, and the old queues stay.",
		Example: "  heddle queues reload",
		Args:    arguments(),
	}, func(ctx context.Context, s *session, _ []string) error {
		warnings, err := s.api().ReloadQueues(ctx)
		if err != nil {
			return err
		}
		a.console.warn(warnings...)
		return a.print(map[string][]string{"warnings": append([]string{}, warnings...)}, "queues reloaded")
	}))
	return a.online(command, func(ctx context.Context, s *session, _ []string) error {
		scheduler, err := s.api().Queues(ctx)
		if err != nil {
			return err
		}
		return a.print(scheduler, describeQueues(scheduler, a.console.out))
	})
}

func describeQueues(scheduler yarn.Scheduler, to *stream) string {
	rows := fairQueues(scheduler)
	if scheduler.Type == yarn.CapacityScheduler {
		rows = capacityQueues(scheduler)
	}
	described := rows.render(to) + "\n" + amountLegend
	if scheduler.MemoryOnly {
		described += " The scheduler counts only memory."
	}
	if step := scheduler.Rounding.Step.MemoryMB; step > 0 {
		described += fmt.Sprintf(" A container's memory is rounded up to a multiple of %d MB.", step)
	}
	return described
}

func fairQueues(scheduler yarn.Scheduler) *table {
	rows := newTable("QUEUE", "POLICY", "USED", "DEMAND", "SHARE", "STEADY SHARE", "MAX", "APPS", "NOTE")
	for q := range scheduler.Root.All() {
		rows.add(indentQueue(q.Name), strings.ToLower(q.Policy), formatResource(q.Used), formatResource(q.Demand),
			formatResource(q.Share), formatResource(q.SteadyShare), formatResource(q.Max), formatApps(q), queueNote(*q))
	}
	return rows
}

func capacityQueues(scheduler yarn.Scheduler) *table {
	rows := newTable("QUEUE", "PARTITION", "USED", "DEMAND", "GUARANTEE", "MAX", "USER LIMIT", "APPS", "NOTE")
	for q := range scheduler.Root.All() {
		name, apps := indentQueue(q.Name), formatApps(q)
		for _, p := range q.Partitions {
			if !q.MayUse(p.Label) && p.Used == (yarn.Resource{}) {
				continue
			}
			perUser := ""
			if limit, limited := capacity.UserCeiling(scheduler, q.Name, p.Label); limited {
				perUser = formatResource(limit)
			}
			note := queueNote(yarn.Queue{Stopped: q.Stopped, Children: q.Children, Used: p.Used, Demand: p.Demand, Share: p.Min, Max: p.Max})
			rows.add(name, cmp.Or(p.Label, "default"), formatResource(p.Used), formatResource(p.Demand),
				formatResource(p.Min), formatResource(p.Max), perUser, apps, note)
			apps = "" // Applications belong to the queue, not to a partition.
		}
	}
	return rows
}

func formatApps(q *yarn.Queue) string {
	apps := fmt.Sprintf("%d+%d", q.RunningApps, q.PendingApps)
	if q.MaxRunningApps != nil {
		apps += fmt.Sprintf(" (max %d)", *q.MaxRunningApps)
	}
	return apps
}

// indentQueue indents a queue's full name by its depth.
func indentQueue(name string) string { return strings.Repeat("  ", strings.Count(name, ".")) + name }

const amountLegend = "Amounts are memory/CPUs/GPUs."

func formatResource(r yarn.Resource) string {
	if r == (yarn.Resource{}) {
		return "0"
	}
	return fmt.Sprintf("%s/%d/%d", text.Size(r.MemoryMB<<20), r.VCores, r.GPUs)
}

// queueNote works starvation out from the shares where the scheduler, as Hadoop's, does not report it.
func queueNote(q yarn.Queue) cell {
	switch none := (yarn.Resource{}); {
	case q.Stopped:
		return cell{"stopped", red}
	case q.MinShareStarvation != none:
		return cell{"starved of " + formatResource(q.MinShareStarvation) + " of its minimum", red}
	case q.FairShareStarvation != none:
		return cell{"starved of " + formatResource(q.FairShareStarvation) + " of its share", red}
	case len(q.Children) == 0 && waitsBelowShare(q):
		return cell{"waits below its share", yellow}
	}
	return cell{}
}

// waitsBelowShare reports whether a queue wants more, and is below its share of every
// resource that it wants more of.
func waitsBelowShare(q yarn.Queue) (waits bool) {
	for _, r := range []struct{ used, demand, share, max int64 }{
		{q.Used.MemoryMB, q.Demand.MemoryMB, q.Share.MemoryMB, q.Max.MemoryMB},
		{q.Used.VCores, q.Demand.VCores, q.Share.VCores, q.Max.VCores},
		{q.Used.GPUs, q.Demand.GPUs, q.Share.GPUs, q.Max.GPUs},
	} {
		// Demand is capped at the maximum, so a queue that is there may want more unseen.
		wants := r.demand > r.used
		if r.max > 0 && r.used >= r.max || wants && r.share > 0 && r.used >= r.share {
			return false
		}
		waits = waits || wants && r.share > 0
	}
	return waits
}
