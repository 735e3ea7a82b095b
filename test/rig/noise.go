package rig

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"
)

// WriteNoise has Hadoop's own client write a file of random bytes, and returns them. In an
// erasure-coded folder the file is striped, in groups of two cells for each DataNode.
func (c *Cluster) WriteNoise(t testing.TB, name string, size int) []byte {
	t.Helper()
	content := make([]byte, size)
	rand.Read(content)
	host, _, _ := strings.Cut(c.nameNode, ":")
	url := "http://" + host + ":9870/webhdfs/v1" + name + "?op=CREATE&blocksize=2097152&user.name=" + Superuser
	if err := call(t.Context(), http.MethodPut, url, string(content)); err != nil {
		t.Fatal(err)
	}
	return content
}
