package remote_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/outputs/remote"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/test/support/bubble"
	"github.com/heddle/heddle/test/support/must"
)

func treeOf(t *testing.T, handlers ...http.HandlerFunc) outputs.Tree {
	var urls []string
	for _, handler := range handlers {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		urls = append(urls, server.URL)
	}
	tree := remote.NewTree(&http.Client{Transport: &http.Transport{}}, func() []string { return urls }, "Bearer x")
	t.Cleanup(func() { must.Succeed(t, tree.Close()) })
	return tree
}

func TestAFileThatWouldFillTheDiskIsRefusedWithTheReason(t *testing.T) {
	held := must.Get(blob.OpenFolder(t.TempDir()))(t).Outputs("job")
	tree := treeOf(t, func(w http.ResponseWriter, r *http.Request) { remote.Serve(w, r, path.Base(r.URL.Path), held) })
	err := tree.Create(t.Context(), outputs.Entry{Name: "huge", Mode: outputs.Regular, Size: 1 << 60}, rand.Reader)
	must.Contain(t, err.Error(), "is too full")
	must.Succeed(t, tree.Create(t.Context(), outputs.Entry{Name: "small", Mode: outputs.Regular, Size: 2 << 20}, rand.Reader))
}

func TestARefusalOfTheAPIIsNoMissingFile(t *testing.T) {
	_, err := treeOf(t, http.NotFound).Stat(t.Context(), "model.pt")
	must.Equal(t, "it counts as missing", err == nil || errors.Is(err, fs.ErrNotExist), false)
}

func TestARenameThatMayHaveHappenedIsNotRepeated(t *testing.T) {
	tree := treeOf(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, func(http.ResponseWriter, *http.Request) {})
	must.Equal(t, "the lost answer is reported", tree.Rename(t.Context(), "a", "b") != nil, true)
	must.Succeed(t, tree.Rename(t.Context(), "a", "b")) // The next call begins with the other server.
}

func TestAStalledTransferFails(t *testing.T) {
	for what, answer := range map[string]string{"before the answer": "", "within it": "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"} {
		bubble.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			defer far.Close()
			go func() {
				_, _ = far.Read(make([]byte, 4096))
				_, _ = io.WriteString(far, answer)
			}()
			dial := func(context.Context, string, string) (net.Conn, error) { return near, nil }
			tree := remote.NewTree(&http.Client{Transport: &http.Transport{DialContext: dial}}, func() []string { return []string{"http://server"} }, "")
			began := time.Now()
			file, err := tree.Open(t.Context(), "model.pt", 0)
			if err == nil {
				defer file.Close()
				_, err = io.ReadAll(file)
			}
			must.Contain(t, err.Error(), "nothing has moved")
			must.Equal(t, "the wait "+what, time.Since(began), time.Minute)
		})
	}
}
