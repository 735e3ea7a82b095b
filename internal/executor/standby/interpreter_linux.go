package standby

import (
	"io"
	"os"
	"strings"

	"github.com/heddle/heddle/internal/executor/keeper"
)

// standbyVariable tells the hook that it is in a standby. Its value is room for the variables
// that /proc is to show later.
const (
	standbyVariable = "HEDDLE_STANDBY"
	environmentRoom = 4 << 10
)

// interpreter is a standby's process. The pool's lock guards its fields.
type interpreter struct {
	*keeper.Process
	priority *priority
	// line is set once it has called.
	line *line
	// position is how far it has followed the journal, and packages counts its imports of them.
	position int64
	packages int
	// answers takes its messages once it has been offered a place.
	answers chan message
}

func startInterpreter(k *keeper.Keeper, p program, umask *int) (*interpreter, error) {
	// Python asks once what kind of file its output is, and a rank's is a pipe.
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	go func() {
		defer reader.Close()
		_, _ = io.Copy(io.Discard, reader) // What an import prints is kept elsewhere.
	}()
	env := append(listOf(p.Env), standbyVariable+"="+strings.Repeat("-", environmentRoom))
	process, err := k.Start(keeper.Command{
		Path: p.Executable, Args: p.Args, Env: env, Dir: p.Dir, Umask: umask, Stdout: writer, Stderr: writer, Standby: true,
	})
	if err != nil {
		return nil, err
	}
	return &interpreter{Process: process, priority: lower(process)}, nil
}

func (i *interpreter) kill() {
	select {
	case <-i.Done:
	default:
		i.KillGroup()
		i.priority.match(os.Getpid()) // Its memory is free only once it has had a turn.
	}
}
