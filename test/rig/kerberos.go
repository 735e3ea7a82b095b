package rig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/hadoop/kerberos"
)

// KDC is the daemon of a secured cluster's MIT Kerberos.
const KDC Daemon = "kdc"

// The principals that have a keytab. ProxyUser may act for alice and bob, but not
// for carol. Its tickets last only TicketLifetime, so that every test renews them.
const (
	Realm          = "RIG.TEST"
	ProxyUser      = "heddle"
	Superuser      = "hdfs"
	TicketLifetime = 20 * time.Second
)

const (
	kdcPort        = "8888"
	krb5File       = "krb5/krb5.conf"
	kdcFile        = "krb5/kdc.conf"
	certificatePEM = "krb5/certificate.pem"
	// throwaway guards the KDC's database and the key store, which last as long as a test.
	throwaway = "throwaway"
)

// kerberosPrerequisites says why this machine cannot run a secured cluster, or returns nil.
func kerberosPrerequisites() error {
	for _, program := range []string{"krb5kdc", "kdb5_util", "kadmin.local", "kinit"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("a secured cluster needs MIT Kerberos (krb5-kdc, krb5-admin-server, krb5-user), and %s is not on the PATH", program)
		}
	}
	return nil
}

// Secured reports whether the cluster demands Kerberos and HTTPS.
func (c *Cluster) Secured() bool { return c.has(KDC) }

// KerberosConfig returns the path of a secured cluster's krb5.conf.
func (c *Cluster) KerberosConfig() string { return filepath.Join(c.dir, krb5File) }

// Keytab returns the path of a user's keytab.
func (c *Cluster) Keytab(user string) string { return filepath.Join(c.dir, "krb5", user+".keytab") }

// CertificateFile returns the path of the PEM file that vouches for every daemon.
func (c *Cluster) CertificateFile() string { return filepath.Join(c.dir, certificatePEM) }

// Login logs a user in with their keytab.
func (c *Cluster) Login(user string) (*kerberos.Login, error) {
	return kerberos.New(kerberos.Config{Keytab: c.Keytab(user), ConfigFile: c.KerberosConfig()})
}

// Kinit writes a ticket cache for a user. The flags are kinit's.
func (c *Cluster) Kinit(ctx context.Context, user, cache string, flags ...string) error {
	return runKerberos(ctx, c.dir, "", append(append([]string{"kinit", "-k", "-t", c.Keytab(user), "-c", cache}, flags...), user)...)
}

// Transport returns a transport that trusts a secured cluster's certificate.
func (c *Cluster) Transport() (*http.Transport, error) {
	certificate, err := os.ReadFile(c.CertificateFile())
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}, err
}

// startKDC comes before the other daemons, which give up if they cannot log in.
func (c *Cluster) startKDC(ctx context.Context, address string) error {
	if err := c.launch(KDC); err != nil {
		return err
	}
	return poll(ctx, "the KDC", func() (bool, error) {
		conn, err := net.DialTimeout("tcp", address, probeTimeout)
		if err != nil {
			return false, c.crashed()
		}
		return true, conn.Close()
	})
}

func (c *Cluster) securedProbes() (http.RoundTripper, error) {
	base, err := c.Transport()
	if err != nil {
		return nil, err
	}
	login, err := c.Login(Superuser)
	if err != nil {
		return nil, err
	}
	return login.Transport(base), nil
}

func kerberosEnvironment(dir string) []string {
	return []string{"KRB5_CONFIG=" + filepath.Join(dir, krb5File), "KRB5_KDC_PROFILE=" + filepath.Join(dir, kdcFile)}
}

func runKerberos(ctx context.Context, dir, input string, argv ...string) error {
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Env = append(os.Environ(), kerberosEnvironment(dir)...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(argv[0]), err, lastLines(output))
	}
	return nil
}
