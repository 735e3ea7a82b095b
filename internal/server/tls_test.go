package server_test

import (
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

func TestTLSLeavesOnlyTheBinaryInClear(t *testing.T) {
	t.Parallel()
	config := servertest.Config(t)
	config.TLS = servertest.Certificate(t, "127.0.0.1")
	config.TLS.CAFile = "" // The file that also holds the key is then the one to trust.
	s := servertest.Start(t, config)
	address := strings.TrimPrefix(s.URL(), "https://")

	silent := must.Get(net.Dial("tcp", address))(t)
	defer silent.Close()
	must.Succeed(t, s.Ready(t.Context()))

	plain := s.Caller()
	plain.URL = "http://" + address
	for _, path := range []string{"/", "/v1/Frameworks", "/healthz", "/web/app.js", protocol.LocatePath} {
		must.Contain(t, plain.With("Accept", "text/html").Do(t, "GET", path, "").Require(t, 400).Text, s.URL())
	}
	plain.Do(t, "GET", protocol.BinaryPath("unknown"), "").Require(t, 404)

	trusted := must.Get(os.ReadFile(server.CertificatesFile(config.DataDir)))(t)
	must.Equal(t, "whether containers are given the private key", strings.Contains(string(trusted), "PRIVATE"), false)
	for _, caFile := range []string{"", servertest.Certificate(t, "127.0.0.1").CAFile} {
		wary := must.Get(client.New(client.Config{URLs: []string{s.URL()}, CAFile: caFile}))(t)
		if err := wary.Ready(t.Context()); !errors.Is(err, client.ErrUnreachable) || !strings.Contains(err.Error(), "certificate") {
			t.Errorf("a client that trusts %q gets %v", caFile, err)
		}
	}
}

func TestACertificateThatContainersWouldRefuseStopsTheStart(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*configs.Config){
		"valid for 127.0.0.2": func(c *configs.Config) { c.TLS = servertest.Certificate(t, "127.0.0.2") },
		"unknown authority":   func(c *configs.Config) { c.TLS.CAFile = servertest.Certificate(t, "127.0.0.1").CAFile },
		"does not match":      func(c *configs.Config) { c.TLS.KeyFile = servertest.Certificate(t, "127.0.0.1").KeyFile },
		"no such file":        func(c *configs.Config) { c.TLS.CertFile += "x" },
		"begin with https://": func(c *configs.Config) { c.AdvertiseURL = "http://127.0.0.1:1" },
	} {
		config := servertest.Config(t)
		config.TLS = servertest.Certificate(t, "127.0.0.1")
		change(&config)
		must.Contain(t, refusal(t, config).Error(), want)
	}
}
