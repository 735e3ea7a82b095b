package delegation

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyCertificatesArePassedToMasters(t *testing.T) {
	rm := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
	defer rm.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: rm.Certificate().Raw}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("key")}))
	path := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(certificate+key, "\n", "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	proxy, hadoop, err := LogIn(Access{ResourceManagers: []string{rm.URL}, CAFile: path})
	if err != nil || hadoop.Certificates != certificate || hadoop.Secured() {
		t.Fatalf("got %+v, %v", hadoop, err)
	}
	if _, err := proxy.Nodes(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestTokenGoesOnlyToTheResourceManagers(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Seen", r.Header.Get("X-Hadoop-Delegation-Token"))
	})
	rm, other := httptest.NewServer(echo), httptest.NewServer(echo)
	defer rm.Close()
	defer other.Close()
	holder := &Holder{}
	holder.rmToken.Store(new("token"))
	client := http.Client{Transport: rmTransport{http.DefaultTransport, holder, []string{rm.URL + "/"}}}
	for url, want := range map[string]string{rm.URL: "token", other.URL: ""} {
		seen := ""
		if response, err := client.Get(url); err == nil {
			seen = response.Header.Get("Seen")
			response.Body.Close()
		}
		if seen != want {
			t.Errorf("%s saw %q, want %q", url, seen, want)
		}
	}
}
