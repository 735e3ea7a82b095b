package server

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/base/tasklog"
)

// masterLogs gives each AM that runs inside the server the log folder that its
// container would have had.
type masterLogs struct {
	dir string
	// writing holds the application ids whose logs are open.
	writing sync.Map
}

func (m *masterLogs) folder(applicationID string) tasklog.Dir {
	return tasklog.Dir(filepath.Join(m.dir, filepath.Base(applicationID)))
}

func (m *masterLogs) path(applicationID string) string {
	return filepath.Join(string(m.folder(applicationID)), tasklog.Name(0, tasklog.Stderr))
}

// open returns an application's log, which all its attempts share.
func (m *masterLogs) open(applicationID string) (file *rotatingFile, done func() error, err error) {
	file, err = openRotatingFile(m.path(applicationID), maxLogFileBytes)
	if err != nil {
		return nil, nil, err
	}
	m.writing.Store(applicationID, file)
	return file, func() error {
		m.writing.CompareAndDelete(applicationID, file)
		return file.Close()
	}, nil
}

// prune removes the closed logs that were last written before cutoff.
func (m *masterLogs) prune(cutoff time.Time) error {
	entries, err := os.ReadDir(m.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		_, open := m.writing.Load(entry.Name())
		if stat, statErr := os.Stat(m.path(entry.Name())); !open && statErr == nil && stat.ModTime().Before(cutoff) {
			err = errors.Join(err, os.RemoveAll(string(m.folder(entry.Name()))))
		}
	}
	return err
}
