package am

import (
	"net/http"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestLongHeadersAreRefused(t *testing.T) {
	url, stop, err := serve("127.0.0.1", http.NotFoundHandler())
	must.Succeed(t, err)
	defer stop()
	request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPost, url, nil))(t)
	request.Header.Set("Long", strings.Repeat("x", 4*maxHeaderBytes))
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	must.Succeed(t, err)
	defer response.Body.Close()
	must.Equal(t, "the status", response.StatusCode, http.StatusRequestHeaderFieldsTooLarge)
}
