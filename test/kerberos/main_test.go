//go:build kerberos

package kerberos_test

import (
	"errors"
	"fmt"
	"os"
	"path"
	"testing"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/hadoop/kerberos"
	"github.com/heddle/heddle/internal/hadoop/rpc"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

const (
	hdfsRoot = "/heddle"
	// private is a file that only alice may read.
	private     = "/user/alice/private"
	privateText = "for alice's eyes"
)

// cluster is a secured rig whose tokens end after little more than a minute.
type cluster struct {
	*rig.Cluster
	// superuser sees HDFS as its admin.
	superuser *hdfs.FS
}

// secured uses the cluster that HEDDLE_RIG names if that is of the right kind.
func secured(t *testing.T, protection string) cluster {
	c := cluster{}
	if running, err := rig.Attach(os.Getenv(rig.DirVariable)); err == nil && running.Secured() && protection == "privacy" {
		c.Cluster = running
	} else {
		c.Cluster = rig.Start(t, rig.Options{Kerberos: true, Protection: protection, Nodes: 1, Settings: map[string]string{
			"dfs.namenode.delegation.token.renew-interval":         "30000",
			"dfs.namenode.delegation.token.max-lifetime":           "75000",
			"yarn.resourcemanager.delegation.token.renew-interval": "30000",
			"yarn.resourcemanager.delegation.token.max-lifetime":   "30000",
		}})
	}
	ctx := t.Context()
	c.superuser = c.files(t, must.Get(c.Login(rig.Superuser))(t))
	for dir, owner := range map[string]string{hdfsRoot: rig.ProxyUser, path.Dir(private): "alice"} {
		must.Succeed(t, errors.Join(c.superuser.MkdirAll(ctx, dir, 0o755), c.superuser.Chown(ctx, dir, owner)))
	}
	must.Succeed(t, errors.Join(
		c.superuser.Replace(ctx, private, []byte(privateText+"\n")), c.superuser.Chown(ctx, private, "alice"), c.superuser.Chmod(ctx, private, 0o600)))
	return c
}

func (c cluster) files(t *testing.T, login *kerberos.Login) *hdfs.FS {
	return must.Get(hdfs.New(hdfs.Config{ConfDir: c.ConfDir(), Login: login}))(t)
}

func (c cluster) yarn(t *testing.T, login *kerberos.Login) *yarn.Client {
	return must.Get(yarn.NewClient(yarn.Config{URLs: c.RMURLs(), User: login.User(), Transport: login.Transport(must.Get(c.Transport())(t))}))(t)
}

// serve starts a server that logs in as the flags say.
func (c cluster) serve(t *testing.T, login ...string) *harness.Server {
	if len(login) == 0 {
		login = []string{"--keytab", c.Keytab(rig.ProxyUser)}
	}
	return harness.Start(t, harness.Hadoop, harness.Options{
		Cluster: c.Cluster, Env: []string{"KRB5_CONFIG=" + c.KerberosConfig()},
		Flags: append([]string{"--hadoop-conf-dir", c.ConfDir(), "--hadoop-ca-file", c.CertificateFile(), "--hdfs-root", hdfsRoot}, login...),
	})
}

// accepts reports whether the NameNode takes a token.
func (c cluster) accepts(t *testing.T, token credentials.Token) bool {
	conn, err := rpc.Dial(t.Context(), c.NameNodeAddress(), "org.apache.hadoop.hdfs.protocol.ClientProtocol", rpc.WithToken(token.Identifier, token.Password))
	if remote, ok := errors.AsType[*rpc.RemoteError](err); ok && remote.Exception() == "InvalidToken" {
		return false
	}
	must.Succeed(t, err)
	must.Succeed(t, conn.Close())
	return true
}

// hadoopCat is a command with which Hadoop's own client prints a file's lines that hold a word.
func (c cluster) hadoopCat(t *testing.T, file, word string) string {
	return fmt.Sprintf("$JAVA_HOME/bin/java -XX:TieredStopAtLevel=1 -Djava.security.krb5.conf=%s -cp '%s:%s' org.apache.hadoop.fs.FsShell -cat %s | grep -F %s",
		c.KerberosConfig(), c.ConfDir(), must.Get(rig.HadoopClassPath(t.Context()))(t), file, word)
}

func mentions(t *testing.T, what any, parts ...string) {
	t.Helper()
	must.Contain(t, fmt.Sprint(what), parts...)
}

// Starting a cluster takes longer than most tests, so they share one.
func TestPrivacy(t *testing.T) {
	c := secured(t, "privacy")
	for name, test := range map[string]func(*testing.T, cluster){
		"JobRunsAsItsUser":            jobRunsAsItsUser,
		"JobOutlivesItsTokens":        jobOutlivesItsTokens,
		"MasterNeedsNoServer":         masterNeedsNoServer,
		"OperatorReplacesAMaster":     operatorReplacesAMaster,
		"EachMountHasItsToken":        eachMountHasItsToken,
		"NodesCacheTheBinary":         nodesCacheTheBinary,
		"UsersAreKeptApart":           usersAreKeptApart,
		"OutputsAreTheirUsers":        outputsAreTheirUsers,
		"ServerLogsInFromTicketCache": serverLogsInFromTicketCache,
		"ServerExplainsFailedLogins":  serverExplainsFailedLogins,
		"LoginOutlivesItsTicket":      loginOutlivesItsTicket,
		"ExpiredCacheIsReadAgain":     expiredCacheIsReadAgain,
		"RenewalKeepsATokenAlive":     renewalKeepsATokenAlive,
		"LargeCallsAreProtected":      largeCallsAreProtected,
		"TokenAdmitsToTheRM":          tokenAdmitsToTheResourceManager,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

func TestOtherProtectionLevels(t *testing.T) {
	for _, level := range []string{"authentication", "integrity"} {
		t.Run(level, func(t *testing.T) {
			c := secured(t, level)
			must.Equal(t, "the protection", must.Get(c.yarn(t, must.Get(c.Login("alice"))(t)).Conf(t.Context(), "hadoop.rpc.protection"))(t), level)
			jobRunsAsItsUser(t, c)
			largeCallsAreProtected(t, c)
		})
	}
}
