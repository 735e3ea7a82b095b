package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

type listeners struct {
	// rm are the ResourceManager's. The last can be reached on loopback, where alone it takes tokens.
	rm    []net.Listener
	nodes []net.Listener
}

// listen takes last time's ports where it can, because tasks' records hold the
// addresses of their logs. Nodes listen on their own loopback address.
func (f *folder) listen(address string, plans []nodePlan) (l listeners, err error) {
	l.rm, err = listenForRM(cmp.Or(address, loopback+":0"), f.last.Port)
	if err != nil {
		return l, fmt.Errorf("listen for the ResourceManager: %w", err)
	}
	f.last.Port = portOf(l.rm[0])
	for _, plan := range plans {
		before := f.last.NodePorts[plan.Host]
		listener, err := listenAgain(plan.Host, before)
		if err != nil {
			_ = l.close()
			return l, fmt.Errorf("listen for node %s: %w", plan.Host, err)
		}
		if before != 0 && before != portOf(listener) {
			f.log.WithField("node", plan.Host).Warnf("Port %d is taken, so earlier containers' logs are now at %s", before, listener.Addr())
		}
		l.nodes = append(l.nodes, listener)
		f.last.NodePorts[plan.Host] = portOf(listener)
	}
	return l, nil
}

func listenForRM(address string, lastPort int) (_ []net.Listener, err error) {
	var given net.Listener
	host, port, _ := net.SplitHostPort(address)
	if port == "0" || port == "" {
		given, err = listenAgain(host, lastPort)
	} else {
		given, err = net.Listen("tcp", address)
	}
	if err != nil {
		return nil, err
	}
	if ip := given.Addr().(*net.TCPAddr).IP; ip.IsLoopback() || ip.IsUnspecified() {
		return []net.Listener{given}, nil
	}
	local, err := listenAgain(loopback, portOf(given))
	if err != nil {
		return nil, errors.Join(err, given.Close())
	}
	return []net.Listener{given, local}, nil
}

func listenAgain(host string, port int) (net.Listener, error) {
	if listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
		return listener, nil
	}
	return net.Listen("tcp", net.JoinHostPort(host, "0"))
}

// close is for a start that fails. Otherwise the servers have closed them already.
func (l listeners) close() error {
	for _, listener := range append(l.nodes, l.rm...) {
		_ = listener.Close()
	}
	return nil
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

// dialAddress is where a process on this machine reaches a listener.
func dialAddress(address net.Addr) string {
	if tcp := address.(*net.TCPAddr); tcp.IP.IsUnspecified() {
		return net.JoinHostPort(loopback, strconv.Itoa(tcp.Port))
	}
	return address.String()
}
