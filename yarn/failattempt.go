package yarn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/hadoop/rpc"
)

const (
	clientProtocol = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
	// defaultMaxAttempts is Hadoop's.
	defaultMaxAttempts = 2
)

// FailedByUser is the diagnostics of an attempt that [Client.FailAttempt] has ended.
const FailedByUser = "Attempt failed by user."

// Login opens a Kerberos session with the daemon on a host. Its principal is as Hadoop's settings have it.
type Login func(ctx context.Context, principal, host string) (rpc.Session, error)

// FailAttempt has Hadoop give an AM up, and start the next without waiting for the node. It needs
// the same rights as Kill, and changes nothing if the attempt has ended.
//
// The RM counts this as a failure. So it ends the application if that reaches its MaxAttempts
// or [Client.MaxAttempts]. It does not stop the AM's container, which the next AM must release.
func (c *Client) FailAttempt(ctx context.Context, id AttemptID) error {
	return wrap(c.callOverIPC(ctx, "failApplicationAttempt", message{}.Bytes(1, encodeAttemptID(id))), "fail %s", id)
}

// MaxAttempts returns the RM's cap on a Submission's MaxAttempts.
func (c *Client) MaxAttempts(ctx context.Context) (int, error) {
	lookup := c.lookup(ctx)
	for _, key := range []string{"yarn.resourcemanager.am.global.max-attempts", "yarn.resourcemanager.am.max-attempts"} {
		value, err := lookup(key)
		if err != nil {
			return 0, err
		}
		if value != "" {
			limit, err := strconv.Atoi(value)
			return limit, wrap(err, "read setting %s", key)
		}
	}
	return defaultMaxAttempts, nil
}

// lookup reads the RM's settings. Admins may have closed that page, and then it reads the local ones.
func (c *Client) lookup(ctx context.Context) conf.Lookup {
	return func(key string) (string, error) {
		value, err := c.Conf(ctx, key)
		if errors.Is(err, ErrNotFound) {
			return "", nil
		}
		if _, refused := errors.AsType[*RefusedError](err); !refused {
			return value, err
		}
		if c.confDir == "" {
			return "", nil
		}
		site, err := conf.Load(c.confDir)
		if err != nil {
			return "", err
		}
		return site.Lookup(key)
	}
}

// callOverIPC tries each RM in turn. A standby does not listen.
func (c *Client) callOverIPC(ctx context.Context, method string, request message) error {
	addresses, err := c.clientAddresses(ctx)
	if err != nil {
		return err
	}
	var reasons []string
	for _, address := range addresses {
		err := c.callOnce(ctx, address, method, request)
		if err == nil {
			return nil
		}
		if refusal := refusalOf(address, err); refusal != nil {
			return refusal
		}
		reasons = append(reasons, address+": "+err.Error())
	}
	return fmt.Errorf("the ResourceManager is %w: %s", ErrUnreachable, strings.Join(reasons, "; "))
}

// clientAddresses puts first the RM that answered last, since the other's machine may be down.
func (c *Client) clientAddresses(ctx context.Context) ([]string, error) {
	active, err := url.Parse(*c.active.Load())
	if err != nil {
		return nil, err
	}
	addresses, err := conf.ClientAddresses(c.lookup(ctx), active.Hostname())
	at := slices.IndexFunc(addresses, func(address string) bool { return hostOf(address) == active.Hostname() })
	at = max(at, 0)
	return slices.Concat(addresses[at:], addresses[:at]), err
}

func (c *Client) callOnce(ctx context.Context, address, method string, request message) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := c.dialClientProtocol(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Call(ctx, method, request)
	return err
}

func (c *Client) dialClientProtocol(ctx context.Context, address string) (*rpc.Conn, error) {
	session, err := c.kerberosSession(ctx, hostOf(address))
	if err != nil {
		return nil, err
	}
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if session == nil {
		return rpc.OpenSimple(ctx, socket, clientProtocol, c.user)
	}
	return rpc.Open(ctx, socket, clientProtocol, rpc.WithKerberos(session, ""))
}

// kerberosSession returns nil on an open cluster.
func (c *Client) kerberosSession(ctx context.Context, host string) (rpc.Session, error) {
	const key = "yarn.resourcemanager.principal"
	if c.login == nil {
		return nil, nil
	}
	principal, err := c.lookup(ctx)(key)
	if principal == "" {
		return nil, cmp.Or(err, errors.New(key+" is not set: give the folder of Hadoop's settings"))
	}
	return c.login(ctx, principal, host)
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // The settings' addresses all have a port.
	return host
}
