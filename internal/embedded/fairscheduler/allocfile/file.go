// Package allocfile reads Hadoop's fair-scheduler.xml. It refuses what Hadoop
// refuses, naming the line, and warns about what Hadoop silently ignores.
package allocfile

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// The limits on a file. Hadoop has none.
const (
	// MaxBytes is the size of the largest file that Parse reads.
	MaxBytes = 4 << 20
	// MaxDepth bounds the nesting of elements, and so of queues.
	MaxDepth = 64
	// MaxNameBytes bounds a queue's full name.
	MaxNameBytes = 1024
	// maxQueues bounds the queues that a file declares.
	maxQueues = 20_000
	// maxWarnings bounds the warnings kept; a last one counts the rest.
	maxWarnings = 200
)

// RootName is the name of the queue that holds all others.
const RootName = "root"

// NoAppLimit is the default of every limit on running applications.
const NoAppLimit = math.MaxInt32

// Never is the default of both preemption timeouts.
const Never = time.Duration(math.MaxInt64)

// File is a parsed allocation file.
type File struct {
	// Root's preemption settings and ACLs are always set.
	Root *Queue
	// Defaults stand in for what a queue does not set, declared or not.
	Defaults Defaults
	// UserMaxApps overrides Defaults.UserMaxApps by user name.
	UserMaxApps map[string]int
	// Rules is empty if the file leaves placement to the scheduler's settings.
	Rules []Rule
	// Warnings are in the order of their lines.
	Warnings []Problem
}

// Defaults are the top-level settings that apply to each queue and user.
type Defaults struct {
	Max         Limit
	MaxApps     int
	UserMaxApps int
	MaxAMShare  float32
	Policy      Policy
}

// Queue is a declared queue. A nil or empty setting is one that the file omits.
type Queue struct {
	// Name is the full name, such as root.dev.eng.
	Name     string
	Line     int
	IsParent bool
	Children []*Queue

	Min        Limit
	Max        *Limit
	MaxChild   *Limit
	Weight     *float32
	MaxApps    *int
	MaxAMShare *float32
	Policy     Policy
	// Protected exempts the subtree from preemption.
	Protected bool
	// An ACL also grants access to everything beneath the queue.
	Submit, Administer *ACL

	// These are inherited from the parent.
	MaxContainer       *Limit
	MinShareTimeout    *time.Duration
	FairShareTimeout   *time.Duration
	FairShareThreshold *float32
	// Labels are the partitions open to the queue besides the unlabelled one,
	// where "*" is all of them.
	Labels       []string
	DefaultLabel *string
}

// Empty returns what an <allocations> element with nothing in it means.
func Empty() *File {
	return &File{
		Root: &Queue{
			Name:               RootName,
			IsParent:           true,
			Submit:             &ACL{Everybody: true},
			Administer:         &ACL{Everybody: true},
			MinShareTimeout:    new(Never),
			FairShareTimeout:   new(Never),
			FairShareThreshold: new(float32(0.5)),
			Labels:             []string{"*"},
		},
		Defaults:    Defaults{Max: unlimited, MaxApps: NoAppLimit, UserMaxApps: NoAppLimit, MaxAMShare: 0.5, Policy: Fair},
		UserMaxApps: map[string]int{},
	}
}

// FullName adds the "root." that references to a queue may omit.
func FullName(queue string) string {
	if queue == RootName || strings.HasPrefix(queue, RootName+".") {
		return queue
	}
	return RootName + "." + queue
}

// Problem is a warning about a file, or the error that refuses it.
type Problem struct {
	Line    int
	Message string
}

func (p Problem) Error() string { return fmt.Sprintf("line %d: %s", p.Line, p.Message) }

func problemf(line int, format string, args ...any) Problem {
	return Problem{Line: line, Message: fmt.Sprintf(format, args...)}
}

// clip shortens a file's text for a message.
func clip(text string) string {
	const most = 80
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}
