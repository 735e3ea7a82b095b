package rest

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestATokenFromAnotherMachineIsRefused(t *testing.T) {
	handler := LocalTokens(Handler(func(*http.Request) (any, error) { return nil, nil }))
	listening := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP("192.0.2.1")})
	for _, row := range []struct {
		peer, token string
		want        int
	}{
		{"127.0.0.2:1", "t", 200}, {"[::1]:1", "t", 200}, {"192.0.2.1:1", "t", 200}, {"192.0.2.2:1", "", 200}, {"192.0.2.2:1", "t", 403},
	} {
		request, reply := httptest.NewRequestWithContext(listening, "GET", "/", nil), httptest.NewRecorder()
		request.RemoteAddr = row.peer
		request.Header.Set("Authorization", "Bearer "+row.token)
		handler.ServeHTTP(reply, request)
		must.Equal(t, "the status for "+row.peer, reply.Code, row.want)
	}
}
