package am

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

func TestNodesAreSentOnlyToAServerThatHasTheBinary(t *testing.T) {
	having, lacking, dead := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), httptest.NewServer(http.NotFoundHandler()), httptest.NewServer(nil)
	defer having.Close()
	defer lacking.Close()
	dead.Close()
	for server, want := range map[*httptest.Server]bool{having: true, lacking: false, dead: false} {
		a := &attempt{masterURL: "http://am:1"}
		a.Log, _ = logtest.NewNullLogger()
		a.Binary = "binary.go"
		a.Config.BinarySHA256 = "hash"
		a.Config.PublicBinary = &protocol.PublicFile{URL: strings.Replace(server.URL, "http", "webhdfs", 1) + "/hash"}
		must.Equal(t, "whether the public cache is used", a.newBinarySource().files(t.Context())[protocol.BinaryName].Public, want)
	}
}
