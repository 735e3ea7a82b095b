package executor

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/internal/signs"
)

// output carries a run's stdout and stderr to the log folder.
type output struct {
	// stdout and stderr have a pipe for each process.
	stdout, stderr []*capture
	// labelled stand between the pipes and the logs if there are several processes.
	labelled []*rankWriter
	ranks    []protocol.Process
	mask     *secrets.Mask

	habit  habit
	opened time.Time
	// latest is how long after opened the latest output came, or 0 before any.
	latest atomic.Int64
	// written and resumed are nudged by any output, each for one watcher.
	written, resumed chan struct{}

	// task and workingDir are for showing stacks, and lastStacks those of each process at the last reading.
	task       framework.Process
	workingDir string
	lastStacks atomic.Pointer[[][]protocol.Stack]
}

func (c *container) openOutput(run int, spec *protocol.Spec, faults *signs.Watch) (*output, error) {
	if err := errors.Join(c.stdout.Begin(run, spec.LogLimitBytes), c.stderr.Begin(run, spec.LogLimitBytes)); err != nil {
		return nil, fmt.Errorf("open the logs: %w", err)
	}
	o := &output{
		ranks: spec.Processes, mask: c.mask.Load(), opened: time.Now(), written: make(chan struct{}, 1), resumed: make(chan struct{}, 1),
		task: taskOf(spec), workingDir: c.workingDir(spec),
	}
	var outErr, errErr error
	o.stdout, outErr = o.captureAll(c, c.stdout, 0, nil)
	o.stderr, errErr = o.captureAll(c, c.stderr, protocol.StderrTailBytes, faults)
	if err := errors.Join(outErr, errErr); err != nil {
		o.close()
		return nil, err
	}
	for _, hint := range []string{spec.Hint, shmHintAtStart(spec)} {
		if hint != "" {
			o.addHint(hint)
		}
	}
	return o, nil
}

// addHint puts advice in stderr, and returns its line.
func (o *output) addHint(hint string) string {
	line := "heddle: hint: " + hint + "\n"
	o.stderr[0].insert(line)
	return line
}

// captureAll opens a pipe into a log for each process. faults, unless nil, sees what passes.
func (o *output) captureAll(c *container, log io.Writer, keepLast int, faults *signs.Watch) (captures []*capture, err error) {
	shared := &sharedLog{sink: log}
	for i := range max(len(o.ranks), 1) {
		sink := log
		if len(o.ranks) > 0 {
			writer := &rankWriter{log: shared, label: rankLabel(o.ranks[i].Rank)}
			o.labelled = append(o.labelled, writer)
			sink = writer
		}
		if faults != nil {
			sink = io.MultiWriter(faults.Stream(), sink)
		}
		next, err := newCapture(sink, o.mask, keepLast, o.note, c.log)
		if err != nil {
			return captures, err
		}
		captures = append(captures, next)
	}
	return captures, nil
}

func (o *output) note() {
	now := time.Now()
	o.latest.Store(int64(now.Sub(o.opened)))
	o.habit.note(now)
	pace.Nudge(o.written)
	pace.Nudge(o.resumed)
}

// lastWritten is the zero time before any output.
func (o *output) lastWritten() time.Time {
	if after := o.latest.Load(); after != 0 {
		return o.opened.Add(time.Duration(after))
	}
	return time.Time{}
}

// flush puts all output so far in the logs, and returns the tail of stderr. The given process
// comes last in it, because users are shown only its end.
func (o *output) flush(last int) string {
	for _, c := range slices.Concat(o.stdout, o.stderr) {
		c.flush()
	}
	o.flushLabelled()
	if len(o.ranks) == 0 {
		return o.stderr[0].tail()
	}
	var tail strings.Builder
	for turn := range o.ranks {
		i := (last + 1 + turn) % len(o.ranks)
		for line := range strings.Lines(o.stderr[i].tail()) {
			tail.WriteString(rankLabel(o.ranks[i].Rank) + strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return strings.ToValidUTF8(tail.String()[max(tail.Len()-protocol.StderrTailBytes, 0):], "?")
}

func (o *output) flushLabelled() {
	for _, writer := range o.labelled {
		writer.flush()
	}
}

// rankOf is nil for a task's only process.
func (o *output) rankOf(process int) *int {
	if len(o.ranks) == 0 {
		return nil
	}
	return &o.ranks[process].Rank
}

func (o *output) close() {
	for _, c := range slices.Concat(o.stdout, o.stderr) {
		c.close()
	}
	o.flushLabelled()
}
