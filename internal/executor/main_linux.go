package executor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/livelogs"
	"github.com/heddle/heddle/internal/protocol"
)

// maxProcessors keeps the runtime from spending memory on each core of a large machine.
const maxProcessors = 2

// gcPercent halves the 4 MiB to which Go lets even an idle heap grow. It waits for
// gcDelay, since a collection at once would only slow the task's start.
const (
	gcPercent = 50
	gcDelay   = 10 * time.Second
)

// Main is `heddle executor`. It returns the exit status: 0 when told to quit,
// however the command fared, and 128+n after signal n.
func Main() int {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	if runtime.GOMAXPROCS(0) > maxProcessors {
		runtime.GOMAXPROCS(maxProcessors)
	}
	time.AfterFunc(gcDelay, func() { debug.SetGCPercent(gcPercent) })
	e, err := boot()
	if err != nil {
		fmt.Fprintf(os.Stderr, "heddle executor: %v\n", err)
		return 1
	}
	return e.serve(signals)
}

// boot builds an executor from what YARN gave its process.
func boot() (*executor, error) {
	var settings protocol.Boot
	if err := protocol.Decode(os.Getenv(protocol.BootVariable), &settings); err != nil {
		return nil, err
	}
	id := os.Getenv("CONTAINER_ID")
	if id == "" {
		return nil, errors.New("CONTAINER_ID is not set: only a NodeManager starts this command")
	}
	secret, err := takeSecret()
	if err != nil {
		return nil, err
	}
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}

	logger := logrus.New()
	logger.SetFormatter(&logrus.TextFormatter{TimestampFormat: "2006-01-02T15:04:05.000Z07:00"})
	mask := &currentMask{}
	logger.AddHook(mask)
	log := logger.WithField("container", id)
	link := newLink(settings, id, secret, log)
	logs := cmp.Or(livelogs.DirWith(tasklog.ExecutorLog), dir)
	link.deleted = watchForDeletion(settings.Service, dir, logs)
	c, err := openContainer(id, dir, logs, link, mask, log)
	if err != nil {
		return nil, err
	}
	c.cluster = settings.Cluster
	e := newExecutor(c)
	e.logs.wanted = settings.Service.WantsLogs
	return e, nil
}
