package keeper

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// settleTime delays the unmapping until a task's start is over, and bounds how often it
// happens.
const settleTime = 2 * time.Second

var shedding atomic.Bool

// ShedPagesSoon unmaps the binary's pages from a process that is about to idle.
//
// Executors and keepers are the whole of Heddle's binary. Its start, a call to the
// AM or a garbage collection touches megabytes of it, and a NodeManager charges
// each mapped page to the task. Those that are needed again come back from the
// page cache.
func ShedPagesSoon() {
	if shedding.Swap(true) {
		return
	}
	time.AfterFunc(settleTime, func() {
		shedding.Store(false)
		for _, m := range ownCleanMappings() {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED) // It is only advice.
		}
	})
}

// ownCleanMappings is read once, since Go never unloads a library.
var ownCleanMappings = sync.OnceValue(func() []mapping {
	smaps, err := os.Open("/proc/self/smaps")
	if err != nil {
		return nil
	}
	defer smaps.Close()
	return cleanMappings(smaps)
})

type mapping struct{ start, end uintptr }

// cleanMappings lists the read-only mappings of files in which no page differs from
// the file. Those that the dynamic linker has changed would lose that change.
func cleanMappings(smaps io.Reader) (clean []mapping) {
	var current mapping
	readOnlyFile := false
	for lines := bufio.NewScanner(smaps); lines.Scan(); {
		// Most lines are other figures, and splitting them would fill the heap.
		line := lines.Bytes()
		if !bytes.ContainsRune(line, '-') && !bytes.HasPrefix(line, []byte("Anonymous:")) && !bytes.HasPrefix(line, []byte("Swap:")) {
			continue
		}
		switch fields := strings.Fields(string(line)); {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &current.start, &current.end)
			readOnlyFile = err == nil && (fields[1] == "r--p" || fields[1] == "r-xp") && len(fields) > 5 && fields[5][0] == '/'
		case fields[0] == "Anonymous:":
			readOnlyFile = readOnlyFile && fields[1] == "0"
		case fields[0] == "Swap:" && fields[1] == "0" && readOnlyFile: // It follows Anonymous.
			clean = append(clean, current)
		}
	}
	return clean
}
