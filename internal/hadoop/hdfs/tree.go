package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	native "github.com/colinmarc/hdfs/v2"

	"github.com/heddle/heddle/internal/outputs"
)

const (
	folderMode = 0o755
	// HDFS has its symbolic links turned off. A link is kept as a file that holds the
	// target, and has the sticky bit, which means nothing else on a file.
	linkMode       = 0o1644
	maxTargetBytes = 4096
)

// tree is an outputs.Tree on HDFS.
type tree struct {
	pool
	root string
}

// Tree returns the outputs in a folder. It keeps its connections while it is busy.
func (f *FS) Tree(root string) outputs.Tree {
	return &tree{pool: pool{files: f}, root: path.Join("/", root)}
}

// pathOf returns a name's path in the file system.
func (t *tree) pathOf(name string) string {
	elements := []string{t.root}
	for element := range strings.SplitSeq(name, "/") {
		elements = append(elements, escapeName(element))
	}
	return path.Join(elements...)
}

func (t *tree) locate(name string) (place, error) {
	if err := outputs.CheckName(name); err != nil {
		return place{}, err
	}
	return t.files.locate(t.pathOf(name))
}

// stat takes a name under a file to be missing. HDFS has several ways to say that.
func stat(client *native.Client, name string) (fs.FileInfo, error) {
	info, err := client.Stat(name)
	if err == nil || errors.Is(err, fs.ErrNotExist) || !answered(err) || name == "/" {
		return info, err
	}
	parent, parentErr := stat(client, path.Dir(name))
	if errors.Is(parentErr, fs.ErrNotExist) || parentErr == nil && !parent.IsDir() {
		return nil, &fs.PathError{Op: "stat", Path: name, Err: fs.ErrNotExist}
	}
	return nil, err
}

func isLink(info fs.FileInfo) bool {
	return !info.IsDir() && info.Mode()&fs.ModeSticky != 0 && info.Size() <= maxTargetBytes
}

func entryOf(client *native.Client, name, stored string, info fs.FileInfo) (outputs.Entry, error) {
	if isLink(info) {
		target, err := client.ReadFile(stored)
		return outputs.Entry{Name: name, Mode: fs.ModeSymlink, Target: string(target)}, explained(err)
	}
	entry, _ := outputs.Describe(name, info)
	return entry, nil
}

func (t *tree) Stat(ctx context.Context, name string) (entry outputs.Entry, err error) {
	at, err := t.locate(name)
	if err != nil {
		return entry, err
	}
	err = t.do(ctx, at.volume, func(s *session) error {
		info, err := stat(s.client, at.path)
		if err == nil {
			entry, err = entryOf(s.client, name, at.path, info)
		}
		return err
	})
	return entry, err
}

func (t *tree) ReadDir(ctx context.Context, name string) (entries []outputs.Entry, err error) {
	at, err := t.locate(name)
	if err != nil {
		return nil, err
	}
	err = t.do(ctx, at.volume, func(s *session) error {
		entries = nil
		children, err := readDir(s.client, at.path)
		if err != nil {
			return err
		}
		for _, child := range children {
			entry, err := entryOf(s.client, path.Join(name, unescapeName(child.Name())), path.Join(at.path, child.Name()), child)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return err
			}
			entries = append(entries, entry)
		}
		return nil
	})
	return entries, err
}

func readDir(client *native.Client, dir string) ([]fs.FileInfo, error) {
	children, err := client.ReadDir(dir)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return children, err
	}
	info, statErr := stat(client, dir)
	if statErr == nil && !info.IsDir() {
		return nil, fmt.Errorf("%w: %s is not a folder", fs.ErrNotExist, dir)
	}
	return nil, cmp.Or(statErr, err)
}

func (t *tree) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	at, err := t.locate(name)
	if err != nil {
		return nil, err
	}
	r := &reader{ctx: ctx}
	r.loan, err = t.borrow(ctx, at.volume, func(s *session) error { return r.open(s, at.path, offset) })
	if err != nil {
		return nil, at.failure(ctx, err)
	}
	return r, nil
}

// reader has a session to itself until it is closed.
type reader struct {
	ctx     context.Context
	loan    *loan
	file    io.ReadCloser
	content io.Reader
	err     error
}

// open reads the first byte. That fixes which blocks the name stands for, and shows
// whether the DataNodes can be reached while another way may still be tried.
func (r *reader) open(s *session, name string, offset int64) error {
	info, err := stat(s.client, name)
	if err != nil {
		return err
	}
	if info.IsDir() || isLink(info) {
		return fmt.Errorf("%w: %s is not a file", fs.ErrInvalid, name)
	}
	r.file, err = s.open(name, offset)
	if err != nil {
		return err
	}
	first, err := io.ReadAll(io.LimitReader(r.file, 1))
	r.content = io.MultiReader(strings.NewReader(string(first)), r.file)
	return err
}

func (r *reader) Read(into []byte) (int, error) {
	n, err := r.content.Read(into)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	r.err = err
	return n, r.loan.volume.failure(r.ctx, err)
}

func (r *reader) Close() error {
	if r.file != nil {
		_ = r.file.Close() // What was read has been checked.
		r.file = nil
		r.loan.end(r.err)
	}
	return nil
}

func (t *tree) Create(ctx context.Context, entry outputs.Entry, content io.Reader) error {
	at, err := t.locate(entry.Name)
	if err != nil {
		return err
	}
	switch entry.Mode {
	case fs.ModeDir:
		return t.do(ctx, at.volume, func(s *session) error { return makeFolder(s.client, at.path) })
	case fs.ModeSymlink:
		entry.Size = int64(len(entry.Target))
		return at.failure(ctx, t.write(ctx, at, linkMode, entry, strings.NewReader(entry.Target)))
	}
	return at.failure(ctx, t.write(ctx, at, entry.Mode.Perm(), entry, content))
}

func makeFolder(client *native.Client, dir string) error {
	err := client.MkdirAll(dir, folderMode)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := removeFile(client, dir); err != nil {
		return err
	}
	return client.MkdirAll(dir, folderMode)
}

func removeFile(client *native.Client, name string) error {
	info, err := client.Stat(name)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return fmt.Errorf("%w: %s is a folder", fs.ErrExist, name)
	}
	return client.Remove(name)
}

// headBytes make more than one packet, so writing them dials a DataNode.
const headBytes = 128 << 10

// write holds the head of the content in memory. So the steps in which an old session or
// the wrong way to a DataNode shows can be repeated, though the content can be read only once.
func (t *tree) write(ctx context.Context, at place, mode fs.FileMode, entry outputs.Entry, content io.Reader) (err error) {
	head := make([]byte, min(entry.Size, headBytes))
	if _, err := io.ReadFull(content, head); err != nil {
		return fmt.Errorf("read %s: %w", entry.Name, err)
	}
	var file *native.FileWriter
	l, err := t.borrow(ctx, at.volume, func(s *session) (err error) {
		file, err = createFile(s.client, at.path, mode)
		if err == nil && len(head) > 0 {
			_, err = file.Write(head)
		}
		if err != nil && file != nil {
			discard(s.client, at.path, file)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer func() { l.end(err) }()
	entry.Size -= int64(len(head))
	err = outputs.CopyContent(file, entry, content)
	if err == nil {
		err = file.Sync() // Without it, DataNodes may still hold the end in memory.
	}
	if err == nil {
		err = complete(ctx, file)
	}
	if err != nil {
		discard(l.client, at.path, file)
		return err
	}
	return l.setModified(at.path, entry.Modified)
}

// discard ends the writer's goroutines, and removes what it wrote if HDFS can be reached.
func discard(client *native.Client, name string, file *native.FileWriter) {
	_ = file.Abandon()
	_ = client.Remove(name)
}

func createFile(client *native.Client, name string, mode fs.FileMode) (*native.FileWriter, error) {
	defaults, err := client.ServerDefaults()
	if err != nil {
		return nil, err
	}
	create := func() (*native.FileWriter, error) {
		return client.CreateFile(name, defaults.Replication, defaults.BlockSize, mode)
	}
	file, err := create()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = client.MkdirAll(path.Dir(name), folderMode)
	case errors.Is(err, fs.ErrExist):
		err = removeFile(client, name)
	default:
		return file, err
	}
	if err != nil {
		return nil, err
	}
	return create()
}

func (t *tree) Rename(ctx context.Context, from, to string) error {
	if err := cmp.Or(outputs.CheckName(from), outputs.CheckName(to)); err != nil {
		return err
	}
	source, target, err := t.files.locatePair(t.pathOf(from), t.pathOf(to))
	if err != nil {
		return err
	}
	// A rename whose answer was lost cannot be repeated, so it comes after the part that can.
	l, err := t.borrow(ctx, source.volume, func(s *session) error { return prepareRename(s.client, source.path, target.path) })
	if err == nil {
		err = l.client.Rename(source.path, target.path)
		l.end(err)
	}
	return source.failure(ctx, err)
}

func prepareRename(client *native.Client, source, target string) error {
	moved, err := stat(client, source)
	if err != nil {
		return err
	}
	old, err := client.Stat(target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return client.MkdirAll(path.Dir(target), folderMode)
	case err != nil:
		return err
	case old.IsDir() || moved.IsDir():
		return removeFile(client, target)
	}
	return nil
}

func (t *tree) RemoveAll(ctx context.Context, name string) error {
	at, err := t.locate(name)
	if err != nil {
		return err
	}
	return t.do(ctx, at.volume, func(s *session) error {
		err := s.client.RemoveAll(at.path)
		if err == nil {
			return nil
		}
		if _, err := stat(s.client, at.path); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func (t *tree) Close() error {
	t.close()
	return nil
}
