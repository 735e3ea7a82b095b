package api

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// checkOrigin refuses requests that a page of another site makes through its
// visitor's browser. Following a link to the web page is not one of them.
func (a *API) checkOrigin(request *http.Request) error {
	origin := request.Header.Get("Origin")
	if parsed, err := url.Parse(origin); origin != "" && (err != nil || !strings.EqualFold(parsed.Host, request.Host)) {
		return forbidden.errorf("pages of %.200q may not call this API", origin)
	}
	site := request.Header.Get("Sec-Fetch-Site")
	followsLink := wantsPage(request) && request.Header.Get("Sec-Fetch-Dest") == "document"
	if site != "" && site != "same-origin" && site != "none" && !followsLink {
		return forbidden.errorf("pages of another origin may not call this API")
	}
	// In DNS rebinding, another site points its own name at this server, so its pages pass
	// the checks above. A token still keeps them out; a server without one must check the
	// name.
	if guard := a.config.HostGuard; guard != nil && (origin != "" || guard.Always) && !guard.knows(request.Host) {
		return forbidden.errorf("this server is not known as %.200q; use its address, or give that name in --advertise-url", request.Host)
	}
	return nil
}

// HostGuard lists the names of a server that asks for no token.
type HostGuard struct {
	// Names are allowed beside localhost and every IP address.
	Names []string
	// Always checks all requests, and not only those that name their origin.
	// That suits a server on loopback, which has no aliases.
	Always bool
}

func (g *HostGuard) knows(hostPort string) bool {
	host := strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), ".")
	_, err := netip.ParseAddr(host)
	return err == nil || host == "" || strings.EqualFold(host, "localhost") ||
		slices.ContainsFunc(g.Names, func(name string) bool { return strings.EqualFold(name, host) })
}

func isRead(request *http.Request) bool {
	return request.Method == http.MethodGet || request.Method == http.MethodHead
}

func wantsPage(request *http.Request) bool {
	return isRead(request) && request.URL.Path == "/" && strings.Contains(request.Header.Get("Accept"), "text/html")
}

func wantsAsset(request *http.Request) bool {
	return isRead(request) && strings.HasPrefix(request.URL.Path, "/web/")
}
