package rig

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
)

// DefaultVersion is the Hadoop release that a cluster runs unless told otherwise.
const DefaultVersion = "3.4.1"

// Scheduler chooses the ResourceManager's scheduler.
type Scheduler string

// The schedulers.
const (
	Capacity Scheduler = "capacity"
	Fair     Scheduler = "fair"
)

// Options shape a cluster. The zero value gives a ResourceManager with
// CapacityScheduler, three NodeManagers with four GPUs each, HDFS and ZooKeeper.
type Options struct {
	Version string
	// Net is the second byte of every address. By default a free one is picked.
	Net   int
	Nodes int
	// GPUs is the count on each node. With NoGPUs, YARN does not know the resource at all.
	GPUs   int
	NoGPUs bool

	Scheduler Scheduler
	// Allocations is the text of FairScheduler's allocation file, and implies that scheduler.
	Allocations string
	// Settings are Hadoop settings of any file. They override the rig's own.
	Settings map[string]string

	// ZooKeeperOnly leaves Hadoop out. YARNOnly leaves out HDFS and, unless HA needs it, ZooKeeper.
	ZooKeeperOnly, YARNOnly bool
	// ZooKeeperServers is 1 or 3.
	ZooKeeperServers int
	// ZooKeeperSettings are lines to add to each server's zoo.cfg.
	ZooKeeperSettings []string
	// HA runs two ResourceManagers that fail over by themselves, and implies Recovery.
	HA bool
	// Recovery lets applications survive a restart of the ResourceManager.
	Recovery bool

	// Kerberos adds a KDC, and turns on HTTPS and YARN's access lists. Protection is
	// then hadoop.rpc.protection, and that of HDFS's data. The default is privacy.
	Kerberos   bool
	Protection string

	// Production turns on together what companies do: several queues with user limits, a labelled
	// partition, access lists, log aggregation, viewfs, erasure coding and HA. See [Partition].
	Production bool

	// Namespaces gives the masters, each NodeManager and [Cluster.ServerHost] a
	// network namespace, with the addresses 198.18.NET.x. It needs root.
	Namespaces bool

	// Detach lets the daemons outlive the process that starts them.
	Detach bool
}

const maxNodes = 200

func (o Options) withDefaults() (Options, error) {
	o.Version = cmp.Or(o.Version, DefaultVersion)
	o.Nodes = cmp.Or(o.Nodes, 3)
	o.GPUs = cmp.Or(o.GPUs, 4)
	o.ZooKeeperServers = cmp.Or(o.ZooKeeperServers, 1)
	o.Protection = cmp.Or(o.Protection, "privacy")
	if o.Production {
		o.HA = true
		o.Nodes++
	}
	o.Recovery = o.Recovery || o.HA
	if o.Allocations != "" {
		o.Scheduler = cmp.Or(o.Scheduler, Fair)
	}
	o.Scheduler = cmp.Or(o.Scheduler, Capacity)
	switch {
	case o.Net < 0 || o.Net > 254:
		return o, fmt.Errorf("net is %d; it must be from 1 to 254", o.Net)
	case o.Nodes < 1 || o.Nodes > maxNodes:
		return o, fmt.Errorf("nodes is %d; it must be from 1 to %d", o.Nodes, maxNodes)
	case o.GPUs < 0:
		return o, fmt.Errorf("gpus is %d; it cannot be negative", o.GPUs)
	case o.Scheduler != Capacity && o.Scheduler != Fair:
		return o, fmt.Errorf("scheduler is %q; it must be %s or %s", o.Scheduler, Capacity, Fair)
	case o.Allocations != "" && o.Scheduler != Fair:
		return o, errors.New("an allocation file needs the fair scheduler")
	case o.ZooKeeperServers != 1 && o.ZooKeeperServers != 3:
		return o, fmt.Errorf("%d ZooKeeper servers were asked for; there can be 1 or 3", o.ZooKeeperServers)
	case !slices.Contains([]string{"authentication", "integrity", "privacy"}, o.Protection):
		return o, fmt.Errorf("protection is %q; it must be authentication, integrity or privacy", o.Protection)
	case o.ZooKeeperOnly && o.YARNOnly:
		return o, errors.New("ZooKeeper only and YARN only exclude each other")
	case o.Production && (o.ZooKeeperOnly || o.YARNOnly || o.Kerberos || o.Namespaces || o.Scheduler == Fair):
		return o, errors.New("a production cluster has HDFS and CapacityScheduler, and neither Kerberos nor namespaces")
	}
	return o, nil
}

func (o Options) host(last int) string {
	if o.Namespaces {
		return fmt.Sprintf("198.18.%d.%d", o.Net, last) // The range is set aside for test networks.
	}
	return fmt.Sprintf("127.%d.0.%d", o.Net, last)
}

// claimPort is held on the first address by the process that owns a net, so that
// the net stays taken while its daemons start or are down.
const claimPort = 2180

// claimNet claims the wanted net, or any free one if that is 0.
func claimNet(wanted int) (int, io.Closer, error) {
	candidates := []int{wanted}
	if wanted == 0 {
		// Low numbers are left to people who choose their own.
		candidates = rand.Perm(200)
		for i := range candidates {
			candidates[i] += 50
		}
	}
	var err error
	for _, candidate := range candidates {
		var claim io.Closer
		claim, err = claimHost(Options{Net: candidate}.host(1))
		if err == nil {
			return candidate, claim, nil
		}
	}
	return 0, nil, fmt.Errorf("the cluster's addresses are not free: %w", err)
}

func claimHost(host string) (io.Closer, error) {
	claim, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(claimPort)))
	if err != nil {
		return nil, err
	}
	for _, port := range []string{"2181", "8020", "8088", "8090"} {
		listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
		if err != nil {
			return nil, errors.Join(err, claim.Close())
		}
		_ = listener.Close()
	}
	return claim, nil
}
