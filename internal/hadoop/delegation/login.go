package delegation

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"

	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/hadoop/kerberos"
	"github.com/heddle/heddle/internal/hadoop/rpc"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// Access says how a server reaches Hadoop.
type Access struct {
	ResourceManagers []string
	// Kerberos is used if it names a file, or if the settings in ConfDir ask for it.
	Kerberos kerberos.Config
	ConfDir  string
	// CAFile, if set, vouches for the daemons in place of the system's authorities.
	CAFile string
}

// LogIn returns a server's client of the cluster, whose Login is nil if the cluster
// is open, and what AMs need to know to make their own.
func LogIn(access Access) (*Proxy, protocol.Hadoop, error) {
	certificates, err := readCertificates(access.CAFile)
	if err != nil {
		return nil, protocol.Hadoop{}, err
	}
	proxy, hadoop := &Proxy{}, protocol.Hadoop{Certificates: certificates}
	config := yarn.Config{URLs: access.ResourceManagers, ConfDir: access.ConfDir, Transport: hadoop.Transport()}
	if access.needsKerberos() {
		proxy.Login, err = kerberos.New(access.Kerberos)
		if err != nil {
			return nil, hadoop, err
		}
		hadoop.Operator = proxy.Login.User()
		config.User = hadoop.Operator
		config.Transport = proxy.Login.Transport(hadoop.Transport())
		config.Login = func(ctx context.Context, principal, host string) (rpc.Session, error) {
			return proxy.Login.Open(proxy.Login.ServiceName(ctx, principal, host))
		}
	}
	proxy.Client, err = yarn.NewClient(config)
	return proxy, hadoop, err
}

func (a Access) needsKerberos() bool {
	if a.Kerberos.Keytab != "" || a.Kerberos.Cache != "" {
		return true
	}
	if a.ConfDir == "" {
		return false
	}
	site, err := conf.Load(a.ConfDir)
	return err == nil && strings.EqualFold(site.Get("hadoop.security.authentication"), "kerberos")
}

// maxCertificateBytes keeps an AM's settings within the 128 KiB of one variable.
const maxCertificateBytes = 32 << 10

// readCertificates keeps nothing but the certificates. The text goes into launch
// scripts, and PEM files often hold a private key as well.
func readCertificates(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	content, err := text.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("hadoop-ca-file: %w", err)
	}
	var kept []byte
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			kept = append(kept, pem.EncodeToMemory(block)...)
		}
	}
	switch {
	case len(kept) == 0:
		return "", fmt.Errorf("hadoop-ca-file: %s holds no PEM certificate; it must be PEM text, saved as UTF-8", path)
	case len(kept) > maxCertificateBytes:
		return "", fmt.Errorf("hadoop-ca-file: %s holds more than %d bytes of certificates; keep only the cluster's authority", path, maxCertificateBytes)
	}
	return string(kept), nil
}
