package executor

import (
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/framework"
)

type portsTaken struct{ ports framework.PortSet }

func (e portsTaken) Error() string {
	return fmt.Sprintf("another program holds these ports: %s", e.ports)
}

// checkPorts returns a portsTaken unless a server could bind every port.
func checkPorts(ports framework.PortSet) error {
	var taken []int
	for _, port := range ports.Ports() {
		// Any other refusal, as of a privileged port, may not apply to the command.
		if errors.Is(tryBind(port), unix.EADDRINUSE) {
			taken = append(taken, port)
		}
	}
	if len(taken) > 0 {
		return portsTaken{framework.PortsOf(taken...)}
	}
	return nil
}

// tryBind binds a TCP port on every address. It does not listen, so that no peer
// reaches it by mistake. It allows reuse as servers do, so that connections in
// TIME_WAIT do not count.
func tryBind(port int) error {
	var address unix.Sockaddr = &unix.SockaddrInet6{Port: port}
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	} else {
		address = &unix.SockaddrInet4{Port: port}
		fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
	}
	defer unix.Close(fd)
	return errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, address))
}

// peerInterface names the network interface on which other ranks can reach this
// one, or returns "". Left alone, Gloo takes whatever the host's name resolves
// to, which is often loopback, and NCCL the first interface that it likes.
func peerInterface(containerIP, master string) string {
	own := net.ParseIP(containerIP)
	name := interfaceOf(own)
	if name != "" && !own.IsLoopback() || master == "" {
		return name
	}
	// Connecting a datagram socket only consults the routing table.
	conn, err := net.DialTimeout("udp", net.JoinHostPort(master, "9"), dialTimeout)
	if err != nil {
		return name
	}
	defer conn.Close()
	if local, ok := conn.LocalAddr().(*net.UDPAddr); ok {
		return interfaceOf(local.IP)
	}
	return name
}

func interfaceOf(ip net.IP) string {
	interfaces, _ := net.Interfaces() // Without them, the libraries choose.
	for _, candidate := range interfaces {
		if ip.IsLoopback() && candidate.Flags&net.FlagLoopback != 0 {
			return candidate.Name
		}
		addresses, _ := candidate.Addrs()
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok && network.IP.Equal(ip) {
				return candidate.Name
			}
		}
	}
	return ""
}
