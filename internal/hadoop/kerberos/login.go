// Package kerberos holds a server's Kerberos identity, and proves it over HTTP
// (SPNEGO) and over Hadoop IPC (GSS-API). Only servers have one: containers get
// delegation tokens instead.
//
// gokrb5 speaks to the KDC. The ticket-granting ticket is looked after here,
// because gokrb5 neither renews one from a ticket cache nor reads that cache, or
// a keytab, a second time.
package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/base/text"
)

const (
	defaultConfigFile = "/etc/krb5.conf"
	// retryWait spares a KDC that has refused, and callers the wait for one that is down.
	retryWait = 2 * time.Second
	// checkInterval is how often Run looks whether the ticket is due.
	checkInterval = time.Second
)

// Config says who the server is. With no Keytab, a ticket cache is used.
type Config struct {
	Keytab string
	// Principal picks an entry of the keytab, by default the first. _HOST in it
	// stands for this machine's name.
	Principal string
	// Cache is a ticket cache file. The default is $KRB5CCNAME, or else kinit's.
	Cache string
	// ConfigFile defaults to $KRB5_CONFIG, or else /etc/krb5.conf.
	ConfigFile string
}

// Login is an identity whose ticket is replaced halfway through its life. It is
// safe for concurrent use.
type Login struct {
	conf *config.Config
	// obtain returns a newer ticket than the one held, which is nil at first.
	obtain func(held *ticket) (*ticket, error)
	name   string
	realm  string

	mu     sync.Mutex
	held   *ticket
	client *client.Client
	// failure is why the last refresh failed, which stands until retryAt.
	failure error
	retryAt time.Time
}

// New logs in.
func New(settings Config) (*Login, error) {
	conf, err := loadConfig(settings.ConfigFile)
	if err != nil {
		return nil, err
	}
	l := &Login{conf: conf, obtain: cacheSource{conf, settings.Cache}.obtain}
	if settings.Keytab != "" {
		l.obtain = keytabSource{conf, settings.Keytab, settings.Principal}.obtain
	}
	if _, err := l.current(); err != nil {
		return nil, err
	}
	l.name = l.held.client.PrincipalNameString()
	l.realm = l.held.realm
	return l, nil
}

func loadConfig(path string) (*config.Config, error) {
	fromVariable, _, _ := strings.Cut(os.Getenv("KRB5_CONFIG"), ":")
	path = cmp.Or(path, fromVariable, defaultConfigFile)
	conf, err := guarded(func() (*config.Config, error) { return readConfig(path) })
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, fmt.Errorf("read Kerberos's settings from %s: %w", path, err)
	}
	return conf, nil
}

var commentLine = lazy.Regexp(`(?m)^[ \t]*[#;].*`)

func readConfig(path string) (*config.Config, error) {
	content, err := text.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// The whole machine shares this file, and its other readers allow any bytes in a comment.
	if err := text.Check(commentLine().ReplaceAll(content, nil)); err != nil {
		return nil, err
	}
	return config.NewFromString(string(content))
}

// Principal returns the full name, such as heddle/host@EXAMPLE.COM.
func (l *Login) Principal() string { return l.name + "@" + l.realm }

// User returns the name that Hadoop's default rule makes of the principal.
func (l *Login) User() string {
	user, _, _ := strings.Cut(l.name, "/")
	return user
}

// Run keeps the ticket fresh while nothing uses it, until the context ends. An
// expired ticket cannot be renewed.
func (l *Login) Run(ctx context.Context, log logrus.FieldLogger) {
	failing := false
	for pace.Sleep(ctx, checkInterval) == nil {
		l.mu.Lock()
		l.refresh()
		err, ends := l.failure, l.held.end
		l.mu.Unlock()
		if err != nil && !failing {
			log.WithError(err).WithField("expires", ends.Format(time.RFC3339)).Warn("Could not replace the Kerberos ticket")
		}
		failing = err != nil
	}
}

// current returns a client whose ticket is valid.
func (l *Login) current() (*client.Client, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refresh()
	if l.held == nil || l.held.expired() {
		return nil, fmt.Errorf("log in to Kerberos: %w", cmp.Or(l.failure, errors.New("the ticket has expired")))
	}
	return l.client, nil
}

func (l *Login) refresh() {
	if l.held != nil && !l.held.due() || time.Now().Before(l.retryAt) {
		return
	}
	fresh, err := guarded(func() (*ticket, error) { return l.obtain(l.held) })
	// A new client forgets the service tickets, which end with the old ticket.
	var next *client.Client
	if err == nil {
		next, err = fresh.newClient(l.conf)
	}
	l.failure = err
	l.retryAt = time.Now().Add(retryWait)
	if err == nil {
		l.held = fresh
		l.client = next
	}
}

// ServiceName turns a principal of Hadoop's settings, such as nn/_HOST@REALM,
// into the name of the service on that host.
func (l *Login) ServiceName(ctx context.Context, principal, host string) string {
	name, _, _ := strings.Cut(principal, "@")
	if !strings.Contains(name, "_HOST") {
		return name
	}
	return strings.ReplaceAll(name, "_HOST", l.canonical(ctx, host))
}

// canonical follows DNS as far as krb5.conf allows.
func (l *Login) canonical(ctx context.Context, host string) string {
	switch defaults := l.conf.LibDefaults; {
	case !defaults.DNSCanonicalizeHostname:
	case net.ParseIP(host) == nil:
		if name, err := net.DefaultResolver.LookupCNAME(ctx, host); err == nil {
			host = name
		}
	case defaults.RDNS:
		if names, err := net.DefaultResolver.LookupAddr(ctx, host); err == nil && len(names) > 0 {
			host = names[0]
		}
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// guarded turns a panic into an error: gokrb5 indexes past the end of damaged files.
func guarded[T any](read func() (T, error)) (value T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the file is damaged: %v", cause)
		}
	}()
	return read()
}
