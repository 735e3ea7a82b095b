package executor

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/livelogs"
	"github.com/heddle/heddle/internal/protocol"
)

// liveLogs gives the servers the container's logs, if they want them.
type liveLogs struct {
	wanted    bool
	listening sync.Once
	// source is nil until the first run, and where the container cannot listen.
	source atomic.Pointer[livelogs.Source]
}

// serveLogs begins with the first run, whose Spec has the node's address. In a container with
// a network of its own that cannot be bound, and the servers read from the NodeManager.
func (e *executor) serveLogs(spec *protocol.Spec) {
	if !e.logs.wanted {
		return
	}
	e.logs.listening.Do(func() {
		source, err := livelogs.Listen(spec.Env["CONTAINER_IP"], tasklog.Dir(e.logDir), e.link.secret)
		if err != nil {
			e.log.WithError(err).Info("The logs will be read through the NodeManager")
		}
		e.logs.source.Store(source)
	})
}

// offerLogs goes on until finish is called, which must be after the last write to any log.
func (e *executor) offerLogs() (finish func()) {
	if !e.logs.wanted {
		return func() {}
	}
	offerer := &livelogs.Offerer{
		Dir: tasklog.Dir(e.logDir), Address: func() string { return e.logs.source.Load().Address() },
		Client: e.link.client, Servers: e.link.servers, Authorization: e.link.caller.Bearer(e.link.secret),
	}
	stop := offerer.Start(context.Background())
	return func() {
		stop()
		if !neverTried(e.report()) {
			offerer.Finish(true)
		}
	}
}

// neverTried is true of a container that is given back before its first command, as those of a
// gang that yields are. It has no output, and others wait for its GPUs.
func neverTried(last protocol.Report) bool {
	return last.Run == 0 && last.PID == 0 && (last.Exit == nil || last.Exit.Cause == protocol.Stopped)
}
