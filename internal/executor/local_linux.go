package executor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/executor/cache"
	"github.com/heddle/heddle/internal/executor/pyenv"
)

// sourceMode is that of fetched files and folders. YARN too makes every file executable.
const sourceMode = 0o755

// localOrigin is a path on the node.
type localOrigin string

func (o localOrigin) identity() string { return "file://" + string(o) }

func (o localOrigin) fetch(ctx context.Context, to string) error {
	return classifySourceError(copyLocal(ctx, string(o), to))
}

func (o localOrigin) kind(context.Context) (originKind, error) {
	info, err := os.Stat(string(o))
	switch {
	case err != nil || !info.IsDir():
		return fileKind, classifySourceError(err)
	case pyenv.Env(o).Exists():
		return environmentKind, nil
	}
	return folderKind, nil
}

// version includes each file's time of change, which no program can set back.
func (o localOrigin) version(ctx context.Context) (string, error) {
	root, err := filepath.EvalSymlinks(string(o))
	if err != nil {
		return "", classifySourceError(err)
	}
	listing := sha256.New()
	err = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			fmt.Fprintf(listing, "%q %d %d %v %v\n", path, stat.Ino, stat.Size, stat.Mtim, stat.Ctim)
		}
		return ctx.Err()
	})
	return fmt.Sprintf("%x", listing.Sum(nil)), classifySourceError(err)
}

// copyLocal copies a file or folder of the node, so that a task neither changes
// the original nor sees it change. Links inside a folder stay links.
func copyLocal(ctx context.Context, from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	var budget archive.Budget
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if err := errors.Join(ctx.Err(), budget.Spend(info.Size())); err != nil {
			return err
		}
		if entry.Name() == privateDir { // The source holds this container, and so the copy too.
			return fs.SkipDir
		}
		if path == from && !entry.IsDir() && !entry.Type().IsRegular() {
			return badSpec(fmt.Errorf("%s is neither a file nor a folder", from))
		}
		return cache.CopyEntry(ctx, path, filepath.Join(to, path[len(from):]), info, sourceMode)
	})
}
