package storetest

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/zkstore"
)

// Identity is a certificate for 127.0.0.1 that is its own CA, and so serves both
// ZooKeeper and its clients.
type Identity struct{ zkstore.TLS }

// NewIdentity makes a key and its certificate.
func NewIdentity(t testing.TB) Identity {
	certificate, key := certify(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	})
	return Identity{zkstore.TLS{CA: certificate, Certificate: certificate, Key: key}}
}

// Issue makes a key for a server at an IP address, and a certificate that id vouches for.
func (id Identity) Issue(t testing.TB, ip string) (certificate, key []byte) {
	issuer := must.Get(tls.X509KeyPair(id.Certificate, id.Key))(t)
	return certify(t, &issuer, &x509.Certificate{Subject: pkix.Name{CommonName: "server"}, IPAddresses: []net.IP{net.ParseIP(ip)}})
}

// certify returns PEM. Without an issuer, the new key signs its own certificate.
func certify(t testing.TB, issuer *tls.Certificate, template *x509.Certificate) (certificate, key []byte) {
	private := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	issuer = cmp.Or(issuer, &tls.Certificate{Leaf: template, PrivateKey: private})
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().Add(24 * time.Hour)
	signed := must.Get(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, private.Public(), issuer.PrivateKey))(t)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(private))(t)})
}

// StartZooKeeper starts a real ZooKeeper that also has a port for TLS with client
// certificates, and returns that port's address.
func (id Identity) StartZooKeeper(t testing.TB) (cluster *rig.Cluster, address string) {
	free := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	address = free.Addr().String()
	must.Succeed(t, free.Close())
	_, port, _ := net.SplitHostPort(address)
	keys, trusted := filepath.Join(t.TempDir(), "keys.pem"), filepath.Join(t.TempDir(), "trusted.pem")
	must.Succeed(t, os.WriteFile(keys, slices.Concat(id.Key, id.Certificate), 0o600))
	must.Succeed(t, os.WriteFile(trusted, id.CA, 0o600))
	cluster = rig.Start(t, rig.Options{ZooKeeperOnly: true, ZooKeeperSettings: []string{
		"secureClientPortAddress=127.0.0.1", "secureClientPort=" + port,
		"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
		"ssl.keyStore.location=" + keys, "ssl.trustStore.location=" + trusted,
	}})
	// A new JVM on a busy machine takes longer over its first handshake than a client waits.
	warmUp := zkstore.ZooKeeperConfig{Servers: address, Root: "/", Security: zkstore.Security{TLS: &id.TLS}}
	var err error
	for range 20 {
		var backend zkstore.Backend
		backend, err = zkstore.DialZooKeeper(t.Context(), warmUp)
		if err == nil {
			err = backend.Close()
			break
		}
	}
	must.Succeed(t, err)
	return cluster, address
}
