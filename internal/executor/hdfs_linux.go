package executor

import (
	"context"
	"errors"
	"io/fs"
	"path"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/executor/pyenv"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/protocol"
)

// hdfsOrigin is a file or folder that is read as the framework's user.
type hdfsOrigin struct {
	files *hdfs.FS
	path  string
}

// locateOnCluster finds a path or an hdfs:// or viewfs:// URL where Hadoop's client would.
// That is on the node's disk only if the settings say so.
func locateOnCluster(source framework.Source, spec *protocol.Spec, settings hdfs.Settings) (origin, error) {
	address := string(source.Kind) + "://" + source.Host
	if source.Kind == framework.DefaultSource || source.Kind == framework.HDFSSource && source.Host == "" && spec.HDFS != "" {
		address = spec.HDFS
	}
	files, err := hdfs.New(hdfs.Config{Address: address, Settings: settings, User: spec.User})
	if err != nil {
		return nil, classifySourceError(err)
	}
	name := source.Path
	if !path.IsAbs(name) {
		if hdfs.IsLocal(files.URL()) {
			return nil, badSpec(errors.New("a path that is read on the node must be absolute"))
		}
		name = path.Join(files.Home(), name)
	}
	if target, err := files.Resolve(name); err == nil && target.Scheme == "file" {
		return localOrigin(target.Path), nil
	}
	return hdfsOrigin{files: files, path: name}, nil
}

func (o hdfsOrigin) identity() string { return "hdfs " + o.files.URL() + o.path }

func (o hdfsOrigin) fetch(ctx context.Context, to string) error {
	return retryFor(ctx, urlRetryTime, func() error { return classifySourceError(o.files.Download(ctx, o.path, to, archive.Limits{})) })
}

func (o hdfsOrigin) version(ctx context.Context) (version string, err error) {
	err = retryFor(ctx, urlRetryTime, func() (err error) {
		version, err = o.files.Version(ctx, o.path)
		return classifySourceError(err)
	})
	return version, err
}

func (o hdfsOrigin) kind(ctx context.Context) (originKind, error) {
	info, err := o.stat(ctx, o.path)
	if err != nil || !info.IsDir() {
		return fileKind, err
	}
	for _, marker := range pyenv.Markers() {
		_, err := o.stat(ctx, path.Join(o.path, marker))
		if !errors.Is(err, fs.ErrNotExist) {
			return environmentKind, err
		}
	}
	return folderKind, nil
}

func (o hdfsOrigin) stat(ctx context.Context, name string) (info fs.FileInfo, err error) {
	err = retryFor(ctx, urlRetryTime, func() (err error) {
		info, err = o.files.Stat(ctx, name)
		return classifySourceError(err)
	})
	return info, err
}
