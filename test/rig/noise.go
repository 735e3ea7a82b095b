package rig

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// WriteNoise has Hadoop's own client write a file of random bytes, and returns them. In an
// erasure-coded folder the file is striped, in groups of two cells for each DataNode.
func (c *Cluster) WriteNoise(t testing.TB, name string, size int) []byte {
	t.Helper()
	content := make([]byte, size)
	rand.Read(content)
	host, _, _ := strings.Cut(c.nameNode, ":")
	url := "http://" + host + ":9870/webhdfs/v1" + name + "?op=CREATE&blocksize=2097152&user.name=" + Superuser
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, url, bytes.NewReader(content))
	if err != nil {
		t.Fatal(err)
	}
	// The NameNode redirects the call to a DataNode, and does not read the content.
	request.Header.Set("Expect", "100-continue")
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: time.Minute}}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		reply, _ := io.ReadAll(response.Body)
		t.Fatalf("write %s: %s: %s", name, response.Status, reply)
	}
	return content
}
