package am

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

const (
	// checkTimeout bounds how long a silent server or NameNode holds up a launch.
	checkTimeout = 2 * time.Second
	// The public copy is counted on for trustFor after it has answered, and left alone for
	// shunFor after it has not, or after a node has failed to fetch it.
	trustFor = 5 * time.Second
	shunFor  = 10 * time.Minute
)

// binarySource says how containers come by the binary. They take it from their node's public
// cache. But a container is lost if its node has to fill that cache and cannot, so while the
// public copy is in doubt they fetch from the AM.
type binarySource struct {
	command string
	// own is for a command that cannot fetch from the AM by itself.
	own    map[string]yarn.LocalFile
	public *protocol.PublicFile
	hash   string
	check  func(context.Context) error
	log    logrus.FieldLogger
	// trustedUntil belongs to the goroutine that calls files.
	trustedUntil time.Time

	mu           sync.Mutex
	shunnedUntil time.Time
}

func (a *attempt) newBinarySource() *binarySource {
	hash := a.Config.BinarySHA256
	b := &binarySource{hash: hash, public: a.Config.PublicBinary, log: a.Log}
	b.check = func(ctx context.Context) error { return checkPublicBinary(ctx, a.Config) }
	file := yarn.LocalFile{URL: (&url.URL{Scheme: "file", Path: a.Binary}).String(), Size: -1}
	if hash != "" {
		file.URL = a.masterURL + protocol.BinaryPath(hash)
		if info, err := os.Stat(a.Binary); err == nil {
			b.command = protocol.FetchingExecutorCommand(hash, info.Size(), a.masterURL)
		}
	}
	if b.command == "" {
		b.command = protocol.ExecutorCommand(hash)
		b.own = map[string]yarn.LocalFile{protocol.BinaryName: file}
	}
	return b
}

// files returns what the node is to fetch for the next containers. One goroutine calls it.
func (b *binarySource) files(ctx context.Context) map[string]yarn.LocalFile {
	if b.public == nil || b.shunned() {
		return b.own
	}
	if time.Now().After(b.trustedUntil) {
		limited, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		if err := b.check(limited); err != nil {
			b.shun(err)
			return b.own
		}
		b.trustedUntil = time.Now().Add(trustFor)
	}
	return map[string]yarn.LocalFile{protocol.BinaryName: {URL: b.public.URL, Size: b.public.Size, ModifiedMillis: b.public.ModifiedMillis, Public: true}}
}

func (b *binarySource) shunned() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Now().Before(b.shunnedUntil)
}

func (b *binarySource) shun(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !time.Now().Before(b.shunnedUntil) {
		b.log.WithError(cause).Warnf("Nodes will fetch the binary from this ApplicationMaster, and not from %s", b.public.URL)
	}
	b.shunnedUntil = time.Now().Add(shunFor)
}

// watch returns the cluster, made to notice the containers whose node could not fetch the public copy.
func (b *binarySource) watch(cluster yarn.Master) yarn.Master {
	if b.public == nil {
		return cluster
	}
	return watchedCluster{cluster, b}
}

type watchedCluster struct {
	yarn.Master
	binary *binarySource
}

func (c watchedCluster) Allocate(ctx context.Context, request yarn.AllocateRequest) (yarn.AllocateResponse, error) {
	const neverLaunched = -1000
	reply, err := c.Master.Allocate(ctx, request)
	for _, status := range reply.Completed {
		if status.ExitStatus == neverLaunched && strings.Contains(status.Diagnostics, c.binary.hash) {
			c.binary.shun(errors.New(status.Diagnostics))
		}
	}
	return reply, err
}

// checkPublicBinary asks for the file's status, as a node does first.
func checkPublicBinary(ctx context.Context, config protocol.MasterConfig) error {
	public := config.PublicBinary
	_, rest, _ := strings.Cut(public.URL, "://")
	host, name, _ := strings.Cut(rest, "/")
	if !public.IsOnHDFS() {
		return checkServer(ctx, "http://"+host+protocol.WebHDFSPath+"/"+name+"?op=GETFILESTATUS")
	}
	files, err := hdfs.New(hdfs.Config{Address: host, Settings: config.FileSystems, User: config.HDFSUser})
	if err != nil {
		return err
	}
	info, err := files.Stat(ctx, name)
	if err == nil && info.ModTime().UnixMilli() != public.ModifiedMillis {
		return errors.New("the file has been replaced")
	}
	return err
}

func checkServer(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answers %s", response.Status)
	}
	return nil
}
