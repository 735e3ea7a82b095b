package protocol

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
)

// Service says where the Heddle servers are.
type Service struct {
	URLs []string `json:"urls"`
	// AddressFile, on the embedded cluster, holds the server's present URL. It
	// is tried first, since a restarted server may listen elsewhere.
	AddressFile string `json:"addressFile,omitempty"`
	// DataDir is the embedded cluster's data folder. Once that is deleted, no server will be back.
	DataDir string `json:"dataDir,omitempty"`
	// Certificates, in PEM form, are trusted for URLs beside the machine's own.
	Certificates string `json:"certificates,omitempty"`
	// WantsLogs has containers serve their logs, and offer them at LogsPath.
	WantsLogs bool `json:"wantsLogs,omitempty"`
}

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

// Secure returns the URLs at which to call the servers of the store's list. That may name
// them by http, but a caller who can trust them sends its secret to none in clear.
func (s Service) Secure(listed []string) []string {
	if s.Certificates == "" {
		return listed
	}
	urls := make([]string, len(listed))
	for i, url := range listed {
		urls[i] = strings.Replace(url, "http://", "https://", 1)
	}
	return urls
}

// The service's routes for AMs and executors. Each needs a Bearer header.
const (
	// LocatePath returns the caller's Location, 404 while its application has no
	// AM, and 410 once the application has ended or is unknown.
	LocatePath = "/v1/Internal/Master"
	// UploadsPath, followed by a hash, returns an upload that the caller's
	// framework refers to.
	UploadsPath = "/v1/Internal/Uploads/"
	// CapacityPath returns the service's snapshot of nodes and leases.
	CapacityPath = "/v1/Internal/Capacity"
)

// Location is where an application's AM listens.
type Location struct {
	MasterURL string `json:"masterUrl"`
}
