package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/internal/server"
)

const (
	dialTimeout = 5 * time.Second
	// infoTimeout bounds the first call, and answerTimeout the wait for any
	// answer to begin. A watch is held for 30 seconds.
	infoTimeout   = 15 * time.Second
	answerTimeout = 90 * time.Second
)

// session is a command's link to a server.
type session struct {
	app   *app
	flags *pflag.FlagSet
	// onlyLocal ignores the settings that name a server, in favour of the data folder's.
	onlyLocal bool
	// secrets are those of the command's job.
	secrets framework.Secrets
	// info is what the server said of itself when the session began.
	info client.ServerInfo
	// current is replaced when a server of the data folder comes back on another port.
	current atomic.Pointer[client.Client]
	// bearer is the token that current sends, or empty.
	bearer atomic.Pointer[string]
	// outputWarnings holds the lines of the followed job's outputWarning that were shown, by their kinds.
	outputWarnings map[string]shownWarning
}

func (s *session) api() *client.Client { return s.current.Load() }

// online makes a command that talks to a server.
func (a *app) online(command *cobra.Command, run func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	a.addServerFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		s, err := a.connect(command)
		if err != nil {
			return err
		}
		return run(command.Context(), s, args)
	}
	return command
}

func (a *app) addServerFlags(command *cobra.Command) {
	a.addOutputFlag(command)
	flags := command.Flags()
	flags.String("server", "", "the server's `URL`, or several with commas (default: one on this machine)")
	flags.String("token-file", "", "`FILE` that holds the token, if HEDDLE_TOKEN does not")
	flags.String("ca-file", "", "PEM `FILE` of the authorities that an https server is checked against")
	flags.String("user", "", "the `NAME` to act as (default: $HADOOP_USER_NAME, or your own)")
	configs.AddFlags(flags, "data-dir")
}

// setting is a flag's value or else that of its HEDDLE_ variable.
func (s *session) setting(flag string) string {
	if s.onlyLocal {
		return ""
	}
	value, _ := s.flags.GetString(flag)
	return cmp.Or(value, os.Getenv("HEDDLE_"+strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))))
}

func (a *app) connect(command *cobra.Command) (*session, error) {
	s := &session{app: a, flags: command.Flags()}
	return s, s.connect(command.Context())
}

func (s *session) connect(ctx context.Context) error {
	if s.setting("server") == "" {
		return s.joinLocal(ctx)
	}
	for _, flag := range nodeFlags {
		if s.flags.Changed(flag) {
			return invalid("--%s shapes the cluster on this machine, but the server is %s", flag, s.setting("server"))
		}
	}
	if err := s.find(); err != nil {
		return err
	}
	return s.fetchInfo(ctx)
}

func (s *session) fetchInfo(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, infoTimeout)
	defer cancel()
	s.info, err = s.api().Server(ctx)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w at %s: no answer in %v", client.ErrUnreachable, s.api().URL(), infoTimeout)
	case errors.Is(err, client.ErrNotFound):
		return fmt.Errorf("%w at %s: what answers there is not Heddle", client.ErrUnreachable, s.api().URL())
	}
	return err
}

// find points the session at the named server, or else at the one that runs in
// the data folder. It starts none and calls none.
func (s *session) find() error {
	token, err := s.token()
	if err != nil {
		return err
	}
	config, _, _ := configs.Load(s.flags) // A bad setting is reported if a server has to be started.
	localURL, localToken, err := server.Find(config.DataDir)
	if s.setting("server") == "" && err != nil {
		return err
	}
	named, caFile := cmp.Or(s.setting("server"), localURL), s.setting("ca-file")
	if err == nil && sameServer(named, localURL) { // The folder's token goes to no other server.
		token = cmp.Or(token, localToken)
		if strings.HasPrefix(localURL, "https:") {
			named = localURL
			caFile = cmp.Or(caFile, server.CertificatesFile(config.DataDir))
		}
	}
	return s.use(strings.Split(named, ","), token, caFile)
}

func (s *session) token() (string, error) {
	if s.onlyLocal {
		return "", nil
	}
	file := s.setting("token-file")
	if token := os.Getenv("HEDDLE_TOKEN"); file == "" || token != "" && !s.flags.Changed("token-file") {
		return token, nil
	}
	saved, err := configs.ReadDocument(file)
	if err != nil {
		return "", invalid("read the token: %w", err)
	}
	token := text.Decode(saved)
	if err := text.Check(token); err != nil {
		return "", invalid("read the token: %s: %w", file, err)
	}
	return string(token), nil
}

// sameServer ignores the scheme, since a server has one port for both.
func sameServer(named, local string) bool {
	bare := func(address string) string {
		address = strings.TrimPrefix(strings.TrimPrefix(address, "http://"), "https://")
		return strings.Replace(strings.TrimRight(address, "/"), "localhost:", "127.0.0.1:", 1)
	}
	return bare(named) == bare(local)
}

func (s *session) use(urls []string, token, caFile string) error {
	transport := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout:   dialTimeout,
		ResponseHeaderTimeout: answerTimeout,
		ExpectContinueTimeout: time.Second,
		MaxIdleConnsPerHost:   parallelReads + 1,
	}
	if caFile != "" {
		pem, err := text.ReadFile(caFile)
		if err != nil {
			return invalid("read --ca-file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return invalid("--ca-file %s holds no PEM certificate; it must be PEM text, saved as UTF-8", caFile)
		}
	}
	name := cmp.Or(s.setting("user"), os.Getenv("HADOOP_USER_NAME"), ownUser())
	api, err := client.New(client.Config{URLs: urls, Token: token, User: name, ClientType: "CLI", Transport: transport})
	if err != nil {
		return invalid("%w", err)
	}
	s.bearer.Store(&token)
	s.current.Store(api)
	return nil
}

// ownUser is empty if this process's user has no name that the API takes.
func ownUser() string {
	name := os.Getenv("USER")
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	name, _, _ = strings.Cut(name, "@")
	if framework.CheckName(name) != nil {
		return ""
	}
	return name
}

// sharesMachine reports whether tasks run on this machine. A loopback address
// alone does not say so, since it may be a tunnel.
func (s *session) sharesMachine() bool {
	address, err := url.Parse(s.api().URL())
	if err != nil || s.info.Embedded == nil {
		return false
	}
	_, err = os.Stat(s.info.Embedded.DataDir)
	host := address.Hostname()
	return !errors.Is(err, os.ErrNotExist) && (s.setting("server") == "" || host == "localhost" || net.ParseIP(host).IsLoopback())
}

// isTransient reports whether a failed call is worth repeating.
func isTransient(err error) bool {
	return errors.Is(err, client.ErrUnreachable) || errors.Is(err, client.ErrUnavailable)
}

// retry repeats a call until a server answers it, and tells of the outage.
func (s *session) retry(ctx context.Context, call func() error) error {
	const quietTries = 2
	for try := 0; ; try++ {
		err := call()
		if !isTransient(err) && !errors.Is(err, client.ErrThrottled) {
			if err == nil && try > quietTries {
				s.app.console.say("Reconnected.")
			}
			return err
		}
		if try == quietTries {
			s.app.console.warn(err.Error() + "; the job is not affected, and this command keeps trying")
		}
		if err := pace.Sleep(ctx, 100*time.Millisecond<<min(try, 4)); err != nil {
			return err
		}
		// Only a background server is started again from here. One that was started by
		// hand has settings of its own, and is left to whoever started it.
		if errors.Is(s.find(), server.ErrNotRunning) && s.info.Background {
			if err := s.startLocal(ctx); err != nil {
				return err
			}
		}
	}
}
