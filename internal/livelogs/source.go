package livelogs

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/protocol"
)

// The routes of a Source. Calls are sealed with a key that is derived from the container's
// secret, so that none can pass for a message between that container and its AM.
const (
	listPath = "/v1/logs/list"
	readPath = "/v1/logs/read"
)

const (
	// chunkBytes is the most that one read returns, since both ends hold it in memory.
	chunkBytes = 64 << 10
	// idleTimeout is how long the server's end keeps a connection. The Source's keeps it longer.
	idleTimeout = 30 * time.Second
	// Anybody can connect, and what is held for a caller counts against the container's memory.
	// maxRequestBytes bounds a request's headers, and its body. Further connections wait.
	maxRequestBytes = 4 << 10
	maxConnections  = 32
)

type readRequest struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
	Length int64  `json:"length"`
}

// DirWith picks, of the log folders that YARN gives a container on several disks, the one to
// which the launch command has redirected a file.
func DirWith(file string) string {
	dirs := strings.Split(os.Getenv("LOG_DIRS"), ",")
	for _, dir := range dirs {
		if _, err := os.Stat(dir + "/" + file); err == nil {
			return dir
		}
	}
	return dirs[0]
}

// Source answers reads of a container's log folder.
type Source struct {
	server  *http.Server
	address *net.TCPAddr
}

// Listen serves the folder on a free port of an address, to those who have the container's secret.
func Listen(ip string, dir tasklog.Dir, secret []byte) (*Source, error) {
	if net.ParseIP(ip) == nil {
		return nil, fmt.Errorf("%q is not an IP address", ip)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST "+listPath, protocol.Serve(secret, func(ctx context.Context, _ string, _ struct{}) ([]tasklog.File, error) {
		return listStreams(ctx, dir)
	}))
	mux.Handle("POST "+readPath, protocol.Serve(secret, func(ctx context.Context, _ string, want readRequest) (protocol.Verbatim, error) {
		return tasklog.ReadRange(ctx, dir, want.Name, want.Offset, min(max(want.Length, 0), chunkBytes))
	}))
	server := &http.Server{
		Handler: http.MaxBytesHandler(mux, maxRequestBytes), MaxHeaderBytes: maxRequestBytes,
		ReadTimeout: idleTimeout, WriteTimeout: idleTimeout, IdleTimeout: 2 * idleTimeout,
	}
	go server.Serve(netutil.LimitListener(listener, maxConnections)) //nolint:errcheck // It returns only when closed.
	return &Source{server: server, address: listener.Addr().(*net.TCPAddr)}, nil
}

// Port is where it listens. It is 0 for a nil Source.
func (s *Source) Port() int {
	if s == nil {
		return 0
	}
	return s.address.Port
}

// Address is its host:port, and empty for a nil Source.
func (s *Source) Address() string {
	if s == nil {
		return ""
	}
	return s.address.String()
}

// Close ends the reads.
func (s *Source) Close() error { return s.server.Close() }

// listStreams leaves out the other files that YARN and users put in the folder.
func listStreams(ctx context.Context, dir tasklog.Dir) ([]tasklog.File, error) {
	files, err := dir.List(ctx)
	return slices.DeleteFunc(files, func(file tasklog.File) bool {
		_, isStream := tasklog.ParseName(file.Name)
		return !isStream
	}), err
}
