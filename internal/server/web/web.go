// Package web serves the web page: ES modules and style sheets, embedded as they
// are written. The page holds no data and needs no secret. It calls the API from
// the browser, as any other client does.
//
// page/js/main.js describes how the scripts fit together.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
)

// AssetsPath is the prefix of the page's scripts, styles and images.
const AssetsPath = "/web/"

//go:embed page
var page embed.FS

// policy lets the page load and call nothing but its own server. With no Trusted
// Types policy allowed, the browser also refuses to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes does not come from package mime, which believes the host's
// tables. A browser refuses a module of the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

type handler struct{ advertiseURL string }

// Handler answers for "/" and for everything under [AssetsPath]. advertiseURL is
// the server's address as the cluster knows it.
func Handler(advertiseURL string) http.Handler {
	return handler{strings.TrimSuffix(advertiseURL, "/")}
}

func (h handler) ServeHTTP(writer http.ResponseWriter, request *http.Request) {
	name, content, err := h.find(request)
	if err != nil {
		http.NotFound(writer, request)
		return
	}
	header := writer.Header()
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	// The browser asks each time, so an upgrade never mixes old files with new.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	header.Set("Vary", "Accept")
	http.ServeContent(writer, request, name, time.Time{}, bytes.NewReader(content))
}

func (h handler) find(request *http.Request) (name string, content []byte, err error) {
	name, isAsset := strings.CutPrefix(request.URL.Path, AssetsPath)
	switch tracked := request.URL.Query().Get("framework"); {
	case isAsset:
	case request.URL.Path != "/":
		return "", nil, fs.ErrNotExist
	case framework.CheckName(tracked) == nil:
		return "forward.html", h.forwardTo(tracked), nil
	default:
		name = "index.html"
	}
	content, err = page.ReadFile("page/" + name)
	return name, content, err
}

// forwardTo answers YARN's tracking URL, /?framework=NAME. While an application
// runs, Hadoop's web proxy fetches that URL and shows the answer at its own
// address. It drops a fragment and follows a redirect itself, so only a page can
// send the browser on to this server.
func (h handler) forwardTo(name string) []byte {
	const text = `<!doctype html><meta charset="utf-8"><meta http-equiv="refresh" content="0; url=%[1]s">` +
		`<title>Heddle</title><a href="%[1]s">%[1]s</a>`
	return fmt.Appendf(nil, text, html.EscapeString(h.advertiseURL+"/#/jobs/"+name))
}
