package executor

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/protocol"
)

// deletedGrace caps the grace period of a task whose cluster is deleted. Nothing lists that task
// any more, and no command can hurry it.
const deletedGrace = 10 * time.Second

// watchForDeletion returns a test of whether an embedded cluster has been deleted. No server
// will then ever ask for the task's result, or stop it. No length of silence proves that.
func watchForDeletion(service protocol.Service, dir, logDir string) func() bool {
	if service.AddressFile == "" { // On Hadoop, YARN ends the container.
		return func() bool { return false }
	}
	data, work, logs := watchFolder(service.DataDir), watchFolder(dir), watchFolder(logDir)
	// The container's own folders tell if the data folder was only emptied, or is out of
	// the user's sight. A command may remove one of them itself.
	return func() bool { return data.deleted() || work.deleted() && logs.deleted() }
}

// watchedFolder is held open, so that a folder that was moved does not count as deleted, and
// one that was made anew does.
type watchedFolder struct{ file *os.File }

func watchFolder(path string) watchedFolder {
	file, _ := os.OpenFile(path, unix.O_PATH, 0) // One that cannot be opened never counts as deleted.
	return watchedFolder{file}
}

func (f watchedFolder) deleted() bool {
	if f.file == nil {
		return false
	}
	var stat unix.Stat_t
	err := unix.Fstat(int(f.file.Fd()), &stat)
	return err == nil && stat.Nlink == 0 || errors.Is(err, unix.ESTALE)
}
