package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

func (a *app) nodesCommand() *cobra.Command {
	var gpus bool
	command := &cobra.Command{
		Use:     "nodes",
		Aliases: []string{"node"},
		Short:   "List nodes, their GPUs and quarantines; put nodes aside",
		Long: `List the nodes, their reservations and their quarantines. In the map of GPUs,
. is free, # is held, r is reserved for a job that waits, and x is in quarantine.`,
		Example: `  heddle nodes
  heddle nodes --gpus`,
		Args: arguments(),
	}
	command.Flags().BoolVar(&gpus, "gpus", false, "list each GPU with its holder")
	command.AddCommand(a.quarantineCommand(), a.liftCommand(),
		a.nodeVerb("decommission", "Drain an embedded node and take it out of service", "draining, to be decommissioned", (*client.Client).Decommission),
		a.nodeVerb("restore", "Put a decommissioned embedded node back in service", "back in service", (*client.Client).Restore),
		a.configureCommand())
	return a.online(command, func(ctx context.Context, s *session, _ []string) error {
		list, err := s.api().NodeList(ctx)
		if err != nil {
			return err
		}
		nodes := list.Nodes
		text := describeNodes(nodes).render(a.console.out)
		if gpus {
			text = describeGPUs(nodes).render(a.console.out)
		}
		if len(list.Reservations) > 0 {
			text += "\n" + describeReservations(list.Reservations).render(a.console.out)
		}
		if quarantines := describeQuarantines(nodes); len(*quarantines) > 1 {
			text += "\n" + quarantines.render(a.console.out)
		}
		return a.print(list, text)
	})
}

func describeNodes(nodes []client.Node) *table {
	rows := newTable("NODE", "STATE", "CPUS", "MEMORY", "GPUS", "MAP", "GPU TYPE", "LABELS", "CONTAINERS")
	for _, node := range nodes {
		held, picture := 0, []byte{}
		for _, gpu := range node.GPUs {
			mark := byte('.')
			if node.ReservedFor != "" {
				mark = 'r'
			}
			if gpu.Holder != nil || gpu.OtherServer != nil {
				held++
				mark = '#'
			}
			if gpu.Quarantine != nil {
				mark = 'x'
			}
			picture = append(picture, mark)
		}
		rows.add(node.Host, nodeState(node), fmt.Sprintf("%d/%d", node.Used.VCores, node.Total.VCores), text.Size(node.Used.MemoryMB<<20)+"/"+text.Size(node.Total.MemoryMB<<20),
			fmt.Sprintf("%d/%d", max(int64(held), node.Used.GPUs), len(node.GPUs)), string(picture), node.GPUType, strings.Join(node.Labels, ","), node.Containers)
	}
	return rows
}

func nodeState(node client.Node) cell {
	switch {
	case node.State != yarn.NodeRunning:
		return cell{strings.ToLower(string(node.State)), red}
	case node.Quarantine != nil:
		return cell{"quarantined", yellow}
	case node.ReservedFor != "":
		return cell{"reserved", yellow}
	}
	return cell{"running", green}
}

func describeGPUs(nodes []client.Node) *table {
	rows := newTable("NODE", "GPU", "TYPE", "STATE", "JOB", "TASK")
	for _, node := range nodes {
		for _, gpu := range node.GPUs {
			state, job, task := cell{"free", green}, "", ""
			if holder := gpu.Holder; holder != nil {
				state = cell{"held", cyan}
				job = holder.FrameworkName
				task = taskID{holder.Role, holder.Index}.String()
				if holder.Spare {
					task = holder.Role + " spare"
				}
			} else if other := gpu.OtherServer; other != nil {
				state = cell{"held", cyan}
				job = protocol.ForeignHold{User: other.User, PID: other.PID, Leftover: other.Leftover}.Holder()
			} else if node.ReservedFor != "" {
				state = cell{"reserved", yellow}
				job = node.ReservedFor
			}
			if cmp.Or(gpu.Quarantine, node.Quarantine) != nil {
				state = cell{"quarantined", yellow}
			}
			rows.add(node.Host, gpu.Index, node.GPUType, state, job, task)
		}
	}
	return rows
}

func describeReservations(reservations []client.Reservation) *table {
	rows := newTable("RESERVATIONS")
	for _, reservation := range reservations {
		rows.add(reservation.Description)
	}
	return rows
}

func describeQuarantines(nodes []client.Node) *table {
	rows := newTable("QUARANTINED", "GPU", "UNTIL", "REASON")
	add := func(host string, gpu any, q *client.Quarantine) {
		if q == nil {
			return
		}
		until := "an admin lifts it"
		if q.UntilTimestamp > 0 {
			until = formatTime(q.UntilTimestamp)
		}
		rows.add(host, gpu, until, shorten(q.Reason, 200))
	}
	for _, node := range nodes {
		add(node.Host, "all", node.Quarantine)
		for _, gpu := range node.GPUs {
			add(node.Host, gpu.Index, gpu.Quarantine)
		}
	}
	return rows
}

func (a *app) nodeVerb(verb, short, done string, change func(*client.Client, context.Context, string) error) *cobra.Command {
	return a.online(&cobra.Command{
		Use:               verb + " NODE",
		Short:             short,
		Example:           "  heddle nodes " + verb + " 127.0.0.2",
		Args:              arguments("NODE"),
		ValidArgsFunction: a.completeNodes,
	}, func(ctx context.Context, s *session, args []string) error {
		if err := change(s.api(), ctx, args[0]); err != nil {
			return err
		}
		return a.print(map[string]string{"host": args[0]}, args[0]+": "+done)
	})
}

func (a *app) quarantineCommand() *cobra.Command {
	var request client.QuarantineRequest
	var duration time.Duration
	command := a.nodeVerb("quarantine", "Keep new tasks off a node, or some of its GPUs", "quarantine is set; running tasks stay",
		func(api *client.Client, ctx context.Context, host string) error {
			request.DurationSec = seconds(duration)
			return api.Quarantine(ctx, host, request)
		})
	command.Example += "\n  heddle nodes quarantine 127.0.0.2 --gpus 0,3 --for 2h --reason 'ECC errors'"
	command.Flags().IntSliceVar(&request.GPUs, "gpus", nil, "only the GPUs of these `INDEXES`")
	timeFlag(command.Flags(), &duration, "for", "lift it after this TIME (default: never)")
	command.Flags().StringVar(&request.Reason, "reason", "", "`TEXT` that tells others why")
	return command
}

func (a *app) liftCommand() *cobra.Command {
	var gpus []int
	command := &cobra.Command{
		Use:     "lift NODE",
		Aliases: []string{"unquarantine"},
		Short:   "End the quarantine of a node, or of some of its GPUs",
		Long:    "End the quarantine of a node as a whole or, with --gpus, those of some of its GPUs. Its other quarantines stay.",
		Example: `  heddle nodes lift 127.0.0.2
  heddle nodes lift 127.0.0.2 --gpus 0,3`,
		Args:              arguments("NODE"),
		ValidArgsFunction: a.completeNodes,
	}
	command.Flags().IntSliceVar(&gpus, "gpus", nil, "the GPUs of these `INDEXES`, in place of the node")
	return a.online(command, func(ctx context.Context, s *session, args []string) error {
		before, err := quarantinesOn(ctx, s.api(), args[0])
		if err != nil {
			return err
		}
		if err := s.api().LiftQuarantine(ctx, args[0], gpus...); err != nil {
			return err
		}
		after, err := quarantinesOn(ctx, s.api(), args[0])
		if err != nil {
			return err
		}
		return a.print(after, describeLift(before, after))
	})
}

// nodeQuarantines says what is in quarantine on one node.
type nodeQuarantines struct {
	Host string `json:"host"`
	Node bool   `json:"nodeQuarantined"`
	GPUs []int  `json:"quarantinedGpus"`
}

func quarantinesOn(ctx context.Context, api *client.Client, host string) (nodeQuarantines, error) {
	found := nodeQuarantines{Host: host, GPUs: []int{}}
	nodes, err := api.Nodes(ctx)
	for _, node := range nodes {
		if !strings.EqualFold(node.Host, host) {
			continue
		}
		found.Node = node.Quarantine != nil
		for _, gpu := range node.GPUs {
			if gpu.Quarantine != nil {
				found.GPUs = append(found.GPUs, gpu.Index)
			}
		}
	}
	return found, err
}

func describeLift(before, after nodeQuarantines) string {
	text := after.Host + ": quarantine is lifted"
	if before.Node == after.Node && len(before.GPUs) == len(after.GPUs) {
		text = after.Host + ": there was no such quarantine"
	}
	if after.Node {
		text += "\nThe node as a whole stays in quarantine. To end that: heddle nodes lift " + after.Host
	}
	if len(after.GPUs) > 0 {
		list := strings.ReplaceAll(strings.Trim(fmt.Sprint(after.GPUs), "[]"), " ", ",")
		subject := "GPU " + list + " stays"
		if len(after.GPUs) > 1 {
			subject = "GPUs " + list + " stay"
		}
		text += fmt.Sprintf("\n%s in quarantine. To end that: heddle nodes lift %s --gpus %s", subject, after.Host, list)
	}
	return text
}

func (a *app) configureCommand() *cobra.Command {
	return a.online(&cobra.Command{
		Use:   "configure [FILE]",
		Short: "Show or replace what YARN does not know: GPU types, topology, ports",
		Long:  "Replace the ClusterConfiguration with the content of FILE or, given none, print it.",
		Example: `  heddle nodes configure > nodes.json
  heddle nodes configure nodes.json`,
		Args: arguments("[FILE]"),
	}, func(ctx context.Context, s *session, args []string) error {
		if len(args) == 0 {
			request, err := s.api().LauncherRequest(ctx)
			if err != nil {
				return err
			}
			a.format = jsonFormat
			return a.print(request.ClusterConfiguration, "")
		}
		configuration, shown, err := readDocument[framework.ClusterConfiguration](a, args[0], func() bool { return s.info.LauncherCompat })
		if err != nil {
			return err
		}
		warnings, err := s.api().SetClusterConfiguration(ctx, configuration)
		if err != nil {
			return err
		}
		a.console.warn(unseenWarnings(warnings, shown)...)
		return a.print(configuration, plural(len(configuration.Nodes), "node")+" configured")
	})
}
