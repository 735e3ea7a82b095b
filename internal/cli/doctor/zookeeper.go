package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/internal/base/lazy"
)

// fewConnections is a limit for one host that the AMs of a busy node can reach.
const fewConnections = 200

var (
	zooKeeperVersion = lazy.Regexp(`(?i)version: (\d+\.\d+\.\d+)`)
	connectionLimit  = lazy.Regexp(`(?m)^maxClientCnxns=(\d+)`)
)

func (c *checker) zooKeeper(ctx context.Context) {
	var answering []string
	version := "of a version that it does not tell"
	var silent []error
	for _, server := range c.Config.ZooKeeper {
		answer, err := c.fourLetterWord(ctx, server, "srvr")
		if err != nil {
			silent = append(silent, err)
			continue
		}
		answering = append(answering, server)
		if match := zooKeeperVersion().FindStringSubmatch(answer); match != nil {
			version = match[1]
		}
	}
	if len(answering) == 0 {
		c.fail("zookeeper", "no server can be reached: %v", errors.Join(silent...)).fix("Check --zookeeper. The server and every node must reach its client port.")
		return
	}
	open, err := c.readRootAccess(ctx, answering)
	if err != nil {
		c.fail("zookeeper", "%s gives no session: %v", strings.Join(answering, ","), err).
			fix("Check that this is ZooKeeper's client port, that the ensemble has a quorum, and that it does not demand SASL or TLS.")
		return
	}
	c.ok("zookeeper", "ZooKeeper %s answers at %s", version, strings.Join(answering, ","))
	for _, err := range silent {
		c.warn("zookeeper", "one server cannot be reached: %v", err).fix("Start it, or take it out of --zookeeper.")
	}
	settings, _ := c.fourLetterWord(ctx, answering[0], "conf") // No answer is judged like a refusal.
	c.checkConnections(settings)
	c.checkAccess(open)
}

func (c *checker) checkConnections(settings string) {
	const check = "zookeeper-connections"
	match := connectionLimit().FindStringSubmatch(settings)
	if match == nil {
		c.note(check, "the limit on connections from one host is unknown, since the conf command is not allowed").
			fix("Each job holds one connection, and the default limit is 60. Set maxClientCnxns=0 in zoo.cfg.")
		return
	}
	switch limit, _ := strconv.Atoi(match[1]); {
	case limit == 0:
		c.ok(check, "there is no limit on connections from one host")
	case limit < fewConnections:
		c.warn(check, "one host may hold only %d connections, and each job whose ApplicationMaster runs there needs one", limit).
			fix("Set maxClientCnxns in zoo.cfg to 0, or to at least %d.", fewConnections)
	default:
		c.ok(check, "one host may hold %d connections", limit)
	}
}

// rootAccess is who may write under the root.
type rootAccess int

const (
	closed rootAccess = iota
	open
	// absent is a root that does not exist yet.
	absent
)

func (c *checker) checkAccess(state rootAccess) {
	const check = "zookeeper-access"
	root := c.Config.ZooKeeperRoot
	switch {
	case state == closed:
		c.ok(check, "%s is closed to clients that give no password", root)
	case state == absent && c.Config.ZooKeeperSecurity.Secret != "":
		c.ok(check, "%s does not exist yet, and will be closed by zookeeper-secret", root)
	default:
		c.warn(check, "%s is open to all: whoever reaches ZooKeeper can start jobs as any user", root).
			fix("Set zookeeper-secret-file, with a new zookeeper-root, or let only the cluster's machines reach ZooKeeper.")
	}
}

// readRootAccess looks at the root as a stranger would.
func (c *checker) readRootAccess(ctx context.Context, servers []string) (rootAccess, error) {
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	conn, _, err := zk.Connect(servers, contactTimeout, zk.WithLogger(log.New(io.Discard, "", 0)),
		zk.WithDialer(func(_, address string, _ time.Duration) (net.Conn, error) { return c.dial(ctx, address) }))
	if err != nil {
		return closed, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)() // The client has no deadlines.
	acl, _, err := conn.GetACL(path.Clean(c.Config.ZooKeeperRoot))
	switch {
	case errors.Is(err, zk.ErrNoNode):
		return absent, nil
	case errors.Is(err, zk.ErrNoAuth):
		return closed, nil
	case slices.ContainsFunc(acl, func(entry zk.ACL) bool { return entry.Scheme == "world" && entry.Perms&^zk.PermRead != 0 }):
		return open, nil
	}
	return closed, err
}

// fourLetterWord sends one of ZooKeeper's four-letter commands. Only a failure to connect is an error.
func (c *checker) fourLetterWord(ctx context.Context, server, command string) (string, error) {
	conn, err := c.dial(ctx, server)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(contactTimeout))
	_, _ = io.WriteString(conn, command)
	answer, _ := io.ReadAll(io.LimitReader(conn, 1<<16))
	return string(answer), nil
}

func (c *checker) dial(ctx context.Context, address string) (net.Conn, error) {
	plain := &net.Dialer{Timeout: contactTimeout}
	config, err := c.Config.ZooKeeperSecurity.TLS.Config()
	if err != nil {
		return nil, err
	}
	if config == nil {
		return plain.DialContext(ctx, "tcp", address)
	}
	return (&tls.Dialer{NetDialer: plain, Config: config}).DialContext(ctx, "tcp", address)
}
