package executor

import (
	"cmp"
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
	files         *hdfs.FS
	address, path string
}

// newHDFSOrigin takes a location that names no NameNode to be on the default file system.
func newHDFSOrigin(source framework.Source, spec *protocol.Spec) (origin, error) {
	o := hdfsOrigin{address: cmp.Or(source.Host, spec.HDFS), path: source.Path}
	if o.address == "" {
		return nil, badSpec(errors.New("the server has no default HDFS, so name the NameNode, as in hdfs://namenode:8020/path"))
	}
	if !path.IsAbs(o.path) {
		o.path = path.Join("/user", spec.User, o.path) // As Hadoop does.
	}
	var err error
	o.files, err = hdfs.New(hdfs.Config{Address: o.address, User: spec.User})
	return o, err
}

func (o hdfsOrigin) identity() string { return "hdfs " + o.address + o.path }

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
