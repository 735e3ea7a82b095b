package delegation

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/localnode"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

const directoryTimeout = 3 * time.Second

// Directory lists the URLs of the servers that now run.
type Directory interface {
	Servers(ctx context.Context) ([]string, error)
}

// Connect returns an AM's two ways to Hadoop, secured or not. Under Kerberos it
// keeps the AM's tokens fresh until the context ends, and the Master gives the
// HDFS tokens to each container that it starts.
func Connect(ctx context.Context, config protocol.MasterConfig, caller protocol.Caller, secret []byte, directory Directory, log logrus.FieldLogger) (*yarn.Client, yarn.Master, error) {
	tokens, err := credentials.FromEnvironment()
	if err != nil {
		return nil, nil, err
	}
	node := localnode.ReadSettings()
	master, err := yarn.NewIPCMaster(yarn.IPCConfig{Schedulers: config.Schedulers, Proxy: node.Proxy(config), Credentials: tokens, Log: log})
	if err != nil {
		return nil, nil, err
	}
	master = node.WithLargeShm(master)
	var transport http.RoundTripper = config.Hadoop.Transport()
	if config.Hadoop.Secured() {
		holder := &Holder{
			Caller: caller, Secret: secret, Log: log,
			Transport: &http.Transport{TLSClientConfig: config.Service.TLSConfig(), DisableKeepAlives: true},
			Servers: func() []string {
				ctx, cancel := context.WithTimeout(ctx, directoryTimeout)
				defer cancel()
				live, _ := directory.Servers(ctx) // Without the store, those of the submission will do.
				return slices.Concat(config.Service.Secure(live), config.Service.URLs)
			},
		}
		// The first call is waited for: a later attempt starts with the submission's
		// token, which may have ended long ago.
		go holder.runAfter(ctx, holder.refresh(ctx))
		master = securedMaster{master, config.Hadoop.Operator}
		transport = rmTransport{transport, holder, config.ResourceManagers}
	}
	client, err := yarn.NewClient(yarn.Config{URLs: config.ResourceManagers, Transport: transport})
	if err != nil {
		return nil, nil, errors.Join(err, master.Close())
	}
	return client, master, nil
}

type securedMaster struct {
	yarn.Master
	operator string
}

func (m securedMaster) StartContainer(ctx context.Context, container yarn.Container, launch yarn.LaunchContext) error {
	launch.Operator = m.operator
	if tokens := credentials.ContainerTokens(credentials.KindHDFS); len(tokens) > 0 {
		launch.TokenFile = tokenFile(tokens)
	}
	return m.Master.StartContainer(ctx, container, launch)
}

func tokenFile(tokens []credentials.Token) []byte {
	file := credentials.Credentials{Tokens: map[string]credentials.Token{}}
	for _, token := range tokens {
		file.Tokens[token.Service] = token
	}
	return file.Marshal()
}

// rmTransport shows the holder's token to the ResourceManagers and to no one else.
type rmTransport struct {
	base   http.RoundTripper
	holder *Holder
	urls   []string
}

func (t rmTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	known := slices.ContainsFunc(t.urls, func(text string) bool {
		u, err := url.Parse(text)
		return err == nil && u.Scheme == request.URL.Scheme && u.Host == request.URL.Host
	})
	token := t.holder.rmToken.Load()
	if !known || token == nil {
		// An AM sends no bodies, so there is none to close.
		return nil, errors.New("the AM has no delegation token for this server")
	}
	return withHeader{t.base, "X-Hadoop-Delegation-Token", *token}.RoundTrip(request)
}
