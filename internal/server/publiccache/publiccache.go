// Package publiccache lets NodeManagers keep a server's binaries in YARN's public cache,
// which all of a node's jobs and users share.
//
// A node puts a file there only if its file system shows it, and every folder above it, to
// be open to all. Hadoop's client for http:// URLs never does. So the binaries are also
// offered through the two calls of WebHDFS that a node makes to fetch a file.
package publiccache

import (
	"cmp"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/heddle/heddle/internal/protocol"
)

// URL is where nodes fetch a binary from a server. It is empty unless the server is
// reached by plain HTTP at the root of its address, which is all that WebHDFS can say. It is also
// empty under Kerberos, where nodes demand a token of WebHDFS, and often refuse plain HTTP.
func URL(hadoop protocol.Hadoop, server, sha256 string) string {
	u, err := url.Parse(server)
	if err != nil || hadoop.Secured() || u.Scheme != "http" || strings.Trim(u.Path, "/") != "" {
		return ""
	}
	return "webhdfs://" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80")) + "/" + sha256
}

// Handler serves to anybody what open returns for a hash. It passes other paths to next.
func Handler(open func(sha256 string) (*os.File, error), next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, ours := strings.CutPrefix(r.URL.Path, protocol.WebHDFSPath+"/")
		switch {
		case !ours:
			next.ServeHTTP(w, r)
		case name == "":
			reply(w, http.StatusOK, "FileStatus", status("DIRECTORY", 0))
		default:
			serveFile(w, r, open, name)
		}
	})
}

func serveFile(w http.ResponseWriter, r *http.Request, open func(string) (*os.File, error), name string) {
	file, err := open(name)
	if err != nil {
		refuse(w, http.StatusNotFound, "FileNotFoundException", "this server has no such binary")
		return
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	query := r.URL.Query()
	offset, offsetErr := strconv.ParseInt(query.Get("offset"), 10, 64)
	switch op := query.Get("op"); {
	case err != nil:
		refuse(w, http.StatusInternalServerError, "IOException", "the binary cannot be read")
	case op == "GETFILESTATUS":
		reply(w, http.StatusOK, "FileStatus", status("FILE", size))
	case op == "OPEN" && !query.Has("offset"):
		// The client takes this call to be a NameNode's. It would drop any content, and ask again.
		http.Redirect(w, r, "http://"+r.Host+r.URL.Path+"?op=OPEN&offset=0", http.StatusTemporaryRedirect)
	case op == "OPEN" && offsetErr == nil && 0 <= offset && offset <= size:
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.FormatInt(size-offset, 10))
		_, _ = io.Copy(w, io.NewSectionReader(file, offset, size-offset)) // The client notices a short reply.
	default:
		refuse(w, http.StatusBadRequest, "IOException", "op must be GETFILESTATUS, or OPEN with an offset within the file")
	}
}

// status has no time, since that is part of the key of a node's cache, and the name already fixes the content.
func status(kind string, size int64) map[string]any {
	return map[string]any{
		"type": kind, "length": size, "permission": "555", "owner": "heddle", "group": "heddle", "pathSuffix": "",
		"accessTime": 0, "modificationTime": 0, "blockSize": size, "replication": 1,
	}
}

func refuse(w http.ResponseWriter, code int, exception, message string) {
	reply(w, code, "RemoteException", map[string]string{"exception": exception, "javaClassName": "java.io." + exception, "message": message})
}

func reply(w http.ResponseWriter, code int, name string, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(map[string]any{name: value}) // The caller has gone.
}
