package web

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func get(target string, header ...string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	Handler("https://heddle.example:9086/").ServeHTTP(response, request)
	return response
}

var reference = regexp.MustCompile(`(?:href|src)="(web/[^"]+)"|from "(\.[^"]+)";`)

func TestThePageLeadsToEveryFileAndNoOther(t *testing.T) {
	reached := map[string]bool{AssetsPath + "index.html": true}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		response := get(queue[0])
		if header := response.Header(); response.Code != http.StatusOK || header.Get("Content-Type") == "" || header.Get("Content-Security-Policy") != policy {
			t.Fatalf("%s: got %d with %v", queue[0], response.Code, header)
		}
		for _, match := range reference.FindAllStringSubmatch(response.Body.String(), -1) {
			if target := path.Join(path.Dir(queue[0]), match[1]+match[2]); !reached[target] {
				reached[target] = true
				queue = append(queue, target)
			}
		}
	}
	err := fs.WalkDir(page, "page", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !reached[AssetsPath+strings.TrimPrefix(name, "page/")] {
			t.Errorf("nothing refers to %s", name)
		}
		return err
	})
	must.Succeed(t, err)
}

func TestOtherPathsAreNotFound(t *testing.T) {
	for _, target := range []string{"/index.html", "/web/", "/web/js", "/web/missing.js", "/web/../web.go", "/web//logo.svg"} {
		must.Equal(t, target, get(target).Code, http.StatusNotFound)
	}
}

func TestUnchangedFilesAreNotSentAgain(t *testing.T) {
	tag := get("/web/js/main.js").Header().Get("ETag")
	same, other := get("/web/js/main.js", "If-None-Match", tag), get("/web/js/dom.js", "If-None-Match", tag)
	must.Equal(t, "the status of the same file", same.Code, http.StatusNotModified)
	must.Equal(t, "the status of another", other.Code, http.StatusOK)
}

func TestTrackingURLForwardsOnlyToAName(t *testing.T) {
	must.Contain(t, get("/?framework=ada~train.1").Body.String(), `url=https://heddle.example:9086/#/jobs/ada~train.1"`)
	must.Equal(t, "the page for a bad name", get("/?framework=%22%3E%3Cb%3E").Body.String(), get("/").Body.String())
}
