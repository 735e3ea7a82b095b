//go:build kerberos

package kerberos_test

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"net/http"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/kerberos"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

func (c cluster) loginFromCache(t *testing.T, user string, kinitFlags ...string) (login *kerberos.Login, cache string) {
	cache = filepath.Join(t.TempDir(), "cache")
	must.Succeed(t, c.Kinit(t.Context(), user, cache, kinitFlags...))
	return must.Get(kerberos.New(kerberos.Config{Cache: "FILE:" + cache, ConfigFile: c.KerberosConfig()}))(t), cache
}

func loginOutlivesItsTicket(t *testing.T, c cluster) {
	fromCache, _ := c.loginFromCache(t, rig.ProxyUser, "-r", "1h")
	logins := []*kerberos.Login{must.Get(c.Login(rig.ProxyUser))(t), fromCache}
	for end := time.Now().Add(2 * rig.TicketLifetime); time.Now().Before(end); time.Sleep(time.Second) {
		for _, login := range logins {
			must.Get(c.yarn(t, login).Info(t.Context()))(t)
		}
	}
}

func expiredCacheIsReadAgain(t *testing.T, c cluster) {
	login, cache := c.loginFromCache(t, "alice", "-l", "5s")
	var err error
	call := func() bool {
		_, err = c.yarn(t, login).Info(t.Context())
		return err == nil
	}
	must.Eventually(t, "the ticket to expire", func() bool { return !call() })
	mentions(t, err, "run kinit")
	must.Succeed(t, c.Kinit(t.Context(), "alice", cache))
	must.Eventually(t, "the new ticket to be used", call)
}

func renewalKeepsATokenAlive(t *testing.T, c cluster) {
	login := must.Get(c.Login(rig.ProxyUser))(t)
	files := c.files(t, login)
	issue := func() credentials.Token {
		return must.Get(files.As("alice").IssueToken(t.Context(), c.NameNodeAddress(), login.Principal()))(t)
	}
	renewed, neglected := issue(), issue()
	must.Eventually(t, "the neglected token to lapse", func() bool {
		must.Get(files.RenewToken(t.Context(), c.NameNodeAddress(), renewed))(t)
		time.Sleep(time.Second)
		return !c.accepts(t, neglected)
	})
	must.Equal(t, "whether the renewed token works", c.accepts(t, renewed), true)
}

// A request and a reply span several SASL messages.
func largeCallsAreProtected(t *testing.T, c cluster) {
	_, err := c.superuser.Stat(t.Context(), "/"+strings.Repeat("absent/", 30000))
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a long path gave %.300v", err)
	}
	const folders = 300
	dir := "/" + rand.Text()
	for range folders {
		must.Succeed(t, c.superuser.MkdirAll(t.Context(), path.Join(dir, strings.Repeat("x", 220)+rand.Text()), 0o755))
	}
	must.Equal(t, "the number of folders", len(must.Get(c.superuser.List(t.Context(), dir))(t)), folders)
}

func tokenAdmitsToTheResourceManager(t *testing.T, c cluster) {
	token, expiry, err := c.yarn(t, must.Get(c.Login(rig.ProxyUser))(t)).As("alice").DelegationToken(t.Context())
	must.Succeed(t, err)
	must.Equal(t, "whether the expiry is ahead", expiry.After(time.Now()), true)
	for header, want := range map[string]int{"X-Hadoop-Delegation-Token": http.StatusOK, "X-Other": http.StatusUnauthorized} {
		request := must.Get(http.NewRequest(http.MethodGet, c.RMURLs()[0]+"/ws/v1/cluster/nodes?user.name=alice", nil))(t)
		request.Header.Set(header, token)
		response, err := must.Get(c.Transport())(t).RoundTrip(request)
		must.Succeed(t, err)
		response.Body.Close()
		must.Equal(t, "the status with the token in "+header, response.StatusCode, want)
	}
}
