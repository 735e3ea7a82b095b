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
	c := &checker{options, withoutFalseComfort(report)}
	info, serving := c.server(ctx)
	if len(c.Config.ZooKeeper) > 0 {
		c.zooKeeper(ctx, info)
	}
	onHadoop := len(c.Config.YARN) > 0
	if onHadoop {
		c.hadoop(ctx)
	} else if c.Server == nil {
		c.machine(ctx)
	}
	switch {
	case serving && c.Probe.Tasks > 0:
		c.probe(ctx, info)
	case onHadoop && c.Server == nil:
		c.note("container", "whether a container can fetch from and reach the server was not checked").fix("Start 'heddle serve', and run 'heddle doctor --server URL'.")
	}
}

// unfinishedFinding is reported when its fix is given, so that none can lack one.
type unfinishedFinding struct {
	Finding
	report func(Finding)
}

func (p unfinishedFinding) fix(format string, args ...any) {
	p.Fix = fmt.Sprintf(format, args...)
	p.report(p.Finding)
}

func (c *checker) ok(check, format string, args ...any) {
	c.report(Finding{Check: check, Level: OK, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) note(check, format string, args ...any) unfinishedFinding {
	return unfinishedFinding{Finding{Check: check, Level: Note, Message: fmt.Sprintf(format, args...)}, c.report}
}

func (c *checker) warn(check, format string, args ...any) unfinishedFinding {
	return unfinishedFinding{Finding{Check: check, Level: Warning, Message: fmt.Sprintf(format, args...)}, c.report}
}

func (c *checker) fail(check, format string, args ...any) unfinishedFinding {
	return unfinishedFinding{Finding{Check: check, Level: Failure, Message: fmt.Sprintf(format, args...)}, c.report}
}
