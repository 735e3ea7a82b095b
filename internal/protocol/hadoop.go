package protocol

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"time"
)

// TokensPath is the service's route that renews and replaces a container's
// delegation tokens. It needs a Bearer header, and is sealed: see Call.
const TokensPath = "/v1/Internal/DelegationTokens"

// Hadoop is what it takes to call a secured cluster. The zero value is an open one.
type Hadoop struct {
	// Operator is the user that the servers log in to Kerberos as.
	Operator string `json:"operator,omitempty"`
	// Certificates, in PEM, vouch for the daemons in place of the system's.
	Certificates string `json:"certificates,omitempty"`
	// NodeScheme is that of the NodeManagers' web servers. If it is empty, it is the ResourceManagers'.
	NodeScheme string `json:"nodeScheme,omitempty"`
}

// Secured reports whether the cluster demands Kerberos.
func (h Hadoop) Secured() bool { return h.Operator != "" }

// Transport returns a new transport for the REST APIs of YARN.
func (h Hadoop) Transport() *http.Transport {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		MaxIdleConnsPerHost: 16,
		// Jetty closes a connection after a minute.
		IdleConnTimeout: 30 * time.Second,
	}
	if h.Certificates != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(h.Certificates))
	}
	return transport
}
