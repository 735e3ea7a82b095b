package yarn

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

const (
	clusterPath = "/ws/v1/cluster"

	// callTimeout bounds one call to one server, over REST or IPC.
	callTimeout = 20 * time.Second
	dialTimeout = 3 * time.Second
	// A few quick retries hide a dropped connection. Outages are the caller's to
	// wait out, so that a wrong address is reported at once.
	quickRetries = 2
	retryWait    = 50 * time.Millisecond

	maxReplyBytes = 256 << 20
	maxErrorBytes = 1 << 20
	maxRedirects  = 3
)

// Config says where a cluster is and who calls it.
type Config struct {
	// URLs are the ResourceManagers' web addresses, such as http://rm1:8088.
	// The Client finds the active one.
	URLs []string
	// User is the caller on a cluster with simple authentication. The default is
	// HADOOP_USER_NAME, or else the user of this process.
	User string
	// Secret is sent as a bearer token. Only the embedded ResourceManager needs one.
	Secret string
	// Transport, if set, carries every request: the place for TLS settings and SPNEGO.
	Transport http.RoundTripper
	// Login, if set, proves the caller over IPC.
	Login Login
	// ConfDir holds Hadoop's settings. They stand in for the RM's own, if it does not show them.
	ConfDir string
}

// Client calls the REST APIs of the ResourceManager and the NodeManagers. It is
// safe for concurrent use.
type Client struct {
	urls    []string
	user    string
	secret  string
	login   Login
	confDir string
	// rm does not follow redirects, so that the Client learns which RM is active.
	rm, node *retryablehttp.Client
	active   *atomic.Pointer[string]
	// nodeScheme is empty until LearnNodeScheme has set it.
	nodeScheme string
	rounding   *atomic.Pointer[datedRounding]
}

// NewClient checks the Config. It does not contact the cluster.
func NewClient(config Config) (*Client, error) {
	if len(config.URLs) == 0 {
		return nil, errors.New("no ResourceManager is named: give a web address such as http://rm:8088")
	}
	c := &Client{user: cmp.Or(config.User, processUser()), secret: config.Secret, login: config.Login, confDir: config.ConfDir}
	c.active = new(atomic.Pointer[string])
	c.rounding = new(atomic.Pointer[datedRounding])
	for _, text := range config.URLs {
		base, err := baseURL(text)
		if err != nil {
			return nil, err
		}
		c.urls = append(c.urls, base)
	}
	c.active.Store(&c.urls[0])
	if config.Transport == nil {
		config.Transport = newTransport()
	}
	c.rm = newHTTPClient(config.Transport)
	c.node = newHTTPClient(config.Transport)
	c.rm.HTTPClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// As returns a Client that calls as another user and shares c's connections.
// An empty name keeps c's user.
func (c *Client) As(user string) *Client {
	other := *c
	other.user = cmp.Or(user, c.user)
	return &other
}

// Close drops idle connections. The Client stays usable.
func (c *Client) Close() error {
	c.rm.HTTPClient.CloseIdleConnections()
	return nil
}

func processUser() string {
	if name := os.Getenv("HADOOP_USER_NAME"); name != "" {
		return name
	}
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return os.Getenv("USER")
}

// baseURL also takes a bare host:port, and an address copied from the RM's pages.
func baseURL(text string) (string, error) {
	full := strings.TrimSpace(text)
	if !strings.Contains(full, "://") {
		full = "http://" + full
	}
	u, err := url.Parse(full)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("ResourceManager address %q is not like http://rm:8088 or https://rm:8090", text)
	}
	path := strings.TrimRight(u.EscapedPath(), "/")
	path = strings.TrimSuffix(strings.TrimSuffix(path, clusterPath), "/cluster")
	return u.Scheme + "://" + u.Host + path, nil
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 16,
		// Jetty closes a connection after a minute.
		IdleConnTimeout: 30 * time.Second,
	}
}

func newHTTPClient(transport http.RoundTripper) *retryablehttp.Client {
	return &retryablehttp.Client{
		HTTPClient:   &http.Client{Transport: transport, Timeout: callTimeout},
		RetryMax:     quickRetries,
		RetryWaitMin: retryWait,
		CheckRetry:   worthRetrying,
		Backoff:      func(wait, _ time.Duration, attempt int, _ *http.Response) time.Duration { return wait << attempt },
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
}

// worthRetrying is retryablehttp's policy, less timeouts and refusals. Every call here
// is safe to repeat, whatever its method.
func worthRetrying(ctx context.Context, response *http.Response, err error) (bool, error) {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return false, nil
	}
	// An error in JSON is the server's considered answer, not a gateway's.
	if response != nil && strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		return false, nil
	}
	retry, _ := retryablehttp.DefaultRetryPolicy(ctx, response, err)
	return retry, ctx.Err()
}

// call is one REST request. Its path is already escaped.
type call struct {
	method string
	path   string
	query  url.Values
	// body is sent, and reply is filled, as JSON. Either may be nil.
	body, reply any
	// orXML lets the server answer in XML instead.
	orXML bool

	// These mark the calls that a recovering RM gets wrong. With aboutState, "not found" is
	// doubted. Empty, unless nil, reports whether the reply lists nothing. Changes are withheld.
	aboutState, changes bool
	empty               func() bool
}

// get reads a route of the RM's cluster API.
func (c *Client) get(ctx context.Context, path string, query url.Values, reply any) error {
	return c.callRM(ctx, call{method: http.MethodGet, path: clusterPath + path, query: query, reply: reply, aboutState: true})
}

// getList is get for a reply that holds the given list.
func getList[T any](ctx context.Context, c *Client, path string, query url.Values, reply any, list *boxed[T]) error {
	empty := func() bool { return len(*list) == 0 }
	return c.callRM(ctx, call{method: http.MethodGet, path: clusterPath + path, query: query, reply: reply, aboutState: true, empty: empty})
}

// change writes to a route of the RM's cluster API.
func (c *Client) change(ctx context.Context, method, path string, body, reply any) error {
	return c.callRM(ctx, call{method: method, path: clusterPath + path, body: body, reply: reply, aboutState: true, changes: true})
}

// noAnswer is a server that could not be reached or is not the active RM.
type noAnswer struct {
	server string
	cause  error
	// redirect is the RM that a standby believes to be active.
	redirect string
}

func (e *noAnswer) Error() string { return e.server + ": " + e.cause.Error() }
func (e *noAnswer) Unwrap() error { return e.cause }

// callRM tries the RM that answered last, then the others and wherever a standby points.
func (c *Client) callRM(ctx context.Context, request call) error {
	queue := append([]string{*c.active.Load()}, c.urls...)
	var tried, reasons []string
	for len(queue) > 0 && len(tried) < len(c.urls)+maxRedirects {
		base := queue[0]
		queue = queue[1:]
		if slices.Contains(tried, base) {
			continue
		}
		tried = append(tried, base)
		err := c.askActive(ctx, base, request)
		silent, ok := errors.AsType[*noAnswer](err)
		if !ok {
			c.active.Store(&base)
			return err
		}
		if ctx.Err() != nil {
			return fmt.Errorf("the ResourceManager is %w: %s: %w", ErrUnreachable, base, ctx.Err())
		}
		reasons = append(reasons, silent.Error())
		if silent.redirect != "" {
			queue = append([]string{silent.redirect}, queue...)
		}
	}
	return fmt.Errorf("the ResourceManager is %w: %s", ErrUnreachable, strings.Join(reasons, "; "))
}

// exchangeWithRM sends the secret only to the configured RMs, not to an address that a
// redirect named.
func (c *Client) exchangeWithRM(ctx context.Context, base string, request call) error {
	return c.exchange(ctx, c.rm, base, slices.Contains(c.urls, base), request)
}

// exchange makes a JSON call to one server.
func (c *Client) exchange(ctx context.Context, via *retryablehttp.Client, base string, trusted bool, request call) error {
	accept := "application/json"
	if request.orXML {
		accept += ", application/xml;q=0.5"
	}
	body, err := c.open(ctx, via, base, trusted, accept, request)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxReplyBytes+1))
	if err != nil {
		return &noAnswer{server: base, cause: err}
	}
	if len(data) > maxReplyBytes {
		return fmt.Errorf("the reply of %s is larger than %d bytes", base, maxReplyBytes)
	}
	data = bytes.TrimSpace(data)
	if len(data) == 0 && request.reply == nil {
		return nil
	}
	if request.orXML && bytes.HasPrefix(data, []byte("<?xml")) {
		return wrap(xml.Unmarshal(data, request.reply), "read the reply of %s", base)
	}
	// A standby that knows of no active RM may say so in plain text with status 200.
	if !json.Valid(data) {
		return &noAnswer{server: base, cause: fmt.Errorf("not an active YARN server: it answered %.80q", data)}
	}
	if request.reply == nil {
		return nil
	}
	return wrap(json.Unmarshal(data, request.reply), "read the reply of %s", base)
}

// open returns the body of a successful response.
func (c *Client) open(ctx context.Context, via *retryablehttp.Client, base string, trusted bool, accept string, request call) (io.ReadCloser, error) {
	httpRequest, err := c.newRequest(ctx, base, request)
	if err != nil {
		return nil, err
	}
	httpRequest.Header.Set("Accept", accept)
	if trusted && c.secret != "" {
		httpRequest.Header.Set("Authorization", "Bearer "+c.secret)
	}
	response, err := via.Do(httpRequest)
	if err == nil && response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	if response != nil {
		defer response.Body.Close()
	}
	if err != nil {
		if urlErr, ok := errors.AsType[*url.Error](err); ok {
			err = urlErr.Err
		}
		return nil, &noAnswer{server: base, cause: err}
	}
	return nil, failure(base, response)
}

func (c *Client) newRequest(ctx context.Context, base string, request call) (*retryablehttp.Request, error) {
	query := url.Values{}
	maps.Copy(query, request.query)
	if c.user != "" {
		query.Set("user.name", c.user)
	}
	target := base + request.path + "?" + query.Encode()
	if request.body == nil {
		return retryablehttp.NewRequestWithContext(ctx, request.method, target, nil)
	}
	body, err := json.Marshal(request.body)
	if err != nil {
		return nil, err
	}
	httpRequest, err := retryablehttp.NewRequestWithContext(ctx, request.method, target, body)
	if err == nil {
		httpRequest.Header.Set("Content-Type", "application/json")
	}
	return httpRequest, err
}

// failure classes a reply that is not a success. A standby's redirect and a gateway's
// error are no answer; all else is the server's refusal.
func failure(base string, response *http.Response) error {
	if response.StatusCode/100 == 3 {
		standby := &noAnswer{server: base, cause: errors.New("a standby")}
		if location, err := response.Location(); err == nil {
			standby.redirect = location.Scheme + "://" + location.Host
		}
		return standby
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	refusal := newRefusal(base, response.StatusCode, body)
	gateway := response.StatusCode >= http.StatusBadGateway && response.StatusCode <= http.StatusGatewayTimeout
	if gateway && refusal.Exception == "" {
		return &noAnswer{server: base, cause: errors.New(response.Status)}
	}
	return refusal
}
