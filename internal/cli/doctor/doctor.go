// Package doctor examines a cluster before its first job, and says how to mend
// what it finds. It changes nothing, except that with a server it runs, and then
// deletes, one small job.
//
// Each file gathers the facts of one part and judges them.
package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
)

// contactTimeout bounds each exchange with a daemon.
const contactTimeout = 10 * time.Second

// Level says how much a finding matters.
type Level string

// The levels. A Failure keeps jobs from running; a Warning costs speed, safety
// or resilience; a Note is something that could not be checked, or is good to know.
const (
	OK      Level = "ok"
	Note    Level = "note"
	Warning Level = "warning"
	Failure Level = "failure"
)

// Finding is the outcome of one check.
type Finding struct {
	// Check is a short name that scripts may rely on.
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	// Fix is set for every Warning and Failure.
	Fix string `json:"fix,omitempty"`
}

// Options say what to examine.
type Options struct {
	// Config names the cluster. Where it does not, the Server's is examined.
	Config configs.Config
	// Server may be nil.
	Server *client.Client
	Probe  Probe
}

type checker struct {
	Options
	report func(Finding)
}

// Examine reports each finding as soon as it is made.
func Examine(ctx context.Context, options Options, report func(Finding)) {
	e := &checker{options, report}
	info, serving := e.server(ctx)
	if len(e.Config.ZooKeeper) > 0 {
		e.zooKeeper(ctx)
	}
	onHadoop := len(e.Config.YARN) > 0
	if onHadoop {
		e.hadoop(ctx)
	} else if e.Server == nil {
		e.machine(ctx)
	}
	switch {
	case serving && e.Probe.Tasks > 0:
		e.probe(ctx, info)
	case onHadoop && e.Server == nil:
		e.note("container", "whether a container can fetch from and reach the server was not checked").fix("Start 'heddle serve', and run 'heddle doctor --server URL'.")
	}
}

// unfinishedFinding is a finding that lacks only its fix.
type unfinishedFinding struct {
	Finding
	report func(Finding)
}

func (p unfinishedFinding) fix(format string, args ...any) {
	p.Fix = fmt.Sprintf(format, args...)
	p.report(p.Finding)
}

func (e *checker) ok(check, format string, args ...any) {
	e.report(Finding{Check: check, Level: OK, Message: fmt.Sprintf(format, args...)})
}

func (e *checker) note(check, format string, args ...any) unfinishedFinding {
	return unfinishedFinding{Finding{Check: check, Level: Note, Message: fmt.Sprintf(format, args...)}, e.report}
}

func (e *checker) warn(check, format string, args ...any) unfinishedFinding {
	return unfinishedFinding{Finding{Check: check, Level: Warning, Message: fmt.Sprintf(format, args...)}, e.report}
}

func (e *checker) fail(check, format string, args ...any) unfinishedFinding {
	return unfinishedFinding{Finding{Check: check, Level: Failure, Message: fmt.Sprintf(format, args...)}, e.report}
}
