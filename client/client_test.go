package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/servertest"
)

func TestMain(m *testing.M) { os.Exit(servertest.Main(m)) }

var check = servertest.Check

func start(t *testing.T) (*servertest.Server, context.Context) {
	t.Parallel()
	return servertest.Start(t, servertest.Config(t)), t.Context()
}

// must is for calls that have no reason to fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func is(t *testing.T, err, want error, text string) {
	t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q with %q", err, want, text)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func stopped(t *testing.T) *framework.Descriptor {
	return servertest.Descriptor(t, `{executionType: STOP, taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: "true"}}}}`)
}

func TestNewChecksItsConfig(t *testing.T) {
	for _, config := range []client.Config{
		{}, {URLs: []string{"ftp://host"}}, {URLs: []string{"http://"}}, {URLs: []string{"host?x"}},
		{URLs: []string{"host"}, CAFile: "absent"}, {URLs: []string{"host"}, CAFile: "client.go"},
	} {
		if _, err := client.New(config); err == nil {
			t.Errorf("%+v is accepted", config)
		}
	}
	equal(t, "URL", must(client.New(client.Config{URLs: []string{" host:1/ "}})).URL(), "http://host:1")
}

func TestRefusalsHaveKinds(t *testing.T) {
	s, ctx := start(t)
	must(s.Create(ctx, "job", stopped(t)))
	is(t, errorOf(s.Create(ctx, "job", stopped(t))), client.ErrExists, "job")
	is(t, s.Scale(ctx, "job", "main", -1), client.ErrInvalid, "taskNumber")
	is(t, s.Scale(ctx, "job", "other", 1), client.ErrNotFound, "[main]")
	is(t, errorOf(s.With(t, "wrong").Get(ctx, "job")), client.ErrUnauthorized, "token")
	bob := s.With(t, must(s.IssueToken(ctx, client.TokenRequest{User: "bob"})).Secret)
	is(t, errorOf(bob.Get(ctx, "job")), client.ErrForbidden, "another user")
	check(t, bob.RevokeToken(ctx, must(bob.Tokens(ctx))[0].ID))
	is(t, errorOf(bob.Tokens(ctx)), client.ErrUnauthorized, "revoked")

	// None of these may reach some other route.
	for _, name := range []string{"", ".", "..", "job/Tasks", "job?", "job#"} {
		is(t, errorOf(s.Get(ctx, name)), client.ErrNotFound, "")
	}
}

func TestACallMovesOnToAServerThatAnswers(t *testing.T) {
	s, ctx := start(t)
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer broken.Close()
	both := must(client.New(client.Config{URLs: []string{broken.URL, s.URL()}, Token: s.Token + "\n"}))
	must(both.Put(ctx, "job", stopped(t)))
	equal(t, "URL", both.URL(), s.URL())
	equal(t, "client type", must(both.Request(ctx, "job")).LaunchClientType, "LIB")
	is(t, must(client.New(client.Config{URLs: []string{broken.URL}})).Ready(ctx), client.ErrUnreachable, broken.URL)
}

func TestAnswersOfOtherProgramsAreExplained(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = io.WriteString(w, "<html>")
	}))
	defer other.Close()
	c := must(client.New(client.Config{URLs: []string{other.URL}}))
	is(t, c.Ready(t.Context()), client.ErrUnavailable, "502")
	if _, err := c.Server(t.Context()); err == nil || !strings.Contains(err.Error(), "not that of a Heddle server") {
		t.Errorf("got %v", err)
	}
}
