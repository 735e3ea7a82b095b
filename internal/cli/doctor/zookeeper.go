package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/server/rootsecret"
	"github.com/heddle/heddle/zkstore"
)

// fewConnections is a limit for one host that the AMs of a busy node can reach.
const fewConnections = 200

var (
	zooKeeperVersion = lazy.Regexp(`(?i)version: (\d+\.\d+\.\d+)`)
	connectionLimit  = lazy.Regexp(`(?m)^maxClientCnxns=(\d+)`)
)

func (c *checker) zooKeeper(ctx context.Context, info client.ServerInfo) {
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
	asStranger, err := c.inspectAsStranger(ctx)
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
	c.checkAccess(ctx, asStranger, info)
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

// checkAccess prefers the word of a server of this root, which has the secret and knows the jobs.
func (c *checker) checkAccess(ctx context.Context, asStranger zkstore.AccessReport, info client.ServerInfo) {
	const check = "zookeeper-access"
	root := c.Config.ZooKeeperRoot
	var access client.ZooKeeperAccess
	switch {
	case info.ZooKeeperAccess != nil && info.ZooKeeperRoot == root && info.ZooKeeper == strings.Join(c.Config.ZooKeeper, ","):
		access = *info.ZooKeeperAccess
	case c.Config.ZooKeeperOpen && asStranger.State != zkstore.AccessOpen && asStranger.State != zkstore.AccessAbsent:
		problem, remedy := rootsecret.Refusal(c.Config, rootsecret.Source{})
		c.fail(check, "%s", problem).fix("%s", remedy)
		return
	case c.Config.ZooKeeperOpen:
		access = rootsecret.KeptOpen(root)
	case asStranger.State == zkstore.AccessAbsent:
		access.Summary = root + " does not exist yet, and the first server will close it with a secret"
	case zkstore.IgnoresACLs(ctx, rootsecret.ZooKeeper(c.Config, "")):
		access = rootsecret.Unenforced(root)
	default:
		access = rootsecret.Describe(root, c.checkSecret(ctx, asStranger))
	}
	if access.Remedy == "" {
		c.ok(check, "%s", access.Summary)
		return
	}
	c.warn(check, "%s", access.Summary).fix("%s", access.Remedy)
}

// checkSecret tries the secret that a server would start with here, and returns the best report to be had.
func (c *checker) checkSecret(ctx context.Context, asStranger zkstore.AccessReport) zkstore.AccessReport {
	const check = "zookeeper-secret"
	source, err := rootsecret.Find(c.Config)
	if err != nil {
		c.fail(check, "%v", err).fix("Put the root's secret there, and let this user read it.")
		return asStranger
	}
	problem, remedy := rootsecret.Refusal(c.Config, source)
	if source.Secret == "" {
		if asStranger.State != zkstore.AccessOpen {
			c.note(check, "there is none in %s, so no server could start with that data folder", source).fix("%s", remedy)
		}
		return asStranger
	}
	report, err := zkstore.Inspect(ctx, rootsecret.ZooKeeper(c.Config, source.Secret))
	switch {
	case errors.Is(err, zkstore.ErrWrongSecret):
		c.fail(check, "%s", problem).fix("%s", remedy)
		return asStranger
	case err != nil:
		c.warn(check, "it could not be tried: %v", err).fix("Try again.")
		return asStranger
	case report.HasSecret:
		c.ok(check, "the one in %s opens %s", source, c.Config.ZooKeeperRoot)
	}
	return report
}

// inspectAsStranger looks at the root with no password.
func (c *checker) inspectAsStranger(ctx context.Context) (zkstore.AccessReport, error) {
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	report, err := zkstore.Inspect(ctx, rootsecret.ZooKeeper(c.Config, ""))
	if errors.Is(err, zkstore.ErrWrongSecret) {
		return zkstore.AccessReport{State: zkstore.AccessClosed}, nil
	}
	return report, err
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
