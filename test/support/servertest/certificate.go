package servertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/test/support/must"
)

// Certificate makes an authority, and has it vouch for an IP address. The
// certificate and its key share one file, as they often do.
func Certificate(t testing.TB, ip string) configs.TLS {
	t.Helper()
	newKey := func() *ecdsa.PrivateKey {
		return must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	}
	authorityKey, key, end := newKey(), newKey(), time.Now().Add(time.Hour)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "authority"}, NotAfter: end, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	sign := func(subject *x509.Certificate, key *ecdsa.PrivateKey) []byte {
		signed := must.Get(x509.CreateCertificate(rand.Reader, subject, authority, key.Public(), authorityKey))(t)
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	}
	leaf := sign(&x509.Certificate{Subject: pkix.Name{CommonName: "server"}, NotAfter: end, IPAddresses: []net.IP{net.ParseIP(ip)}}, key)
	private := must.Get(x509.MarshalPKCS8PrivateKey(key))(t)

	dir := t.TempDir()
	files := configs.TLS{CertFile: filepath.Join(dir, "server.pem"), KeyFile: filepath.Join(dir, "server.pem"), CAFile: filepath.Join(dir, "ca.pem")}
	must.Succeed(t, os.WriteFile(files.CAFile, sign(authority, authorityKey), 0o600))
	must.Succeed(t, os.WriteFile(files.CertFile, slices.Concat(leaf, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})), 0o600))
	return files
}
