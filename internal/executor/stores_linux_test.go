package executor

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/executor/cache"
	"github.com/heddle/heddle/test/support/must"
)

func TestAllDisksOfANodeShareOneCacheForEachUser(t *testing.T) {
	top := t.TempDir()
	application := func(disk string) string { return filepath.Join(top, disk, "usercache/yarn/appcache/application_1") }
	on := func(disk, user string, disks ...string) stores {
		for i := range disks {
			disks[i] = application(disks[i])
		}
		t.Setenv("LOCAL_DIRS", strings.Join(disks, ","))
		return (&container{dir: application(disk) + "/container_1"}).findStores(user)
	}
	first := on("c", "alice", "c", "b")
	must.Equal(t, "the cache's place", filepath.Dir(first.cache.Dir), top+"/b/usercache/yarn/"+cacheName)
	must.Equal(t, "the copies' place", first.copies.Dir, application("c")+"/"+cache.CopiesDir)
	must.Equal(t, "the cache after a disk is added", on("a", "alice", "a", "b", "c").cache.Dir, first.cache.Dir)
	must.Equal(t, "two users share", on("c", "bob", "c", "b").cache.Dir == first.cache.Dir, false)

	must.Succeed(t, os.RemoveAll(filepath.Dir(first.cache.Dir)))
	write(t, filepath.Dir(first.cache.Dir), "in the way")
	must.Equal(t, "with no room in the user's folder", filepath.Dir(on("b", "alice", "b").cache.Dir), application("b")+"/"+cacheName)
}

func TestWhichWebFilesHaveAVersion(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		handle func(http.ResponseWriter, *http.Request)
		want   bool
	}{
		"no validator": {func(http.ResponseWriter, *http.Request) {}, false},
		"an ETag":      {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("ETag", `"1"`) }, true},
		"always new": {func(w http.ResponseWriter, _ *http.Request) {
			now := time.Now().UTC().Format(http.TimeFormat)
			w.Header().Set("Last-Modified", now)
			w.Header().Set("Date", now)
		}, false},
		"signed for GET": {func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			http.ServeContent(w, r, "", time.Unix(1000, 0), strings.NewReader("content"))
		}, true},
		"an error page": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("ETag", `"1"`)
			w.WriteHeader(http.StatusMethodNotAllowed)
		}, false},
	} {
		web := httptest.NewServer(http.HandlerFunc(test.handle))
		from := must.Get(newWebOrigin(framework.Source{Location: web.URL}))(t)
		version := must.Get(from.version(t.Context()))(t)
		must.Equal(t, name+" has a version", version != "", test.want)
		web.Close()
	}
}
