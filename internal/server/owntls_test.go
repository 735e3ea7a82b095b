package server_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server"
	"github.com/heddle/heddle/internal/server/rootsecret"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
	"github.com/heddle/heddle/zkstore"
)

const (
	outerPlain = "http://" + servertest.OuterAddress + ":9086"
	outerTLS   = "https://" + servertest.OuterAddress + ":9086"
)

func beyondLoopback(t *testing.T) configs.Config {
	config := servertest.Config(t)
	config.Listen = "0.0.0.0:9086"
	return config
}

// tokenSpy counts the requests that carry a token.
type tokenSpy struct{ seen int }

func (s *tokenSpy) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Header.Get("Authorization") != "" {
		s.seen++
	}
	return http.DefaultTransport.RoundTrip(request)
}

func TestAServerBeyondLoopbackTakesTokensOnlyOverItsOwnTLS(t *testing.T) {
	servertest.InOwnNetwork(t, func() {
		config := beyondLoopback(t)
		config.AdvertiseURL = "http://heddle.example.org:9086"
		s := servertest.Start(t, config)
		caFile := server.CertificatesFile(config.DataDir)
		for _, url := range []string{outerTLS, "https://localhost:9086"} {
			info := must.Get(must.Get(client.New(client.Config{URLs: []string{url}, Token: s.Token, CAFile: caFile}))(t).Server(t.Context()))(t)
			must.Equal(t, "the advertised URL", info.AdvertiseURL, "https://heddle.example.org:9086")
		}

		plain := s.Caller()
		for _, plain.URL = range []string{outerPlain, "http://127.0.0.1:9086"} {
			for _, path := range []string{"/v1/Frameworks", "/v1/Downloads/ticket", "/web/js/main.js", protocol.LocatePath} {
				must.Contain(t, plain.Do(t, "GET", path, "").Require(t, 400).Text, "use https://", "--allow-plain-http", "sent in clear")
			}
			for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
				plain.With("Authorization", "").Get(t, path)
			}
		}
		page := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, outerPlain, nil))(t)
		page.Header.Set("Accept", "text/html")
		reply, err := http.DefaultTransport.RoundTrip(page)
		must.Succeed(t, err)
		defer reply.Body.Close()
		must.Equal(t, "where a browser is sent", reply.Header.Get("Location"), outerTLS+"/")

		spy := &tokenSpy{}
		_, err = must.Get(client.New(client.Config{URLs: []string{outerPlain}, Token: s.Token, Transport: spy}))(t).Server(t.Context())
		must.Contain(t, err.Error(), "use "+outerTLS)
		must.Equal(t, "the tokens that a client sent in clear", spy.seen, 0)

		authority := must.Get(os.ReadFile(caFile))(t)
		s.Stop(t)
		servertest.Start(t, config)
		must.Equal(t, "the authority after a restart", must.Get(os.ReadFile(caFile))(t), authority)
	})
}

func TestPlainHTTPIsTakenWhereTheAdminSaysSo(t *testing.T) {
	servertest.InOwnNetwork(t, func() {
		config := beyondLoopback(t)
		config.AdvertiseURL = "http://proxy.example.org"
		must.Contain(t, refusal(t, config).Error(), "write https://", "--allow-plain-http")

		config.AdvertiseURL = ""
		for _, change := range []func(*configs.Config){
			func(c *configs.Config) { c.TLS.AllowPlain = true },
			func(c *configs.Config) { c.Auth, c.AllowOpen = configs.AuthHeader, true },
		} {
			changed := config
			change(&changed)
			s := servertest.Start(t, changed)
			must.Equal(t, "the local URL", s.URL(), "http://127.0.0.1:9086")
			must.Get(must.Get(client.New(client.Config{URLs: []string{outerPlain}, Token: s.Token}))(t).Server(t.Context()))(t)
			s.Stop(t)
		}
	})
}

func TestTheResourceManagerTakesTheTokenOnlyOnLoopback(t *testing.T) {
	servertest.InOwnNetwork(t, func() {
		const apps = "/ws/v1/cluster/apps"
		for _, host := range []string{"0.0.0.0", servertest.OuterAddress} {
			for allowPlain, status := range map[bool]int{false: 403, true: 200} {
				config := servertest.Config(t)
				config.Embedded.Listen = host + ":8088"
				config.AllowOpen = true
				config.TLS.AllowPlain = allowPlain
				s := servertest.Start(t, config)
				must.Get(s.Put(t.Context(), "job", servertest.Descriptor(t, "taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: exit 0}}}")))(t)
				must.Eventually(t, "the job to succeed", func() bool {
					code := must.Get(s.Status(t.Context(), "job"))(t).ExitCode
					return code != nil && *code == 0
				})
				rm := s.Caller()
				rm.URL = "http://127.0.0.1:8088"
				rm.Get(t, apps)
				rm.URL = "http://" + servertest.OuterAddress + ":8088"
				rm.Do(t, "GET", apps, "").Require(t, status)
				rm.With("Authorization", "").Get(t, apps)
				s.Stop(t)
			}
		}
	})
}

func TestOnlyJobsThatBeganWithoutTLSGoOnWithoutIt(t *testing.T) {
	servertest.InOwnNetwork(t, func() {
		config := beyondLoopback(t)
		store := must.Get(zkstore.Open(t.Context(), must.Get(zkstore.OpenFile(config.DataDir+"/store.db"))(t)))(t)
		key := must.Get(store.ClusterKey(t.Context()))(t)
		must.Succeed(t, store.Close())
		turnOnTLSUnderAJob(t, config, key)
	})
}

func TestAJobGoesOnWithoutTLSOnARootWhoseKeyWasReplaced(t *testing.T) {
	servertest.InOwnNetwork(t, func() {
		config := beyondLoopback(t)
		config.ZooKeeper = rig.Start(t, rig.Options{ZooKeeperOnly: true}).ZooKeeperHosts()
		config.ZooKeeperSecurity.Secret = "the first secret of the root"
		servertest.Start(t, config).Stop(t)
		const next = "the next secret of the root"
		_, _, err := rootsecret.Change(t.Context(), config, next)
		must.Succeed(t, err)
		config.ZooKeeperSecurity.Secret = next

		store := must.Get(zkstore.Open(t.Context(), must.Get(zkstore.DialZooKeeper(t.Context(), rootsecret.ZooKeeper(config, next)))(t)))(t)
		key := store.SigningKey()
		must.Succeed(t, store.Close())
		turnOnTLSUnderAJob(t, config, key)
	})
}

// turnOnTLSUnderAJob is given the key behind new applications' secrets.
func turnOnTLSUnderAJob(t *testing.T, config configs.Config, key []byte) {
	run := func(s *servertest.Server, name string) servertest.Caller {
		must.Get(s.Put(t.Context(), name, servertest.Descriptor(t, "taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: echo up; sleep 600}}}")))(t)
		must.Eventually(t, "the output of "+name, func() bool {
			log, _ := s.Logs(t.Context(), name, "main", 0, client.LogOptions{})
			return strings.Contains(string(log.Data), "up")
		})
		id := *must.Get(s.Status(t.Context(), name))(t).ApplicationID
		return servertest.Caller{URL: outerPlain}.With("Authorization", protocol.Caller{ApplicationID: id}.Bearer(protocol.AppSecret(key, id)))
	}
	config.TLS.AllowPlain = true
	first := servertest.Start(t, config)
	earlier := run(first, "earlier")
	first.Stop(t)

	config.TLS.AllowPlain = false
	second := servertest.Start(t, config)
	run(second, "later").Do(t, "GET", protocol.CapacityPath, "").Require(t, 400)
	earlier.Get(t, protocol.CapacityPath)
	must.Succeed(t, second.Delete(t.Context(), "earlier"))
	must.Eventually(t, "its containers to be told that it has ended", func() bool { return earlier.Do(t, "GET", protocol.LocatePath, "").Status == 410 })
}
