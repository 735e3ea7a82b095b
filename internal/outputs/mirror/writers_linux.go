package mirror

import (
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

// openFiles are the files that the task holds open for writing, by name. They are true for
// those that may be half-written, and false for logs.
type openFiles map[string]bool

func (m *Mirror) openFiles() openFiles {
	open := openFiles{}
	for local, appended := range m.Processes.Writers() {
		name := strings.TrimPrefix(local, m.Dir+"/")
		open[name] = !isLog(name) && (!appended || !isText(local))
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
