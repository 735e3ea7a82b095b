// Package workfiles finds what a task has created or changed in its container's folder.
package workfiles

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/internal/executor/pyenv"
)

const (
	// MaxFiles is how many files are kept, whatever their size.
	MaxFiles = 10_000
	// namedFiles is how many of those that are left out a message names.
	namedFiles = 5
)

// Folder is a container's folder.
type Folder struct {
	dir string
	// yarns are the names at its top that YARN or the executor has made.
	yarns []string
	// since is the file system's time from which a change is the task's. Sources' times of
	// modification are the originals', so it is compared with the time of change.
	since time.Time
}

// File is one that the task has created or changed.
type File struct {
	// Name is relative to the command's working folder, if it is in that, and otherwise to the container's.
	Name, Path string
	Size       int64
	changed    time.Time
}

// Open takes all that the folder holds now to be none of the task's.
func Open(dir string) (*Folder, error) {
	entries, err := os.ReadDir(dir)
	f := &Folder{dir: dir}
	for _, entry := range entries {
		f.yarns = append(f.yarns, entry.Name())
	}
	return f, err
}

// Provided is called when sources have been put in the folder, under the given names. It
// returns once the file system's clock has passed their time of change.
func (f *Folder) Provided(names []string) error {
	if len(names) == 0 {
		return nil
	}
	f.yarns = slices.DeleteFunc(f.yarns, func(name string) bool { return slices.Contains(names, name) })
	last, err := f.now()
	for f.since = last; err == nil && !f.since.After(last); {
		time.Sleep(time.Millisecond / 2)
		f.since, err = f.now()
	}
	return err
}

func (f *Folder) now() (time.Time, error) {
	if err := os.Chtimes(f.dir, time.Time{}, time.Now()); err != nil {
		return time.Time{}, err
	}
	info, err := os.Stat(f.dir)
	if err != nil {
		return time.Time{}, err
	}
	return changeTime(info), nil
}

func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

// Changed returns the task's files as far as they fit in limit bytes, and says what is left
// out. Those nearest the top go first, and of those the latest. It leaves out links, and
// what Python makes for itself: environments and bytecode.
func (f *Folder) Changed(workingDir string, limit int64) (kept []File, leftOut string) {
	var left omission
	total := int64(0)
	names := map[string]bool{}
	for level := []string{f.dir}; len(level) > 0; {
		var files []File
		files, level = f.read(level, &left)
		slices.SortStableFunc(files, func(a, b File) int { return b.changed.Compare(a.changed) })
		for _, file := range files {
			file.Name = strings.TrimPrefix(file.Path, f.dir+"/")
			if name, inside := strings.CutPrefix(file.Path, workingDir+"/"); inside && !names[name] {
				file.Name = name
			}
			if total+file.Size > limit || len(kept) == MaxFiles {
				left.add(file)
				continue
			}
			total += file.Size
			names[file.Name] = true
			kept = append(kept, file)
		}
	}
	return kept, left.describe(limit)
}

// read returns the changed files and the folders that some folders hold.
func (f *Folder) read(dirs []string, left *omission) (files []File, below []string) {
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrPermission) {
			left.add(File{Name: strings.TrimPrefix(dir, f.dir+"/") + "/"})
		}
		isEnvironment := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return slices.Contains(pyenv.Markers(), entry.Name()) })
		if isEnvironment && dir != f.dir {
			continue
		}
		for _, entry := range entries {
			local := filepath.Join(dir, entry.Name())
			switch {
			case dir == f.dir && slices.Contains(f.yarns, entry.Name()) && entry.Name() != "tmp", entry.Name() == "__pycache__":
			case entry.IsDir():
				below = append(below, local)
			case entry.Type().IsRegular():
				info, err := entry.Info()
				if err == nil && !changeTime(info).Before(f.since) {
					files = append(files, File{Path: local, Size: info.Size(), changed: changeTime(info)})
				}
			}
		}
	}
	return files, below
}

// omission sums up the files that are left out.
type omission struct {
	count   int
	bytes   int64
	largest []File
}

func (o *omission) add(file File) {
	o.count++
	o.bytes += file.Size
	o.largest = append(o.largest, file)
	slices.SortStableFunc(o.largest, func(a, b File) int { return cmp.Compare(b.Size, a.Size) })
	o.largest = o.largest[:min(len(o.largest), namedFiles)]
}

func (o *omission) describe(limit int64) string {
	if o.count == 0 {
		return ""
	}
	var names []string
	for _, file := range o.largest {
		names = append(names, fmt.Sprintf("%.200q (%s)", path.Clean(file.Name), text.Size(file.Size)))
	}
	list := strings.Join(names, ", ")
	if more := o.count - len(names); more > 0 {
		list += fmt.Sprintf(" and %d more, %s in all", more, text.Size(o.bytes))
	}
	return fmt.Sprintf("%s; only %s in %d files are kept of a working folder, so write results to $HEDDLE_OUTPUT_DIR", list, text.Size(limit), MaxFiles)
}
