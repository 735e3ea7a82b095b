package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// With Options.Namespaces the cluster is a small network of its own. Nothing
// routes into it or out of it but this machine's one link:
//
//	this machine .254 ─┐                    ┌─ nm1 .11
//	                   ├─ masters .1 to .3 ─┼─ nm2 .12
//	        server .5 ─┘    (the bridge)    └─ …
const (
	serverHost  = 5
	machineHost = 254

	mastersNamespace = "masters"
	serverNamespace  = "server"

	// networkFile holds the cluster's Net, and namespacesFile each namespace that it has made.
	networkFile    = "network"
	namespacesFile = "namespaces"
)

// namespacePrerequisites says why this machine cannot give daemons network
// namespaces, or returns nil.
func namespacePrerequisites() error {
	if _, err := exec.LookPath("ip"); err != nil || os.Geteuid() != 0 {
		return errors.New("network namespaces need root, and ip from iproute2")
	}
	return nil
}

func (o Options) namespace(name string) string { return fmt.Sprintf("rig%d-%s", o.Net, name) }

// namespaceOf is the prefix of a command line that runs in a daemon's namespace.
func (o Options) namespaceOf(daemon Daemon) []string {
	switch {
	case !o.Namespaces:
		return nil
	case strings.HasPrefix(string(daemon), "nm"):
		return []string{"ip", "netns", "exec", o.namespace(string(daemon))}
	}
	return []string{"ip", "netns", "exec", o.namespace(mastersNamespace)}
}

// network runs ip, and remembers its first failure so that the steps read as a list.
type network struct {
	Options
	dir string
	err error
}

func (n *network) ip(format string, values ...any) {
	if n.err != nil {
		return
	}
	arguments := strings.Fields(fmt.Sprintf(format, values...))
	if output, err := exec.Command("ip", arguments...).CombinedOutput(); err != nil {
		n.err = fmt.Errorf("ip %s: %w: %s", strings.Join(arguments, " "), err, lastLines(output))
	}
}

func (n *network) build() error {
	n.err = errors.Join(namespacePrerequisites(), n.checkUnused())
	hub := n.add(mastersNamespace)
	// A bridge without an address takes its lowest port's. Cutting that machine off would then
	// cut off the masters too, until the others' ARP entries had expired.
	n.ip("-n %s link add switch address 02:00:00:00:00:01 type bridge", hub)
	for last := 1; last <= 3; last++ {
		n.ip("-n %s address add %s/24 dev switch", hub, n.host(last))
	}
	n.ip("-n %s link set switch up", hub)
	n.plug(serverNamespace, serverHost)
	for node := 1; node <= n.Nodes; node++ {
		n.plug(string(NodeManager(node)), 10+node)
	}
	// This link goes when the namespace at its other end does.
	link := n.namespace("link")
	n.ip("link add %s type veth peer name machine netns %s", link, hub)
	n.ip("-n %s link set machine master switch up", hub)
	n.ip("address add %s/24 dev %s", n.host(machineHost), link)
	n.ip("link set %s up", link)
	if n.err != nil {
		return n.err
	}
	return os.WriteFile(filepath.Join(n.dir, networkFile), []byte(strconv.Itoa(n.Net)), 0o644)
}

// checkUnused keeps the cluster from hiding a network that this machine is on.
func (n *network) checkUnused() error {
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if used, ok := address.(*net.IPNet); ok && used.Contains(net.ParseIP(n.host(1))) {
			return fmt.Errorf("this machine is already on the network %s", used)
		}
	}
	return err
}

func (n *network) add(name string) string {
	namespace := n.namespace(name)
	n.ip("netns add %s", namespace)
	if n.err == nil {
		path := filepath.Join(n.dir, namespacesFile)
		made, _ := os.ReadFile(path) // There is none before the first.
		n.err = os.WriteFile(path, fmt.Appendln(made, namespace), 0o644)
	}
	n.ip("-n %s link set lo up", namespace)
	return namespace
}

// plug gives a host a namespace, and a port of its name on the bridge.
func (n *network) plug(name string, last int) {
	hub, namespace := n.namespace(mastersNamespace), n.add(name)
	n.ip("-n %s link add %s type veth peer name eth0 netns %s", hub, name, namespace)
	n.ip("-n %s link set %s master switch up", hub, name)
	n.ip("-n %s address add %s/24 dev eth0", namespace, n.host(last))
	n.ip("-n %s link set eth0 up", namespace)
}

func (c *Cluster) network() *network {
	text, _ := os.ReadFile(filepath.Join(c.dir, networkFile))
	number, err := strconv.Atoi(string(text))
	if err != nil {
		err = errors.New("the cluster was not started with Namespaces")
	}
	return &network{Options: Options{Net: number, Namespaces: true}, dir: c.dir, err: err}
}

// ServerHost returns the address of a namespace that holds no daemon, and the
// prefix of a command line that runs there. It needs Options.Namespaces.
func (c *Cluster) ServerHost() (address string, prefix []string, err error) {
	n := c.network()
	return n.host(serverHost), []string{"ip", "netns", "exec", n.namespace(serverNamespace)}, n.err
}

// CutOff drops all traffic of a NodeManager's machine, its containers' included,
// and tells neither side. It needs Options.Namespaces.
func (c *Cluster) CutOff(node Daemon) error { return c.setPort(node, "nomaster") }

// Reconnect undoes CutOff.
func (c *Cluster) Reconnect(node Daemon) error { return c.setPort(node, "master switch") }

func (c *Cluster) setPort(node Daemon, setting string) error {
	if err := c.mayDisturb(node); err != nil {
		return err
	}
	n := c.network()
	n.ip("-n %s link set %s %s", n.namespace(mastersNamespace), node, setting)
	return n.err
}

func (c *Cluster) removeNetwork() error {
	path := filepath.Join(c.dir, namespacesFile)
	made, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for namespace := range strings.FieldsSeq(string(made)) {
		var n network
		n.ip("netns delete %s", namespace)
		err = errors.Join(err, n.err)
	}
	return errors.Join(err, os.Remove(path), os.RemoveAll(filepath.Join(c.dir, networkFile)))
}
