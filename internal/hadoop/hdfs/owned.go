package hdfs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	native "github.com/colinmarc/hdfs/v2"

	"github.com/heddle/heddle/internal/base/lazy"
)

// Marker is the empty file that shows a folder to be Heddle's.
const Marker = ".heddle"

// ErrNotOwned means that a path exists and Heddle did not make it.
var ErrNotOwned = errors.New("was not made by Heddle")

const (
	// maxNameBytes is HDFS's default limit on one element of a path.
	maxNameBytes = 255
	// keptBytes of an unusable name stay in front of its hash.
	keptBytes = 200
	hashBytes = 16
)

var (
	// unusable are the characters that HDFS forbids, and the % that marks a changed name.
	unusable      = lazy.Regexp(`[/:%[:^print:]]`)
	reservedNames = []string{"", ".", "..", ".snapshot", ".reserved", Marker}
)

// FrameworkDir returns a framework's folder, which is always directly inside root.
// It has the framework's name where HDFS allows. Otherwise it has the start of the
// name, a % and a hash of the whole, so that no two frameworks share a folder.
func FrameworkDir(root, name string) string {
	if len(name) > maxNameBytes || unusable().MatchString(name) || slices.Contains(reservedNames, name) {
		sum := sha256.Sum256([]byte(name))
		kept := unusable().ReplaceAllString(name, "_")
		name = fmt.Sprintf("%s%%%x", kept[:min(len(kept), keptBytes)], sum[:hashBytes])
	}
	return path.Join("/", root, name)
}

// MakeOwned makes a folder that [FS.RemoveOwned] may remove, and its parents,
// which it may not. It does nothing to a folder that Heddle made before, and
// returns [ErrNotOwned] for any other that exists.
func (f *FS) MakeOwned(ctx context.Context, dir string, mode fs.FileMode) error {
	return f.do(ctx, dir, func(s *session, dir string) error {
		client := s.client
		if err := checkOwned(client, dir); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := client.MkdirAll(path.Dir(dir), 0o755); err != nil {
			return err
		}
		// The folder appears with its marker, or a crash could leave one that is nobody's.
		staged := stagingName(dir)
		if err := client.Mkdir(staged, mode); err != nil {
			return err
		}
		err := client.CreateEmptyFile(path.Join(staged, Marker))
		if err == nil {
			err = client.Rename(staged, dir)
		}
		if err != nil {
			_ = client.RemoveAll(staged) // The first error is the one to report.
			if checkOwned(client, dir) == nil {
				return nil // Another server was quicker.
			}
		}
		return err
	})
}

// RemoveOwned removes a folder that [FS.MakeOwned] made, with all that it holds.
// A missing folder is no error. Anything else is left, with [ErrNotOwned].
func (f *FS) RemoveOwned(ctx context.Context, dir string) error {
	return f.removeIfOwned(ctx, dir, (*native.Client).RemoveAll)
}

// RemoveFile removes a file, or an empty folder, from a folder that [FS.MakeOwned]
// made. A missing file is no error.
func (f *FS) RemoveFile(ctx context.Context, name string) error {
	dir := path.Dir(path.Clean(name))
	return f.removeIfOwned(ctx, dir, func(client *native.Client, dir string) error { return client.Remove(path.Join(dir, path.Base(name))) })
}

func (f *FS) removeIfOwned(ctx context.Context, dir string, remove func(client *native.Client, dir string) error) error {
	err := f.do(ctx, dir, func(s *session, dir string) error {
		if err := checkOwned(s.client, dir); err != nil {
			return err
		}
		return remove(s.client, dir)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func checkOwned(client *native.Client, dir string) error {
	info, err := client.Stat(dir)
	if err != nil {
		return err
	}
	if info.IsDir() {
		if _, err := client.Stat(path.Join(dir, Marker)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return fmt.Errorf("%s %w", dir, ErrNotOwned)
}
