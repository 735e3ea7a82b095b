package client

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
)

// sendTo makes a request of one server. A server that wants HTTPS could refuse a token only
// after it had crossed the network. So another machine that is named by an http URL is first
// called without it, and if it refuses that for any reason but the token, that is the answer.
func (c *Client) sendTo(ctx context.Context, server int, request *http.Request) (*http.Response, error) {
	if c.config.Token == "" || !crossesNetworkInClear(request.URL) || c.takesPlain[server].Load() {
		return c.http.Do(request)
	}
	probe, err := http.NewRequestWithContext(ctx, http.MethodGet, c.config.URLs[server]+"/v1", nil)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(probe)
	if err != nil {
		return nil, err
	}
	aboutToken := []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}
	if response.StatusCode >= http.StatusMultipleChoices && !slices.Contains(aboutToken, response.StatusCode) {
		return response, nil
	}
	_ = response.Body.Close() // Only its status matters.
	c.takesPlain[server].Store(true)
	return c.http.Do(request)
}

func crossesNetworkInClear(address *url.URL) bool {
	return address.Scheme == "http" && address.Hostname() != "localhost" && !net.ParseIP(address.Hostname()).IsLoopback()
}
