package am

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/protocol"
)

const (
	resolveTimeout = 5 * time.Second
	addressLife    = time.Minute
)

// addresses finds the address at which other hosts reach a node.
type addresses struct {
	lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	// outward is this machine's address towards the rest of the cluster, if the
	// cluster goes beyond it.
	outward func() (netip.Addr, bool)

	mu    sync.Mutex
	known map[string]resolved
}

type resolved struct {
	ip string
	at time.Time
}

func newAddresses(config protocol.MasterConfig) *addresses {
	return &addresses{
		lookup: func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		},
		outward: sync.OnceValues(func() (netip.Addr, bool) { return addressTowards(clusterHosts(config)) }),
		known:   map[string]resolved{},
	}
}

func (a *addresses) resolve(ctx context.Context, host string) (string, error) {
	if _, err := netip.ParseAddr(host); err == nil {
		return host, nil
	}
	a.mu.Lock()
	last, known := a.known[host]
	a.mu.Unlock()
	if known && time.Since(last.at) < addressLife {
		return last.ip, nil
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	found, err := a.lookup(ctx, host)
	if err != nil && known {
		return last.ip, nil
	} else if err != nil {
		return "", fmt.Errorf("resolve %s: %w", host, err)
	}
	ip := a.best(found).String()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.known[host] = resolved{ip, time.Now()}
	return ip, nil
}

// best prefers what other hosts can reach, and then IPv4. A name that resolves
// only to loopback is this machine's own, as Debian's /etc/hosts has it.
func (a *addresses) best(found []netip.Addr) netip.Addr {
	rank := func(address netip.Addr) int {
		rank := 0
		if address.IsLoopback() || address.IsLinkLocalUnicast() {
			rank += 2
		}
		if !address.Unmap().Is4() {
			rank++
		}
		return rank
	}
	best := slices.MinFunc(found, func(a, b netip.Addr) int { return rank(a) - rank(b) }).Unmap()
	if best.IsLoopback() {
		if outward, exists := a.outward(); exists {
			return outward
		}
	}
	return best
}

// clusterHosts are the servers that this AM is configured to call.
func clusterHosts(config protocol.MasterConfig) []string {
	var hosts []string
	for _, server := range slices.Concat(config.ResourceManagers, config.Service.URLs) {
		if parsed, err := url.Parse(server); err == nil {
			hosts = append(hosts, parsed.Hostname())
		}
	}
	servers, _, _ := strings.Cut(config.ZooKeeper, "/")
	for server := range strings.SplitSeq(servers, ",") {
		if parsed, err := url.Parse("//" + server); err == nil && server != "" {
			hosts = append(hosts, parsed.Hostname())
		}
	}
	return hosts
}

// addressTowards asks the kernel for its route to each host. Connecting a UDP
// socket sends nothing.
func addressTowards(hosts []string) (netip.Addr, bool) {
	for _, host := range hosts {
		conn, err := net.DialTimeout("udp", net.JoinHostPort(host, "9"), resolveTimeout)
		if err != nil {
			continue
		}
		local := conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
		conn.Close()
		if !local.IsLoopback() {
			return local, true
		}
	}
	return netip.Addr{}, false
}
