package yarn_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestNodesHaveTheSchemeOfThePolicyThoughTheRMIsBehindAGateway(t *testing.T) {
	for policy, want := range map[string]string{"HTTP_ONLY": "http", "HTTPS_ONLY": "https", "": "https"} {
		gateway := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if policy == "" {
				w.WriteHeader(http.StatusForbidden)
			}
			fmt.Fprintf(w, `{"property": {"value": %q}}`, policy)
		}))
		defer gateway.Close()
		client := must.Get(yarn.NewClient(yarn.Config{URLs: []string{gateway.URL}, Transport: gateway.Client().Transport}))(t)
		must.Equal(t, "the scheme under "+policy, client.LearnNodeScheme(t.Context()), want)
	}
}
