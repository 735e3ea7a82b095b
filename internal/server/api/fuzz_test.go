package api

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/zkstore"
)

// Whatever the request line, a handler sees only valid names and declared parameters.
func FuzzRequestLine(f *testing.F) {
	f.Add("GET", "/v1/Frameworks/a~b/Tasks/?State=TASK_WAITING,x&Limit=1")
	f.Add("PUT", "/v1/Frameworks/%2E%2E/TaskRoles/a%2Fb/TaskNumber")
	f.Add("HEAD", "/v1/Frameworks?Limit=9;%zz")
	routes := new(API).routeTable()
	f.Fuzz(func(t *testing.T, method, target string) {
		parsed, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		c := &call{request: &http.Request{Method: method, URL: parsed}}
		c.route, err = findRoute(routes, c.request)
		if err == nil {
			err = cmp.Or(c.checkNames(), c.parseQuery())
		}
		if err != nil {
			if status := refusalOf(err).StatusCode; status != http.StatusBadRequest && status != http.StatusNotFound {
				t.Fatalf("status %d for %v", status, err)
			}
			return
		}
		name, _ := framework.SplitRun(c.name())
		if strings.Contains(c.route.path, "{name}") && framework.CheckName(name) != nil || len(c.query) > len(c.route.query) {
			t.Fatalf("%s gets the name %q and the query %q", c.route.path, c.name(), c.query)
		}
	})
}

func FuzzTokens(f *testing.F) {
	tokens := tokenStore{key: []byte("key")}
	f.Add(tokens.sign("A"), []byte(`{"format": 1, "id": "a", "user": "alice", "sha256": "00"}`))
	f.Add("heddle__", []byte(`{"format": 2}`))
	f.Fuzz(func(t *testing.T, secret string, stored []byte) {
		if tokens.signed(secret) && (tokenStore{key: []byte("other")}).signed(secret) {
			t.Errorf("%q passes under two keys", secret)
		}
		if record, err := decodeToken(zkstore.Entry{Data: stored}); err == nil && record.Format != tokenFormat {
			t.Errorf("a record of format %d is read", record.Format)
		}
	})
}
