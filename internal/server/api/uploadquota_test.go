package api_test

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

func TestAUserAtTheQuotaGetsGoingByDeletingAJob(t *testing.T) {
	const size = 8 << 10
	f := start(t, func(c *configs.Config) { c.Limits.UserUploadBytes = 2 * size })
	alice, bob := f.person(t, "alice"), f.person(t, "bob")
	content := func(letter string) string { return strings.Repeat(letter, size) }
	upload := func(caller servertest.Caller, letter string, status int) string {
		t.Helper()
		return caller.Do(t, put, "/v1/Uploads/"+hashOf(content(letter)), content(letter)).Require(t, status).Text
	}
	onDisk := func(letter string) bool {
		_, err := os.Stat(filepath.Join(f.DataDir, "blobs", hashOf(content(letter))))
		return err == nil
	}
	upload(alice, "a", 201)
	upload(alice, "b", 201)
	alice.Do(t, put, frameworks+"a", withUpload(content("a"))).Require(t, 202)
	must.Contain(t, upload(alice.With("UserName", "bob"), "c", 413), "alice has 16KiB of a quota of 16KiB", "delete jobs", "limits.user-uploads-mb")

	// That bob has the same content neither gets hers past the quota, nor keeps it counted.
	upload(bob, "c", 201)
	bob.Do(t, put, frameworks+"his", withUpload(content("c"))).Require(t, 202)
	upload(alice, "c", 413)
	alice.Do(t, remove, frameworks+"a", "").Require(t, 202)
	upload(alice, "c", 201)
	must.Equal(t, "whether the deleted job's upload, and the one that waits for a job, are kept", []bool{onDisk("a"), onDisk("b")}, []bool{false, true})

	alice.Do(t, remove, "/v1/Uploads", "").Require(t, 200)
	must.Equal(t, "whether her unused upload, and bob's, are kept", []bool{onDisk("b"), onDisk("c")}, []bool{false, true})
	alice.Do(t, get, "/v1/Uploads/"+hashOf(content("c")), "").Require(t, 404)
	bob.Do(t, remove, "/v1/Uploads", "").Require(t, 200)
	bob.Get(t, "/v1/Uploads/"+hashOf(content("c")))
	upload(alice, "d", 201)
	upload(alice, "e", 201)
}

func TestAnEndlessUploadIsCutOffWithTheReason(t *testing.T) {
	f := start(t, func(c *configs.Config) { c.Limits.UserUploadBytes = 1 << 20 })
	conn := must.Get(net.Dial("tcp", strings.TrimPrefix(f.URL(), "http://")))(t)
	defer conn.Close()
	must.Get(fmt.Fprintf(conn, "PUT /v1/Uploads/%s HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n", hashOf(""), f.Token))(t)
	cut := make(chan struct{})
	go func() {
		_, _ = io.Copy(httputil.NewChunkedWriter(conn), rand.Reader)
		close(cut)
	}()
	var said string
	for lines := bufio.NewScanner(conn); !strings.Contains(said, "quota") && lines.Scan(); {
		said += lines.Text()
	}
	must.Contain(t, said, " 413 ", "a quota of 1MiB")
	<-cut
}
