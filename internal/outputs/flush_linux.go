package outputs

import (
	"os"

	"golang.org/x/sys/unix"
)

// startFlush has a part of a file written to disk, and does not wait for that.
func startFlush(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE) // Sync reports failures.
}
