package fetch

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/heddle/heddle/client"
)

// has reports whether the folder holds a file or link as it is listed.
func (d *download) has(file client.OutputFile) bool {
	for dir := path.Dir(file.Path); dir != "."; dir = path.Dir(dir) {
		if info, err := d.dest.Lstat(dir); err != nil || !info.IsDir() {
			return false
		}
	}
	if file.Link != "" {
		target, err := d.dest.Readlink(file.Path)
		return err == nil && target == file.Link
	}
	info, err := d.dest.Lstat(file.Path)
	return err == nil && info.Mode().IsRegular() && info.Size() == file.Size && info.ModTime().UnixMilli() == file.ModifiedTimestamp
}

// obstacle says why a path is left as the user has it.
type obstacle string

func (o obstacle) Error() string { return string(o) }

// place gives the files their names in the order in which the job wrote them, and links last.
func (d *download) place(list client.Outputs) (Result, error) {
	result := Result{Outputs: list}
	note := func(name string, err error) error {
		if reason, ok := errors.AsType[obstacle](err); ok {
			result.Conflicts = append(result.Conflicts, Conflict{name, string(reason)})
			return nil
		}
		return err
	}
	for _, folder := range list.EmptyFolders {
		if err := note(folder.Path, d.makeFolder(folder.Path)); err != nil {
			return result, err
		}
	}
	files := slices.SortedStableFunc(slices.Values(list.Files), func(a, b client.OutputFile) int {
		return cmp.Or(cmp.Compare(a.Link, b.Link), cmp.Compare(a.ModifiedTimestamp, b.ModifiedTimestamp))
	})
	for _, listed := range files {
		file := d.versionOf(listed)
		if file != listed {
			result.Restless = append(result.Restless, file.Path)
		}
		if d.has(file) {
			result.Skipped++
			continue
		}
		err := d.put(file)
		if err == nil {
			result.Fetched++
			result.Bytes += file.Size
		}
		if err := note(file.Path, err); err != nil {
			return result, err
		}
	}
	return result, nil
}

// makeFolder makes a folder and its parents, through no link.
func (d *download) makeFolder(dir string) error {
	if dir == "." {
		return nil
	}
	if strings.EqualFold(dir, StagingDir) {
		return obstacle("the download itself uses that name")
	}
	if err := d.makeFolder(path.Dir(dir)); err != nil {
		return err
	}
	info, err := d.dest.Lstat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil || info.IsDir():
		return err
	case !d.Force:
		return obstacle("your " + dir + " is a file or a link, where the job has a folder")
	default:
		if err := d.dest.Remove(dir); err != nil {
			return err
		}
	}
	return d.dest.Mkdir(dir, 0o777)
}

func (d *download) put(file client.OutputFile) error {
	if err := d.makeFolder(path.Dir(file.Path)); err != nil {
		return err
	}
	if err := d.mayReplace(file); err != nil {
		return err
	}
	if file.Link != "" {
		if err := d.dest.Symlink(file.Link, stagedName(file)); err != nil {
			return err
		}
	}
	return d.dest.Rename(stagedName(file), file.Path)
}

func (d *download) mayReplace(file client.OutputFile) error {
	old, err := d.dest.Lstat(file.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case old.IsDir():
		return obstacle("yours is a folder")
	case d.Force, file.Link != "" && old.Mode().Type() == fs.ModeSymlink:
		return nil
	case file.Link != "":
		return obstacle("yours is a file, where the job has a link")
	case !old.Mode().IsRegular():
		return obstacle("yours is a link or a device, where the job has a file")
	case old.ModTime().UnixMilli() <= file.ModifiedTimestamp:
		return nil
	case old.Size() != file.Size || !d.sameContent(file.Path, stagedName(file)):
		return obstacle("yours is different, and newer")
	}
	return nil
}

func (d *download) sameContent(a, b string) bool {
	sumA, errA := d.sum(a)
	sumB, errB := d.sum(b)
	return errA == nil && errB == nil && bytes.Equal(sumA, sumB)
}

func (d *download) sum(name string) ([]byte, error) {
	file, err := d.dest.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hash.Sum(nil), err
}
