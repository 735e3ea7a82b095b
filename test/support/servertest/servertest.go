// Package servertest runs a whole server inside a test's process, where the race
// detector sees it, and makes plain HTTP requests of any server.
package servertest

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/executor"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/server"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
)

// Main runs a package's tests. The server puts its own program in containers,
// and here that is the test binary.
func Main(m *testing.M) int {
	if len(os.Args) == 2 && os.Args[1] == "executor" {
		return executor.Main()
	}
	if len(os.Args) == 2 && os.Args[1] == "keeper" {
		return keeper.Main()
	}
	return m.Run()
}

// Config describes a server on a free port, with two nodes of 4 GPUs.
func Config(t testing.TB) configs.Config {
	config := configs.Default()
	config.Listen = "127.0.0.1:0"
	config.DataDir = t.TempDir()
	config.HadoopConfDir = ""
	node := configs.Node{MemoryMB: 16384, CPUs: 16, GPUs: new(4)}
	config.Embedded.Nodes = []configs.Node{node, node}
	config.Embedded.SharedAccount = true // Tests' users have no Unix accounts.
	return config
}

// Server is a running server, with a client that holds its token.
type Server struct {
	*client.Client
	Token   string
	DataDir string

	// Exit waits for server.Run, and returns what that did.
	Exit func() error

	cancel context.CancelFunc
}

// Start returns once the server is ready. When the test ends, the server's tasks
// are stopped and then it is.
func Start(t testing.TB, config configs.Config) *Server {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan struct{}), make(chan error, 1)
	go func() { ended <- server.Run(ctx, config, server.Options{Ready: func(string) { close(ready) }}) }()
	select {
	case <-ready:
	case err := <-ended:
		cancel()
		t.Fatalf("the server did not start: %v", err)
	}
	s := &Server{DataDir: config.DataDir, cancel: cancel, Exit: sync.OnceValue(func() error { return <-ended })}
	t.Cleanup(func() {
		if ctx.Err() == nil {
			s.stopFrameworks(t)
		}
		s.Stop(t)
	})
	url, token, err := server.Find(config.DataDir)
	must.Succeed(t, err)
	s.Token = token
	s.Client = s.connect(t, url, token)
	return s
}

// With returns a client that holds another token.
func (s *Server) With(t testing.TB, token string) *client.Client {
	t.Helper()
	return s.connect(t, s.URL(), token)
}

func (s *Server) connect(t testing.TB, url, token string) *client.Client {
	t.Helper()
	config := client.Config{URLs: []string{url}, Token: token}
	if strings.HasPrefix(url, "https:") {
		config.CAFile = server.CertificatesFile(s.DataDir)
	}
	return must.Get(client.New(config))(t)
}

// Caller makes plain requests with the server's token.
func (s *Server) Caller() Caller {
	return Caller{URL: s.URL()}.With("Authorization", "Bearer "+s.Token)
}

// Stop ends the server, and leaves its tasks running.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	s.cancel()
	must.Succeed(t, s.Exit())
}

// stopFrameworks leaves alone those that it may not stop, or that a server which
// has gone by itself has left. Tests of those kinds start no task.
func (s *Server) stopFrameworks(t testing.TB) {
	ctx, cancel := context.WithTimeout(context.Background(), must.Patience)
	defer cancel()
	list, _ := s.List(ctx, client.ListOptions{})
	for _, summary := range list.Summaries {
		if s.SetExecutionType(ctx, summary.FrameworkName, framework.Stop) == nil {
			must.Get(s.Wait(ctx, summary.FrameworkName))(t)
		}
	}
}

// Descriptor decodes YAML or JSON.
func Descriptor(t testing.TB, text string) *framework.Descriptor {
	t.Helper()
	descriptor, _, err := framework.Decode[framework.Descriptor]([]byte(text), framework.AnyFormat)
	must.Succeed(t, err)
	return &descriptor
}

// Certificate makes an authority, and has it vouch for an IP address. The
// certificate and its key share one file, as they often do.
func Certificate(t testing.TB, ip string) configs.TLS {
	t.Helper()
	authority, dir := storetest.NewIdentity(t), t.TempDir()
	certificate, key := authority.Issue(t, ip)
	both, ca := filepath.Join(dir, "server.pem"), filepath.Join(dir, "ca.pem")
	must.Succeed(t, os.WriteFile(both, slices.Concat(certificate, key), 0o600))
	must.Succeed(t, os.WriteFile(ca, authority.CA, 0o600))
	return configs.TLS{CertFile: both, KeyFile: both, CAFile: ca}
}
