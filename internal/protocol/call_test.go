package protocol

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestATasksSecretWorksOnlyForItsOwnContainer(t *testing.T) {
	app := AppSecret([]byte("key"), "application_1_0001")
	master := httptest.NewServer(Serve(app, func(_ context.Context, container, text string) (string, error) { return container + text, nil }))
	defer master.Close()

	var reply string
	must.Succeed(t, Call(t.Context(), master.Client(), master.URL, "one", TaskSecret(app, "one"), " called", &reply))
	must.Equal(t, "the reply", reply, "one called")
	if err := Call(t.Context(), master.Client(), master.URL, "two", TaskSecret(app, "one"), "", &reply); err == nil {
		t.Error("a task called in another's name")
	}
}

func TestLittleIsReadOfCallersThatHaveNotShownTheSecret(t *testing.T) {
	app := AppSecret([]byte("key"), "application_1_0001")
	serve := Serve(app, func(_ context.Context, _, text string) (int, error) { return len(text), nil })
	const fromAnOlderBuild = "/old"
	master := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == fromAnOlderBuild {
			r.Header.Del(proofHeader)
		}
		serve(w, r)
	}))
	defer master.Close()
	call := func(path, text string) error {
		return Call(t.Context(), master.Client(), master.URL+path, "one", TaskSecret(app, "one"), text, new(int))
	}
	large := strings.Repeat("x", 2*smallRequestBytes)
	must.Succeed(t, call(fromAnOlderBuild, large))

	for range unprovenAtOnce {
		body, sender := io.Pipe()
		defer sender.Close()
		go serve(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", body))
		must.Get(io.WriteString(sender, "a stranger's, which never ends"))(t)
	}
	body := strings.NewReader(large)
	reply := httptest.NewRecorder()
	serve(reply, httptest.NewRequest(http.MethodPost, "/", body))
	must.Equal(t, "the status of one more", reply.Code, http.StatusServiceUnavailable)
	must.Equal(t, "its bytes that are unread", body.Len(), len(large))

	must.Succeed(t, call("", large))
	must.Succeed(t, call(fromAnOlderBuild, "small"))
}

func TestAReplyFromWhoeverHasThePortIsRefused(t *testing.T) {
	stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"want":"start"}`)) }))
	defer stranger.Close()
	var order Order
	if err := Call(t.Context(), stranger.Client(), stranger.URL, "one", []byte("secret"), Report{}, &order); err == nil || order.Want != "" {
		t.Errorf("took the order %+v", order)
	}
}

func TestTheServiceKnowsItsCallers(t *testing.T) {
	key := []byte("key")
	app := AppSecret(key, "app")
	task := TaskSecret(app, "one")
	for _, test := range []struct {
		name   string
		caller Caller
		secret []byte
		want   bool
	}{
		{"an AM", Caller{"app", ""}, app, true},
		{"an executor", Caller{"app", "one"}, task, true},
		{"an executor as its AM", Caller{"app", ""}, task, false},
		{"an executor as another", Caller{"app", "two"}, task, false},
		{"an AM as another", Caller{"other", ""}, app, false},
	} {
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.Header.Set("Authorization", test.caller.Bearer(test.secret))
		if caller, ok := Authenticate(request, key); ok != test.want || ok && caller != test.caller {
			t.Errorf("%s is taken as %+v, %t", test.name, caller, ok)
		}
	}
}
