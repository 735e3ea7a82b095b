package zkstore

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
)

// dialServer resolves the name anew each time, so a server may change its address.
func dialServer(network, address string, config *tls.Config) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	socket, err := dialAnyAddress(network, host, port)
	if err != nil || config == nil {
		return socket, err
	}
	config = config.Clone()
	config.ServerName = host
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	secure := tls.Client(socket, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("TLS handshake with %s, which must be a secureClientPort: %w", address, err)
	}
	return secure, nil
}

// dialAnyAddress starts at a random address, since one name may stand for the
// whole ensemble and its first server may be the one that is cut off.
func dialAnyAddress(network, host, port string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return nil, err
	}
	var socket net.Conn
	for _, i := range rand.Perm(len(addresses)) {
		socket, err = net.DialTimeout(network, net.JoinHostPort(addresses[i], port), dialTimeout)
		if err == nil {
			break
		}
	}
	return socket, err
}

// hostRing hands the library its servers by name. The library's own provider
// resolves them once, and fails for good if one name is missing at that moment.
type hostRing struct {
	servers []string
	next    int
	// tried counts the servers tried since the last session was granted.
	tried int
}

func (h *hostRing) Init(servers []string) error {
	h.servers = servers
	return nil
}

func (h *hostRing) Len() int { return len(h.servers) }

// Next asks for a pause after each full round of failures.
func (h *hostRing) Next() (server string, retryStart bool) {
	server = h.servers[h.next]
	h.next = (h.next + 1) % len(h.servers)
	retryStart = h.tried > 0 && h.tried%len(h.servers) == 0
	h.tried++
	return server, retryStart
}

func (h *hostRing) Connected() { h.tried = 0 }
