package executor

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
)

// webOrigin is a file at an http or https URL.
type webOrigin struct {
	client  *http.Client
	request *http.Request
}

func newWebOrigin(source framework.Source) (origin, error) {
	location, _, _ := strings.Cut(source.Location, "#")
	request, err := http.NewRequest(http.MethodGet, location, nil)
	if err != nil {
		return nil, badSpec(withoutURL(err))
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, DisableKeepAlives: true}
	return webOrigin{client: &http.Client{Transport: transport}, request: request}, nil
}

func (o webOrigin) identity() string { return o.request.URL.String() }

func (o webOrigin) kind(context.Context) (originKind, error) { return fileKind, nil }

func (o webOrigin) fetch(ctx context.Context, to string) error {
	return retryFor(ctx, urlRetryTime, func() error {
		_, err := download(ctx, o.client, o.request, to)
		return err
	})
}

// version is empty, with no error, if the server gives no validator: the download may still
// work.
//
// Last-Modified counts whole seconds, as do many servers' ETags. A file written in this very
// second could change again unnoticed, so it is probed again a second later.
func (o webOrigin) version(ctx context.Context) (string, error) {
	header, place := o.probe(ctx)
	if isOfThisSecond(header) {
		pause(ctx, time.Second, nil)
		header, place = o.probe(ctx)
	}
	tag, modified := header.Get("ETag"), header.Get("Last-Modified")
	if tag == "" && modified == "" || isOfThisSecond(header) || strings.Contains(header.Get("Cache-Control"), "no-store") {
		return "", nil
	}
	return fmt.Sprintf("%q", []string{place, tag, modified, header.Get("Content-Length"), header.Get("Content-Range")}), nil
}

// probe returns the file's headers, or nil, and the place to which redirects led.
func (o webOrigin) probe(ctx context.Context) (header http.Header, place string) {
	ctx, cancel := context.WithTimeout(ctx, urlRetryTime)
	defer cancel()
	request := o.request.Clone(ctx)
	request.Method = http.MethodHead
	response, err := o.client.Do(request)
	if err == nil && response.StatusCode == http.StatusForbidden {
		// A signed URL is signed for one method.
		response.Body.Close()
		request = o.request.Clone(ctx)
		request.Header.Set("Range", "bytes=0-0")
		response, err = o.client.Do(request)
	}
	if err != nil {
		return nil, ""
	}
	response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		return nil, ""
	}
	return response.Header, response.Request.URL.Path
}

func isOfThisSecond(header http.Header) bool {
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	if err != nil {
		return false
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now().Truncate(time.Second)
	}
	return now.Equal(modified)
}
