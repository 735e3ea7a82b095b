package yarn_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestLocalSettingsStandInForAClosedPage(t *testing.T) {
	rm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer rm.Close()
	// Nothing listens here any more, so the call fails, and its error names where it went.
	elsewhere := httptest.NewServer(http.NotFoundHandler())
	elsewhere.Close()
	address, dir := elsewhere.Listener.Addr().String(), t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "yarn-site.xml"), []byte(`<configuration>
		<property><name>yarn.resourcemanager.am.max-attempts</name><value>3</value></property>
		<property><name>yarn.resourcemanager.am.global.max-attempts</name><value>5</value></property>
		<property><name>yarn.resourcemanager.address</name><value>`+address+`</value></property>
	</configuration>`), 0o644))

	bare := must.Get(yarn.NewClient(yarn.Config{URLs: []string{rm.URL}}))(t)
	must.Equal(t, "the cap without settings", must.Get(bare.MaxAttempts(t.Context()))(t), 2)
	client := must.Get(yarn.NewClient(yarn.Config{URLs: []string{rm.URL}, ConfDir: dir}))(t)
	must.Equal(t, "the cap", must.Get(client.MaxAttempts(t.Context()))(t), 5)
	err := client.FailAttempt(t.Context(), yarn.AttemptID{Number: 1})
	if !errors.Is(err, yarn.ErrUnreachable) {
		t.Fatalf("failing an attempt gave %v", err)
	}
	must.Contain(t, err.Error(), address)
}
