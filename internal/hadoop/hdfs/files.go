package hdfs

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	native "github.com/colinmarc/hdfs/v2"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/hadoop/rpc"
)

const (
	firstCloseWait = 10 * time.Millisecond
	maxCloseWait   = 10 * time.Second
)

// Stat describes a file or folder.
func (f *FS) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	info, err := fetch(ctx, f, name, func(s *session, name string) (fs.FileInfo, error) { return s.client.Stat(name) })
	if errors.Is(err, fs.ErrNotExist) && f.spansMounts(name) {
		return branch(path.Base(name)), nil
	}
	return info, err
}

// List describes what a folder holds, in order of name.
func (f *FS) List(ctx context.Context, dir string) ([]fs.FileInfo, error) {
	if f.spansMounts(dir) {
		return f.withBranches(ctx, dir)
	}
	return f.readDir(ctx, dir)
}

func (f *FS) readDir(ctx context.Context, dir string) ([]fs.FileInfo, error) {
	return fetch(ctx, f, dir, func(s *session, dir string) ([]fs.FileInfo, error) { return s.client.ReadDir(dir) })
}

// Version is a text that changes whenever a file does, or anything in a folder. A
// file that is replaced has a new id, even if its size and time are the same.
func (f *FS) Version(ctx context.Context, name string) (string, error) {
	if f.spansMounts(name) {
		return f.versionAcrossMounts(ctx, name)
	}
	return fetch(ctx, f, name, func(s *session, name string) (string, error) {
		info, err := s.client.Stat(name)
		if err != nil {
			return "", err
		}
		listing := sha256.New()
		err = describe(s.client, name, info, listing)
		return fmt.Sprintf("%x", listing.Sum(nil)), err
	})
}

func (f *FS) versionAcrossMounts(ctx context.Context, dir string) (string, error) {
	entries, err := f.List(ctx, dir)
	if err != nil {
		return "", err
	}
	listing := sha256.New()
	for _, entry := range entries {
		version, err := f.Version(ctx, path.Join(dir, entry.Name()))
		if err != nil {
			return "", err
		}
		fmt.Fprintf(listing, "%q %s\n", entry.Name(), version)
	}
	return fmt.Sprintf("%x", listing.Sum(nil)), nil
}

func describe(client *native.Client, name string, info fs.FileInfo, listing io.Writer) error {
	status, _ := info.Sys().(*native.FileStatus)
	fmt.Fprintf(listing, "%q %d %d %d\n", name, status.GetFileId(), status.GetLength(), status.GetModificationTime())
	if !info.IsDir() {
		return nil
	}
	entries, err := client.ReadDir(name)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := describe(client, path.Join(name, entry.Name()), entry, listing); err != nil {
			return err
		}
	}
	return nil
}

// MkdirAll makes a folder and its parents. If it exists, its mode is left alone.
func (f *FS) MkdirAll(ctx context.Context, dir string, mode fs.FileMode) error {
	return f.do(ctx, dir, func(s *session, dir string) error { return s.client.MkdirAll(dir, mode) })
}

// ReadSmall returns the start of a file, up to 4 KiB.
func (f *FS) ReadSmall(ctx context.Context, name string) ([]byte, error) {
	return fetch(ctx, f, name, func(s *session, name string) ([]byte, error) {
		file, err := s.open(name, 0)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(io.LimitReader(file, 4<<10))
	})
}

// Rename moves a file or folder. It replaces a file or an empty folder.
func (f *FS) Rename(ctx context.Context, from, to string) error {
	source, target, err := f.locatePair(from, to)
	if err != nil {
		return err
	}
	return f.doOn(ctx, source.volume, func(s *session) error { return s.client.Rename(source.path, target.path) })
}

// Chmod sets the mode of a file or folder.
func (f *FS) Chmod(ctx context.Context, name string, mode fs.FileMode) error {
	return f.do(ctx, name, func(s *session, name string) error { return s.client.Chmod(name, mode) })
}

// Chown gives a file or folder to another user, which only HDFS's superuser may do.
func (f *FS) Chown(ctx context.Context, name, user string) error {
	return f.do(ctx, name, func(s *session, name string) error { return s.client.Chown(name, user, "") })
}

// Share lets one more user write in a folder, and gives everybody else what mode says.
// Where HDFS has access lists turned off, the only way is to let everybody.
func (f *FS) Share(ctx context.Context, dir, user string, mode fs.FileMode) error {
	return f.do(ctx, dir, func(s *session, dir string) error {
		err := s.client.SetAcl(dir, []native.AclEntry{
			{Type: native.AclUserEntry, Permissions: 7}, {Type: native.AclUserEntry, Name: user, Permissions: 7},
			{Type: native.AclGroupEntry, Permissions: mode >> 3 & 7}, {Type: native.AclOtherEntry, Permissions: mode & 7},
		})
		if lacksAccessLists(err) {
			return s.client.Chmod(dir, 0o777)
		}
		return err
	})
}

// Restrict closes a folder to all but its owner and the user that it is shared with. It
// leaves one that [FS.Share] had to open to everybody.
func (f *FS) Restrict(ctx context.Context, dir string) error {
	return f.do(ctx, dir, func(s *session, dir string) error {
		err := s.client.ModifyAclEntries(dir, []native.AclEntry{{Type: native.AclGroupEntry}, {Type: native.AclOtherEntry}})
		if !lacksAccessLists(err) {
			return err
		}
		info, err := s.client.Stat(dir)
		if err != nil || info.Mode().Perm() == 0o777 {
			return err
		}
		return s.client.Chmod(dir, 0o700)
	})
}

func lacksAccessLists(err error) bool {
	var remote native.Error
	return errors.As(err, &remote) && strings.Contains(remote.Message(), "dfs.namenode.acls.enabled")
}

// Replace gives a file new content, readable by all. Readers see the old content
// or the new, never a part. The file's folder must exist.
func (f *FS) Replace(ctx context.Context, name string, data []byte) error {
	return f.upload(ctx, name, bytes.NewReader(data), 0o644, (*session).renameOver)
}

// ReplacePrivate is Replace for a file that only its owner may ever read.
func (f *FS) ReplacePrivate(ctx context.Context, name string, data []byte) error {
	return f.upload(ctx, name, bytes.NewReader(data), 0o600, (*session).renameOver)
}

// Upload makes a file that all may read, with the content from its start. If the name is taken
// by then, the file that has it stays.
func (f *FS) Upload(ctx context.Context, name string, content io.ReadSeeker) error {
	return f.upload(ctx, name, content, 0o644, (*session).renameOrDrop)
}

func (s *session) renameOver(from, to string) error { return s.client.Rename(from, to) }

// renameOrDrop makes the older of HDFS's two calls, which overwrites nothing.
func (s *session) renameOrDrop(from, to string) error {
	renamed, err := s.call("rename", rpc.Message{}.Text(1, from).Text(2, to))
	if err != nil || renamed.Int(1) != 0 {
		return err
	}
	return s.client.Remove(from)
}

func (f *FS) upload(ctx context.Context, name string, content io.ReadSeeker, mode fs.FileMode, rename func(s *session, from, to string) error) error {
	return f.do(ctx, name, func(s *session, name string) error {
		if _, err := content.Seek(0, io.SeekStart); err != nil {
			return err
		}
		staged := stagingName(name)
		err := write(ctx, s.client, staged, content, mode)
		if err == nil {
			err = rename(s, staged, name)
		}
		if err != nil {
			_ = s.client.Remove(staged) // It goes with its folder otherwise.
		}
		return err
	})
}

// stagingName is beside name, and is no framework's folder: see FrameworkDir.
func stagingName(name string) string { return path.Join(path.Dir(name), stagingPrefix+rand.Text()) }

const stagingPrefix = ".%new-"

// IsStaging reports whether a file or folder of that base name has yet to get its real one.
func IsStaging(name string) bool { return strings.HasPrefix(name, stagingPrefix) }

func write(ctx context.Context, client *native.Client, name string, content io.Reader, mode fs.FileMode) error {
	defaults, err := client.ServerDefaults()
	if err != nil {
		return err
	}
	file, err := client.CreateFile(name, defaults.Replication, defaults.BlockSize, mode)
	if err != nil {
		return err
	}
	// Hiding WriteTo rules out an empty Write, which allocates a block that no
	// DataNode ever reports.
	if _, err := io.Copy(file, struct{ io.Reader }{content}); err != nil {
		return errors.Join(err, file.Close())
	}
	return complete(ctx, file)
}

func complete(ctx context.Context, file *native.FileWriter) error {
	// The NameNode closes a file only once a DataNode has reported its last block.
	for wait := firstCloseWait; ; wait *= 2 {
		if err := file.Close(); !errors.Is(err, native.ErrReplicating) || wait > maxCloseWait {
			return err
		}
		if err := pace.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}
