package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/heddle/heddle/internal/base/archive"
)

// localMode is that of everything downloaded. YARN too makes every file
// executable, and scripts on HDFS seldom carry the bit.
const localMode = 0o755

// Download copies a file, or a folder with all that it holds, to the local path
// to, whose parent must exist. A failure may leave part of the copy behind. The
// file that would pass a limit is not read, and gives archive.ErrTooLarge.
func (f *FS) Download(ctx context.Context, from, to string, limits archive.Limits) error {
	return f.download(ctx, from, to, &archive.Budget{Limits: limits})
}

func (f *FS) download(ctx context.Context, from, to string, budget *archive.Budget) error {
	if f.spansMounts(from) {
		entries, err := f.List(ctx, from)
		if err != nil {
			return err
		}
		return downloadFolder(from, to, entries, func(_ fs.FileInfo, from, to string) error { return f.download(ctx, from, to, budget) })
	}
	before := *budget
	return f.do(ctx, from, func(s *session, from string) error {
		*budget = before
		info, err := s.client.Stat(from)
		if err != nil {
			return err
		}
		return s.download(info, from, to, budget)
	})
}

func (s *session) download(info fs.FileInfo, from, to string, budget *archive.Budget) error {
	if err := budget.Spend(info.Size()); err != nil {
		return err
	}
	if !info.IsDir() {
		return s.downloadFile(from, to)
	}
	entries, err := s.client.ReadDir(from)
	if err != nil {
		return err
	}
	return downloadFolder(from, to, entries, func(entry fs.FileInfo, from, to string) error { return s.download(entry, from, to, budget) })
}

func downloadFolder(from, to string, entries []fs.FileInfo, download func(entry fs.FileInfo, from, to string) error) error {
	if err := os.Mkdir(to, localMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		if !filepath.IsLocal(name) || name == "." {
			return fmt.Errorf("%s holds %q, which cannot name a local file", from, name)
		}
		if err := download(entry, path.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) downloadFile(from, to string) error {
	source, err := s.open(from, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, localMode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if err != nil {
		err = fmt.Errorf("copy %s: %w", from, err)
	}
	return errors.Join(err, target.Close())
}
