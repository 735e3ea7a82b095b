package configs

import "errors"

// TLS names the PEM files of a server that speaks HTTPS. Without them, a server that takes
// tokens beyond loopback makes a certificate of its own.
type TLS struct {
	CertFile, KeyFile string
	// CAFile is what containers and local commands trust. It defaults to CertFile.
	CAFile string
	// AllowPlain says that a proxy or a trusted network protects what is sent without TLS.
	AllowPlain bool
}

func (t *TLS) settings() []setting {
	return []setting{
		{"tls-cert-file", localPath(&t.CertFile, "FILE"), "serve HTTPS with this certificate chain"},
		{"tls-key-file", localPath(&t.KeyFile, "FILE"), "the certificate's private key"},
		{"tls-ca-file", localPath(&t.CAFile, "FILE"), "the authority that containers trust (default: the certificate itself)"},
		{"allow-plain-http", boolean(&t.AllowPlain), "take tokens over plain HTTP beyond loopback, since a TLS proxy or a trusted network is in front"},
	}
}

func (t *TLS) check() error {
	if t.CertFile+t.KeyFile+t.CAFile != "" && (t.CertFile == "" || t.KeyFile == "") {
		return errors.New("TLS needs both tls-cert-file and tls-key-file")
	}
	return nil
}
