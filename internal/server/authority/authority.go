// Package authority is the private certificate authority of a server that was given no
// certificate.
//
// It stores nothing. Every key and certificate is computed from one secret, so all servers
// that have the secret are one authority, across restarts, and no file or znode holds its key.
package authority

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/secrets"
)

// A certificate is issued for a term, and is valid for a margin on each side of it, so that
// clients whose clocks are wrong take it too. Together they stay under browsers' 398 days.
const (
	term   = 300 * 24 * time.Hour
	margin = 30 * 24 * time.Hour
)

// Authority vouches for one server's names. It is safe for concurrent use.
type Authority struct {
	secret secrets.Key
	key    *ecdsa.PrivateKey
	root   *x509.Certificate
	hosts  []string

	mutex sync.Mutex
	// issued is the certificate of the term that began at issuedFor.
	issued    *tls.Certificate
	issuedFor time.Time
}

// New returns the authority of a secret, for a server with the given names and addresses.
func New(secret secrets.Key, hosts []string) (*Authority, error) {
	a := &Authority{secret: secret.Derive("authority"), hosts: slices.Compact(slices.Sorted(slices.Values(hosts)))}
	own := a.secret.Derive("root")
	a.key = keyOf(own)
	serial := serialOf(own)
	template := &x509.Certificate{
		SerialNumber: serial,
		// Trust stores find an authority by its name, so those of two clusters must differ.
		Subject:   pkix.Name{CommonName: fmt.Sprintf("Heddle authority %.8s", serial.Text(16))},
		NotBefore: time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:  time.Date(2120, time.January, 1, 0, 0, 0, 0, time.UTC),
		KeyUsage:  x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	var err error
	a.root, err = a.sign(template, template, a.key)
	return a, err
}

// PEM is the certificate that clients trust.
func (a *Authority) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Raw}))
}

// Certificate returns the one that the server shows at a given time.
func (a *Authority) Certificate(now time.Time) (*tls.Certificate, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	start := now.UTC().Truncate(term)
	if start.Equal(a.issuedFor) {
		return a.issued, nil
	}
	own := a.secret.Derive("server", start.Format(time.DateOnly)).Derive(a.hosts...)
	template := &x509.Certificate{
		SerialNumber: serialOf(own),
		Subject:      pkix.Name{CommonName: "Heddle server"},
		NotBefore:    start.Add(-margin), NotAfter: start.Add(term + margin),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range a.hosts {
		address, err := netip.ParseAddr(host)
		if err != nil {
			template.DNSNames = append(template.DNSNames, host)
			continue
		}
		template.IPAddresses = append(template.IPAddresses, address.AsSlice())
	}
	key := keyOf(own)
	leaf, err := a.sign(template, a.root, key)
	if err != nil {
		return nil, err
	}
	a.issued = &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}
	a.issuedFor = start
	return a.issued, nil
}

func (a *Authority) sign(template, parent *x509.Certificate, subject *ecdsa.PrivateKey) (*x509.Certificate, error) {
	encoded, err := x509.CreateCertificate(nil, template, parent, subject.Public(), steadySigner{a.key})
	if err != nil {
		return nil, fmt.Errorf("make a certificate for %v: %w", a.hosts, err)
	}
	return x509.ParseCertificate(encoded)
}

// steadySigner signs as RFC 6979 does, without chance. A certificate then keeps its
// fingerprint, by which a browser remembers that its user has accepted it.
type steadySigner struct{ *ecdsa.PrivateKey }

func (s steadySigner) Sign(_ io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	return s.PrivateKey.Sign(nil, digest, options)
}

// keyOf derives again in the rare case that the bytes are no valid key of the curve.
func keyOf(secret secrets.Key) *ecdsa.PrivateKey {
	for {
		secret = secret.Derive("key")
		key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret)
		if err == nil {
			return key
		}
	}
}

func serialOf(secret secrets.Key) *big.Int {
	return new(big.Int).SetBytes(secret.Derive("serial")[:16])
}
