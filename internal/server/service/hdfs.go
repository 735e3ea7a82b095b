package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/singleflight"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/blob"
)

// binariesName is no framework's, since a name cannot hold "@".
const binariesName = "@binaries"

// Files is the cluster's shared file system.
type Files struct {
	fs      *hdfs.FS
	root    string
	blobs   *blob.Folder
	log     logrus.FieldLogger
	uploads singleflight.Group
	// refusesBinary says that nodes could not use the binary here, when that was last tried.
	refusesBinary atomic.Bool
	// ClusterSettings are the ResourceManager's, or nil if they are unknown.
	ClusterSettings hdfs.Settings
	// Open lets everybody read the frameworks' folders, as FrameworkLauncher did.
	Open bool
}

// NewHDFS returns the Files under root. Binaries are copied there from blobs.
func NewHDFS(fileSystem *hdfs.FS, root string, blobs *blob.Folder, log logrus.FieldLogger) *Files {
	return &Files{fs: fileSystem, root: path.Join("/", root), blobs: blobs, log: log}
}

// MakeFolder makes sure that a framework has its folder, and returns the path.
func (h *Files) MakeFolder(ctx context.Context, name, user string) (string, error) {
	dir := hdfs.FrameworkDir(h.root, name)
	store := path.Join(dir, userStoreName)
	handedOver := []string{store, dir}
	err := h.takeName(ctx, name, user)
	if err == nil {
		err = h.fs.MakeOwned(ctx, dir, h.folderMode())
	}
	if errors.Is(err, hdfs.ErrNotOwned) {
		// FrameworkLauncher may have left it, with a user store that the job counts on.
		h.log.WithField("framework", name).Warnf("Using the HDFS folder %s, which Heddle did not make and will never delete", dir)
		handedOver = handedOver[:1]
		if _, err := h.fs.Stat(ctx, store); err == nil {
			return dir, nil
		}
		err = nil
	}
	if err == nil {
		err = h.fs.MkdirAll(ctx, store, h.folderMode())
	}
	for i := 0; i < len(handedOver) && err == nil; i++ {
		err = h.handOver(ctx, handedOver[i], user)
	}
	if err != nil {
		return "", fmt.Errorf("make the HDFS folder %s: %w", dir, err)
	}
	return dir, nil
}

func (h *Files) folderMode() fs.FileMode {
	if h.Open {
		return 0o755
	}
	return 0o700
}

// handOver lets user write in a folder. Only HDFS's superuser can give it away.
func (h *Files) handOver(ctx context.Context, dir, user string) error {
	err := h.fs.Chown(ctx, dir, user)
	if errors.Is(err, fs.ErrPermission) {
		return h.fs.Share(ctx, dir, user, h.folderMode())
	}
	if err != nil {
		return err
	}
	return h.fs.Chmod(ctx, dir, h.folderMode())
}

// CloseFolders closes the frameworks' folders that were made while they were open to all.
// That also hides what the AMs of that time still write there.
func (h *Files) CloseFolders(ctx context.Context) error {
	folders, err := h.fs.List(ctx, h.root)
	if err != nil {
		return unlessMissing(err)
	}
	for _, folder := range folders {
		// Nodes share only binaries that all may read, and a staging folder may be about to become theirs.
		if folder.Name() == binariesName || hdfs.IsStaging(folder.Name()) {
			continue
		}
		// Under an access list the group's bits are its mask, so only the others' tell.
		if !folder.IsDir() || folder.Mode()&0o007 == 0 {
			continue
		}
		dir := path.Join(h.root, folder.Name())
		_, err := h.fs.Stat(ctx, path.Join(dir, hdfs.Marker))
		if err == nil {
			err = h.fs.Restrict(ctx, dir)
		}
		if unlessMissing(err) != nil && !errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("close %s: %w", dir, err)
		}
	}
	return nil
}

// RemoveFolder removes what MakeFolder made, unless the UserStore holds anything. A
// missing folder is no error. The user is empty if it is not known.
func (h *Files) RemoveFolder(ctx context.Context, name, user string) error {
	dir := hdfs.FrameworkDir(h.root, name)
	err := h.release(ctx, dir, cmp.Or(user, "@unknown"))
	if errors.Is(err, hdfs.ErrNotOwned) || errors.Is(err, fs.ErrPermission) {
		// Trying again would not help, and would keep the name from being used.
		h.log.WithField("framework", name).WithError(err).Warnf("Leaving the HDFS folder %s", dir)
		return nil
	}
	if err != nil {
		return fmt.Errorf("remove the HDFS folder %s: %w", dir, err)
	}
	return nil
}

// PutBinary makes sure that a blob is there for nodes' public caches. It never rewrites a
// file: a node refuses one whose time is not the one that was submitted.
func (h *Files) PutBinary(ctx context.Context, hash string) (protocol.PublicFile, error) {
	name := path.Join(h.root, binariesName, hash)
	found, err, _ := h.uploads.Do(hash, func() (any, error) {
		if info, err := h.fs.Stat(ctx, name); !errors.Is(err, fs.ErrNotExist) {
			return info, err
		}
		if err := h.upload(ctx, hash, name); err != nil {
			return nil, err
		}
		return h.fs.Stat(ctx, name)
	})
	if err != nil {
		return protocol.PublicFile{}, fmt.Errorf("put Heddle's binary in HDFS at %s: %w", name, err)
	}
	info := found.(fs.FileInfo)
	url, err := h.fs.PublicURL(ctx, name, h.ClusterSettings)
	return protocol.PublicFile{URL: url, Size: info.Size(), ModifiedMillis: info.ModTime().UnixMilli()}, err
}

func (h *Files) upload(ctx context.Context, hash, name string) error {
	content, err := h.blobs.Open(hash)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := h.fs.MakeOwned(ctx, path.Dir(name), 0o755); err != nil {
		return err
	}
	return h.fs.Upload(ctx, name, content)
}

// CollectBinaries removes those that are not referenced and were put before cutoff.
func (h *Files) CollectBinaries(ctx context.Context, referenced func(hash string) bool, cutoff time.Time) error {
	dir := path.Join(h.root, binariesName)
	files, err := h.fs.List(ctx, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		if blob.IsHash(file.Name()) && !referenced(file.Name()) && file.ModTime().Before(cutoff) {
			err = errors.Join(err, h.fs.RemoveFile(ctx, path.Join(dir, file.Name())))
		}
	}
	return err
}
