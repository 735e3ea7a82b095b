package zkstore

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
)

const (
	// minSecretBytes is what a digest needs to withstand guessing, since every
	// ApplicationMaster knows the secret's hash.
	minSecretBytes = 16
	serverUser     = "heddle"
)

var (
	// ErrWrongSecret means that a root is closed, or being closed, and not with the secret given.
	ErrWrongSecret = errors.New("the root is closed with another secret")

	errRefused = errors.New("its ACLs refuse this client")
	errSASL    = errors.New("it demands SASL (Kerberos), which Heddle's ZooKeeper client does not speak; " +
		"add digest to its enforce.auth.schemes and set zookeeper-secret, or give Heddle an ensemble of its own")
)

// Security says how ZooKeeper is reached and who may touch the records. The zero
// value is plain TCP and records that are open to all.
type Security struct {
	// Secret turns ACLs on. It is the password of the digest user "heddle", which
	// may do everything, and has at least 16 bytes. A new root is closed with it
	// at once, and an open one after Store.SecureRoot.
	Secret string
	// TLS, unless nil, encrypts every connection.
	TLS *TLS
}

// TLS holds PEM text. ApplicationMasters are given all of it.
type TLS struct {
	// CA verifies the servers. If it is empty, the system's roots do.
	CA []byte `json:"ca,omitempty"`
	// Certificate and Key are for an ensemble that asks its clients for them.
	Certificate []byte `json:"certificate,omitempty"`
	Key         []byte `json:"key,omitempty"`
}

// Validate says what is wrong with the settings, without showing a secret.
func (s Security) Validate() error {
	if s.Secret != "" && len(s.Secret) < minSecretBytes {
		return fmt.Errorf("the ZooKeeper secret has %d bytes; it needs at least %d", len(s.Secret), minSecretBytes)
	}
	_, err := s.TLS.Config()
	return err
}

// Config is nil for a nil TLS, which stands for plain connections.
func (t *TLS) Config() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(t.CA) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(t.CA) {
			return nil, errors.New("the ZooKeeper CA holds no certificate in PEM form")
		}
	}
	if len(t.Certificate) > 0 || len(t.Key) > 0 {
		pair, err := tls.X509KeyPair(t.Certificate, t.Key)
		if err != nil {
			return nil, fmt.Errorf("the ZooKeeper client certificate and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// demandsSASL goes by the text, because the library has no name for the code.
func demandsSASL(err error) bool { return strings.HasSuffix(err.Error(), "error: -124") }
