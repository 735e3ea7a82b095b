package server_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

func TestMain(m *testing.M) { os.Exit(servertest.Main(m)) }

// refusal returns why a server does not start.
func refusal(t *testing.T, config configs.Config) error {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := server.Run(ctx, config, server.Options{Ready: func(string) { cancel() }})
	if err == nil {
		t.Fatal("the server started")
	}
	return err
}

func TestAFolderHasOneServer(t *testing.T) {
	t.Parallel()
	config := servertest.Config(t)
	_, _, err := server.Find(config.DataDir)
	must.Match(t, "Find before the start", err, server.ErrNotRunning)
	first := servertest.Start(t, config)
	if err := refusal(t, config); !errors.Is(err, server.ErrLocked) || !strings.Contains(err.Error(), first.URL()) {
		t.Errorf("a second server gives %v", err)
	}
	must.Succeed(t, first.Ready(t.Context()))
	must.Equal(t, "the token file's mode", must.Get(os.Stat(server.TokenFile(config.DataDir)))(t).Mode().Perm(), 0o600)
	first.Stop(t)
	// This is what a killed server leaves.
	must.Succeed(t, os.WriteFile(filepath.Join(config.DataDir, "address"), []byte(first.URL()), 0o600))
	_, _, err = server.Find(config.DataDir)
	must.Match(t, "Find after the stop", err, server.ErrNotRunning)
	must.Equal(t, "the token after a restart", servertest.Start(t, config).Token, first.Token)
}

// submitUntil runs a task that ends once the returned function has been called.
func submitUntil(t *testing.T, s *servertest.Server) (pid int, release func()) {
	flag := filepath.Join(t.TempDir(), "flag")
	must.Get(s.Put(t.Context(), "job", servertest.Descriptor(t,
		`{taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: "until [ -e `+flag+` ]; do sleep 0.05; done"}}}}`)))(t)
	return awaitPID(t, s), func() { must.Succeed(t, os.WriteFile(flag, nil, 0o600)) }
}

func awaitPID(t *testing.T, s *servertest.Server) (pid int) {
	must.Eventually(t, "the task to run", func() bool {
		snapshot := must.Get(s.Tasks(t.Context(), "job", client.TaskOptions{States: []framework.TaskState{framework.ContainerRunning}}))(t)
		if len(snapshot.Tasks) > 0 {
			pid = snapshot.Tasks[0].PID
		}
		return pid != 0
	})
	return pid
}

func TestTasksAndTokensOutliveTheServer(t *testing.T) {
	t.Parallel()
	config := servertest.Config(t)
	first := servertest.Start(t, config)
	pid, release := submitUntil(t, first)
	issued := must.Get(first.IssueToken(t.Context(), client.TokenRequest{User: "default"}))(t)
	first.Stop(t)

	second := servertest.Start(t, config)
	must.Equal(t, "the task's process", awaitPID(t, second), pid)
	release()
	ended := must.Get(second.With(t, issued.Secret).Wait(t.Context(), "job"))(t)
	must.Equal(t, "the exit code", *ended.Status.ExitCode, 0)
}

func TestABackgroundServerExitsOnlyWhenIdle(t *testing.T) {
	t.Parallel()
	config := servertest.Config(t)
	first := servertest.Start(t, config)
	_, release := submitUntil(t, first)
	first.Stop(t)

	config.IdleExit = 20 * time.Millisecond
	background := servertest.Start(t, config)
	exited := make(chan error, 1)
	go func() { exited <- background.Exit() }()
	select {
	case err := <-exited:
		t.Errorf("the server left a running task: %v", err)
	case <-time.After(25 * config.IdleExit):
		release()
		must.Succeed(t, <-exited)
	}
	config.IdleExit = 0
	status := must.Get(servertest.Start(t, config).Status(t.Context(), "job"))(t)
	must.Equal(t, "the state that the server left", status.FrameworkState, framework.FrameworkCompleted)
}

func TestStoppingIsCalledWhileTheServerCanStillBeFound(t *testing.T) {
	t.Parallel()
	config, found := servertest.Config(t), errors.New("it was not called")
	config.IdleExit = time.Millisecond
	must.Succeed(t, server.Run(t.Context(), config, server.Options{Stopping: func() { _, _, found = server.Find(config.DataDir) }}))
	must.Succeed(t, found)
}

// deadAddress is a port of the test's own, where every call is hung up on.
func deadAddress(t *testing.T) string {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestAFailedStartNamesItsCause(t *testing.T) {
	t.Parallel()
	dead := deadAddress(t)
	for name, row := range map[string]struct {
		change func(*testing.T, *configs.Config)
		want   []string
	}{
		"taken port": {func(_ *testing.T, c *configs.Config) { c.Listen = dead }, []string{dead, "--listen"}},
		"open API": {func(_ *testing.T, c *configs.Config) {
			c.Listen = ":0"
			c.Auth = configs.AuthHeader
		}, []string{"--auth header", "--allow-unauthenticated"}},
		"open RM":   {func(_ *testing.T, c *configs.Config) { c.Embedded.Listen = "0.0.0.0:0" }, []string{"--rm-listen", "--allow-unauthenticated"}},
		"ZooKeeper": {func(_ *testing.T, c *configs.Config) { c.ZooKeeper = []string{dead} }, []string{"ZooKeeper", dead}},
		"HDFS":      {func(_ *testing.T, c *configs.Config) { c.HDFS = "hdfs://" + dead }, []string{"--hdfs", dead}},
		"RM":        {func(_ *testing.T, c *configs.Config) { c.YARN = []string{"http://" + dead} }, []string{"ResourceManager", dead}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := servertest.Config(t)
			row.change(t, &config)
			must.Contain(t, refusal(t, config).Error(), row.want...)
			unlocked := servertest.Config(t)
			unlocked.DataDir = config.DataDir
			servertest.Start(t, unlocked)
		})
	}
}
