package api

import (
	"errors"
	"net/http"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/server/service"
)

// probePaths need no token, and tell nothing about users, jobs or addresses.
var probePaths = []string{"/healthz", "/readyz", "/metrics"}

// errRedirected ends a request that has been answered.
var errRedirected = errors.New("the browser has been sent to HTTPS")

// checkTLS decides what plain HTTP may do on a server that requires TLS. It may always fetch
// the binary, which is public and is checked by its hash.
func (a *API) checkTLS(c *call) error {
	request := c.request
	if !a.config.RequireTLS || request.TLS != nil {
		return nil
	}
	route, _ := findRoute(a.routes, request)
	switch {
	case route != nil && route.path == binaryPath:
		return nil
	case !a.config.OwnCertificate:
		return a.needsTLS(request)
	case wantsPage(request) && framework.CheckName(request.URL.Query().Get("framework")) == nil:
		return nil // YARN's proxy trusts no private authority, and this page only leads on to HTTPS.
	case wantsPage(request):
		http.Redirect(c.writer, request, "https://"+request.Host+"/", http.StatusTemporaryRedirect)
		return errRedirected
	case route != nil && slices.Contains(probePaths, route.path):
		return nil
	case route != nil && route.access == containers:
		return a.checkPlainContainer(c)
	}
	return a.needsTLS(request)
}

// checkPlainContainer admits the containers of an application that was started before the
// server had TLS. They know no authority, and would otherwise lose their job.
func (a *API) checkPlainContainer(c *call) error {
	if !a.identifyContainer(c) {
		return a.needsTLS(c.request)
	}
	snapshot, err := a.callersFramework(c)
	if err == nil && service.UsesTLS(snapshot.Record) {
		return a.needsTLS(c.request)
	}
	return err
}

func (a *API) needsTLS(request *http.Request) error {
	exposed := ""
	if bearerOf(request) != "" {
		exposed = " The token was not taken, but has been sent in clear; replace it if others can read that network."
	}
	return wrongRequest.errorf("this server speaks HTTPS: use https://%.300s or, if a proxy or a trusted network is in front, "+
		"give the server --allow-plain-http.%s", request.Host, exposed)
}
