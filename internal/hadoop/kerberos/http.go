package kerberos

import (
	"encoding/base64"
	"fmt"
	"net/http"

	"github.com/jcmturner/gokrb5/v8/spnego"
)

// Transport returns a transport that proves the login to every server it calls.
// A ticket is good only for the host it was asked for, so redirects are safe.
//
// Hadoop's simple authentication names the caller in the parameter user.name.
// The transport turns that into doAs, and so calls by proxy for that user.
func (l *Login) Transport(base *http.Transport) http.RoundTripper { return negotiator{base, l} }

type negotiator struct {
	*http.Transport
	login *Login
}

func (n negotiator) RoundTrip(request *http.Request) (*http.Response, error) {
	header, err := n.login.negotiate(n.login.ServiceName(request.Context(), "HTTP/_HOST", request.URL.Hostname()))
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // A RoundTripper must, and the first error is the one to report.
		}
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", header)
	query := request.URL.Query()
	if user := query.Get("user.name"); user != "" && user != n.login.User() {
		query.Set("doAs", user)
	}
	query.Del("user.name")
	request.URL.RawQuery = query.Encode()
	return n.Transport.RoundTrip(request)
}

func (l *Login) negotiate(service string) (string, error) {
	kdc, err := l.current()
	if err != nil {
		return "", err
	}
	token, err := spnego.SPNEGOClient(kdc, service).InitSecContext()
	if err != nil {
		return "", fmt.Errorf("get a Kerberos ticket for %s: %w", service, err)
	}
	encoded, err := token.Marshal()
	return "Negotiate " + base64.StdEncoding.EncodeToString(encoded), err
}
