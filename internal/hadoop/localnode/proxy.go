package localnode

import (
	"context"
	"iter"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

const (
	proxyAddressKey  = "yarn.nodemanager.amrmproxy.address"
	defaultProxyPort = "8049"
)

// Proxy says where the node may run an AMRMProxy for an AM of the given configuration.
func (s Settings) Proxy(config protocol.MasterConfig) yarn.Proxy {
	return yarn.Proxy{
		Expected:  s.isTrue("yarn.nodemanager.amrmproxy.enabled") || s.isTrue("yarn.nodemanager.distributed-scheduling.enabled"),
		Addresses: func(ctx context.Context) iter.Seq[string] { return s.proxyAddresses(ctx, config) },
	}
}

// proxyAddresses asks the NodeManager only if the files' answers will not do.
func (s Settings) proxyAddresses(ctx context.Context, config protocol.MasterConfig) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield(onThisNode(s(proxyAddressKey))) {
			return
		}
		// Hadoop's own AMs know nothing of the proxy: their settings name it as the scheduler.
		scheduler := s("yarn.resourcemanager.scheduler.address")
		if scheduler != "" && !slices.ContainsFunc(config.Schedulers, samePortAs(scheduler)) && !yield(onThisNode(scheduler)) {
			return
		}
		// A container's settings may be a client's, and lack the NodeManager's own.
		shown, err := ask(ctx, config.NodeWeb(), "", func(ctx context.Context, client *yarn.Client, node string) (string, error) {
			return client.NodeConf(ctx, node, proxyAddressKey)
		})
		if err == nil {
			yield(onThisNode(shown))
		}
	}
}

// onThisNode completes an address that the NodeManager listens on.
func onThisNode(setting string) string {
	host, port, err := net.SplitHostPort(setting)
	if err != nil {
		host = setting
		port = defaultProxyPort
	}
	if host == "" || net.ParseIP(host).IsUnspecified() || strings.Contains(host, "${") {
		host = os.Getenv("NM_HOST")
	}
	return net.JoinHostPort(host, port)
}

func samePortAs(address string) func(string) bool {
	_, port, _ := net.SplitHostPort(address)
	return func(other string) bool { return strings.HasSuffix(other, ":"+port) }
}
