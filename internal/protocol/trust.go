package protocol

import (
	"crypto/tls"
	"crypto/x509"
)

// TLSConfig is what a client of the servers needs in order to trust them. It is
// nil where the machine's own authorities are enough.
func (s Service) TLSConfig() *tls.Config {
	if s.Certificates == "" {
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(s.Certificates))
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}
