package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/hadoop/aggregated"
	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/livelogs"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/keptlogs"
	"github.com/heddle/heddle/yarn"
)

func (s *server) keptLogs() *keptlogs.Config {
	config := &keptlogs.Config{
		Dir: s.blobs.LogsDir(), StreamBytes: s.config.Service.KeptLogBytes, CheckRoom: s.blobs.CheckRoom, Space: s.blobs.Space, YARN: s.cluster.yarn,
	}
	if s.cluster.embedded != nil {
		config.LocalDir = s.cluster.embedded.logDir
		config.Erase = s.cluster.embedded.erase
	} else {
		config.Live = s.liveLogs()
		config.Aggregated = (&aggregation{server: s}).reader
	}
	return config
}

func (s *server) liveLogs() func(address string, container yarn.ContainerID) tasklog.Folder {
	client := livelogs.NewClient()
	s.onClose(client.Close)
	return func(address string, container yarn.ContainerID) tasklog.Folder {
		application, id := container.Attempt.Application.String(), container.String()
		return client.Folder(address, id, protocol.TaskSecret(protocol.AppSecret(s.service.ApplicationKey(application), application), id))
	}
}

// logDir is that of a container, or of an application's AM.
func (e *embeddedCluster) logDir(id string) string {
	if _, err := yarn.ParseApplicationID(id); err == nil {
		return string(e.logs.folder(id))
	}
	return e.LogDir(id)
}

// erasePatience bounds the wait for a deleted job's last processes.
const erasePatience = time.Minute

func (e *embeddedCluster) erase(ctx context.Context, applicationIDs map[string]bool) error {
	ctx, cancel := context.WithTimeout(ctx, erasePatience)
	defer cancel()
	err := e.Erase(ctx, applicationIDs)
	for id := range applicationIDs {
		err = errors.Join(err, os.RemoveAll(string(e.logs.folder(id))))
	}
	return err
}

func (e *embeddedCluster) logsKept(id string) bool {
	service := e.service.Load()
	return service != nil && service.LogsCopied() && !service.Logs().Owes(id)
}

func (e *embeddedCluster) sweepMasterLogs(ctx context.Context) {
	sweeper := e.logs.sweeper(e.logsKept)
	for pace.Sleep(ctx, masterLogSweepPeriod) == nil {
		if err := sweeper.Sweep(ctx); err != nil {
			e.server.log.WithError(err).Warn("Cannot remove an old ApplicationMaster's log")
			pace.Pause(ctx, prunePeriod)
		}
	}
}

// aggregation finds where Hadoop's nodes put the logs of ended applications.
type aggregation struct {
	server *server
	// root is nil until Hadoop's settings have been read, and empty if it aggregates no logs.
	root atomic.Pointer[url.URL]
}

func (a *aggregation) reader(ctx context.Context, user string) (*aggregated.Reader, error) {
	root := a.root.Load()
	if root == nil {
		found, err := a.findRoot(ctx)
		if err != nil {
			return nil, err
		}
		root = found
		a.root.Store(root)
	}
	reader := &aggregated.Reader{Dir: path.Join(root.Path, user)}
	switch root.Scheme {
	case "":
		return nil, fs.ErrNotExist
	case "file":
		reader.Files = localFiles{}
		return reader, nil
	case "hdfs":
		config := hdfs.Config{Address: root.Host, ConfDir: a.server.config.HadoopConfDir}
		if a.server.proxy != nil {
			config.Login = a.server.proxy.Login
		}
		files, err := hdfs.New(config)
		if err != nil {
			return nil, err
		}
		reader.Files = hdfsFiles{files.As(user), files.As(user).Tree("/")}
		return reader, nil
	}
	return nil, fmt.Errorf("they are in %s, where Heddle can read them only through yarn.log.server.web-service.url", root)
}

func (a *aggregation) findRoot(ctx context.Context) (*url.URL, error) {
	var failure error
	setting := func(key, fallback string) string {
		value, err := a.setting(ctx, key)
		failure = errors.Join(failure, err)
		if value == "" {
			return fallback
		}
		return value
	}
	if !strings.EqualFold(setting("yarn.log-aggregation-enable", "false"), "true") {
		return &url.URL{}, failure
	}
	dir := setting("yarn.log-aggregation.TFile.remote-app-log-dir", setting("yarn.nodemanager.remote-app-log-dir", "/tmp/logs"))
	fileSystem, err := url.Parse(setting("fs.defaultFS", "file:///"))
	if err := errors.Join(failure, err); err != nil {
		return nil, err
	}
	root, err := fileSystem.Parse(dir)
	if err == nil && root.Host == "" && root.Scheme == fileSystem.Scheme {
		root.Host = fileSystem.Host
	}
	return root, err
}

// setting asks the ResourceManager, and reads the local settings if its admins have closed
// that page. It is empty for a key that is not set.
func (a *aggregation) setting(ctx context.Context, key string) (string, error) {
	value, err := a.server.cluster.yarn.Conf(ctx, key)
	if err == nil || errors.Is(err, yarn.ErrUnreachable) {
		return value, err
	}
	site, loadErr := conf.Load(a.server.config.HadoopConfDir)
	if loadErr != nil {
		return "", nil //nolint:nilerr // with no settings to read, Hadoop's defaults apply
	}
	return site.Get(key), nil
}

type hdfsFiles struct {
	*hdfs.FS
	tree outputs.Tree
}

func (f hdfsFiles) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	return f.tree.Open(ctx, strings.TrimPrefix(name, "/"), offset)
}

// localFiles serves a cluster whose nodes aggregate into a folder that this machine mounts too.
type localFiles struct{}

func (localFiles) List(_ context.Context, dir string) (files []fs.FileInfo, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	return files, err
}

func (localFiles) Open(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
