package executor

import (
	"slices"

	"github.com/heddle/heddle/internal/executor/keeper"
)

// dumpStacks writes the stacks of a hung run's Python processes to its stderr.
func (r *run) dumpStacks(processes []*keeper.Process) {
	r.keeper.DumpStacks(func(command, pid int, args []string) {
		// The stacks of an orphan go to the first process's stderr.
		index := slices.IndexFunc(processes, func(p *keeper.Process) bool { return p.PID == command })
		r.output.announceStacks(max(index, 0), pid, args)
	})
}
