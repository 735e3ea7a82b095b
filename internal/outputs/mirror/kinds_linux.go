package mirror

import (
	"archive/zip"
	"bytes"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// sniffBytes is how much of a file shows whether it is text.
const sniffBytes = 4 << 10

// openFiles are the files that the task holds open for writing, by name.
type openFiles map[string]openFile

type openFile struct {
	pid int
	// unfinished is false for a log.
	unfinished bool
}

func (m *Mirror) openFiles() openFiles {
	open := openFiles{}
	for local, writer := range m.Processes.Writers() {
		name := strings.TrimPrefix(local, m.Dir+"/")
		open[name] = openFile{writer.PID, !isLog(name) && (!writer.Appends || !isText(local))}
	}
	return open
}

// isLog reports whether a name is that of a file which is of use at any length.
func isLog(name string) bool {
	return slices.Contains([]string{".log", ".out", ".err", ".wandb"}, path.Ext(name)) || strings.Contains(path.Base(name), ".tfevents.")
}

func isText(local string) bool {
	file, err := os.OpenFile(local, os.O_RDONLY|syscall.O_NONBLOCK, 0) // It may be a pipe.
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.NewSectionReader(file, 0, sniffBytes)) // What could be read will do.
	return !bytes.Contains(start, []byte{0})
}

// isDatabase reports whether a name is SQLite's, which mends its files after a crash.
func isDatabase(name string) bool {
	extension, _, _ := strings.Cut(path.Ext(name), "-") // Its journals end in -wal, -shm and -journal.
	return extension == ".db" || extension == ".sqlite" || extension == ".sqlite3"
}

// endsLine reports whether a file is text that ends with a whole line.
func endsLine(local string) bool {
	file, err := os.OpenFile(local, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	last := []byte{0}
	if _, err := file.Seek(-1, io.SeekEnd); err == nil {
		_, _ = file.Read(last) // It stays 0 otherwise.
	}
	return last[0] == '\n' && isText(local)
}

// isWholeZip reports whether a file has the index that a zip's writer adds last. PyTorch,
// Keras and NumPy save in that format.
func isWholeZip(local string) bool {
	if info, err := os.Lstat(local); err != nil || !info.Mode().IsRegular() {
		return false
	}
	archive, err := zip.OpenReader(local)
	return err == nil && archive.Close() == nil
}
