package server

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/heddle/heddle/internal/hadoop/aggregated"
	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/yarn"
)

// aggregationMemory is how soon the server follows a change of Hadoop's settings.
const aggregationMemory = 5 * time.Minute

// aggregation finds where Hadoop's nodes put the logs of ended applications.
type aggregation struct {
	server *server
	known  atomic.Pointer[datedAggregation]
}

type datedAggregation struct {
	aggregated.Settings
	read time.Time
}

func (a *aggregation) reader(ctx context.Context, user, node string) (*aggregated.Reader, error) {
	settings, err := a.settings(ctx, node)
	if err != nil {
		return nil, err
	}
	if !settings.Enabled {
		return nil, fs.ErrNotExist
	}
	if err := settings.Check(); err != nil {
		return nil, err
	}
	reader := &aggregated.Reader{Dir: path.Join(settings.Root.Path, user), Files: localFiles{}}
	if settings.Root.Scheme == "file" {
		return reader, nil
	}
	files, err := a.server.openFileSystem(settings.Root.Scheme + "://" + settings.Root.Host)
	if err != nil {
		return nil, err
	}
	reader.Files = hdfsFiles{files.As(user), files.As(user).Tree("/")}
	return reader, nil
}

// settings asks a node, since those are the settings that count. If it does not answer they are the
// ResourceManager's, and if admins have closed that page too, this machine's.
func (a *aggregation) settings(ctx context.Context, node string) (aggregated.Settings, error) {
	if known := a.known.Load(); known != nil && time.Since(known.read) < aggregationMemory {
		return known.Settings, nil
	}
	cluster := a.server.cluster.yarn
	settings, err := readAggregation(func(key string) (string, error) { return cluster.NodeConf(ctx, node, key) })
	if err != nil {
		settings, err = readAggregation(func(key string) (string, error) { return cluster.Conf(ctx, key) })
	}
	if errors.Is(err, yarn.ErrUnreachable) {
		return settings, err
	}
	if err != nil {
		site, loadErr := conf.Load(a.server.config.HadoopConfDir)
		if loadErr != nil {
			return aggregated.Settings{}, nil //nolint:nilerr // with no settings to read, Hadoop's defaults apply
		}
		settings = aggregated.ReadSettings(site.Get)
	}
	a.known.Store(&datedAggregation{settings, time.Now()})
	return settings, nil
}

// readAggregation asks no more after a failure.
func readAggregation(ask func(key string) (string, error)) (settings aggregated.Settings, err error) {
	settings = aggregated.ReadSettings(func(key string) (value string) {
		if err == nil {
			value, err = ask(key)
		}
		if errors.Is(err, yarn.ErrNotFound) {
			err = nil
		}
		return value
	})
	return settings, err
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
