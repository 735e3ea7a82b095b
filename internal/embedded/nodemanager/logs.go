package nodemanager

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/embedded/rest"
)

// openLogs needs only the folder, so logs outlast their container's record and
// the server.
func (m *Manager) openLogs(id string) (tasklog.Dir, error) {
	if ApplicationOf(id) == "" {
		return "", rest.BadRequest("%q is not a container id, such as container_1700000000000_0001_01_000002", id)
	}
	dir := m.LogDir(id)
	if dir == "" {
		return "", rest.NotFound("this node has no logs of container %s", id)
	}
	return tasklog.Dir(dir), nil
}

// LogDir returns a container's log folder, or "" if the node has none.
func (m *Manager) LogDir(id string) string {
	if _, err := os.Stat(m.dirs.logs(id)); err != nil || ApplicationOf(id) == "" {
		return ""
	}
	return m.dirs.logs(id)
}

func (m *Manager) serveLogList(r *http.Request) (any, error) {
	id := r.PathValue("container")
	dir, err := m.openLogs(id)
	if err != nil {
		return nil, err
	}
	entries, err := dir.List(r.Context())
	if err != nil {
		return nil, err
	}
	files := []rest.Object{}
	for _, entry := range entries {
		if info, err := os.Lstat(filepath.Join(string(dir), entry.Name)); err == nil {
			files = append(files, rest.Object{
				"fileName":         entry.Name,
				"fileSize":         strconv.FormatInt(entry.Size, 10),
				"lastModifiedTime": info.ModTime().Format(time.RubyDate),
			})
		}
	}
	return rest.Object{"containerLogsInfo": rest.Object{
		"containerId":        id,
		"nodeId":             m.config.Address(),
		"logAggregationType": "LOCAL",
		"containerLogInfo":   files,
	}}, nil
}

func (m *Manager) serveLog(w http.ResponseWriter, r *http.Request) {
	if err := m.writeLog(w, r.PathValue("container"), r.PathValue("file"), r.URL.Query().Get("size")); err != nil {
		rest.WriteError(w, err)
	}
}

// writeLog sends a log in Hadoop's wrapper. It returns an error only before the first byte.
func (m *Manager) writeLog(w http.ResponseWriter, id, name, size string) error {
	// Asked before the file is measured, so that a log which is called complete is.
	running := m.live(id)
	dir, err := m.openLogs(id)
	if err != nil {
		return err
	}
	missing := rest.NotFound("container %s has no log %q", id, name)
	file, err := dir.Open(name)
	if err != nil {
		return missing
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return missing
	}
	offset, length, err := logRange(size, info.Size())
	if err != nil {
		return err
	}

	w.Header().Set("Content-Type", "text/plain;charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	title := fmt.Sprintf("Container: %s on %s", id, m.config.Address())
	fmt.Fprintf(w, "%s\nLogAggregationType: LOCAL\n%s\nLogType:%s\nLogLastModifiedTime:%s\nLogLength:%d\nLogContents:\n",
		title, strings.Repeat("=", len(title)), name, info.ModTime().Format(time.RubyDate), info.Size())
	if _, err := io.CopyN(w, io.NewSectionReader(file, offset, length), length); err != nil {
		panic(http.ErrAbortHandler) // Without its trailer the reply cannot pass for a whole one.
	}
	end, caveat := "End of LogType:"+name+".", ""
	if running {
		caveat = fmt.Sprintf("This log file belongs to a running container (%s) and so may not be complete.", id)
	}
	fmt.Fprintf(w, "%s%s\n%s\n\n", end, caveat, strings.Repeat("*", len(end)+49))
	return nil
}

// logRange reads ?size=: N is the first N bytes, and -N the last.
func logRange(size string, fileBytes int64) (offset, length int64, err error) {
	if size == "" {
		return 0, fileBytes, nil
	}
	n, err := strconv.ParseInt(size, 10, 64)
	if err != nil {
		return 0, 0, rest.BadRequest("size is %q; it must be a number of bytes, negative to count from the end", size)
	}
	if n >= 0 {
		return 0, min(n, fileBytes), nil
	}
	offset = max(fileBytes+n, 0)
	return offset, fileBytes - offset, nil
}
