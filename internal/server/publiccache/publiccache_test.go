package publiccache

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/test/support/must"
)

// That a real NodeManager takes these answers is tested in test/e2e.
func TestOnlyBinariesAreServed(t *testing.T) {
	blobs := must.Get(blob.OpenFolder(t.TempDir()))(t)
	binary, upload := must.Get(blobs.PutFile("publiccache.go"))(t).SHA256, must.Get(blobs.PutFile("publiccache_test.go"))(t).SHA256
	must.Succeed(t, blobs.MakePublic(binary))
	handler := Handler(blobs.OpenPublic, http.NotFoundHandler())
	for path, want := range map[string]string{
		binary + "?op=OPEN&offset=3":      "Package publiccache",
		binary + "?op=OPEN&offset=-1":     `{"RemoteException"`,
		binary + "?op=OPEN&offset=999999": `{"RemoteException"`,
		binary + "?op=DELETE":             `{"RemoteException"`,
		upload + "?op=OPEN&offset=0":      `{"RemoteException"`,
		upload + "?op=GETFILESTATUS":      `{"RemoteException"`,
	} {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/webhdfs/v1/"+path, nil))
		if !strings.HasPrefix(answer.Body.String(), want) {
			t.Errorf("%s gave %.80q, want %q", path, answer.Body, want)
		}
	}
}

func TestOnlyAPlainServerHasAURL(t *testing.T) {
	for server, want := range map[string]string{"http://h/": "webhdfs://h:80/x", "http://[::1]:9": "webhdfs://[::1]:9/x", "https://h": "", "http://h/heddle": ""} {
		must.Equal(t, server, URL(protocol.Hadoop{}, server, "x"), want)
	}
	must.Equal(t, "the URL under Kerberos", URL(protocol.Hadoop{Operator: "heddle"}, "http://h", "x"), "")
}
