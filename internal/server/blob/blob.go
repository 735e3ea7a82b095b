// Package blob is the folder of binaries and uploads that all servers share.
//
// A blob is a file named by the SHA-256 of its content. It appears whole or not
// at all, so servers need no lock between them. Its modification time is when
// it was last put or touched: Collect spares young blobs, which covers the gap
// between an upload and the descriptor that refers to it.
package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"
)

// The errors of a Folder, to be tested with errors.Is.
var (
	ErrNotFound = errors.New("no such blob")
	ErrTooLarge = errors.New("too large")
	// ErrBadHash means that a hash is malformed, or is not that of the content.
	ErrBadHash = errors.New("bad SHA-256")
)

// publicSuffix names the empty file that makes a blob public.
const publicSuffix = ".public"

// Folder holds blobs. Its methods may be called concurrently, from many processes.
type Folder struct {
	dir string
	// promised is the number of bytes of outputs that are on their way to this server.
	promised atomic.Int64
}

// Info describes a blob.
type Info struct {
	SHA256 string
	Size   int64
}

// OpenFolder returns the folder at dir, creating it if need be.
func OpenFolder(dir string) (*Folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the blob folder: %w", err)
	}
	return &Folder{dir: dir}, nil
}

// IsHash reports whether text is 64 lower-case hexadecimal digits.
func IsHash(text string) bool {
	return len(text) == 2*sha256.Size && strings.Trim(text, "0123456789abcdef") == ""
}

// Put stores content of at most limit bytes, which must have the given hash.
func (f *Folder) Put(hash string, content io.Reader, limit int64) (Info, error) {
	return f.put(hash, content, limit, func(Info) error { return nil })
}

// put lets accept refuse content that has arrived whole.
func (f *Folder) put(hash string, content io.Reader, limit int64, accept func(Info) error) (Info, error) {
	if !IsHash(hash) {
		return Info{}, fmt.Errorf("%w: %.80q is not 64 lower-case hexadecimal digits", ErrBadHash, hash)
	}
	partial, err := renameio.TempFile(f.dir, f.path(hash))
	if err != nil {
		return Info{}, fmt.Errorf("store blob: %w", err)
	}
	defer partial.Cleanup() //nolint:errcheck // Collect removes what is left

	info, err := copyHashing(partial, io.LimitReader(content, min(limit, math.MaxInt64-1)+1))
	switch {
	case err != nil:
		return Info{}, fmt.Errorf("store blob: %w", err)
	case info.Size > limit:
		return Info{}, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)
	case info.SHA256 != hash:
		return Info{}, fmt.Errorf("%w: the content hashes to %s, not %s", ErrBadHash, info.SHA256, hash)
	}
	if err := accept(info); err != nil {
		return Info{}, err
	}
	if err := f.publish(partial); err != nil {
		return Info{}, fmt.Errorf("store blob: %w", err)
	}
	return info, nil
}

// PutFile stores a local file, and copies nothing if its content is there already.
func (f *Folder) PutFile(path string) (Info, error) {
	file, err := os.Open(path)
	if err != nil {
		return Info{}, err
	}
	defer file.Close()
	info, err := copyHashing(io.Discard, file)
	if err != nil {
		return Info{}, fmt.Errorf("hash %s: %w", path, err)
	}
	if _, err := f.Touch(info.SHA256); err == nil {
		return info, nil
	}
	return f.Put(info.SHA256, io.NewSectionReader(file, 0, info.Size), info.Size)
}

// Open returns a blob for reading. It stays readable even if it is then collected.
func (f *Folder) Open(hash string) (*os.File, error) {
	if !IsHash(hash) {
		return nil, notFound(hash)
	}
	file, err := os.Open(f.path(hash))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notFound(hash)
	}
	return file, err
}

// MakePublic lets OpenPublic return a blob, for as long as the blob lasts.
func (f *Folder) MakePublic(hash string) error {
	if !IsHash(hash) {
		return notFound(hash)
	}
	return os.WriteFile(f.path(hash+publicSuffix), nil, 0o600)
}

// OpenPublic is Open for callers who may read binaries but not users' uploads.
func (f *Folder) OpenPublic(hash string) (*os.File, error) {
	if _, err := os.Stat(f.path(filepath.Base(hash) + publicSuffix)); err != nil {
		return nil, notFound(hash)
	}
	return f.Open(hash)
}

// Touch describes a blob and makes it young again. Call it before relying on a
// blob that nothing refers to yet.
func (f *Folder) Touch(hash string) (Info, error) {
	if !IsHash(hash) {
		return Info{}, notFound(hash)
	}
	var stat fs.FileInfo
	err := os.Chtimes(f.path(hash), time.Time{}, time.Now())
	if err == nil {
		stat, err = os.Stat(f.path(hash))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Info{}, notFound(hash)
	} else if err != nil {
		return Info{}, err
	}
	return Info{SHA256: hash, Size: stat.Size()}, nil
}

func (f *Folder) path(name string) string { return filepath.Join(f.dir, name) }

// publish gives a written file its name, and makes both survive a crash.
func (f *Folder) publish(partial *renameio.PendingFile) error {
	if err := partial.CloseAtomicallyReplace(); err != nil {
		return err
	}
	dir, err := os.Open(f.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func copyHashing(to io.Writer, from io.Reader) (Info, error) {
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(to, hash), from)
	return Info{SHA256: hex.EncodeToString(hash.Sum(nil)), Size: size}, err
}

func notFound(hash string) error { return fmt.Errorf("%w: %.80q", ErrNotFound, hash) }
