package authority

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/test/support/must"
)

func TestServersOfOneSecretAreTrustedAlikeForYears(t *testing.T) {
	first := must.Get(New(secrets.Key("secret"), []string{"one"}))(t)
	second := must.Get(New(secrets.Key("secret"), []string{"two", "192.0.2.2", "2001:db8::2"}))(t)
	stranger := must.Get(New(secrets.Key("other"), []string{"two"}))(t)
	must.Equal(t, "the second server's authority", second.PEM(), first.PEM())
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(first.PEM()))
	trusts := func(a *Authority, host string, now time.Time, skew time.Duration) bool {
		_, err := must.Get(a.Certificate(now))(t).Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: now.Add(skew)})
		return err == nil
	}
	const week = 7 * 24 * time.Hour
	for weeks := range 150 {
		now := time.Now().Add(time.Duration(weeks) * week)
		got := []bool{
			trusts(second, "two", now, week), trusts(second, "192.0.2.2", now, -week), trusts(second, "2001:db8::2", now, 0),
			trusts(second, "one", now, 0), trusts(stranger, "two", now, 0),
		}
		must.Equal(t, "what is trusted on "+now.String(), got, []bool{true, true, true, false, false})
	}
}

func TestACertificateSurvivesARestart(t *testing.T) {
	now := time.Now()
	start := func(hosts ...string) [][]byte {
		return must.Get(must.Get(New(secrets.Key("secret"), hosts))(t).Certificate(now))(t).Certificate
	}
	must.Equal(t, "the certificate", start("a", "b"), start("b", "a", "a"))
}
