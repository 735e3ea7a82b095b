package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// Tasks are built to outlive their server, so a test binary that times out or is
// interrupted would leave them running and holding a shared cluster's GPUs. The
// cleaner is a second copy of that binary. It is told of every footprint, and
// erases those still open when its input ends.

const cleanerVariable = "HARNESS_CLEANER"

// note opens a footprint, or closes it.
type note struct {
	footprint
	Erased bool
}

var cleaner struct {
	sync.Mutex
	notes *json.Encoder
}

func startCleaner() (dismiss func() error, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := exec.Command(self)
	command.Env = append(os.Environ(), cleanerVariable+"="+runDir)
	command.Stderr = os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C must not reach it.
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	cleaner.notes = json.NewEncoder(input)
	return func() error { return errors.Join(input.Close(), command.Wait()) }, command.Start()
}

func tellCleaner(n note) error {
	cleaner.Lock()
	defer cleaner.Unlock()
	return cleaner.notes.Encode(n)
}

func runCleaner(input io.Reader) (code int) {
	open := map[string]footprint{}
	for notes := json.NewDecoder(input); ; {
		var n note
		if notes.Decode(&n) != nil {
			break
		}
		open[n.Mark] = n.footprint
		if n.Erased {
			delete(open, n.Mark)
		}
	}
	var err error
	for _, left := range open {
		err = errors.Join(err, left.erase())
	}
	err = errors.Join(err, os.RemoveAll(os.Getenv(cleanerVariable)))
	if err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		return 1
	}
	return 0
}
