package nodemanager

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/heddle/heddle/internal/embedded/accounts"
	"github.com/heddle/heddle/yarn"
)

const (
	stateDir     = "state"
	workDir      = "work"
	logsDir      = "logs"
	downloadsDir = "downloads"

	recordSuffix = ".json"
	recordFormat = 1
)

// record is what a later server needs to know of a container.
type record struct {
	Format int `json:"format"`
	Grant
	MemoryEnforced bool `json:"memoryEnforced"`
	// UID is the container's Unix user, or 0 for the server's own.
	UID int `json:"uid,omitempty"`
	// Process is nil until the container's shell exists.
	Process *process `json:"process,omitempty"`
	// Stop is why the node ends the container. It outranks the process's own status.
	Stop *yarn.ContainerStatus `json:"stop,omitempty"`
}

// layout is a node's folder.
type layout string

func (l layout) join(names ...string) string {
	return filepath.Join(append([]string{string(l)}, names...)...)
}

func (l layout) record(id string) string { return l.join(stateDir, id+recordSuffix) }
func (l layout) exit(id string) string   { return l.join(stateDir, id+".exit") }
func (l layout) tokens(id string) string { return l.join(stateDir, id+".tokens") }
func (l layout) work(id string) string   { return l.join(workDir, id) }
func (l layout) logs(id string) string   { return l.join(logsDir, id) }

func (l layout) create() error {
	for _, dir := range []string{stateDir, workDir, logsDir, downloadsDir} {
		if err := os.MkdirAll(l.join(dir), 0o700); err != nil {
			return err
		}
	}
	return nil
}

// save replaces a record in one step. It avoids renameio, which always syncs:
// every container's start saves twice under the node's lock, and only a crash of
// the machine loses an unsynced write, which also ends the container.
func (l layout) save(r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	draft := l.record(r.ID) + ".new"
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		_ = os.Remove(draft)
		return err
	}
	return os.Rename(draft, l.record(r.ID))
}

func (l layout) load(id string) (r record, err error) {
	data, err := os.ReadFile(l.record(id))
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err == nil && r.ID != id {
		err = fmt.Errorf("it names container %q", r.ID)
	}
	return r, err
}

// exitStatus reads what the container's shell wrote as it ended. Its user can write there too, so
// the file may be of any size, and only what a shell could have written counts.
func (l layout) exitStatus(id string) (status int, ok bool) {
	const maxBytes, maxStatus = 16, 255
	file, err := os.OpenFile(l.exit(id), os.O_RDONLY|syscall.O_NONBLOCK, 0) // A lease on it must not block.
	if err != nil {
		return 0, false
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxBytes)) // What cannot be read holds no number.
	status, err = strconv.Atoi(strings.TrimSpace(string(data)))
	return status, err == nil && (status == ExitAborted || status >= 0 && status <= maxStatus)
}

// uid returns what a container's record has as its UID.
func (l layout) uid(id string) int {
	info, err := os.Stat(l.work(id))
	if err != nil || accounts.Owner(info) == os.Geteuid() {
		return 0
	}
	return accounts.Owner(info)
}

// HasContainerFiles reports whether a node's folder holds anything of a container.
func HasContainerFiles(dir string) bool {
	for _, part := range []string{stateDir, workDir, logsDir, downloadsDir} {
		folder, err := os.Open(layout(dir).join(part))
		if err != nil {
			return false
		}
		names, _ := folder.Readdirnames(1)
		folder.Close()
		if len(names) > 0 {
			return true
		}
	}
	return false
}
