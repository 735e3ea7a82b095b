package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
)

// A name's folder on HDFS outlasts its job if the UserStore holds anything. The same user's
// next job of that name finds it in place. For another user's it is set aside, as USER@NAME,
// until its own user takes the name again.

const (
	userStoreName = "UserStore"
	// keptForName is the file that names the user of a folder that has outlasted a job.
	keptForName = ".kept-for"
	infoName    = "FrameworkInfo.json"
)

func (h *Files) asideDir(name, user string) string { return hdfs.FrameworkDir(h.root, user+"@"+name) }

// keptFor returns "" for a folder that is not kept for anybody.
func (h *Files) keptFor(ctx context.Context, dir string) (string, error) {
	user, err := h.fs.ReadSmall(ctx, path.Join(dir, keptForName))
	return string(user), unlessMissing(err)
}

// takeName puts under the name the folder that was kept for the user, or none.
func (h *Files) takeName(ctx context.Context, name, user string) error {
	dir := hdfs.FrameworkDir(h.root, name)
	holder, err := h.keptFor(ctx, dir)
	if err != nil || holder == user {
		return err
	}
	if holder != "" {
		if err := h.fs.Rename(ctx, dir, h.asideDir(name, holder)); err != nil {
			return err
		}
	}
	if _, err := h.fs.Stat(ctx, dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return unlessMissing(h.fs.Rename(ctx, h.asideDir(name, user), dir))
}

// storeInUse takes a UserStore that the server may not read to hold something.
func (h *Files) storeInUse(ctx context.Context, dir string) (bool, error) {
	held, err := h.fs.List(ctx, path.Join(dir, userStoreName))
	if errors.Is(err, fs.ErrPermission) {
		return true, nil
	}
	return len(held) > 0, unlessMissing(err)
}

// release removes a folder, unless its UserStore must be kept.
func (h *Files) release(ctx context.Context, dir, user string) error {
	inUse, err := h.storeInUse(ctx, dir)
	if err != nil {
		return err
	}
	if !inUse {
		return h.fs.RemoveOwned(ctx, dir)
	}
	// This also refuses a folder that Heddle did not make.
	if err := h.fs.RemoveFile(ctx, path.Join(dir, infoName)); err != nil {
		return err
	}
	holder, err := h.keptFor(ctx, dir)
	if err != nil || holder != "" {
		return err
	}
	return h.fs.Replace(ctx, path.Join(dir, keptForName), []byte(user))
}

// DeleteUserStore deletes what was kept of a name for a user. It leaves a folder that
// Heddle did not make. If the name's job is still there, it must be the user's, and have ended.
func (h *Files) DeleteUserStore(ctx context.Context, name, user string, jobExists bool) error {
	for _, dir := range []string{hdfs.FrameworkDir(h.root, name), h.asideDir(name, user)} {
		holder, err := h.keptFor(ctx, dir)
		if err == nil && (holder == user || holder == "" && jobExists) {
			err = h.deleteStore(ctx, dir, user)
		}
		if unlessMissing(err) != nil && !errors.Is(err, hdfs.ErrNotOwned) {
			return fmt.Errorf("delete the UserStore in %s: %w", dir, err)
		}
	}
	return nil
}

// deleteStore acts as the user first, whose folders a server that is not HDFS's superuser cannot empty.
func (h *Files) deleteStore(ctx context.Context, dir, user string) error {
	if _, err := h.fs.Stat(ctx, path.Join(dir, hdfs.Marker)); err != nil {
		return err
	}
	store := h.fs.As(user).Tree(path.Join(dir, userStoreName))
	defer store.Close()
	if err := store.RemoveAll(ctx, "."); err != nil {
		return err
	}
	return h.fs.RemoveOwned(ctx, dir)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
